"""What trial n tries and when it gives up: both follow from trials up to n - lag alone."""

import math
from collections.abc import Mapping, Sequence
from itertools import accumulate
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, FloatDistribution
from optuna.trial import FrozenTrial, TrialState

Record = Mapping[str, Any]
Space = Mapping[str, Mapping[str, Any]]

# Until TPE has this many results to learn from, trials stay near the recipe.
OPENING_TRIALS = 3
OPENING_REACH = 0.5
# A trial is hopeless if it would miss the leader's result even by improving this much more
# than the leader did from the same point, with this many nats to spare at the start.
EXTRA_IMPROVEMENT = 0.25
SLACK = 0.01
GRACE = 0.2

optuna.logging.set_verbosity(optuna.logging.WARNING)


def distributions(space: Space) -> dict[str, BaseDistribution]:
    return {
        key: FloatDistribution(bounds["low"], bounds["high"], log=bounds["log"])
        for key, bounds in space.items()
    }


def as_optuna_trial(record: Record, space: Space, failure: TrialState) -> FrozenTrial:
    state = {"complete": TrialState.COMPLETE, "pruned": TrialState.PRUNED}.get(record["state"])
    curve = record["curve"] if state is not None else []
    return optuna.trial.create_trial(
        state=failure if state is None else state,
        value=None if state is None else record["valid_loss"],
        params=record["params"],
        distributions=distributions(space),
        intermediate_values={check["step"]: check["valid_loss"] for check in curve},
    )


def propose(search: Record, number: int, history: Sequence[Record], seed: int) -> dict[str, float]:
    """Values for the searched keys. `seed` is this trial's own."""
    recipe, space = search["recipe"], search["space"]
    if number == 0:
        return {key: recipe[key] for key in space}
    if len(history) < OPENING_TRIALS:
        near = {key: _near(recipe[key], bounds) for key, bounds in space.items()}
        study = optuna.create_study(sampler=optuna.samplers.RandomSampler(seed))
        return study.ask(distributions(near)).params
    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=seed, n_startup_trials=0))
    # TPE ignores a failed trial but counts one pruned without a score as the worst.
    study.add_trials([as_optuna_trial(record, space, TrialState.PRUNED) for record in history])
    return study.ask(distributions(space)).params


def _near(centre: float, bounds: Mapping[str, Any]) -> dict[str, Any]:
    def towards(end: float) -> float:
        if bounds["log"]:
            return centre * (end / centre) ** OPENING_REACH
        return centre + (end - centre) * OPENING_REACH

    return {**bounds, "low": towards(bounds["low"]), "high": towards(bounds["high"])}


def pruning_limits(history: Sequence[Record]) -> list[float]:
    """For each check, the best validation loss so far above which a trial stops."""
    complete = [record for record in history if record["state"] == "complete"]
    if not complete:
        return []
    leader = min(complete, key=lambda record: record["valid_loss"])
    best = list(accumulate((check["valid_loss"] for check in leader["curve"]), min))
    limits = []
    for check, loss in enumerate(best[:-1], start=1):
        done = check / len(best)
        margin = EXTRA_IMPROVEMENT * (loss - best[-1]) + SLACK * (1 - done)
        limits.append(loss + margin if done >= GRACE else math.inf)
    return limits


def is_hopeless(curve: Sequence[Record], limits: Sequence[float]) -> bool:
    if not 0 < len(curve) <= len(limits):
        return False
    return min(check["valid_loss"] for check in curve) > limits[len(curve) - 1]
