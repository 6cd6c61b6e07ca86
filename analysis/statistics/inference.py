"""This module makes intervals and tests that cover every noise in docs/statistics.md."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from analysis.statistics.luck import luck_of_gap
from analysis.statistics.sampling import Measurement, satterthwaite
from study.metrics import Floats

ALPHA = 0.05
POWER = 0.8
_ROUNDING = 1e-12  # of a metric's value
LUCK_DEGREES = 10  # of freedom, for the variance that a search adds
# A few periods can agree by chance, and their noise then passes for the documents'. So this share
# of the documents' variance is given only the periods' degrees of freedom.
UNSEEN_SHARE = 0.5
ONE_SEED = "with one seed, seed noise is unknown"
ONE_SOURCE = "with one source of test text, its noise is unknown"
TWO_PERIODS = "with two test periods, a trend cannot be told from their own noise"


@dataclass(frozen=True)
class Estimate:
    """An estimate is a value with its standard error and their Student t distribution."""

    value: float
    error: float  # NaN when the documents form a single cluster
    degrees: float
    untestable: str = ""  # which noise is unknown, and so missing from the error

    @property
    def margin(self) -> float:
        """Give half the width of the 95% interval."""
        return float(special.stdtrit(self.degrees, 1 - ALPHA / 2)) * self.error

    @property
    def p(self) -> float:
        """Give the two-sided p-value against zero, or NaN if a source of noise is unknown."""
        if self.untestable:
            return math.nan
        if self.error == 0:
            return float(self.value == 0)
        return float(2 * special.stdtr(self.degrees, -abs(self.value) / self.error))

    def detectable(self, alpha: float) -> float:
        """Give the true value that a test at level `alpha` would find four times in five."""
        return float(special.stdtrit(self.degrees, [1 - alpha / 2, POWER]).sum()) * self.error


def level(model: Measurement) -> Estimate:
    """Estimate a model's metric on the periods that were tested, averaged over its seeds."""
    return _estimate([model], is_gap=False)


def paired_gap(gap: Measurement) -> Estimate:
    """Estimate a gap that was measured on differences, document by document and seed by seed."""
    return _estimate([gap], is_gap=True)


def difference(
    model: Measurement, baseline: Measurement, *, same_weights: bool, logs: bool = False
) -> Estimate:
    """Estimate model less baseline, paired by document, and by seed if they share weights.

    With `logs` it is the difference of their logarithms.
    """
    shared = tuple(seed for seed in model.seeds if seed in baseline.seeds)
    paired = same_weights and bool(shared)
    if paired:
        model, baseline = model.on_seeds(shared), baseline.on_seeds(shared)
    if logs:
        model, baseline = model.logarithm(), baseline.logarithm()
    found = _estimate([model - baseline] if paired else [model, -baseline], is_gap=True)
    # Equal scores can differ in their last digit, and with no noise that would be significant.
    least = _ROUNDING * np.abs(baseline.values).max()
    if abs(found.value) <= least and found.error <= least:
        return replace(found, value=0.0, error=0.0)
    return found


def _estimate(terms: list[Measurement], is_gap: bool) -> Estimate:
    """Estimate the sum of the terms' means, given independent seeds and shared documents."""
    first, sample = terms[0], terms[0].sample
    value = float(_summed(term.values for term in terms))
    if sample.clusters < 2:
        return Estimate(value, math.nan, math.nan, ONE_SOURCE)
    untestable = ONE_SEED if any(len(term.seeds) == 1 for term in terms) else ""

    influence = _summed(term.influence for term in terms)  # [cells]
    documents = sample.variance(influence)
    text_degrees = sample.degrees_of_freedom(influence, first.leverage)
    periods = 0.0
    if is_gap and sample.period_degrees > 0:
        gaps = _summed(term.rates for term in terms)  # [timesteps]
        on_gaps = _summed(term.rate_influence for term in terms)  # [cells]
        periods = sample.period_variance(gaps, on_gaps, first.leverage)
        text_degrees = _text_degrees(documents, text_degrees, periods, sample.period_degrees)
    if is_gap and first.is_slope and not sample.fits_a_line:
        untestable = untestable or TWO_PERIODS

    seeds, seed_degrees, crossed = _seed_noise(terms)
    # Seed-by-document noise shows both between seeds and between documents: count it once.
    variance = seeds + documents - min(crossed, seeds, documents) + periods
    degrees = text_degrees
    if seeds > 0:
        degrees = _pooled_degrees(seeds / variance, seed_degrees, text_degrees)
    if luck := luck_of_gap(*terms) if terms[1:] else first.luck**2:
        degrees = satterthwaite(np.array([variance, luck]), np.array([degrees, LUCK_DEGREES]))
        variance += luck
    return Estimate(value, math.sqrt(variance), degrees, untestable)


def _text_degrees(documents: float, degrees: float, periods: float, period_degrees: int) -> float:
    """Count the degrees of freedom of the noise of documents and periods together."""
    if documents + periods == 0:
        return degrees
    degrees = _pooled_degrees(UNSEEN_SHARE, min(period_degrees, degrees), degrees)
    return _pooled_degrees(periods / (periods + documents), period_degrees, degrees)


def _seed_noise(terms: list[Measurement]) -> tuple[float, float, float]:
    """Give the variance between seeds, its degrees of freedom, and its part owed to documents."""
    variances, degrees, crossed = [], [], 0.0
    for term in terms:
        if (n := len(term.values)) > 1:
            variances.append(np.square(term.values - _mean(term.values)).sum() / (n * (n - 1)))
            degrees.append(n - 1)
            crossed += term.sample.variance(term.influence - _mean(term.influence)) / (n * (n - 1))
    return float(sum(variances)), satterthwaite(np.array(variances), np.array(degrees)), crossed


def _pooled_degrees(share: float, degrees: float, other_degrees: float) -> float:
    """Take the harmonic mean of two parts' degrees of freedom, given the first's share of variance.

    Satterthwaite's rule, which squares the shares, rejects too often when a few seeds or periods
    happen to agree.
    """
    return 1 / (share / degrees + (1 - share) / other_degrees)


def _summed(terms: Iterable[Floats]) -> Any:
    """Add up the terms' means over their seeds."""
    return sum(map(_mean, terms))


def _mean(by_seed: Floats) -> Any:
    return by_seed.sum(axis=0) / len(by_seed)


def holm(p: ArrayLike) -> Floats:
    """Adjust p-values by Holm's method. A NaN is a test not made, and stays NaN."""
    raw = np.asarray(p, dtype=np.float64)
    order = np.argsort(raw, kind="stable")[: np.isfinite(raw).sum()]
    adjusted = np.full_like(raw, np.nan)
    adjusted[order] = np.maximum.accumulate(raw[order] * np.arange(len(order), 0, -1))
    return np.minimum(adjusted, 1)
