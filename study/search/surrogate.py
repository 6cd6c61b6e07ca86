"""A Gaussian process guesses the losses between a search's trials."""

from functools import cache

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import ndtr

from study.search.space import Cube, Floats

# A few trials cannot settle a kernel, so these priors, chosen on the yardstick, carry much of it.
# They are on the scale of the losses that samplers are told, and of the cube.
MEAN, SIGNAL, LENGTH_SCALE = 0.8, 0.6, 0.5
SIGNAL_SPREAD, LENGTH_SPREAD = 0.3, 0.6  # of their logarithms
NOISE, GUESS_NOISE = 0.05, 0.15
KERNELS = 24


class Surrogate:
    """This is the posterior given some points' losses, of which some were only guessed."""

    def __init__(self, cube: Cube, points: Floats, losses: Floats, guessed: Floats) -> None:
        self._cube, self._points, self._targets = cube, points, losses - MEAN
        self._axes, owners = cube.unfolded(self._points)
        noise = np.diag(NOISE**2 + guessed * GUESS_NOISE**2)

        # Average kernels that are drawn from the prior, each weighted by its likelihood.
        draws = _prior_draws(len(cube.space))
        signals = np.square(SIGNAL * np.exp(SIGNAL_SPREAD * draws[:, 0]))  # [kernels]
        scales = LENGTH_SCALE * np.exp(LENGTH_SPREAD * draws[:, 1:][:, owners])  # [kernels, axes]
        squared = np.square(self._axes[:, None] - self._axes) @ scales.T**-2
        covariances = signals[:, None, None] * _kernel(squared.T) + noise
        misfit = np.linalg.solve(covariances, self._targets) @ self._targets
        misfit += np.linalg.slogdet(covariances)[1]
        shares = np.exp((misfit.min() - misfit) / 2)
        shares /= shares.sum()
        self._signal, self._scales = shares @ signals, np.exp(shares @ np.log(scales))
        self._precision = np.linalg.inv(self._covariance(self._points) + noise)

    def _covariance(self, points: Floats) -> Floats:
        """Return the prior covariance with the trials [points, trials]."""
        axes = self._cube.unfolded(points)[0]
        squared = cdist(axes / self._scales, self._axes / self._scales, "sqeuclidean")
        return self._signal * _kernel(squared)

    def predict(self, points: Floats) -> tuple[Floats, Floats]:
        """Return the mean and the standard deviation of the loss at each point."""
        covariance = self._covariance(points)
        weights = covariance @ self._precision
        variance = 2 * self._signal - (weights * covariance).sum(axis=1)
        return MEAN + weights @ self._targets, np.sqrt(variance.clip(1e-12))

    def expected_improvement(self, points: Floats) -> Floats:
        """Return how far each point is expected to fall below the best mean among the trials."""
        mean, deviation = self.predict(points)
        z = (self.predict(self._points)[0].min() - mean) / deviation
        return deviation * (z * ndtr(z) + np.exp(-z * z / 2) / np.sqrt(2 * np.pi))


@cache
def _prior_draws(keys: int) -> Floats:
    half = np.random.default_rng(keys).standard_normal((KERNELS // 2, keys + 1))
    return np.vstack([half, -half])


def _kernel(squared_distances: Floats) -> Floats:
    """Add a constant, which stands for an unknown level, to the Matérn 5/2 kernel."""
    reach = np.sqrt(5 * squared_distances)
    return 1 + (1 + reach + reach**2 / 3) * np.exp(-reach)
