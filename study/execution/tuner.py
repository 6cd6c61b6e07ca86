"""One Tune experiment runs the whole study, by way of a searcher, a scheduler and a callback."""

import logging
import os
import re
import tempfile
from collections import Counter
from collections.abc import Mapping, Sequence
from concurrent.futures import wait
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import ray
from ray import tune
from ray.tune.experiment import Trial
from ray.tune.schedulers import FIFOScheduler
from ray.tune.search import Searcher

from corpora.dataset import Dataset
from corpora.errors import InputError
from study.execution.disk import Disk
from study.execution.dispatcher import Dispatcher, Failure
from study.execution.mailbox import Mailbox
from study.execution.progress import Progress
from study.execution.resources import Pool
from study.execution.stopping import Stopper
from study.execution.trainable import Order, SingleRunWorker, Worker, WorkerFault
from study.plan.stages import priority, trains
from study.runs.job import Job
from study.store.ids import RunId
from study.store.runs import Run

_ERROR_DECORATION = re.compile(r"\x1b\[[0-9;]*m|^Failure # .*\n")
# A result that is stored this quickly releases the runs that need it before its worker is given
# another. Tune would otherwise choose a less urgent run, or end the idle worker.
_QUICK_WRITE_SECONDS = 0.2


@dataclass
class Attempt:
    """An attempt is one Tune trial's go at a run."""

    job: Job
    trial: Trial | None = None  # once Tune has made it
    worker: Any = None  # the handle of its actor, once it has started

    @property
    def started(self) -> bool:
        return self.worker is not None


class Unsaved:
    """Tune pickles its parts, for a restore that we never ask for. This leaves one out."""

    def __reduce__(self) -> tuple[Any, ...]:
        return object, ()


class StudySearcher(Unsaved, Searcher):
    """This makes a Tune trial of each run whose needs are met, while there is room."""

    def __init__(self, dispatcher: Dispatcher, pool: Pool, recorder: "Recorder") -> None:
        super().__init__()
        self._dispatcher, self._pool = dispatcher, pool
        self._recorder, self._attempts = recorder, recorder.attempts

    def set_search_properties(self, *_: Any, **__: Any) -> bool:
        """Accept Tune's metric and space, which the study's own searches replace."""
        return True

    def suggest(self, trial_id: str) -> Any:
        """Give the next run's id and hyperparameters, or None if it must wait."""
        if not self._attempts:  # Tune then calls nothing but this, for up to ten minutes
            self._recorder.keep_up()
        crowding = self._dispatcher.crowding()
        if len(self._attempts) < self._pool.limit(crowding) and (job := self._dispatcher.claim()):
            self._attempts[trial_id] = Attempt(job)
            names = {"stage": job.id.stage, "setting": job.id.setting, "model": str(job.id.model)}
            share = self._pool.share(job.id, crowding)
            return {"run": str(job.id), **names, "params": job.params, **share}
        return None if self._dispatcher.has_work() else Searcher.FINISHED

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        """Do nothing, since `Recorder` has told the dispatcher."""


class StudyScheduler(Unsaved, FIFOScheduler):
    """This chooses which waiting trial gets a worker that has become free."""

    def __init__(self, pool: Pool, attempts: dict[str, Attempt]) -> None:
        super().__init__()
        self._pool, self._attempts = pool, attempts

    def on_trial_add(self, tune_controller: Any, trial: Trial) -> None:
        """Note the trial that Tune has made for an attempt."""
        self._attempts[trial.trial_id].trial = trial

    def choose_trial_to_run(self, tune_controller: Any) -> Trial | None:
        """Choose the most urgent of the waiting trials for which no worker is starting.

        The oldest have the free slots. If one of them took the worker, its own would be
        cancelled, and with short runs a second worker would never finish starting.
        """
        waiting = [attempt for attempt in self._attempts.values() if not attempt.started]
        free = self._pool.workers - (len(self._attempts) - len(waiting))
        unserved = waiting[max(free - 1, 0) :] or waiting[-1:]
        return (
            min(unserved, key=lambda attempt: priority(attempt.job.id)).trial if waiting else None
        )


class Recorder(Unsaved, tune.Callback):
    """This sends each trial its job, and passes its results and errors to the dispatcher.

    Results are recorded in `on_trial_result`, since Tune swallows what `on_trial_complete` raises.
    """

    def __init__(
        self,
        dispatcher: Dispatcher,
        datasets: Mapping[str, Dataset],
        pool: Pool,
        progress: Progress,
        stopper: Stopper,
        disk: Disk,
    ) -> None:
        self.attempts: dict[str, Attempt] = {}  # by Tune's trial id, oldest first
        self._dispatcher, self._pool, self._progress = dispatcher, pool, progress
        self.mailbox, self._disk, self._stopper = Mailbox(), disk, stopper
        self._failed_starts = 0
        self._saving: Counter[RunId] = Counter()  # the checkpoints on their way to the disk
        self._unsaved: set[str] | None = None  # the trials that a stopping study waits for
        # Workers map these arrays from their node's object store: one copy a node.
        self._datasets = {key: ray.put(data.to_plain()) for key, data in datasets.items()}

    def on_step_begin(self, iteration: int, trials: list[Trial], **_: Any) -> None:
        self.keep_up()

    def keep_up(self) -> None:
        """Follow up what the disk has done, and show the progress once a second."""
        self._disk.collect()
        if self._stopper.is_stopping:
            self._stop_once_saved()
        elif self._progress.is_due():
            self._progress.show(self._pool.count_workers())

    def _stop_once_saved(self) -> None:
        if self._unsaved is None:
            self._unsaved = set()
            for trial_id, attempt in self.attempts.items():
                if attempt.started and trains(attempt.job.definition, attempt.job.id):
                    attempt.worker.save_soon.remote()
                    self._unsaved.add(trial_id)
            self._progress.close()  # now, since the stopper may lose its patience
        if self._unsaved.isdisjoint(self.attempts):
            self._disk.finish()
            self._progress.close()
            self._stopper.stop()

    def on_trial_start(self, iteration: int, trials: list[Trial], trial: Trial, **_: Any) -> None:
        """Show the run in the dashboard, and send its worker the order."""
        attempt = self.attempts[trial.trial_id]
        job, attempt.worker, self._failed_starts = attempt.job, trial.temporary_state.ray_actor, 0
        attempt.worker.attend.options(name=str(job.id)).remote()
        self._disk.start(self._queue(job.id, "orders"), partial(self._send_order, attempt))
        self._progress.start(job, trial.last_result.get("hostname", ""), self._pool.timeout(job.id))

    def _queue(self, run_id: RunId, usual: str) -> str:
        """Name the disk's queue for a run's job, which must not overtake that run's checkpoint."""
        return "checkpoints" if self._saving[run_id] else usual

    def _send_order(self, attempt: Attempt) -> None:
        job, pool = self._dispatcher.load(attempt.job), self._pool
        seconds = pool.resources.checkpoint_seconds, pool.timeout(job.id)
        dataset, supplies = self._datasets[job.id.setting], pool.supplies.get(job.id.search, [])
        attempt.worker.deliver.remote(Order(job, dataset, supplies, pool.import_paths, *seconds))

    def on_trial_result(
        self, iteration: int, trials: list[Trial], trial: Trial, result: dict, **_: Any
    ) -> None:
        """Save the run's checkpoint if it made one, or store the run if it has ended."""
        trial_id, attempt = trial.trial_id, self.attempts[trial.trial_id]
        run_id = attempt.job.id
        self._progress.hear(run_id, result)
        if result["done"]:
            del self.attempts[trial_id]
            store, accept = partial(self._store, trial_id, run_id), partial(self._accept, attempt)
            storing = self._disk.start(self._queue(run_id, "results"), store, accept)
            wait([storing], timeout=_QUICK_WRITE_SECONDS)
            self._disk.collect()
        elif result.get("checkpointed"):
            self._saving[run_id] += 1
            save = partial(self._save_checkpoint, trial_id, attempt)
            self._disk.start("checkpoints", save, lambda _: self._saving.subtract([run_id]))
            if self._unsaved:
                self._unsaved.discard(trial_id)

    def _save_checkpoint(self, trial_id: str, attempt: Attempt) -> None:
        if state := self.mailbox.take(trial_id, "checkpoint"):
            self._dispatcher.writer.save_checkpoint(attempt.job.id, state)
        attempt.worker.confirm_checkpoint.remote(trial_id)

    def _store(self, trial_id: str, run_id: RunId) -> Run | None:
        parcel = self.mailbox.take(trial_id, "result")
        return self._dispatcher.writer.add_run(run_id, *parcel) if parcel else None

    def _accept(self, attempt: Attempt, run: Run | None) -> None:
        if run is None:
            self._fail(attempt.job, Failure.LOST, "its result was lost on the way")
            return
        self._dispatcher.accept(run)
        self._progress.end(run.id, run)
        if run.id.stage == "search":
            self._disk.start("journal", partial(self._dispatcher.journal.update, run.id.search))

    def on_trial_error(self, iteration: int, trials: list[Trial], trial: Trial, **_: Any) -> None:
        """Tell the dispatcher whether the run raised, got stuck or lost its worker."""
        text = Path(trial.error_file).read_text() if trial.error_file else ""
        account = _ERROR_DECORATION.sub("", text).strip()
        attempt = self.attempts.pop(trial.trial_id)
        self._failed_starts += not attempt.started
        if self._failed_starts >= max(Failure.LOST.value, 2 * self._pool.workers):
            raise InputError(f"workers cannot start on this cluster:\n{account}")
        job, stack = attempt.job, self.mailbox.take(trial.trial_id, "stack")
        timeout = self._pool.timeout(job.id)
        if account.startswith("ray::"):  # this is how Ray heads a worker's traceback
            lost = f".{WorkerFault.__name__}: " in account.splitlines()[-1]
            self._fail(job, Failure.LOST if lost else Failure.ERROR, account)
        elif timeout and self._progress.silence(job.id) >= timeout:
            where = f"it was stuck at\n{stack}" if stack else ""
            why = f"it was silent for {timeout:g} s, which is its [resources] timeout_seconds"
            self._fail(job, Failure.STUCK, where + why)
        else:
            self._fail(job, Failure.LOST, f"{account}\nits worker died, or ran out of memory")

    def _fail(self, job: Job, failure: Failure, account: str) -> None:
        self._dispatcher.fail(job.id, failure, account)
        self._progress.end(job.id, None)


def run_trials(
    dispatcher: Dispatcher, pool: Pool, recorder: Recorder, callbacks: Sequence[tune.Callback]
) -> None:
    """Run everything that the dispatcher has to do, showing each trial to `callbacks` too."""
    for name in ("ray.tune", "ray.air", "ray.train"):
        logging.getLogger(name).setLevel(logging.CRITICAL)  # the dispatcher reports failures
    with tempfile.TemporaryDirectory(prefix="driftstudy-", ignore_cleanup_errors=True) as scratch:
        tuner = tune.Tuner(
            Worker if pool.reuses_workers else SingleRunWorker,
            tune_config=tune.TuneConfig(
                search_alg=StudySearcher(dispatcher, pool, recorder),
                scheduler=StudyScheduler(pool, recorder.attempts),
                num_samples=-1,
                reuse_actors=pool.reuses_workers,
                trial_name_creator=lambda trial: trial.config["run"],
                trial_dirname_creator=lambda trial: trial.trial_id,
            ),
            run_config=tune.RunConfig(
                name=os.path.basename(scratch),
                storage_path=scratch,
                callbacks=[recorder, *callbacks],
                verbose=0,
                checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
            ),
        )
        try:
            tuner.fit()
        except tune.TuneError as error:
            # Tune wraps what a callback raises, such as a full disk.
            raise error.__context__ or error from None
