"""The probes: how much context each model uses, and how far a text's structure reaches."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import pandas as pd
from scipy.stats import linregress

from analysis.rendering.table import Cell, Column, Table, text_columns
from analysis.results import Results
from analysis.statistics.inference import level
from analysis.statistics.metrics import mean_rate
from analysis.statistics.sampling import Floats, Sample
from study.folder import CORPUS

NEGLIGIBLE = 1.0  # percent of perplexity
_FEWEST_POINTS = 4


def _tables(study: Results, model: str, name: str) -> list[pd.DataFrame]:
    runs = (run for s in study.settings for run in study.folder.results("probes", s, model))
    return [run.table(name) for run in runs if run.has(name)]


@lru_cache(maxsize=8)
def context_rises(study: Results) -> pd.DataFrame:
    """The percent by which each change raises perplexity, with a 95% interval over targets."""
    rows = []
    for model in study.config["models"]:
        for table in _tables(study, model, "context"):
            for (change, distance), part in table.groupby(["change", "distance"], sort=False):
                sample = Sample(np.zeros(len(part)), part["cluster"], np.ones(len(part)))
                rise = level(sample.measure([part["loss"] - part["intact"]], mean_rate, (0,)))
                ends = 100 * np.expm1(rise.value + np.array([0, -rise.margin, rise.margin]))
                rows.append((model, change, distance, part["context"].iloc[0], len(part), *ends))
    columns = ["model", "change", "distance", "context", "targets", "mean", "low", "high"]
    return pd.DataFrame(rows, columns=columns)


def context_table(study: Results, suffix: str) -> Table | None:
    if (rises := context_rises(study)).empty:
        return None
    rows: list[list[Cell | str]] = []
    for (model, distance), part in rises.groupby(["model", "distance"], sort=False):
        cells = [
            Cell(
                f"{row.mean:+.1f}",
                "" if np.isnan(row.low) else f"[{row.low:+.1f}, {row.high:+.1f}]",
            )
            for row in part.itertuples()
        ]
        rows.append([study.title(model), str(distance), *cells])
    changes = (f"{change} %" for change in rises["change"].unique())
    columns = [*text_columns("Model"), *map(Column, ["Distance", *changes])]
    caption = (
        f"Rise in perplexity when the context beyond a distance is changed, on {study.heading}"
    )
    return Table(f"context{suffix}", caption, columns, rows)


def context_findings(study: Results) -> list[str]:
    rises = context_rises(study)
    reaches = []
    for model, part in rises[rises["change"] == "truncate"].groupby("model", sort=False):
        costly = part["distance"][~(part["high"] < NEGLIGIBLE)].to_numpy().max(initial=0)
        enough = part["distance"][part["distance"] > costly]
        reach = f"{enough.min()}" if len(enough) else f"none up to {costly}"
        reaches.append(f"{study.title(model)} {reach}")
    if not reaches:
        return []
    return [
        f"Tokens of context that are shown to bring perplexity within {NEGLIGIBLE:g}% of that with "
        f"{rises['context'].max()}: {', '.join(reaches)}. The intervals cover targets, not seeds."
    ]


@dataclass(frozen=True)
class Decay:
    """Straight lines through log information, against log distance and against distance."""

    distances: Floats
    exponent: float  # γ in I = scale × d^-γ
    scale: float
    power_fit: float  # R²
    exponential_fit: float


def information(study: Results) -> pd.DataFrame | None:
    """With `excess`, the part that shuffled text lacks."""
    for table in _tables(study, CORPUS, "information"):
        return table.assign(excess=table["information"] - table["shuffled"])
    return None


def fit_decay(table: pd.DataFrame) -> Decay | None:
    """Up to the first distance without an excess: from there on it is noise."""
    clear = table[(table["excess"] > 0).cummin()]
    if len(clear) < _FEWEST_POINTS:
        return None
    distances, logs = clear["distance"].to_numpy(float), np.log(clear["excess"])
    power, exponential = linregress(np.log(distances), logs), linregress(distances, logs)
    return Decay(
        distances, -power.slope, np.exp(power.intercept), power.rvalue**2, exponential.rvalue**2
    )


def information_table(study: Results, suffix: str) -> Table | None:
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
    return Table(f"mutual-information{suffix}", caption, columns, rows)


def information_findings(study: Results) -> list[str]:
    if (table := information(study)) is None or not (decay := fit_decay(table)):
        return []
    return [
        f"Up to {decay.distances[-1]:,.0f} tokens apart, a power law with exponent "
        f"{-decay.exponent:.2f} explains {decay.power_fit:.0%} of the variance in the log of the "
        f"excess over shuffled text, and an exponential {decay.exponential_fit:.0%}."
    ]
