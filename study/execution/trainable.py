"""This is the Tune trainable. One Tune trial is one run of the study, of any stage."""

import asyncio
import math
import os
import socket
import sys
import time
import traceback
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import ray
import torch
from ray import tune

from corpora.dataset import Dataset
from models.hardware import keep_freed_memory
from study.console import trials
from study.execution.mailbox import Mailbox
from study.execution.supplies import Supply, receive
from study.execution.watchdog import watchdog
from study.hardware import is_worker_fault
from study.runs.job import Job
from study.runs.stages import steps_of
from study.runs.work import Work

SLICE_SECONDS = 5.0
CHECKPOINT_SHARE = 0.05  # of a run's time, at most, has a checkpoint on its way to the disk

# Tune's and the driver's calls would bury the runs in the dashboard's list of tasks.
_unlisted: Any = ray.method(enable_task_events=False)


@dataclass(frozen=True)
class Order:
    """An order is what the driver sends to the worker of a trial that starts."""

    job: Job
    dataset: ray.ObjectRef
    supplies: list[Supply]
    import_paths: list[str]  # where the user's own models are
    checkpoint_seconds: float
    timeout_seconds: float | None


class WorkerFault(Exception):
    """The worker failed, and not its run. Tune ends the process, as after any exception."""


class RunFailed(Exception):
    """This marks a run's task in the dashboard as failed, and says why."""


class Worker(tune.Trainable):
    """Each step trains up to the next validation check, or for a few seconds.

    It does so in a thread, which leaves the actor free for the driver's calls.
    """

    @classmethod
    def default_resource_request(cls, config: dict[str, Any]) -> tune.PlacementGroupFactory:
        """Ask for the run's share of the cluster."""
        share = {"CPU": config["cpus"], "GPU": config["gpus"], "memory": config.get("memory", 0)}
        return tune.PlacementGroupFactory([share])

    def __repr__(self) -> str:
        return f"worker {os.getpid()} on {socket.gethostname()}"

    def setup(self, config: dict[str, Any]) -> None:
        """Prepare for a run. Its first step waits for the driver's order."""
        self._delivery: Future[Order] = Future()
        self._error: Future[str | None] = Future()  # known once the run has ended
        self._work: Work | None = None
        self._checks_reported, self._ended, self._must_save = 0, False, False

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        """Prepare for another run in the same process."""
        self.setup(new_config)
        return True

    def cleanup(self) -> None:
        """End the calls that wait, without which the actor would not end."""
        self._delivery.cancel()
        self._error.cancel()

    @cached_property
    def _mailbox(self) -> Mailbox:
        return Mailbox()

    @cached_property
    def _thread(self) -> ThreadPoolExecutor:
        return ThreadPoolExecutor(1)

    # The driver calls these four.

    async def attend(self) -> None:
        """Last as long as the run, and end as it does. This is the run's task in the dashboard."""
        if error := await asyncio.wrap_future(self._error):
            raise RunFailed(error.splitlines()[-1])

    @_unlisted
    def deliver(self, order: Order) -> None:
        self._delivery.set_result(order)

    @_unlisted
    def save_soon(self) -> None:
        """Make a checkpoint at the next pause, since the study is about to stop."""
        self._must_save = True

    @_unlisted
    def confirm_checkpoint(self, trial_id: str) -> None:
        """Set the time of the next checkpoint by how long the last one took to reach the disk."""
        if trial_id == self.trial_id:
            cost = time.monotonic() - self._saved_at
            self._saving_interval = max(self._order.checkpoint_seconds, cost / CHECKPOINT_SHARE)

    def step(self) -> dict[str, Any]:
        """Advance the run, and report its next check if it has one. Each is reported once."""
        try:
            work = self._work = self._work or self._begin()
            if not self._ended and self._checks_reported >= len(work.curve):
                report_stack = partial(self._mailbox.put, self.trial_id, "stack")
                with watchdog(self._order.timeout_seconds, report_stack):
                    self._advance(work)
            return self._report(work)
        except (Exception, SystemExit) as error:
            self._end("failed", traceback.format_exc().strip())
            if isinstance(error, SystemExit) or is_worker_fault(error):
                raise WorkerFault(f"{type(error).__name__}: {error}".splitlines()[0]) from error
            raise

    def _begin(self) -> Work:
        order = self._order = self._delivery.result()
        self._log(f"starts with {trials.values(order.job.params) or 'no searched values'}")
        torch.set_num_threads(self.config["cpus"])
        keep_freed_memory()
        sys.path += [path for path in order.import_paths if path not in sys.path]
        receive(order.supplies)
        data = Dataset.from_plain(*ray.get(order.dataset))
        # Ray may assign a GPU that torch cannot use, and torch may see one that is not ours.
        on_gpu = ray.get_gpu_ids() and torch.cuda.is_available()
        work = Work(order.job, data, torch.device("cuda" if on_gpu else "cpu"))
        self._steps = steps_of(work)
        self._saved_at, self._saving_interval = time.monotonic(), order.checkpoint_seconds
        return work

    def _advance(self, work: Work) -> None:
        pause = time.monotonic() + min(SLICE_SECONDS, self._order.checkpoint_seconds)
        with work.measured():
            for _ in self._steps:
                # The last check waits for the run's end, so that Tune's last result has a score.
                last = work.training is not None and work.training.finished
                has_news = len(work.curve) > self._checks_reported or self._must_save
                if not last and (has_news or time.monotonic() > pause):
                    return
        self._ended = True

    def _report(self, work: Work) -> dict[str, Any]:
        record = work.record
        result: dict[str, Any] = {"seconds": record["seconds"]}
        if training := work.training:
            result |= {"progress": training.progress, "timesteps_total": training.step}
            result["training_curve"] = list(record["training_curve"])
        if self._checks_reported < len(work.curve):
            check = work.curve[self._checks_reported]
            self._checks_reported += 1
            result |= {**check, "timesteps_total": check["step"]}
            self._log(trials.learning(check["epoch"], check["train_loss"], check["valid_loss"]))
        if self._ended and self._checks_reported >= len(work.curve):
            self._mailbox.put(self.trial_id, "result", (record, work.files))
            scores = {"best_valid_loss": record.get("valid_loss")}
            scores["objective_score"] = record.get("objective_score")
            result |= {key: score for key, score in scores.items() if score is not None}
            result |= {"done": True, "state": record["state"]}
            ending = f"{trials.outcome(record)}, after {record['seconds']:.1f} s"
            self._end(ending, record.get("error"))
        elif not self._ended and self._should_save():
            # There is no next checkpoint until the driver confirms this one.
            self._saved_at, self._saving_interval = time.monotonic(), math.inf
            self._must_save, result["checkpointed"] = False, True
            self._mailbox.put(self.trial_id, "checkpoint", work.checkpoint())
        return result

    def _should_save(self) -> bool:
        return self._must_save or time.monotonic() - self._saved_at >= self._saving_interval

    def _log(self, line: str) -> None:
        """Write to standard error, which is the log that the dashboard opens."""
        print(f"{self.config['run']}: {line}", file=sys.stderr, flush=True)

    def _end(self, line: str, error: str | None) -> None:
        self._log(f"{line}\n{error}" if error else line)
        if not self._error.done():
            self._error.set_result(error)

    # Tune calls these four.

    @_unlisted
    async def train(self) -> Any:
        return await asyncio.wrap_future(self._thread.submit(super().train))

    @_unlisted
    def reset(self, *arguments: Any, **options: Any) -> bool:
        return super().reset(*arguments, **options)

    @_unlisted
    def stop(self) -> None:
        super().stop()

    @_unlisted
    def get_auto_filled_metrics(self, *arguments: Any, **options: Any) -> dict[str, Any]:
        return super().get_auto_filled_metrics(*arguments, **options)


class SingleRunWorker(Worker):
    """This worker does one run only, so the dashboard can show it under that run's name."""

    def __repr__(self) -> str:
        return self.config["run"]
