"""This module decides how long a run may be silent before it is called stalled."""

from collections import defaultdict

from study.store.ids import RunId

TRAINING_SECONDS = 60
FIRST_SECONDS = 900  # with a run that does not report, before any like it has finished


def _task(run_id: RunId) -> tuple[str | None, bool]:
    """Tell apart the runs of one stage and model that do different work.

    Choosing an update's settings, which needs no seed, reads one period, and applying them reads
    all. Parts differ too, as one policy may cost many times what another does.
    """
    return run_id.part, run_id.seed is None


class Patience:
    """A run that is not training is silent until its end, so it is judged by those before it."""

    def __init__(self) -> None:
        # These are the seconds of each task's longest run, by stage and model.
        self._longest: dict[tuple[str, str], dict[object, float]] = defaultdict(dict)

    def note(self, run_id: RunId, seconds: float) -> None:
        """Remember how long a finished run took."""
        longest, task = self._longest[run_id.stage, run_id.model], _task(run_id)
        longest[task] = max(longest.get(task, 0), seconds)

    def seconds(self, run_id: RunId, is_training: bool) -> float:
        if is_training:
            return TRAINING_SECONDS
        longest = self._longest[run_id.stage, run_id.model]
        if (task := _task(run_id)) in longest:
            return max(TRAINING_SECONDS, 2 * longest[task])
        return max(FIRST_SECONDS, 2 * max(longest.values(), default=0))
