"""The Ray Tune trainable. One worker does many runs in turn, of any stage."""

import sys
import time
from typing import Any, TypedDict

import ray
import torch
from ray import tune

from corpora.dataset import Dataset
from study.execution.jobs import Job
from study.execution.resources import worker_device
from study.execution.work import Outcome, Work

SLICE_SECONDS = 5.0

_unlisted: Any = ray.method(enable_task_events=False)


def _log(line: str) -> None:
    print(line, file=sys.stderr, flush=True)  # the dashboard opens on standard error


class Report(TypedDict, total=False):
    seconds: float
    progress: float
    checkpoint: bytes
    outcome: Outcome


class Worker(tune.Trainable):
    """The driver calls `begin` and `advance`, each followed by Tune's own `step`.

    Those calls carry the run's name, which the dashboard shows, and move weights through the
    object store. Tune's `step` could do neither: a reused actor keeps its first name, and Tune's
    checkpoints need a shared disk.
    """

    _work: Work | None = None

    @classmethod
    def default_resource_request(cls, config: dict[str, Any]) -> tune.PlacementGroupFactory:
        return tune.PlacementGroupFactory([config["share"]])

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

    def setup(self, config: dict[str, Any]) -> None:
        torch.set_num_threads(int(config["share"]["CPU"]))
        self._checkpoint_seconds = config["checkpoint_seconds"]

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        return True

    def step(self) -> dict[str, Any]:
        return {"done": self._work is None}

    def begin(self, job: Job, dataset: tuple[dict[str, Any], dict[str, Any]]) -> Report:
        _log(f"{job['id']}: starts with {job.get('params') or 'no searched values'}")
        self._work = Work(job, Dataset.from_plain(*dataset), worker_device())
        self._saved_at, self._checks_logged = time.monotonic(), 0
        return self.advance()

    def advance(self) -> Report:
        work, self._work = self._work, None  # an error ends the run
        assert work is not None
        start = time.monotonic()
        report = Report()
        outcome = work.advance(min(SLICE_SECONDS, self._checkpoint_seconds))
        self._log_checks(work)
        if outcome:
            _log(f"{work.id}: {outcome['record']['state']} in {work.seconds:.1f} s")
            report["outcome"] = outcome
        else:
            assert work.training is not None
            report["progress"] = work.training.progress
            if time.monotonic() - self._saved_at >= self._checkpoint_seconds:
                report["checkpoint"], self._saved_at = work.checkpoint(), time.monotonic()
            self._work = work
        report["seconds"] = time.monotonic() - start
        return report

    def _log_checks(self, work: Work) -> None:
        for check in work.training.curve[self._checks_logged :] if work.training else []:
            _log(
                f"{work.id}: step {check['step']}, training loss {check['train_loss']:.4f}, "
                f"validation loss {check['valid_loss']:.4f}",
            )
            self._checks_logged += 1
