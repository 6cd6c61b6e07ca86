"""These Optuna samplers propose a trial's values once the opening trials are known."""

import pkgutil
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from optuna import Study
from optuna.distributions import BaseDistribution
from optuna.exceptions import ExperimentalWarning
from optuna.samplers import BaseSampler, GPSampler, RandomSampler, TPESampler
from optuna.trial import FrozenTrial, TrialState

from corpora.errors import InputError
from study.search.optuna_study import GUESSED
from study.search.space import Cube, Floats, recipe_params
from study.search.surrogate import Surrogate
from study.store.definition import Params, Search

CANDIDATES = 200
ANYWHERE = 0.25  # the share of candidates that are drawn from the whole space
STEP = 0.08  # the typical distance of the others from the leader, along each axis of the cube
RECIPE_REACH = 0.1  # the standard deviation of the belief in the recipe, after one trial

OPTUNA_SAMPLERS: dict[str, Callable[..., BaseSampler]] = {
    "gp": partial(GPSampler, n_startup_trials=0),
    "tpe": partial(TPESampler, n_startup_trials=0),
    "random": RandomSampler,
}


class GuidedSampler(BaseSampler):
    """This maximises expected improvement, weighted by a belief in the recipe that fades.

    The weighting is πBO's (Hvarfner et al., 2022).
    """

    def __init__(self, search: Search, seed: int) -> None:
        self._cube = Cube(search.space)
        self._recipe = self._cube.points([recipe_params(search)])
        self._random = np.random.default_rng(seed)

    def infer_relative_search_space(
        self, study: Study, trial: FrozenTrial
    ) -> dict[str, BaseDistribution]:
        """Sample all the keys together."""
        return study.get_trials(deepcopy=False)[0].distributions

    def sample_relative(
        self, study: Study, trial: FrozenTrial, search_space: dict[str, BaseDistribution]
    ) -> Params:
        """Return the most promising of some random candidates."""
        trials = study.get_trials(deepcopy=False, states=[TrialState.COMPLETE])
        points = self._cube.points([known.params for known in trials])
        losses = np.array([known.value for known in trials])
        guessed = np.array([known.user_attrs[GUESSED] for known in trials])
        candidates = self._candidates(points[np.where(guessed, np.inf, losses).argmin()])
        gains = Surrogate(self._cube, points, losses, guessed).expected_improvement(candidates)
        axes = self._cube.unfolded(np.vstack([candidates, self._recipe]))[0]
        distances = np.square(axes[:-1] - axes[-1]).sum(axis=1)
        belief = np.exp(-distances / (2 * RECIPE_REACH**2 * len(trials)))
        return self._cube.params(candidates[(gains * belief).argmax()])

    def _candidates(self, leader: Floats) -> Floats:
        shape, random = (CANDIDATES, len(leader)), self._random
        steps = STEP * np.exp(0.6 * random.standard_normal((CANDIDATES, 1)))
        nearby = leader + steps * random.standard_normal(shape)
        # A short step would seldom change a choice or a small whole number.
        redrawn = self._cube.discrete & (random.random(shape) < ANYWHERE)
        redrawn[: int(ANYWHERE * CANDIDATES)] = True
        return self._cube.snapped(np.where(redrawn, random.random(shape), nearby))

    def sample_independent(
        self,
        study: Study,
        trial: FrozenTrial,
        param_name: str,
        param_distribution: BaseDistribution,
    ) -> Any:
        """Refuse a key that lies outside the search's space."""
        raise ValueError(f"{param_name} is not in the search's space")


def optuna_sampler(name: str, seed: int) -> BaseSampler:
    """Make one of Optuna's samplers, or a user's `package:Class`, which must take a `seed`."""
    if name in OPTUNA_SAMPLERS:
        with warnings.catch_warnings(action="ignore", category=ExperimentalWarning):
            return OPTUNA_SAMPLERS[name](seed=seed)
    try:
        sampler = pkgutil.resolve_name(name)(seed=seed)
    except Exception as error:  # the user's code may raise anything
        raise InputError(f"search.sampler: {name}(seed=...) failed: {error}") from None
    if not isinstance(sampler, BaseSampler):
        raise InputError(f"search.sampler: {name} is not a subclass of Optuna's BaseSampler")
    return sampler
