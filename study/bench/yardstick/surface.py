"""A noisy response surface says what a run with any hyperparameters would have recorded."""

import warnings
from collections.abc import Iterator, Mapping
from functools import cache, cached_property

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist
from scipy.stats import qmc, spearmanr
from sklearn.exceptions import ConvergenceWarning
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import ConstantKernel, Kernel, Matern, WhiteKernel

from study.bench.yardstick.design import CHECKS, FOLDS, KEYS, MODELS, NEAR, RECORDS, WIDE, Line
from study.search.space import Floats

FINAL = CHECKS - 1  # the output that is a run's validation loss
# The fit is to log(loss - lowest loss + MARGIN), so that noise grows as runs get worse.
MARGIN = 0.2
WORST = 1.5  # nats above the lowest loss; worse and diverged runs count as this

# Weight decay well below this does next to nothing. On a plain log scale that flat stretch would be
# half of the axis, and the fit would give it valleys that real runs do not have.
SLIGHT_DECAY = 2e-5
ASTRAY = 3  # standard deviations, from where a run counts as an outlier
ROUNDS = 3  # of fitting, and then finding the outliers

_LINEAR = np.array([key == "dropout" for key in KEYS])
_OFFSETS = np.array([SLIGHT_DECAY * (key == "weight_decay") for key in KEYS])


def _scaled(values: Floats) -> Floats:
    return np.log(values + _OFFSETS, out=values.astype(float), where=~_LINEAR)


_LOW, _HIGH = _scaled(np.array(WIDE))


def coordinates(values: Floats) -> Floats:
    """Map hyperparameters [..., keys] to 0 and 1 at the ends of the recorded ranges."""
    return (_scaled(values) - _LOW) / (_HIGH - _LOW)


class Surface:
    """This is a Gaussian process over one model's runs on one corpus.

    Its outputs are the best validation loss so far at each check, and then the loss on each fold
    of the test text. Noise has the covariance, across those outputs, of the repeated runs.
    """

    def __init__(self, runs: pd.DataFrame) -> None:
        self.keys = KEYS if (runs["model"] == "drlm").all() else KEYS[:-1]
        self._points = self._points_of(runs)
        losses = _losses(runs)
        self._floor = np.nanmin(losses, axis=0) - MARGIN
        warped = np.log(np.fmin(losses - self._floor, WORST + MARGIN))
        self._centre = warped.mean(axis=0)
        kernel, own_noise = _robust_kernel(self._points, (warped - self._centre)[:, FINAL])
        process = GaussianProcessRegressor(kernel, alpha=own_noise, optimizer=None)
        process.fit(self._points, warped - self._centre)
        self._scales = kernel.k1.k2.length_scale
        self._weights = process.alpha_ * kernel.k1.k1.constant_value
        repeated = (runs["part"] == "repeated").to_numpy()
        self._residuals = _about_their_means(warped[repeated], runs[repeated])
        # This is the standard deviation of the validation loss between seeds.
        self.seed_noise = np.linalg.norm(
            _about_their_means(losses[repeated], runs[repeated])[:, FINAL]
        )

    def _points_of(self, runs: pd.DataFrame) -> Floats:
        return coordinates(runs[list(KEYS)].to_numpy())[:, : len(self.keys)]

    def _warped(self, points: Floats) -> Floats:
        """Predict as scikit-learn does, at a fraction of its cost for a single point."""
        inside = points.clip(0, 1)
        reach = 5**0.5 * cdist(inside / self._scales, self._points / self._scales)
        warped = self._centre + ((1 + reach + reach**2 / 3) * np.exp(-reach)) @ self._weights
        # Beyond the records nothing is known, except that the rate only gets worse.
        return warped + 3 * np.abs(points - inside)[:, :1]

    def _at(self, values: Mapping[str, float]) -> Floats:
        point = coordinates(np.array([values.get(key, 1.0) for key in KEYS]))
        return self._warped(point[None, : len(self.keys)])[0]

    def expected(self, values: Mapping[str, float]) -> Floats:
        """Return the outputs without noise."""
        return self._floor + np.exp(self._at(values))

    def draw(self, values: Mapping[str, float], random: np.random.Generator, runs: int) -> Floats:
        """Return the outputs of some runs with fresh seeds [runs, outputs]."""
        noise = random.standard_normal((runs, len(self._residuals))) @ self._residuals
        return self._floor + np.exp(self._at(values) + noise)

    @cached_property
    def best_values(self) -> dict[str, float]:
        """Give the hyperparameters with the lowest expected validation loss, within the region
        of many runs. Elsewhere the fit can have a valley that real runs do not show."""
        low, high = coordinates(np.array(NEAR))[:, : len(self.keys)]
        spread = qmc.Sobol(len(self.keys), rng=0).random_base2(11)
        point = np.full(len(self.keys), 0.5)
        for width in (1, 0.5, 0.2, 0.05):
            points = (point + width * (spread - 0.5)).clip(low, high)
            point = points[self._warped(points)[:, FINAL].argmin()]
        scaled = _LOW + (_HIGH - _LOW) * np.resize(point, len(KEYS))
        values = np.where(_LINEAR, scaled, np.exp(scaled) - _OFFSETS)
        return dict(zip(self.keys, values.tolist(), strict=False))

    @cached_property
    def best(self) -> Floats:
        """Give the outputs at the best hyperparameters."""
        return self.expected(self.best_values)

    def regret(self, values: Mapping[str, float]) -> float:
        """Return by how many nats the expected validation loss lies above the best."""
        return float(self.expected(values)[FINAL] - self.best[FINAL])


def _robust_kernel(points: Floats, losses: Floats) -> tuple[Kernel, Floats]:
    """Fit a kernel, and a further noise variance for each run that the others fail to predict.

    Now and then a run goes astray at values that suit other seeds. With one noise level for all,
    the fit would bend to pass through it.
    """
    scales = Matern(np.full(points.shape[1], 0.7), (0.1, 30), nu=2.5)
    start, own_noise = ConstantKernel() * scales + WhiteKernel(0.003), np.zeros(len(losses))
    for _ in range(ROUNDS):
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            # A key that does not matter ends at the longest length scale, which is no fault.
            kernel = GaussianProcessRegressor(start, alpha=own_noise).fit(points, losses).kernel_
        precision = np.linalg.inv(kernel(points) + np.diag(own_noise))
        # These are each run's error, and its expected variance, if it is left out of the fit.
        errors = precision @ losses / precision.diagonal()
        usual = 1 / precision.diagonal() - own_noise
        own_noise = np.where(errors**2 > ASTRAY**2 * usual, errors**2, 0)
        if not own_noise.any():  # the next fit would be the first one again
            break
    return kernel, own_noise


def _losses(runs: pd.DataFrame) -> Floats:
    curves = runs[[f"valid{check}" for check in range(CHECKS)]].to_numpy()
    folds = runs[[f"test{fold}" for fold in range(FOLDS)]].to_numpy()
    return np.hstack([np.minimum.accumulate(curves, axis=1), folds])


def _about_their_means(values: Floats, runs: pd.DataFrame) -> Floats:
    """Return residuals R [runs, outputs] such that R'R is the covariance between repeats."""
    groups = pd.DataFrame(values).groupby(runs["learning_rate"].to_numpy())
    return (values - groups.transform("mean").to_numpy()) / np.sqrt(len(runs) - groups.ngroups)


def recorded_runs(corpus: str, model: str) -> pd.DataFrame:
    """Read one model's runs on one corpus."""
    runs = pd.read_csv(RECORDS / f"{corpus}.csv")
    return runs[runs["model"] == model].reset_index(drop=True)


@cache
def surface(corpus: str, model: str) -> Surface:
    """Fit the surface of one model on one corpus."""
    return Surface(recorded_runs(corpus, model))


def held_out_fit(runs: pd.DataFrame, parts: int = 4) -> tuple[float, float]:
    """Predict each run that is not a repeat from a fit that left it out.

    Return the rank correlation with the recorded validation losses, and the root mean square
    error of the runs that were predicted to be within 0.05 nats of the best.
    """
    part = np.where(runs["part"] == "repeated", -1, np.arange(len(runs)) // 5 % parts)
    fits = [Surface(runs[part != held]) for held in range(parts)]
    rows = zip(part[part >= 0], runs[part >= 0].to_dict("records"), strict=True)
    predicted = np.array([fits[held].expected(row)[FINAL] for held, row in rows])
    actual = _losses(runs)[part >= 0, FINAL]
    actual = np.fmin(actual, np.nanmin(actual) + WORST)
    errors = (predicted - actual)[predicted < actual.min() + 0.05]
    return float(spearmanr(predicted, actual).statistic), float(np.sqrt(np.mean(errors**2)))


def rows(corpus: str, studies: int) -> Iterator[Line]:
    """Yield how well each surface predicts recorded runs that its fit has not seen."""
    for model in MODELS:
        runs, noise = recorded_runs(corpus, model), surface(corpus, model).seed_noise
        correlation, error = held_out_fit(runs)
        result = f"rank correlation {correlation:.2f}; error {error:.3f} nats near the best"
        yield f"the surface of {model}", f"{result}; seeds differ by {noise:.3f}", len(runs)
