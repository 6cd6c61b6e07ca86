"""This section shows what each search tried and chose."""

import math
from collections import Counter
from typing import Any

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.ticker import FixedLocator, FuncFormatter, MaxNLocator, NullLocator

from analysis.rendering.drawing import Plot, Styles, finish, panels
from analysis.rendering.escaping import printable
from analysis.rendering.table import BLANK, Column, Table, text_columns
from analysis.results import Results
from analysis.results.searches import TRIALS_FOR_IMPORTANCE, Search, searches
from analysis.sections.common.tables import choice_notes, parameter_count
from analysis.sections.section import Section, Tables
from study.folder import Run

STILL_FALLING = 0.01  # of validation perplexity, over the last fifth of training


def search_warnings(study: Results, setting: str) -> list[str]:
    found = searches(study, setting)
    warnings = []
    for search in found:
        if edges := [f"{key} ({search.edge(key)} end)" for key in search.space if search.edge(key)]:
            warnings.append(
                f"{study.title(search.model)}, {setting}: the best value lies at the edge of its "
                f"range for {', '.join(edges)}. A wider range might do better."
            )
    falling = [
        f"{study.title(search.model)} ({search.late_gain:.1%})"
        for search in found
        if search.late_gain > STILL_FALLING
    ]
    if falling:
        warnings.append(
            f"Training had not converged in the {setting} setting: validation perplexity still "
            f"fell over the last fifth of the steps for {', '.join(falling)}."
        )
    return warnings


def configurations_table(study: Results, setting: str) -> Table:
    found = searches(study, setting)
    keys = list(dict.fromkeys(key for search in found for key in search.space))
    rows = []
    for search in found:
        record, states = search.winner.record, Counter(t.record["state"] for t in search.trials)
        values = [f"{record['params'][key]:.3g}" if key in search.space else BLANK for key in keys]
        trials = ", ".join(f"{count} {state}" for state, count in sorted(states.items()))
        size = f"{record['parameters']:,}"
        rows.append([study.title(search.model), size, str(search.winner.id.trial), *values, trials])
    titles = ["Parameters", "Best trial", *(key.replace("_", " ") for key in keys)]
    columns = [*text_columns("Model"), *map(Column, titles), *text_columns("Trials")]
    notes = ["Trial 0 is the recipe: the published one, scaled to the budget and as configured."]
    if not study.config["trials"]:
        columns, notes = columns[:2], ["There was no search: each model used its recipe."]
        rows = [[study.title(m), parameter_count(study, setting, m)] for m in study.trained]
    notes += choice_notes(study, setting) if setting == "prediction" else []
    caption = f"Chosen configurations on {study.heading}: {setting}"
    return Table(f"configurations-{setting}{study.suffix}", caption, columns, rows, notes)


def importance_table(study: Results, setting: str) -> Table:
    rows = [
        [
            *(study.title(search.model), key.replace("_", " ")),
            *(f"{bounds['low']:.3g}", f"{bounds['high']:.3g}"),
            f"{search.winner.record['params'][key]:.3g}",
            BLANK if math.isnan(share := search.importance(key)) else f"{share:.2f}",
        ]
        for search in searches(study, setting)
        for key, bounds in search.space.items()
    ]
    numbers = map(Column, ["From", "To", "Chosen", "Importance"])
    note = (
        "Importance is the share of the variance in the trials' ranks that one hyperparameter "
        f"explains alone (adjusted R squared). It needs {TRIALS_FOR_IMPORTANCE} trials, and is "
        "only a hint below about 20."
    )
    caption = f"Search ranges and importance on {study.heading}: {setting}"
    columns = [*text_columns("Model", "Hyperparameter"), *numbers]
    return Table(f"search-{setting}{study.suffix}", caption, columns, rows, [note], folded=True)


def _excess(search: Search, trial: Run) -> float:
    """Give a trial's validation perplexity in percent above the winner's."""
    gap = trial.record["valid_loss"] - search.winner.record["valid_loss"]
    return 100 * math.expm1(min(gap, 10))


def _scatter(axes: Axes, search: Search, styles: Styles, key: str | None, row: int) -> None:
    """Plot complete trials at their scores, and the others in their `row` above the panel."""
    style: dict[str, Any] = styles.line(search.model) | {"linestyle": "", "markersize": 4.5}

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
        axes.plot(x(stopped), [1.03 + 0.045 * row] * len(stopped), **style)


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


def _learning_curves(axes: Axes, found: list[Search], styles: Styles) -> None:
    for search in found:
        steps, losses = search.curve
        axes.plot(steps, np.exp(losses), color=styles.colour(search.model))
    axes.set(xlabel="step of the best trial", ylabel="validation perplexity")


def search_figure(study: Results, setting: str, styles: Styles) -> Plot | None:
    if not (found := searches(study, setting)):
        return None
    keys = [None, *dict.fromkeys(key for search in found for key in search.space)]
    shares = pd.DataFrame(
        [(s.model, key.replace("_", " "), s.importance(key)) for s in found for key in s.space],
        columns=["model", "key", "share"],
    ).dropna()
    count = len(keys) + 1 + (not shares.empty)
    figure, grid = panels(math.ceil(count / 2), 2, 3.1, 1.9 + 0.06 * len(found))
    free = list(grid.flat)
    for key in keys:
        axes = free.pop(0)
        having = [search for search in found if not key or key in search.space]
        for row, search in enumerate(having):
            _scatter(axes, search, styles, key, row)
        axes.margins(y=0.12)
        axes.set(xlabel=printable((key or "trial").replace("_", " ")), ylabel="% above best")
        if key:
            _range_axis(axes, [search.space[key] for search in having])
        else:
            axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
    _learning_curves(free.pop(0), found, styles)
    if not shares.empty:
        colours = {search.model: styles.colour(search.model) for search in found}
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
    styles.legend(figure, [search.model for search in found])
    caption = (
        f"The {setting} searches on {study.heading}: validation perplexity above each model's best "
        "trial, by trial and by hyperparameter. Crosses above a panel are pruned or diverged "
        "trials. Validation scores chose the winners, so they are not results."
    )
    return finish(figure, f"search-{setting}{study.suffix}", caption)


def _answer(study: Results) -> str:
    if not (trials := study.config["trials"]):
        return "There was no search: each model used its recipe."
    return f"Each model had {trials} trial{'s' * (trials > 1)} in each setting."


def _tables(studies: list[Results]) -> Tables:
    for make in (configurations_table, importance_table):
        yield from (make(study, setting) for study in studies for setting in study.settings)


SECTION = Section(
    "search",
    "How were the models tuned?",
    "A trial trains a model with one choice of hyperparameters, and is judged on validation text "
    "alone. Results come from retraining each winner on fresh seeds.",
    answer=_answer,
    warnings=lambda study: [text for s in study.settings for text in search_warnings(study, s)],
    tables=_tables,
    figures=lambda studies, styles: (
        search_figure(study, setting, styles) for study in studies for setting in study.settings
    ),
)
