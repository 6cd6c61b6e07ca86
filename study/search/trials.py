"""These functions read a search's trials: which one leads, and how good each one was."""

from collections.abc import Sequence
from itertools import accumulate

import numpy as np

from study.search.space import Floats
from study.store.runs import Record

# A trial that diverged or failed counts as this far behind the leader, in nats.
DISASTER = 0.5


def objective_loss(trial: Record) -> float:
    """Return what the search minimises: by default, the validation loss."""
    return trial.get("objective_loss", trial["valid_loss"])


def leader(trials: Sequence[Record]) -> Record | None:
    """Return the best complete trial. The earlier one wins a tie."""
    complete = (trial for trial in trials if trial["state"] == "complete")
    return min(complete, key=objective_loss, default=None)


def best_so_far(trial: Record) -> list[float]:
    """Return the lowest validation loss up to each of a trial's checks."""
    return list(accumulate((check["valid_loss"] for check in trial["curve"]), min))


def final_losses(trials: Sequence[Record]) -> Floats:
    """Return each trial's loss, with a guess for each that did not complete.

    A pruned trial is taken to end as far behind the leader as it was when it stopped.
    """
    best = leader(trials)
    assert best is not None
    lowest, curve = objective_loss(best), best_so_far(best)

    def loss(trial: Record) -> float:
        if trial["state"] == "complete":
            return objective_loss(trial)
        if trial["state"] != "pruned":
            return lowest + DISASTER
        return lowest + max(0, trial["valid_loss"] - curve[: len(trial["curve"])][-1])

    return np.minimum([loss(trial) for trial in trials], lowest + DISASTER)
