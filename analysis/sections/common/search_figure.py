"""These figures show what each search tried, and how the chosen networks learnt."""

import math
from collections import Counter, defaultdict
from typing import Any

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.ticker import FixedLocator, FuncFormatter, MaxNLocator, NullLocator
from matplotlib.transforms import ScaledTranslation

from analysis.rendering.drawing import WIDTH, Plot, Styles, finish, panels
from analysis.rendering.escaping import printable
from analysis.results import Results
from analysis.results.learning import LearningCurve, learning_curves
from analysis.results.searches import Search, searches
from study.view import Choices, Range, objective_loss

_MARK = 5  # points across
_CELLS = 30, 20  # about as many marks fit across a panel, and up it
_MOST_SHIFTS = 12  # marks
_MOST_TALL_LABELS, _LABEL_POINTS = 4, 90  # of two lines that fit up a panel, and its height
_PERCENT_TICKS = (0, 1, 3, 10, 30)


def _progress(axes: Axes, found: list[Search], styles: Styles, objective: str) -> None:
    """Plot each model's best score so far against the trial's number."""
    for search in found:
        axes.step(*search.progress, where="post", markevery=[-1], **styles.line(search.model))
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
    axes.set(xlabel="trial", ylabel=f"best {objective}")


def _scatter(axes: Axes, found: list[Search], styles: Styles, key: str) -> None:
    """Plot trials by one key's value. Marks that would hide each other stand side by side."""
    bounds = [search.space[key] for search in found]
    ranges = [each for each in bounds if isinstance(each, Range)]
    listed = (choice for each in bounds if isinstance(each, Choices) for choice in each.choices)
    choices = list(dict.fromkeys(listed))
    by_rank = sorted({t.record["params"][key] for s in found for t, _ in s.scored} - {*choices})
    labels = choices and choices + by_rank
    marks = [
        (
            search.model,
            trial.complete,
            labels.index(value) if labels else value,
            100 * math.expm1(loss - objective_loss(search.winner.record)),
        )
        for search in found
        for trial, loss in search.scored
        for value in [trial.record["params"][key]]
    ]
    axes.set_yscale("symlog", linthresh=1, linscale=0.5)
    axes.set_yticks(_PERCENT_TICKS, map(str, _PERCENT_TICKS))
    axes.yaxis.set_minor_locator(NullLocator())
    axes.set_ylim(-0.3, 1.4 * max(1, *(mark[-1] for mark in marks)))
    axes.set(xlabel=printable(key.replace("_", " ")), ylabel="% behind best")
    if labels:
        axes.set_xticks(range(len(labels)), [printable(str(label)) for label in labels])
        axes.set_xlim(-0.5, len(labels) - 0.5)
    else:
        _range_axis(axes, ranges)

    places = (axes.transScale + axes.transLimits).transform([mark[2:] for mark in marks])
    taken: Counter[tuple[float, ...]] = Counter()
    groups = defaultdict(list)
    for (model, complete, *point), cell in zip(marks, (places * _CELLS).round(), strict=True):
        inwards = 1 if cell[0] < _CELLS[0] / 2 else -1  # so that no mark leaves its range
        shift = inwards * min(taken[*cell], _MOST_SHIFTS)
        taken[*cell] += 1
        groups[model, complete, shift].append(point)
    for (model, complete, shift), points in groups.items():
        style: dict[str, Any] = styles.line(model) | {"linestyle": "", "markersize": _MARK - 1}
        aside = ScaledTranslation(shift * _MARK / 72, 0, axes.figure.dpi_scale_trans)
        style |= {"transform": axes.transData + aside} | ({} if complete else {"marker": "x"})
        axes.plot(*np.transpose(points), **style, clip_on=False, in_layout=False)


def _range_axis(axes: Axes, ranges: list[Range]) -> None:
    """Show all that could have been tried, so that a value at the edge looks it."""
    low, high = min(r.low for r in ranges), max(r.high for r in ranges)
    ends = [low, high]
    axes.xaxis.set_major_locator(MaxNLocator(4, integer=all(r.whole for r in ranges)))
    if all(r.log for r in ranges):
        axes.set_xscale("log")
        ticks = sorted({float(f"{tick:.1g}") for tick in np.geomspace(low, high, 3)})
        axes.xaxis.set_major_locator(FixedLocator(ticks))
        axes.xaxis.set_minor_locator(NullLocator())
        ends += ticks
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    axes.update_datalim([(end, 0) for end in ends])
    axes.margins(x=0.08)
    axes.set_xlim(axes.get_xlim())


def _learning(axes: Axes, curves: list[LearningCurve], styles: Styles, run: str) -> None:
    for curve in curves:
        axes.plot(curve.steps, np.exp(curve.losses), **styles.line(curve.model))
    axes.set(xlabel=f"step of the {run}", ylabel="validation perplexity")


def learning_figure(study: Results, setting: str, styles: Styles) -> Plot | None:
    """Draw the learning curves of a study that has no search."""
    if not (curves := learning_curves(study, setting)):
        return None
    figure, grid = panels(1, 1, WIDTH, 2.4)
    _learning(grid[0, 0], curves, styles, "first seed")
    styles.legend(figure, [curve.model for curve in curves])
    caption = (
        f"Training on {study.heading} in the {setting} setting. Each mark is a check on validation "
        "text. The weights of a network's best check are the ones that were tested."
    )
    return finish(figure, f"learning-{setting}{study.suffix}", caption)


def search_figure(study: Results, setting: str, styles: Styles) -> Plot | None:
    """Draw the progress, a panel for each key, the winners' curves and the importances."""
    if not (found := searches(study, setting)):
        return None
    keys = list(dict.fromkeys(key for search in found for key in search.space))
    shares = pd.DataFrame(
        [(s.model, key.replace("_", " "), s.importance(key)) for s in found for key in s.space],
        columns=["model", "key", "share"],
    ).dropna()
    count = len(keys) + 2 + (not shares.empty)
    figure, grid = panels(math.ceil(count / 2), 2, 3.1, 2.0)
    free = list(grid.flat)
    objective = study.config.search.objective
    _progress(
        free.pop(0), found, styles, objective.replace("micro_ppl", "perplexity").replace("_", " ")
    )
    for key in keys:
        _scatter(free.pop(0), [search for search in found if key in search.space], styles, key)
    _learning(free.pop(0), learning_curves(study, setting), styles, "best trial")
    if not shares.empty:
        colours = {search.model: styles.colour(search.model) for search in found}
        plain = {"legend": False, "errorbar": None, "saturation": 1, "linewidth": 0}
        axes = sns.barplot(
            shares, x="share", y="key", hue="model", palette=colours, ax=free.pop(0), **plain
        )
        axes.set(xlabel="importance", ylabel="", xlim=(0, 1))
        names = list(map(printable, shares["key"].unique()))
        if len(names) <= _MOST_TALL_LABELS:
            axes.set_yticks(axes.get_yticks(), [name.replace(" ", "\n", 1) for name in names])
        else:
            axes.set_yticks(axes.get_yticks(), names, fontsize=min(7, _LABEL_POINTS / len(names)))
    for axes in free:
        axes.set_visible(False)
    styles.legend(figure, [search.model for search in found])
    caption = (
        f"The {setting} searches on {study.heading}, scored on validation text. If a line in the "
        "first panel still moves, more trials could change the ranking. Crosses are pruned or "
        "diverged trials, at an estimate of their score. Marks that would hide each other are "
        "moved towards the middle of their panel. These scores chose the winners, so they are not "
        "results."
    )
    return finish(figure, f"search-{setting}{study.suffix}", caption)
