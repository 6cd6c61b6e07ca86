"""Carries jobs to Tune's workers, and their reports to the dispatcher."""

import re
import time
from collections.abc import Callable, Mapping
from itertools import islice
from pathlib import Path
from typing import Any

import ray
from ray import tune
from ray.exceptions import RayError, RayTaskError
from ray.tune.experiment import Trial

from corpora.dataset import Dataset
from corpora.errors import InputError
from study.config import Resources
from study.dispatcher import ATTEMPTS_AFTER_LOSS, Dispatcher
from study.folder import RunId
from study.resources import Share, slots

_OUT_OF_MEMORY = re.compile(r"MemoryError|out of memory|can't allocate memory")
_COLOURS = re.compile(r"\x1b\[[0-9;]*m")


class Unsaved:
    """Tune pickles its parts for a restore that we never ask for."""

    def __reduce__(self) -> tuple[Any, ...]:
        return object, ()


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
        self._calls: dict[str, ray.ObjectRef] = {}
        self._errors: dict[str, Exception] = {}
        self._runs: dict[str, RunId] = {}
        self._starting: set[str] = set()
        self._worker_freed = False
        self._failed_starts = 0
        self._counted_at = self._first_start = self._last_end = self._busy_seconds = 0.0
        self.workers = self.count_workers()

    def count_workers(self) -> int:
        return min(slots(self.share), self.resources.workers or 10**9)

    def usage(self) -> dict[str, float]:
        """Time from the first worker being ready to the last result, and the part spent on runs."""
        return {"seconds": self._last_end - self._first_start, "busy_seconds": self._busy_seconds}

    def on_step_begin(self, iteration: int, trials: list[Trial], **info: Any) -> None:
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

    def _call(self, trial: Trial, method: str, *arguments: Any) -> None:
        call = getattr(trial.temporary_state.ray_actor, method)
        named = call.options(name=str(self._runs[trial.trial_id]))
        self._calls[trial.trial_id] = named.remote(*arguments)

    def on_trial_start(self, iteration: int, trials: list[Trial], trial: Trial, **_: Any) -> None:
        self._first_start = self._first_start or time.monotonic()
        self._starting.discard(trial.trial_id)
        self._failed_starts = 0
        if run_id := self.dispatcher.next_run(self.workers):
            self._runs[trial.trial_id] = run_id
            self._call(trial, "begin", self.dispatcher.job(run_id), self._datasets[run_id.setting])

    def on_trial_result(
        self, iteration: int, trials: list[Trial], trial: Trial, result: dict, **_: Any
    ) -> None:
        if trial.trial_id not in self._runs:
            return
        run_id, call = self._runs[trial.trial_id], self._calls.pop(trial.trial_id)
        if not result["done"]:
            self._call(trial, "advance")
        try:
            report = ray.get(call)
        except RayError as error:
            self._errors[trial.trial_id] = error
            return
        self._busy_seconds += report["seconds"]
        self._last_end = time.monotonic()
        if "outcome" in report:
            del self._runs[trial.trial_id]
            self.dispatcher.finish(run_id, **report["outcome"])
            return
        self.dispatcher.running[run_id] = report["progress"]
        if "checkpoint" in report:
            self.dispatcher.writer.save_checkpoint(run_id, report["checkpoint"])

    def on_trial_complete(
        self, iteration: int, trials: list[Trial], trial: Trial, **_: Any
    ) -> None:
        self._worker_freed = True
        self._end(trial)

    def on_trial_error(self, iteration: int, trials: list[Trial], trial: Trial, **_: Any) -> None:
        if trial.trial_id in self._starting:
            self._starting.remove(trial.trial_id)
            self._failed_starts += 1
            if self._failed_starts >= max(ATTEMPTS_AFTER_LOSS, 2 * self.workers):
                raise InputError(f"workers cannot start on this cluster:\n{_account(trial)}")
        self._end(trial)

    def _end(self, trial: Trial) -> None:
        self._calls.pop(trial.trial_id, None)
        error = self._errors.pop(trial.trial_id, None)
        if not (run_id := self._runs.pop(trial.trial_id, None)):
            return
        if isinstance(error, RayTaskError):
            text = _COLOURS.sub("", error.traceback_str).strip()
            self.dispatcher.fail(run_id, text, lost=bool(_OUT_OF_MEMORY.search(text)))
        else:
            text = f"{_account(trial)}\nits worker died, or ran out of memory"
            self.dispatcher.fail(run_id, text, lost=True)


def _account(trial: Trial) -> str:
    """Ray's own account of a worker's end."""
    return _COLOURS.sub("", Path(trial.error_file).read_text()).strip() if trial.error_file else ""
