"""These sections ask how far back the models look, and how far the text's structure reaches."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import pandas as pd
from scipy.stats import linregress

from analysis.rendering.drawing import (
    FAINT,
    INK,
    WIDTH,
    Plot,
    Styles,
    finish,
    panels,
    plain_numbers,
)
from analysis.rendering.table import Cell, Column, Table, estimate_cell, text_columns
from analysis.results import Results
from analysis.sections.common.wording import counted, listing, paragraph
from analysis.sections.section import Section, each
from analysis.statistics.inference import level
from analysis.statistics.sampling import Sample
from study.metrics import Floats, mean_rate
from study.view import CORPUS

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


def _context_answer(study: Results) -> str:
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
        caption = paragraph(caption, "Bands are 95% intervals over targets.")
    return finish(figure, f"context{study.suffix}", caption)


CONTEXT = Section(
    "context",
    "How far back do the models look?",
    "The probe keeps the nearest words, changes those before them, and measures the harm.",
    answer=_context_answer,
    tables=each(context_table),
    figures=each(context_figure),
)


_FEWEST_POINTS = 4


@dataclass(frozen=True)
class Decay:
    """A decay holds lines through log information, against log distance and against distance."""

    distances: Floats
    exponent: float  # γ in I = scale × d^-γ
    scale: float
    power_fit: float  # R²
    exponential_fit: float


def information(study: Results) -> pd.DataFrame | None:
    """Read the estimates and add `excess`, the part that shuffled text lacks."""
    for table in study.probes(CORPUS, "information"):
        return table.assign(excess=table["information"] - table["shuffled"])
    return None


def fit_decay(table: pd.DataFrame) -> Decay | None:
    """Fit up to the first distance without an excess, as the rest is noise."""
    clear = table[(table["excess"] > 0).cummin()]
    if len(clear) < _FEWEST_POINTS:
        return None
    distances, logs = clear["distance"].to_numpy(float), np.log(clear["excess"])
    power, exponential = linregress(np.log(distances), logs), linregress(distances, logs)
    return Decay(
        distances, -power.slope, np.exp(power.intercept), power.rvalue**2, exponential.rvalue**2
    )


def information_table(study: Results) -> Table | None:
    """Tabulate mutual information by distance, beside that of shuffled text."""
    if (table := information(study)) is None:
        return None
    rows = [
        [
            str(row.distance),
            *(f"{nats:.5f}" for nats in (row.information, row.shuffled, row.excess)),
        ]
        for row in table.itertuples()
    ]
    columns = [Column(title) for title in ("Distance", "Text", "Shuffled", "Excess")]
    caption = f"Mutual information by distance in {study.heading}, in nats"
    return Table(f"mutual-information{study.suffix}", caption, columns, rows, folded=True)


def _information_answer(study: Results) -> str:
    if (table := information(study)) is None or not (decay := fit_decay(table)):
        return ""
    return (
        f"Words share more information than in shuffled text up to {decay.distances[-1]:,.0f} "
        f"words apart. A power law with exponent {-decay.exponent:.2f} explains "
        f"{decay.power_fit:.0%} of how that fades, and an exponential {decay.exponential_fit:.0%}."
    )


def information_figure(study: Results, _: Styles) -> Plot | None:
    """Draw the estimates, and below them their excess with the fitted power law."""
    if (table := information(study)) is None:
        return None
    figure, ((both,), (excess,)) = panels(2, 1, WIDTH, 2)
    both.plot(table["distance"], table["information"], "o-", color=INK, label="text")
    both.plot(table["distance"], table["shuffled"], "s:", color=FAINT, label="shuffled control")
    both.set(title="Estimates", ylabel="mutual information, nats")
    both.set_ylim(bottom=min(0, both.get_ylim()[0]))
    positive = table["excess"].where(table["excess"] > 0)
    excess.plot(table["distance"], positive, "o-", color=INK, label="text less control")
    excess.set(title="Excess over the control", ylabel="nats")
    if positive.notna().any():
        excess.set_yscale("log")
    if decay := fit_decay(table):
        line = decay.scale * decay.distances**-decay.exponent
        label = f"power law, exponent {-decay.exponent:.2f}"
        excess.plot(decay.distances, line, "--", color=FAINT, label=label)
    for axes in (both, excess):
        axes.set(xscale="log", xlabel="distance, tokens")
        axes.legend()
        plain_numbers(axes)
    caption = (
        f"Mutual information between two tokens of the training text of {study.heading}, by their "
        "distance. With many words the estimate is above zero even for shuffled text, so only the "
        "excess is structure. Distances without an excess are left out of the lower panel."
    )
    return finish(figure, f"mutual-information{study.suffix}", caption)


INFORMATION = Section(
    "information",
    "How far does the text's structure reach?",
    "Mutual information measures how much one word tells of another. A power law suggests "
    "structure at every distance, and an exponential a short memory.",
    answer=_information_answer,
    tables=each(information_table),
    figures=each(information_figure),
)
