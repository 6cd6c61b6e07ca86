"""This module makes intervals and tests that cover every noise in docs/statistics.md."""

import math
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from analysis.statistics.sampling import Floats, Measurement, satterthwaite

ALPHA = 0.05
POWER = 0.8
_ROUNDING = 1e-12  # of a metric's value
LUCK_DEGREES = 10  # of freedom, for the variance that a search adds


@dataclass(frozen=True)
class Estimate:
    """An estimate is a value with its standard error and their Student t distribution."""

    value: float
    error: float  # NaN when the documents form a single cluster
    degrees: float
    one_seed: bool  # seed noise is unknown, so the error covers documents only

    @property
    def margin(self) -> float:
        """Give half the width of the 95% interval."""
        return float(special.stdtrit(self.degrees, 1 - ALPHA / 2)) * self.error

    @property
    def p(self) -> float:
        """Give the two-sided p-value against zero, or NaN if a source of noise is unknown."""
        if self.one_seed or math.isnan(self.error):
            return math.nan
        if self.error == 0:
            return float(self.value == 0)
        return float(2 * special.stdtr(self.degrees, -abs(self.value) / self.error))

    def detectable(self, alpha: float) -> float:
        """Give the true value that a test at level `alpha` would find four times in five."""
        return float(special.stdtrit(self.degrees, [1 - alpha / 2, POWER]).sum()) * self.error


def level(model: Measurement) -> Estimate:
    """Estimate a model's metric, averaged over its seeds."""
    return _estimate([model])


def difference(model: Measurement, baseline: Measurement, *, same_weights: bool) -> Estimate:
    """Estimate model less baseline, paired by document, and by seed if they share weights.

    Models that share weights also share a search, whose luck then cancels.
    """
    shared = tuple(seed for seed in model.seeds if seed in baseline.seeds)
    if same_weights and shared:
        a, b = model.on_seeds(shared), baseline.on_seeds(shared)
        gap = Measurement(
            a.sample, shared, a.values - b.values, a.influence - b.influence, a.leverage
        )
        found = _estimate([gap])
    else:
        negated = replace(baseline, values=-baseline.values, influence=-baseline.influence)
        found = _estimate([model, negated])
    # Equal scores can differ in their last digit, and with no noise that would be significant.
    least = _ROUNDING * np.abs(baseline.values).max()
    if abs(found.value) <= least and found.error <= least:
        return replace(found, value=0.0, error=0.0)
    return found


def _estimate(terms: list[Measurement]) -> Estimate:
    """Estimate the sum of the terms' means, given independent seeds and shared documents."""
    sample = terms[0].sample
    value, influence = 0.0, np.zeros_like(terms[0].leverage)
    between, seed_counts, crossed = [], [], 0.0
    for term in terms:
        n = len(term.values)
        mean, mean_influence = term.values.sum() / n, term.influence.sum(axis=0) / n
        value, influence = value + float(mean), influence + mean_influence
        if n > 1:
            seed_counts.append(n)
            between.append(np.square(term.values - mean).sum() / (n * (n - 1)))
            crossed += sample.variance(term.influence - mean_influence) / (n * (n - 1))
    one_seed = any(len(term.seeds) == 1 for term in terms)
    if sample.clusters < 2:
        return Estimate(value, math.nan, math.nan, one_seed)

    seeds, documents = float(sum(between)), sample.variance(influence)
    # Seed-by-document noise shows both between seeds and between documents: count it once.
    variance = seeds + documents - min(crossed, seeds, documents)
    degrees = sample.degrees_of_freedom(influence, terms[0].leverage)
    if seeds > 0:
        # A harmonic mean weighted by share of variance. Satterthwaite's rule, which squares the
        # weights, rejects too often when three seeds happen to agree.
        seed_degrees = satterthwaite(np.array(between), np.array(seed_counts) - 1)
        share = seeds / variance
        degrees = 1 / (share / seed_degrees + (1 - share) / degrees)
    if luck := sum(term.luck**2 for term in terms):
        degrees = (variance + luck) / (variance / degrees + luck / LUCK_DEGREES)
        variance += luck
    return Estimate(value, math.sqrt(variance), degrees, one_seed)


def holm(p: ArrayLike) -> Floats:
    """Adjust p-values by Holm's method. A NaN is a test not made, and stays NaN."""
    raw = np.asarray(p, dtype=np.float64)
    order = np.argsort(raw, kind="stable")[: np.isfinite(raw).sum()]
    adjusted = np.full_like(raw, np.nan)
    adjusted[order] = np.maximum.accumulate(raw[order] * np.arange(len(order), 0, -1))
    return np.minimum(adjusted, 1)
