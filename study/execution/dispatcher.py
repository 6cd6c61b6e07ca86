"""The dispatcher decides what runs next, and what becomes of a result or a failure.

It knows nothing of Ray, and its work for one run does not grow with the plan.
"""

import heapq
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from dataclasses import replace
from enum import Enum

from study.plan.stages import is_dead_end, priority
from study.plan.study import Scope, Study
from study.runs.briefing import files_for, job_for
from study.runs.job import Job
from study.search.journal import Journal
from study.store.files import FolderError
from study.store.ids import UNDECIDED, RunId, SearchId
from study.store.runs import Record, Run
from study.store.writer import FolderWriter


class Failure(Enum):
    """An attempt can fail in these ways. Each value is how often one run may fail so."""

    STUCK = 1  # it passed its timeout
    ERROR = 3  # it raised an exception
    LOST = 6  # its worker died or ran out of memory, which says little about the run


class Dispatcher:
    """This hands out the runs whose needs are met, and records them as they finish."""

    def __init__(
        self, study: Study, writer: FolderWriter, scope: Scope, warn: Callable[[str], None]
    ) -> None:
        self.study, self.writer, self.scope, self.warn = study, writer, scope, warn
        self.claimed: dict[RunId, Job] = {}
        self.given_up: dict[RunId, str] = {}
        self._failures: dict[RunId, Counter[Failure]] = {}
        self.journal = Journal(self.study)
        self._replan()

    def _replan(self) -> None:
        self.plan = self.study.plan
        self.planned = [run_id for run_id in self.plan if run_id in self.scope]
        self.missing = {run_id for run_id in self.planned if run_id not in self.study.finished}
        self._ready: list[tuple[tuple[int, int], int, RunId]] = []
        self._place = {run_id: place for place, run_id in enumerate(self.plan)}
        self._stopped = self._stopped_searches()
        self._unmet = dict.fromkeys(self.plan, 0)
        self._dependants = defaultdict(list)
        for run_id, needs in self.plan.items():
            for need in needs:
                if not self._is_absent_rival(need, run_id):
                    self._unmet[run_id] += 1
                    self._dependants[need].append(run_id)
        self._release([run_id for run_id, count in self._unmet.items() if not count])
        self._replan_if_a_search_stopped()

    def _stopped_searches(self) -> set[SearchId]:
        return {run_id.search for run_id in self.given_up if run_id.stage == "search"}

    def _is_absent_rival(self, need: RunId, run_id: RunId) -> bool:
        """Say whether a trial would wait in vain for a trial of another model's search."""
        is_rival = run_id.stage == "search" and need.model != run_id.model
        return is_rival and (need.search in self._stopped or not self.scope.covers_model(need))

    def _replan_if_a_search_stopped(self) -> None:
        if self._stopped != self._stopped_searches():
            self._replan()

    def _release(self, run_ids: list[RunId]) -> list[RunId]:
        """Take in runs whose needs are met, and list those that are left to do.

        A finished run meets a need only once its own needs are met, so that a search with a
        damaged trial waits for that trial.
        """
        to_do = []
        for run_id in run_ids:  # the list grows as it is read
            if run_id not in self.study.finished:
                to_do.append(run_id)
                self._offer(run_id)
                continue
            for dependant in self._dependants[run_id]:
                self._unmet[dependant] -= 1
                if not self._unmet[dependant]:
                    run_ids.append(dependant)
        return to_do

    def _offer(self, run_id: RunId) -> None:
        if run_id in self.claimed or run_id in self.given_up or not self.scope.covers_model(run_id):
            return
        if run_id.stage in ("search", "finals") and (reason := self.study.hopeless(run_id.search)):
            if reason not in self.given_up.values():
                self.given_up[run_id] = reason
        elif run_id in self.scope and run_id.trial != UNDECIDED:
            heapq.heappush(self._ready, (priority(run_id), self._place[run_id], run_id))

    def has_work(self) -> bool:
        """Say whether any run is claimed or could be."""
        return bool(self._ready or self.claimed)

    def crowding(self) -> int:
        """Say by what factor runs need more room. It doubles each time that a run is lost again."""
        losses = (counts[Failure.LOST] for counts in self._failures.values())
        return 2 ** max(max(losses, default=0) - 1, 0)

    def claim(self) -> Job | None:
        """Take the most urgent run whose needs are met, and describe it without its large files."""
        if not self._ready:
            return None
        run_id = heapq.heappop(self._ready)[-1]
        job = self.claimed[run_id] = job_for(self.study, run_id, self.plan[run_id])
        errors = self._failures.get(run_id, Counter())[Failure.ERROR]
        job.last_attempt = errors == Failure.ERROR.value - 1
        return job

    def load(self, job: Job) -> Job:
        """Add the files and the checkpoint that a job needs. They are read only as it starts.

        This changes nothing in the dispatcher, so any thread may call it.
        """
        job = replace(job, files=files_for(self.study, job.id, self.plan[job.id]))
        try:
            job.checkpoint = self.writer.load_checkpoint(job.id)
        except FolderError as error:
            self.warn(f"{error}; {job.id} starts again")
        return job

    def finish(self, run_id: RunId, record: Record, files: Mapping[str, bytes]) -> Run:
        """Store a claimed run and accept it, waiting for the disk."""
        self.accept(run := self.writer.add_run(run_id, record, files))
        if run_id.stage == "search":
            self.journal.update(run_id.search)
        return run

    def accept(self, run: Run) -> None:
        """Take in a claimed run that has been stored, and release those that waited for it."""
        run_id, record = run.id, run.record
        self.study.add(run)
        del self.claimed[run_id]
        self._failures.pop(run_id, None)
        self.missing.discard(run_id)
        if "error" in record:
            self.warn(f"{run_id} {record['state']}: {record['error'].splitlines()[-1]}")
        decided = any(ready.trial == UNDECIDED for ready in self._release([run_id]))
        if decided or is_dead_end(run):
            self._replan()
        self._replan_if_a_search_stopped()

    def fail(self, run_id: RunId, failure: Failure, account: str) -> None:
        """Offer a claimed run again, or give it up if it has failed too often."""
        del self.claimed[run_id]
        counts = self._failures.setdefault(run_id, Counter())
        counts[failure] += 1
        if counts[failure] < failure.value:
            self.warn(f"{run_id} will be tried again: {account.splitlines()[-1]}")
            self._offer(run_id)
        else:
            # It is left unrecorded, so that the same command tries again once the cause is gone.
            self.warn(f"{run_id} is given up: {account.splitlines()[-1]}")
            self.given_up[run_id] = account
            del self._failures[run_id]
        self._replan_if_a_search_stopped()
