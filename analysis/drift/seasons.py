"""A seasonal term returns at the same time of every year, or of every week. That is no drift."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from analysis.drift.background import survey
from analysis.drift.counts import Contrast, Floats
from analysis.drift.sample import Sample
from analysis.drift.scan import locate, scan
from analysis.drift.texts import Texts
from corpora.dataset import Flags, Integers

_STRICTNESS, _FEWEST_CYCLES = 4, 3
_TESTED = 6_000  # the commonest terms


@dataclass(frozen=True)
class Season:
    periods: Flags  # those in which the term is high
    first: str  # such as "December"
    last: str
    q_value: float


def find_seasons(
    texts: Texts, sample: Sample, ratio: float, random: np.random.Generator
) -> dict[str, Season]:
    """Return the season of each seasonal term, the clearest first."""
    if not (cycle := _cycle(texts)):
        return {}
    phases, names = cycle
    starts = np.flatnonzero(np.diff(phases, prepend=-1))
    seasons = [
        (first, (first + width - 1) % len(names), (phases - first) % len(names) < width)
        for width in range(1, len(names) // 2 + 1)
        for first in np.unique(phases).tolist()
    ]
    # A season must come at least twice.
    seasons = [season for season in seasons if (np.diff(season[2] * 1, prepend=0) > 0).sum() > 1]
    if not seasons or not sample.names:
        return {}
    tested = np.sort(np.argsort(-sample.by_period.matrix.sum(axis=0), kind="stable")[:_TESTED])
    counts = sample.by_period.columns(tested).joined(starts)
    covers: Floats = np.array([inside[starts] for _, _, inside in seasons], np.float32)
    fits = Contrast.of(counts, covers, ratio).deviance
    once = np.array([window.score for window in locate(counts, 1)]) * counts.dispersion
    recurs = fits.max(axis=0) > once
    background = survey(sample.by_block.columns(slice(sample.words)), _STRICTNESS, random)
    # One high block is never a season, however much else changes.
    alone = replace(background, broad=False, run=1)
    found = scan(counts, alone, ratio, _STRICTNESS, random, covers)
    if len(starts) < _FEWEST_CYCLES * len(names):
        # Two long threads that are a year apart would beat the shuffles.
        recurs &= found.cleared_bar
    result = {}
    for column in sorted(found.found[recurs[found.found]], key=lambda c: -fits[:, c].max()):
        first, last, inside = seasons[int(fits[:, column].argmax())]
        q_value = float(found.q_values[column])
        result[sample.names[tested[column]]] = Season(inside, names[first], names[last], q_value)
    return result


def _cycle(texts: Texts) -> tuple[Integers, list[str]] | None:
    """Return each period's place in its year or week, and the names of those places."""
    unit = texts.corpus.timeline.period.unit
    if unit in ("year", "step"):
        return None
    starts = pd.DatetimeIndex(np.array(texts.starts, dtype="datetime64[s]"))
    if unit == "day":
        days = pd.date_range("2001-01-01", periods=7)  # from a Monday
        return starts.dayofweek.to_numpy(), days.day_name().tolist()
    if unit == "quarter":
        return starts.quarter.to_numpy() - 1, ["Q1", "Q2", "Q3", "Q4"]
    middles = starts + pd.Timedelta(days=3)  # a week belongs to the month of its Thursday
    months = pd.date_range("2001-01-01", periods=12, freq="MS")
    return middles.month.to_numpy() - 1, months.month_name().tolist()
