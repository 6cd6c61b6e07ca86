"""The driver's decisions: what runs next, and what becomes of a result or a failure."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from typing import Any

from study.execution.jobs import Job, job_for
from study.folder import STAGES, FolderError, FolderWriter, RunId, StudyFolder
from study.folder.ids import UNDECIDED
from study.folder.plan import priority
from study.search.journal import Journal

ATTEMPTS_AFTER_ERROR = 2
ATTEMPTS_AFTER_LOSS = 6  # a worker that died or ran out of memory says little about the run
HOPELESS_TRIALS = 4


@dataclass(frozen=True)
class Scope:
    """The part of a study that one command works on."""

    models: Collection[str]  # with their -F variants and the floors
    settings: Collection[str]
    until: str = STAGES[-1]

    def __contains__(self, run_id: RunId) -> bool:
        in_time = STAGES.index(run_id.stage) <= STAGES.index(self.until)
        return in_time and run_id.setting in self.settings and run_id.model in self.models


class Dispatcher:
    def __init__(self, writer: FolderWriter, scope: Scope, warn: Callable[[str], None]) -> None:
        self.writer, self.scope, self._warn = writer, scope, warn
        self.folder: StudyFolder = writer.folder
        self.running: dict[RunId, float] = {}  # each with its share done
        self.given_up: dict[RunId, str] = {}
        self._errors: Counter[RunId] = Counter()
        self._losses: Counter[RunId] = Counter()
        self._journal = Journal(self.folder)
        if self._journal.rebuilt:
            warn(f"{self.folder.path / 'journal.log'} did not match the runs and was written anew")
        self._replan()

    def _replan(self) -> None:
        self._plan = self.folder.plan()
        self.planned = [run_id for run_id in self._plan if run_id in self.scope]
        self.missing = sorted(
            (run_id for run_id in self.planned if run_id not in self.folder.finished), key=priority
        )
        searches = {f"{run.setting}/{run.model}" for run in self.planned if run.stage == "search"}
        self.barren = {name: why for name in sorted(searches) if (why := self._barren(name))}

    def _barren(self, search: str) -> str | None:
        """Why a search is not worth going on with, if its first trials all came to nothing."""
        setting, model = search.split("/")
        trials = self.folder.trials(setting, model)
        first = min(HOPELESS_TRIALS, self.folder.config["trials"])
        opening = [run for run in trials if (run.id.trial or 0) < first]
        if len(opening) < first or any(run.complete for run in opening):
            return None
        return f"its first {first} trials all failed; the last: {opening[-1].record['error']}"

    def capacity(self, slots: int) -> int:
        """A run that is lost repeatedly may be short of memory: it gets more room each time."""
        crowded = max((count - 1 for count in self._losses.values()), default=0)
        return max(1, slots >> crowded)

    def next_run(self, slots: int) -> RunId | None:
        """Claims a run whose needs are met, if one of the cluster's `slots` is free."""
        run_id = next(self.ready(), None) if len(self.running) < self.capacity(slots) else None
        if run_id:
            self.running[run_id] = 0.0
        return run_id

    def has_work(self) -> bool:
        return any(self.ready())

    def ready(self) -> Iterator[RunId]:
        for run_id in self.missing:
            blocked = run_id in self.running or run_id in self.given_up or run_id.trial == UNDECIDED
            if blocked or f"{run_id.setting}/{run_id.model}" in self.barren:
                continue
            if all(need in self.folder.finished for need in self._plan[run_id]):
                yield run_id

    def job(self, run_id: RunId) -> Job:
        job = job_for(self.folder, run_id, self._plan[run_id])
        try:
            return job | {"checkpoint": self.writer.load_checkpoint(run_id)}
        except FolderError as error:
            self._warn(f"{error}; {run_id} starts again")
            return job

    def finish(self, run_id: RunId, record: dict[str, Any], files: dict[str, bytes]) -> None:
        self.writer.add_run(run_id, record, files)
        del self.running[run_id], self._losses[run_id]
        if run_id.stage == "search":
            self._journal.update(f"{run_id.setting}/{run_id.model}")
        if "error" in record:
            self._warn(f"{run_id} {record['state']}: {record['error'].splitlines()[-1]}")
        self._replan()

    def fail(self, run_id: RunId, error: str, lost: bool) -> None:
        """`lost`: the worker died or ran out of memory, rather than the run raising an error."""
        counts, allowed = self._errors, ATTEMPTS_AFTER_ERROR
        if lost:
            counts, allowed = self._losses, ATTEMPTS_AFTER_LOSS
        counts[run_id] += 1
        if counts[run_id] < allowed:
            self._warn(f"{run_id} will be tried again: {error.splitlines()[-1]}")
            del self.running[run_id]
        elif not lost and self._values_to_blame(run_id):
            job = job_for(self.folder, run_id, self._plan[run_id])
            tried = {"recipe": job["recipe"], "params": job["params"], "seconds": 0.0}
            failed: dict[str, Any] = {
                "state": "failed",
                "error": error,
                "valid_loss": None,
                "curve": [],
            }
            self.finish(run_id, failed | tried, {})
        else:
            # Left unrecorded, so that the same command tries again once the cause is gone.
            self.given_up[run_id] = error
            del self.running[run_id], self._losses[run_id]

    def _values_to_blame(self, run_id: RunId) -> bool:
        earlier = (self.folder.finished[need] for need in self._plan[run_id])
        return run_id.stage == "search" and any(run.complete for run in earlier)

    def failures(self) -> dict[str, str]:
        barren = {f"the search {search}": reason for search, reason in self.barren.items()}
        return barren | {str(run_id): error for run_id, error in self.given_up.items()}
