"""This section shows how much of the preceding text each model uses."""

from functools import lru_cache

import numpy as np
import pandas as pd

from analysis.rendering.drawing import FAINT, WIDTH, Plot, Styles, finish, panels, plain_numbers
from analysis.rendering.table import Cell, Column, Table, estimate_cell, text_columns
from analysis.results import Results
from analysis.sections.common.wording import counted, listing
from analysis.sections.section import Section, each
from analysis.statistics.inference import level
from analysis.statistics.sampling import Sample
from study.metrics import mean_rate

NEGLIGIBLE = 1.0  # percent of perplexity
_TITLES = {
    "truncate": "Cut off beyond the distance",
    "shuffle": "Shuffled beyond it",
    "reverse": "Reversed beyond it",
    "drop": "Half dropped beyond it",
}
_MOST_BANDS = 4


@lru_cache(maxsize=8)
def context_rises(study: Results) -> pd.DataFrame:
    """Measure by what percent each change raises perplexity, with a 95% interval."""
    rows = []
    for model in study.trained:
        for table in study.probes(model, "context"):
            for (change, distance), part in table.groupby(["change", "distance"], sort=False):
                sample = Sample(np.zeros(len(part)), part["cluster"], np.ones(len(part)))
                rise = level(sample.measure([part["loss"] - part["intact"]], mean_rate, (0,)))
                ends = 100 * np.expm1(rise.value + np.array([0, -rise.margin, rise.margin]))
                rows.append((model, change, distance, part["context"].iloc[0], len(part), *ends))
    columns = ["model", "change", "distance", "context", "targets", "mean", "low", "high"]
    return pd.DataFrame(rows, columns=columns)


def context_table(study: Results) -> Table | None:
    """Tabulate the rises by model, distance and kind of change."""
    if (rises := context_rises(study)).empty:
        return None
    rows: list[list[Cell | str]] = []
    for (model, distance), part in rises.groupby(["model", "distance"], sort=False):
        cells = [estimate_cell("{:+.1f}".format, r.mean, r.low, r.high) for r in part.itertuples()]
        rows.append([study.title(model), str(distance), *cells])
    changes = (f"{change} %" for change in rises["change"].unique())
    columns = [*text_columns("Model"), *map(Column, ["Distance", *changes])]
    caption = (
        f"Rise in perplexity when the context beyond a distance is changed, on {study.heading}"
    )
    return Table(f"context{study.suffix}", caption, columns, rows, folded=True)


def _answer(study: Results) -> str:
    rises = context_rises(study)
    reaches = []
    for model, part in rises[rises["change"] == "truncate"].groupby("model", sort=False):
        costly = part["distance"][~(part["high"] < NEGLIGIBLE)].to_numpy().max(initial=0)
        enough = part["distance"][part["distance"] > costly]
        reach = counted(enough.min(), "word") if len(enough) else f"perhaps more than {costly}"
        reaches.append(f"{reach} for {study.title(model)}")
    if not reaches:
        return ""
    return (
        f"To come within {NEGLIGIBLE:g}% of the perplexity with {rises['context'].max()} words of "
        f"context, it takes {listing(reaches)}. This rests on one seed."
    )


def context_figure(study: Results, styles: Styles) -> Plot | None:
    """Draw the rises against distance, in a panel for each kind of change."""
    if (rises := context_rises(study)).empty:
        return None
    models = list(rises["model"].unique())
    figure, grid = panels(2, 2, WIDTH / 2, 2.1, sharex=True, sharey=True)
    for axes, (change, title) in zip(grid.flat, _TITLES.items(), strict=True):
        axes.axhline(0, color=FAINT, linewidth=1)
        for model, curve in rises[rises["change"] == change].groupby("model", sort=False):
            axes.plot(curve["distance"], curve["mean"], **styles.line(model))
            if len(models) <= _MOST_BANDS:
                band = curve["distance"], curve["low"], curve["high"]
                axes.fill_between(*band, color=styles.colour(model), alpha=0.1, lw=0)
        axes.set(title=title, xscale="log", xlabel="distance, tokens")
        axes.set_yscale("symlog", linthresh=NEGLIGIBLE, linscale=0.6)
        axes.tick_params(labelbottom=True)
        plain_numbers(axes)
    for axes in grid[:, 0]:
        axes.set_ylabel("% rise in perplexity")
    styles.legend(figure, models)
    caption = (
        f"How much context the models use on {study.heading}: the rise in perplexity when the "
        f"nearest tokens are kept and the rest of {rises['context'].max()} are changed (first "
        f"seed, at least {rises['targets'].min():,} validation targets). The scale is linear "
        f"within {NEGLIGIBLE:g}% and logarithmic beyond."
    )
    if len(models) <= _MOST_BANDS and rises["low"].notna().any():
        caption += " Bands are 95% intervals over targets."
    return finish(figure, f"context{study.suffix}", caption)


SECTION = Section(
    "context",
    "How far back do the models look?",
    "The probe keeps the nearest words, changes those before them, and measures the harm.",
    answer=_answer,
    tables=each(context_table),
    figures=each(context_figure),
)
