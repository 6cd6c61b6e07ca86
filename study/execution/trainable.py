"""This is the Tune trainable. One Tune trial is one run of the study, of any stage."""

import sys
import time
from functools import cached_property, partial
from typing import Any

import ray
import torch
from ray import tune

from corpora.dataset import Dataset
from study.execution.mailbox import Mailbox, Order
from study.execution.supplies import receive
from study.execution.watchdog import watchdog
from study.hardware import is_worker_fault
from study.runs.stages import steps_of
from study.runs.work import Work

SLICE_SECONDS = 5.0
# Every result carries these keys of the run's record, so that the driver can record a pruned run.
FACTS = ("seconds", "parameters", "resumed_at", "device", "threads", "hardware")

_unlisted: Any = ray.method(enable_task_events=False)


class WorkerFault(Exception):
    """The worker failed, and not its run. Tune ends the process, as after any exception."""


class Worker(tune.Trainable):
    """Each step trains up to the next validation check, or for a few seconds."""

    @classmethod
    def default_resource_request(cls, config: dict[str, Any]) -> tune.PlacementGroupFactory:
        """Ask for the run's share of the cluster."""
        share = {"CPU": config["cpus"], "GPU": config["gpus"], "memory": config.get("memory", 0)}
        return tune.PlacementGroupFactory([share])

    def setup(self, config: dict[str, Any]) -> None:
        """Prepare for a run. Its job is fetched by the first step."""
        torch.set_num_threads(config["cpus"])
        self._work: Work | None = None
        self._checks_reported, self._ended = 0, False
        self._lines = [f"starts with {config['params'] or 'no searched values'}"]
        self._flush_log()

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        """Prepare for another run in the same process."""
        self.setup(new_config)
        return True

    @cached_property
    def _mailbox(self) -> Mailbox:
        return Mailbox()

    def step(self) -> dict[str, Any]:
        """Advance the run, and report its next check if it has one. Each is reported once."""
        try:
            work = self._work = self._work or self._begin()
            if not self._ended and self._checks_reported >= len(work.curve):
                report_stack = partial(self._mailbox.put, self.trial_id)
                with watchdog(self._order.timeout_seconds, report_stack):
                    self._advance(work)
            return self._report(work)
        except Exception as error:
            if is_worker_fault(error):
                raise WorkerFault(f"{type(error).__name__}: {error}".splitlines()[0]) from error
            raise

    def _begin(self) -> Work:
        self._order: Order = self._mailbox.take(self.trial_id)
        if self._order is None:
            raise WorkerFault("its job was lost on the way")
        sys.path += [path for path in self._order.import_paths if path not in sys.path]
        receive(self._order.supplies)
        data = Dataset.from_plain(*ray.get(self._order.dataset))
        # Ray may assign a GPU that torch cannot use, and torch may see one that is not ours.
        on_gpu = ray.get_gpu_ids() and torch.cuda.is_available()
        work = Work(self._order.job, data, torch.device("cuda" if on_gpu else "cpu"))
        self._steps, self._saved_at = steps_of(work), time.monotonic()
        return work

    def _advance(self, work: Work) -> None:
        pause = time.monotonic() + min(SLICE_SECONDS, self._order.checkpoint_seconds)
        with work.measured():
            for _ in self._steps:
                # The last check waits for the run's end, so that Tune's last result has a score.
                last = work.training is not None and work.training.finished
                if not last and (
                    len(work.curve) > self._checks_reported or time.monotonic() > pause
                ):
                    return
        self._ended = True

    def _report(self, work: Work) -> dict[str, Any]:
        result: dict[str, Any] = {key: value for key, value in work.record.items() if key in FACTS}
        if work.training:
            result |= {"progress": work.training.progress, "timesteps_total": work.training.step}
        if self._checks_reported < len(work.curve):
            check = work.curve[self._checks_reported]
            self._checks_reported += 1
            result |= {**check, "timesteps_total": check["step"]}
            self._lines.append(
                f"epoch {check['epoch']:.2f}, step {check['step']}, training loss "
                f"{check['train_loss']:.4f}, validation loss {check['valid_loss']:.4f}"
            )
        if self._ended and self._checks_reported >= len(work.curve):
            self._mailbox.put(self.trial_id, (work.record, work.files))
            self._lines.append(f"{work.record['state']} in {work.record['seconds']:.1f} s")
            result |= {"done": True, "state": work.record["state"]}
        elif not self._ended and self._should_save():
            self._mailbox.put(self.trial_id, work.checkpoint())
            result["checkpointed"], self._saved_at = True, time.monotonic()
        self._flush_log()
        return result

    def _should_save(self) -> bool:
        is_due = time.monotonic() - self._saved_at >= self._order.checkpoint_seconds
        return is_due or self._mailbox.is_closing()

    def _flush_log(self) -> None:
        """Log through a task named after the run, by which the dashboard shows where it is."""
        if self._lines:
            actor, name = ray.get_runtime_context().current_actor, self.config["run"]
            actor.log.options(name=name).remote([f"{name}: {line}" for line in self._lines])
            self._lines = []

    def log(self, lines: list[str]) -> None:
        """Write to standard error, which is the log that the dashboard opens."""
        print(*lines, sep="\n", file=sys.stderr, flush=True)

    # Tune's own calls would bury the runs in the dashboard's list of tasks.
    @_unlisted
    def train(self) -> Any:
        return super().train()

    @_unlisted
    def reset(self, *arguments: Any, **options: Any) -> bool:
        return super().reset(*arguments, **options)

    @_unlisted
    def get_auto_filled_metrics(self, *arguments: Any, **options: Any) -> dict[str, Any]:
        return super().get_auto_filled_metrics(*arguments, **options)


class SingleRunWorker(Worker):
    """This worker does one run only, so the dashboard can show it under that run's name."""

    def __repr__(self) -> str:
        return self.config["run"]
