"""This module finds how much of a metric is owed to each seed, cluster of documents and period.

Every metric is a smooth function of per-timestep rates (loss per token, hits per document).
A *cell* is the part of one cluster that lies in one timestep.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from study.metrics import Floats, Integers, Summary, trend

_BY_SEED = ("values", "influence", "rates", "rate_influence")


class Trials(NamedTuple):
    """This says where a search started, and how far each of its trials ended behind its best."""

    start: Mapping[str, Any]
    behind: Floats
    usually_apart: float = 0.0  # the squared distance that is usual between its study's searches


@dataclass(frozen=True)
class Measurement:
    """A measurement holds one model's metric on one sample, for each of its seeds."""

    sample: "Sample"
    seeds: tuple[int, ...]  # empty for a method that has no randomness
    values: Floats  # [seeds]
    influence: Floats  # [seeds, cells]: the jackknife change in the metric owed to each cell
    leverage: Floats  # [cells]: the metric's derivative by each cell's own rate
    rates: Floats  # [seeds, timesteps]
    rate_influence: Floats  # [seeds, cells]: as `influence`, but on the rate of the cell's timestep
    is_slope: bool
    luck: float = 0.0  # the standard deviation that the model's search adds, whatever the seed
    trials: Trials | None = None  # of that search, if its luck can be paired with another's

    def on_seeds(self, seeds: tuple[int, ...]) -> "Measurement":
        """Keep only these seeds."""
        rows = [self.seeds.index(seed) for seed in seeds]
        by_seed = {name: getattr(self, name)[rows] for name in _BY_SEED}
        return replace(self, seeds=seeds, **by_seed)

    def __neg__(self) -> "Measurement":
        return replace(self, **{name: -getattr(self, name) for name in _BY_SEED})

    def __sub__(self, other: "Measurement") -> "Measurement":
        """Subtract, seed by seed, a model that shares these weights. Their luck cancels."""
        by_seed = {name: getattr(self, name) - getattr(other, name) for name in _BY_SEED}
        return replace(self, luck=0.0, **by_seed)

    def logarithm(self) -> "Measurement":
        """Take the logarithm of a positive metric (the delta method).

        The values are centred on the logarithm of their mean, so that a gap is the ratio of the
        two means that the tables show.
        """
        mean, logs = float(self.values.mean()), np.log(self.values)
        return replace(
            self,
            values=logs - logs.mean() + np.log(mean),
            influence=self.influence / self.values[:, None],
            leverage=self.leverage / mean,
            luck=self.luck / mean,
        )

    def over(self, other: "Measurement") -> "Measurement":
        """Divide by a measurement of the same sample that no seed affects (the delta method)."""
        values = self.values / other.values
        influence = (self.influence - values[:, None] * other.influence) / other.values
        return replace(
            self, values=values, influence=influence, leverage=self.leverage / other.values
        )


class Sample:
    """A sample holds the documents that all models are scored on, weighted by tokens or equally."""

    def __init__(self, timesteps: ArrayLike, clusters: ArrayLike, weights: ArrayLike) -> None:
        weights = np.asarray(weights, dtype=np.float64)
        counted = np.flatnonzero(weights)
        self.timesteps, step = np.unique(np.asarray(timesteps)[counted], return_inverse=True)
        names, cluster = np.unique(np.asarray(clusters)[counted], return_inverse=True)
        self.clusters = len(names)
        cells, cell = np.unique(step * self.clusters + cluster, return_inverse=True)
        self._step, self._cluster = np.divmod(cells, self.clusters)  # [cells]
        self._by_cell = _adder(cell, counted)
        self._by_step = _adder(self._step, np.arange(len(cells)))
        self._by_cluster = _adder(self._cluster, np.arange(len(cells)))
        self._weights = self._by_cell(weights)  # [cells]
        self.weights = self._by_step(self._weights)  # [timesteps]
        self.fits_a_line = len(self.timesteps) > 2  # with a period to spare

        sizes = np.bincount(self._step)  # [timesteps], in cells
        self._peers = sizes[self._step]  # [cells]
        self._alone = np.flatnonzero(self._peers == 1)
        self._peers[self._alone] = self.clusters
        self._step_degrees = np.maximum(sizes - 1, 1)
        cell_degrees = (self._step_degrees / np.maximum(sizes, 2))[self._step]
        self._cluster_degrees = self._by_cluster(cell_degrees) / np.bincount(self._cluster)
        self._rest_weights = self._rest(self._weights)

    def measure(self, values: ArrayLike, summary: Summary, seeds: tuple[int, ...]) -> Measurement:
        """Summarise `values` [seeds, documents]: each document's summed loss, or its score."""
        sums = self._by_cell(np.asarray(values, dtype=np.float64))  # [seeds, cells]
        rates = self._by_step(sums) / self.weights  # [seeds, timesteps]
        metric, gradient = summary(rates, self.timesteps, self.weights)
        surprise = np.full_like(sums, np.nan)
        if self.clusters > 1:
            surprise = sums / self._weights - self._rest(sums) / self._rest_weights
        shares = self._weights / self.weights[self._step]  # [cells], of their timesteps
        rate_influence = shares * surprise * np.sqrt(1 - 1 / self._peers)
        gradient = gradient[:, self._step]  # [seeds, cells]
        return Measurement(
            sample=self,
            seeds=seeds,
            values=metric,
            influence=gradient * rate_influence,
            leverage=gradient[0] * shares,
            rates=rates,
            rate_influence=rate_influence,
            is_slope=summary is trend,
        )

    def _rest(self, sums: Floats) -> Floats:
        """Sum, for each cell, the other cells of its timestep.

        A cell alone in its timestep is held against all other clusters instead. Drift then counts
        as noise, which errs towards a wide interval.
        """
        rest = self._by_step(sums)[..., self._step] - sums
        if len(self._alone):
            own = self._by_cluster(sums)[..., self._cluster[self._alone]]
            rest[..., self._alone] = sums.sum(axis=-1, keepdims=True) - own
        return rest

    def variance(self, influence: Floats) -> float:
        """Estimate the variance from resampling clusters, summed over any rows of `influence`."""
        return float(np.square(self._by_cluster(influence)).sum())

    def degrees_of_freedom(self, influence: Floats, leverage: Floats) -> float:
        """Count that variance's degrees of freedom: fewer if few clusters or timesteps carry it."""
        shares = np.square(self._by_cluster(np.abs(leverage)))  # [clusters]
        by_design = satterthwaite(shares, self._cluster_degrees)
        observed = satterthwaite(self._by_step(np.square(influence)), self._step_degrees)
        return max(min(by_design, observed, self.clusters - 1), 1)

    @property
    def period_degrees(self) -> int:
        """Count the periods that are left to show their noise, once a line or a mean is fitted."""
        return len(self.timesteps) - (2 if self.fits_a_line else 1)

    def period_variance(self, gaps: Floats, rate_influence: Floats, leverage: Floats) -> float:
        """Estimate the variance that a gap's metric owes to whole periods.

        A gap that grows steadily is no noise, so `gaps` [timesteps] are held against their line.
        What the documents do not explain of their scatter is taken to be drawn anew for each
        period, as the method of moments does in a random-effects meta-regression.
        """
        shares = self.weights / self.weights.sum()  # [timesteps]
        basis = np.ones((1, len(shares)))  # [terms, timesteps], orthonormal under `shares`
        if self.fits_a_line:
            centred = self.timesteps - shares @ self.timesteps
            basis = np.vstack([basis, centred / np.sqrt(shares @ np.square(centred))])
        fitting = shares * basis  # turns gaps into the terms' coefficients
        scatter = shares @ np.square(gaps - (fitting @ gaps) @ basis)
        of_documents = shares[self._step] @ np.square(rate_influence)
        of_documents -= self.variance(fitting[:, self._step] * rate_influence)
        of_one_period = max(scatter - of_documents, 0) / (1 - np.square(fitting).sum())
        return float(of_one_period * np.square(self._by_step(leverage)).sum())


def satterthwaite(variances: Floats, degrees: NDArray[Any]) -> float:
    """Approximate the degrees of freedom of a sum of independent variance estimates."""
    spread = variances @ (variances / degrees)
    return float(variances.sum() ** 2 / spread) if spread > 0 else float(degrees.sum())


def _adder(groups: Integers, columns: Integers) -> Callable[[Floats], Floats]:
    """Make a function that adds up the given columns of an array by their groups."""
    order = columns[np.argsort(groups, kind="stable")]
    sizes = np.bincount(groups)
    starts = np.cumsum(sizes) - sizes
    return lambda array: np.add.reduceat(array.take(order, axis=-1), starts, axis=-1)
