"""One Ray Tune experiment for the whole study, fed by the dispatcher."""

import logging
import os
import re
import tempfile
import time
from collections.abc import Callable, Mapping
from typing import Any

import ray
from ray import tune
from ray.exceptions import RayError, RayTaskError
from ray.tune.experiment import Trial
from ray.tune.schedulers import FIFOScheduler
from ray.tune.search import Searcher

from corpora.dataset import Dataset
from study.config import Resources
from study.dispatcher import Dispatcher
from study.folder import RunId
from study.resources import Share, slots
from study.worker import Worker

_TUNE_SETTINGS = {
    "RAY_AIR_NEW_OUTPUT": "0",  # the new output prints a banner however quiet it is told to be
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_DISABLE_STRICT_METRIC_CHECKING": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "1000000000",  # the folder is the record, not Tune's state
    "TUNE_MAX_PENDING_TRIALS_PG": "100000",  # the dispatcher sets the limit
    "TUNE_PRINT_ALL_TRIAL_ERRORS": "0",
}
_OUT_OF_MEMORY = re.compile(r"MemoryError|out of memory|can't allocate memory")
_COLOURS = re.compile(r"\x1b\[[0-9;]*m")


class _Unsaved:
    """Tune pickles its parts for a restore that we never ask for."""

    def __reduce__(self) -> tuple[Any, ...]:
        return object, ()


class Relay(_Unsaved, tune.Callback):
    """Carries jobs to the workers and their reports to the dispatcher."""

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
        self._finished: set[str] = set()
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

    def _call(self, trial: Trial, method: str, *arguments: Any) -> None:
        named = getattr(trial.temporary_state.ray_actor, method).options(name=trial.config["run"])
        self._calls[trial.trial_id] = named.remote(*arguments)

    def on_trial_start(self, iteration: int, trials: list[Trial], trial: Trial, **_: Any) -> None:
        self._first_start = self._first_start or time.monotonic()
        run_id = RunId.parse(trial.config["run"])
        self._call(trial, "begin", self.dispatcher.job(run_id), self._datasets[run_id.setting])

    def on_trial_result(
        self, iteration: int, trials: list[Trial], trial: Trial, result: dict, **_: Any
    ) -> None:
        run_id, call = RunId.parse(trial.config["run"]), self._calls.pop(trial.trial_id)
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
            self._finished.add(trial.trial_id)
            self.dispatcher.finish(run_id, **report["outcome"])
            return
        self.dispatcher.running[run_id] = report["progress"]
        if "checkpoint" in report:
            self.dispatcher.writer.save_checkpoint(run_id, report["checkpoint"])

    def on_trial_complete(
        self, iteration: int, trials: list[Trial], trial: Trial, **_: Any
    ) -> None:
        self._calls.pop(trial.trial_id, None)
        error = self._errors.pop(trial.trial_id, None)
        if trial.trial_id in self._finished:
            return
        if isinstance(error, RayTaskError):
            text = _COLOURS.sub("", error.traceback_str).strip()
            lost = bool(_OUT_OF_MEMORY.search(text))
        else:
            text, lost = _why_lost(trial), True
        self.dispatcher.fail(RunId.parse(trial.config["run"]), text, lost)

    on_trial_error = on_trial_complete


def _why_lost(trial: Trial) -> str:
    """Ray's own account, which holds the traceback of a worker that could not start."""
    account = ""
    if trial.error_file and os.path.exists(trial.error_file):
        with open(trial.error_file) as file:
            account = _COLOURS.sub("", file.read()).strip()
    return f"{account}\nits worker died, or ran out of memory".strip()


class StudySearcher(_Unsaved, Searcher):
    def __init__(self, relay: Relay) -> None:
        super().__init__()
        self._relay = relay

    def set_search_properties(self, *_: Any, **__: Any) -> bool:
        return True

    def suggest(self, trial_id: str) -> Any:
        relay = self._relay
        if run_id := relay.dispatcher.next_run(relay.workers):
            return {
                "run": str(run_id),
                "threads": relay.resources.cpus_per_run,
                "checkpoint_seconds": relay.resources.checkpoint_seconds,
            }
        return None if relay.dispatcher.running else Searcher.FINISHED

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        """The relay has already told the dispatcher."""


class NewestFirst(FIFOScheduler):
    """Gives a freed worker to the newest waiting run.

    The oldest would take it and cancel the worker that is starting for it, so with short runs a
    second worker would never finish starting.
    """

    def choose_trial_to_run(self, tune_controller: Any) -> Trial | None:
        newest_first = reversed(tune_controller.get_trials())
        return next((trial for trial in newest_first if trial.status == Trial.PENDING), None)


def run_on_ray(relay: Relay) -> None:
    os.environ.update(_TUNE_SETTINGS)
    for name in ("ray.tune", "ray.air", "ray.train"):
        logging.getLogger(name).setLevel(logging.CRITICAL)  # the dispatcher reports failures
    with tempfile.TemporaryDirectory(prefix="driftstudy-", ignore_cleanup_errors=True) as scratch:
        tune.Tuner(
            tune.with_resources(Worker, tune.PlacementGroupFactory([relay.share])),
            tune_config=tune.TuneConfig(
                search_alg=StudySearcher(relay),
                scheduler=NewestFirst(),
                num_samples=-1,
                reuse_actors=True,
                trial_name_creator=lambda trial: trial.config["run"],
                trial_dirname_creator=lambda trial: trial.trial_id,
            ),
            run_config=tune.RunConfig(
                name=os.path.basename(scratch),
                storage_path=scratch,
                callbacks=[relay],
                verbose=0,
                checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
            ),
        ).fit()
