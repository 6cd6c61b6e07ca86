"""The figure of one setting's searches."""

import math
from typing import Any

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.ticker import FixedLocator, FuncFormatter, MaxNLocator, NullLocator

from analysis.rendering.drawing import Looks, Picture, finish, panels
from analysis.rendering.escaping import printable
from analysis.results import Results
from analysis.results.searches import Search, searches
from study.folder import Run


def _excess(search: Search, trial: Run) -> float:
    """Percent of validation perplexity above the winner's."""
    return 100 * math.expm1(
        min(trial.record["valid_loss"] - search.winner.record["valid_loss"], 10)
    )


def _scatter(axes: Axes, search: Search, looks: Looks, key: str | None) -> None:
    """Complete trials at their scores; the others, which have no final score, along the top."""
    style: dict[str, Any] = looks.line(search.model) | {"linestyle": "", "markersize": 4.5}

    def x(trials: list[Run]) -> list[Any]:
        return [t.record["params"][key] if key else t.id.trial for t in trials]

    complete = [trial for trial in search.trials if trial.complete]
    scores = [_excess(search, trial) for trial in complete]
    axes.plot(x(complete), scores, **style, alpha=0.85)
    if not key:
        axes.step(
            x(complete), np.minimum.accumulate(scores), where="post", color=style["color"], lw=1
        )
    if stopped := [t for t in search.trials if t.record["state"] in ("pruned", "diverged")]:
        axes.update_datalim([(value, 0) for value in x(stopped)])
        style |= {"marker": "x", "transform": axes.get_xaxis_transform(), "clip_on": False}
        axes.plot(x(stopped), [1] * len(stopped), **style)


def _range_axis(axes: Axes, ranges: list[dict[str, Any]]) -> None:
    """Show all that could have been tried, so that a value at the edge looks it."""
    low, high = min(r["low"] for r in ranges), max(r["high"] for r in ranges)
    ends = [low, high]
    axes.xaxis.set_major_locator(MaxNLocator(4))
    if all(r["log"] for r in ranges):
        axes.set_xscale("log")
        ticks = sorted({float(f"{tick:.1g}") for tick in np.geomspace(low, high, 3)})
        axes.xaxis.set_major_locator(FixedLocator(ticks))
        axes.xaxis.set_minor_locator(NullLocator())
        ends += ticks
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    axes.update_datalim([(end, 0) for end in ends])
    axes.autoscale_view()


def _learning_curves(axes: Axes, found: list[Search], looks: Looks) -> None:
    for search in found:
        steps, losses = search.curve
        axes.plot(steps, np.exp(losses), color=looks.colour(search.model))
    axes.set(xlabel="step of the best trial", ylabel="validation perplexity")


def search_figure(study: Results, setting: str, suffix: str, looks: Looks) -> Picture | None:
    if not (found := searches(study, setting)):
        return None
    keys = [None, *dict.fromkeys(key for search in found for key in search.space)]
    shares = pd.DataFrame(
        [(s.model, key.replace("_", " "), s.importance(key)) for s in found for key in s.space],
        columns=["model", "key", "share"],
    ).dropna()
    count = len(keys) + 1 + (not shares.empty)
    across = 4 if count in (7, 8) else 3
    figure, grid = panels(math.ceil(count / across), across, 10 / across, 2.2)
    free = list(grid.flat)
    for key in keys:
        axes = free.pop(0)
        having = [search for search in found if not key or key in search.space]
        for search in having:
            _scatter(axes, search, looks, key)
        axes.margins(y=0.12)
        axes.set(xlabel=printable((key or "trial").replace("_", " ")), ylabel="% above best")
        if key:
            _range_axis(axes, [search.space[key] for search in having])
        else:
            axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
    _learning_curves(free.pop(0), found, looks)
    if not shares.empty:
        colours = {search.model: looks.colour(search.model) for search in found}
        plain = {"legend": False, "errorbar": None, "saturation": 1, "linewidth": 0}
        axes = sns.barplot(
            shares, x="share", y="key", hue="model", palette=colours, ax=free.pop(0), **plain
        )
        axes.set(xlabel="importance", ylabel="", xlim=(0, 1))
        axes.set_yticks(
            axes.get_yticks(), [key.replace(" ", "\n") for key in shares["key"].unique()]
        )
    for axes in free:
        axes.set_visible(False)
    looks.legend(figure, [search.model for search in found])
    caption = (
        f"The {setting} searches on {study.heading}: validation perplexity above each model's best "
        "trial, by trial and by hyperparameter. Crosses are pruned or diverged trials. Validation "
        "scores chose the winners, so they are not results."
    )
    return finish(figure, f"search-{setting}{suffix}", caption)
