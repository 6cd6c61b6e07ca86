"""Carries jobs to Tune's workers, and their reports to the dispatcher."""

import re
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import ray
from ray import tune
from ray.exceptions import RayError, RayTaskError
from ray.tune.experiment import Trial

from corpora.dataset import Dataset
from corpora.errors import InputError
from study.config.schema import Resources
from study.execution.dispatcher import ATTEMPTS_AFTER_LOSS, Dispatcher
from study.execution.resources import Share, slots
from study.folder import RunId

_OUT_OF_MEMORY = re.compile(r"MemoryError|out of memory|can't allocate memory")
_COLOURS = re.compile(r"\x1b\[[0-9;]*m")


class Unsaved:
    """Tune pickles its parts for a restore that we never ask for."""

    def __reduce__(self) -> tuple[Any, ...]:
        return object, ()


@dataclass
class _Errand:
    """The run that a Tune trial's worker is doing."""

    run_id: RunId
    call: ray.ObjectRef  # the latest
    error: Exception | None = None


class Relay(Unsaved, tune.Callback):
    def __init__(
        self,
        dispatcher: Dispatcher,
        datasets: Mapping[str, Dataset],
        share: Share,
        resources: Resources,
        on_tick: Callable[[int], None],
    ) -> None:
        self.dispatcher, self.share, self.resources = dispatcher, share, resources
        self._on_tick = on_tick
        # Workers map these arrays from their node's object store: one copy a node.
        self._datasets = {setting: ray.put(data.to_plain()) for setting, data in datasets.items()}
        self._errands: dict[str, _Errand] = {}  # by Tune trial
        self._starting: set[str] = set()
        self._worker_freed = False
        self._failed_starts = 0
        self._fault: Exception | None = None
        self._counted_at = self._first_start = self._last_end = self._busy_seconds = 0.0
        self.workers = self.count_workers()

    def count_workers(self) -> int:
        return min(slots(self.share), self.resources.workers or 10**9)

    def usage(self) -> dict[str, float]:
        """Time from the first worker being ready to the last result, and the part spent on runs."""
        return {"seconds": self._last_end - self._first_start, "busy_seconds": self._busy_seconds}

    def on_step_begin(self, iteration: int, trials: list[Trial], **info: Any) -> None:
        if self._fault:
            raise self._fault
        if time.monotonic() - self._counted_at >= 1:
            self._counted_at = time.monotonic()
            self.workers = self.count_workers()
            self._on_tick(self.workers)

    def wants_worker(self, trial_id: str) -> bool:
        """Whether to make a Tune trial. It gets its run only once it has a worker, so that no
        search waits for a process to start."""
        starting, dispatcher = len(self._starting), self.dispatcher
        if starting + len(dispatcher.running) >= dispatcher.capacity(self.workers):
            return False
        spoken_for = 0 if self._worker_freed else starting
        self._worker_freed = False
        if not any(islice(dispatcher.ready(), spoken_for, None)):
            return False
        self._starting.add(trial_id)
        return True

    def on_trial_start(self, iteration: int, trials: list[Trial], trial: Trial, **_: Any) -> None:
        self._first_start = self._first_start or time.monotonic()
        self._starting.discard(trial.trial_id)
        self._failed_starts = 0
        if run_id := self.dispatcher.next_run(self.workers):
            job, dataset = self.dispatcher.job(run_id), self._datasets[run_id.setting]
            call = _call(trial, run_id, "begin", job, dataset)
            self._errands[trial.trial_id] = _Errand(run_id, call)

    def on_trial_result(
        self, iteration: int, trials: list[Trial], trial: Trial, result: dict, **_: Any
    ) -> None:
        if not (errand := self._errands.get(trial.trial_id)):
            return
        run_id, call = errand.run_id, errand.call
        if not result["done"]:
            errand.call = _call(trial, run_id, "advance")
        try:
            report = ray.get(call)
        except RayError as error:
            errand.error = error
            return
        self._busy_seconds += report["seconds"]
        self._last_end = time.monotonic()
        if "outcome" in report:
            del self._errands[trial.trial_id]
            self.dispatcher.finish(run_id, **report["outcome"])
            return
        self.dispatcher.running[run_id] = report["progress"]
        if "checkpoint" in report:
            self.dispatcher.writer.save_checkpoint(run_id, report["checkpoint"])

    def on_trial_complete(
        self, iteration: int, trials: list[Trial], trial: Trial, **_: Any
    ) -> None:
        self._worker_freed = True
        try:
            self._end(trial)
        except Exception as error:  # Tune would swallow it here, and wait for the run for ever
            self._fault = error

    def on_trial_error(self, iteration: int, trials: list[Trial], trial: Trial, **_: Any) -> None:
        if trial.trial_id in self._starting:
            self._starting.remove(trial.trial_id)
            self._failed_starts += 1
            if self._failed_starts >= max(ATTEMPTS_AFTER_LOSS, 2 * self.workers):
                raise InputError(f"workers cannot start on this cluster:\n{_account(trial)}")
        self._end(trial)

    def _end(self, trial: Trial) -> None:
        if not (errand := self._errands.pop(trial.trial_id, None)):
            return
        run_id, error = errand.run_id, errand.error
        if isinstance(error, RayTaskError):
            text = _COLOURS.sub("", str(error)).strip()
            self.dispatcher.fail(run_id, text, lost=bool(_OUT_OF_MEMORY.search(text)))
        else:
            text = f"{_account(trial)}\nits worker died, or ran out of memory"
            self.dispatcher.fail(run_id, text, lost=True)


def _call(trial: Trial, run_id: RunId, method: str, *arguments: Any) -> ray.ObjectRef:
    call = getattr(trial.temporary_state.ray_actor, method)
    return call.options(name=str(run_id)).remote(*arguments)


def _account(trial: Trial) -> str:
    """Ray's own account of a worker's end."""
    return _COLOURS.sub("", Path(trial.error_file).read_text()).strip() if trial.error_file else ""
