"""Studies whose search has version 1 resume and grow by these rules, which must not change."""

import math
from collections.abc import Sequence

import optuna
from optuna.trial import TrialState

from study.search.optuna_study import as_optuna_trial, distributions
from study.search.space import Params, Record
from study.search.trials import best_so_far, leader

# Until TPE has this many results to learn from, trials stay near the recipe.
OPENING_TRIALS = 3
OPENING_REACH = 0.5
# A trial is hopeless if it would miss the leader's result even by improving this much more
# than the leader did from the same point, with this many nats to spare at the start.
EXTRA_IMPROVEMENT = 0.25
SLACK = 0.01
GRACE = 0.2


def propose(search: Record, number: int, history: Sequence[Record], seed: int) -> Params:
    """Return trial `number`'s searched values. `seed` is that trial's own."""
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


def _near(centre: float, bounds: Record) -> Record:
    def towards(end: float) -> float:
        if bounds["log"]:
            return centre * (end / centre) ** OPENING_REACH
        return centre + (end - centre) * OPENING_REACH

    return {**bounds, "low": towards(bounds["low"]), "high": towards(bounds["high"])}


def pruning_limits(history: Sequence[Record]) -> list[float]:
    """Return, for each check, the best validation loss so far above which a trial stops."""
    if not (first := leader(history)):
        return []
    best, limits = best_so_far(first), []
    for check, loss in enumerate(best[:-1], start=1):
        done = check / len(best)
        margin = EXTRA_IMPROVEMENT * (loss - best[-1]) + SLACK * (1 - done)
        limits.append(loss + margin if done >= GRACE else math.inf)
    return limits
