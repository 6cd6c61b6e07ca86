"""This section shows how far apart two words of the text still say something of each other."""

from dataclasses import dataclass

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
from analysis.rendering.table import Column, Table
from analysis.results import Results
from analysis.sections.section import Section, each
from analysis.statistics.sampling import Floats
from study.view import CORPUS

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


def _answer(study: Results) -> str:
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


SECTION = Section(
    "information",
    "How far does the text's structure reach?",
    "Mutual information measures how much one word tells of another. A power law suggests "
    "structure at every distance, and an exponential a short memory.",
    answer=_answer,
    tables=each(information_table),
    figures=each(information_figure),
)
