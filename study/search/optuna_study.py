"""This module describes a search to Optuna, whose samplers and importances then apply to it."""

from collections.abc import Sequence

import optuna
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)

from study.search.space import Floats
from study.store.definition import Bounds, Choices, Space
from study.store.runs import Record

GUESSED = "guessed"  # the user attribute of a trial whose loss is a guess

optuna.logging.set_verbosity(optuna.logging.WARNING)


def distributions(space: Space) -> dict[str, BaseDistribution]:
    """Describe a search's ranges as Optuna does."""

    def distribution(bounds: Bounds) -> BaseDistribution:
        if isinstance(bounds, Choices):
            return CategoricalDistribution(bounds.choices)
        if bounds.whole:
            return IntDistribution(int(bounds.low), int(bounds.high), log=bounds.log)
        return FloatDistribution(bounds.low, bounds.high, log=bounds.log)

    return {key: distribution(bounds) for key, bounds in space.items()}


def study_of(
    space: Space,
    trials: Sequence[Record],
    losses: Floats,
    sampler: optuna.samplers.BaseSampler | None = None,
) -> optuna.Study:
    """Make a study in memory that has been told the trials' losses.

    A trial that stopped early counts as complete, since most samplers would ignore it otherwise.
    """
    study, ranges = optuna.create_study(sampler=sampler), distributions(space)
    study.add_trials(
        optuna.trial.create_trial(
            params=trial["params"],
            distributions=ranges,
            value=loss,
            user_attrs={GUESSED: trial["state"] != "complete"},
        )
        for trial, loss in zip(trials, losses.tolist(), strict=True)
    )
    return study
