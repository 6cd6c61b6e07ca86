"""This module makes the Tune callbacks that the `[tracking]` table asks for."""

import pkgutil
import queue
import threading
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from pathlib import Path
from typing import Any

from ray import tune
from ray.tune.experiment import Trial

from corpora.errors import InputError
from study.console.terminal import warn
from study.define.configuration import Tracking
from study.execution.tuner import Unsaved
from study.search.scores import perplexity
from study.store.definition import Definition
from study.store.ids import RunId
from study.store.writer import FolderWriter

_HOOKS = ["setup", *(name for name in vars(tune.Callback) if name.startswith("on_"))]
_LARGEST_SCALAR = 1e38  # TensorBoard stores 32 bits


class TensorBoard(tune.Callback):
    """This logs each run's values and scores, in the terminal's units, to a folder of its name.

    Tune's own logger cannot do: TensorBoard would list the keys of one of its runs only.
    """

    def __init__(self, writer: FolderWriter, definition: Definition) -> None:
        import tensorboardX

        self._tensorboard, self._writer, self._definition = tensorboardX, writer, definition
        self._logs: dict[Trial, Any] = {}
        self._points_logged: dict[Trial, int] = {}

    def on_trial_result(
        self, iteration: int, trials: list[Trial], trial: Trial, result: dict, **_: Any
    ) -> None:
        """Log what is new. TensorBoard sorts the tags, which puts the validation curve first."""
        points, step = result.get("training_curve", []), result.get("timesteps_total", 0)
        for point in points[self._points_logged.get(trial, 0) :]:
            self._log(trial, "training/perplexity", perplexity(point["train_loss"]), point["step"])
        self._points_logged[trial] = len(points)
        if "valid_loss" in result:
            self._log(trial, "perplexity/validation", perplexity(result["valid_loss"]), step)
        if "best_valid_loss" in result:
            self._log(trial, "result/perplexity", perplexity(result["best_valid_loss"]), step)
        if "objective_score" in result:
            objective = self._definition.objective(RunId.parse(trial.config["run"]).search)
            self._log(trial, f"result/{objective}", result["objective_score"], step)

    def _log(self, trial: Trial, tag: str, value: float, step: int) -> None:
        if trial not in self._logs:
            self._logs[trial] = self._open(trial.config)
        self._logs[trial].add_scalar(tag, min(value, _LARGEST_SCALAR), step)

    def _open(self, config: dict[str, Any]) -> Any:
        folder = self._writer.make_folder(Path("tensorboard", config["run"]))
        log = self._tensorboard.SummaryWriter(str(folder), flush_secs=5)
        values = {key: config[key] for key in ("stage", "setting", "model")} | {
            key: value if isinstance(value, int | float) else str(value)
            for key, value in config["params"].items()
        }
        # Without an experiment's list of keys, TensorBoard gathers them from all the runs.
        _, session, _ = self._tensorboard.summary.hparams(values, {})
        log.file_writer.add_summary(session)
        return log

    def on_trial_complete(
        self, iteration: int, trials: list[Trial], trial: Trial, **_: Any
    ) -> None:
        """Close the run's file."""
        self._points_logged.pop(trial, None)
        if log := self._logs.pop(trial, None):
            log.close()

    on_trial_error = on_trial_complete


class Guarded(Unsaved, tune.Callback):
    """This passes Tune's calls on to a callback, and drops it once it raises or does not return.

    The callback lives in a thread of its own, since only a thread can be left behind. That is
    always the same thread, in which a tracker may keep its connection or its active run.
    """

    def __init__(self, name: str, make: Callable[[], Any], patience: float) -> None:
        self._name, self._patience, self._dropped = name, patience, False
        self._calls: queue.SimpleQueue[tuple[Callable[[], Any], Future]] = queue.SimpleQueue()
        # A pool's thread would keep the process from ending.
        threading.Thread(target=self._serve, daemon=True).start()
        try:
            self._callback = self._wait_for(make)
        except CallbackFailed as error:
            raise InputError(f"tracking.callbacks: cannot make {name}: it {error}") from None
        if not isinstance(self._callback, tune.Callback):
            raise InputError(f"tracking.callbacks: {name} is not a subclass of ray.tune.Callback")
        for hook in _HOOKS:
            setattr(self, hook, partial(self._pass_on, hook))

    def _serve(self) -> None:
        while True:
            call, outcome = self._calls.get()
            try:
                outcome.set_result(call())
            except BaseException as error:  # it is the user's own code, which may even exit
                outcome.set_exception(CallbackFailed(f"raised {type(error).__name__}: {error}"))

    def _wait_for(self, call: Callable[[], Any]) -> Any:
        outcome: Future = Future()
        self._calls.put((call, outcome))
        try:
            return outcome.result(self._patience)
        except TimeoutError:
            raise CallbackFailed(
                f"did not return within {self._patience:g} s, its [tracking] timeout_seconds"
            ) from None

    def _pass_on(self, hook: str, **arguments: Any) -> None:
        is_unused = getattr(type(self._callback), hook) is getattr(tune.Callback, hook)
        if self._dropped or is_unused:
            return
        try:
            self._wait_for(partial(getattr(self._callback, hook), **arguments))
        except CallbackFailed as error:
            self._dropped = True
            warn(f"the study goes on without the callback {self._name}, whose {hook} {error}")


class CallbackFailed(Exception):
    """The message says what the callback did, and reads on from its name."""


def make_callbacks(
    tracking: Tracking, writer: FolderWriter, definition: Definition
) -> list[tune.Callback]:
    """Make TensorBoard's logger, if it is wanted, and then the user's callbacks."""
    patience = tracking.timeout_seconds
    callbacks: list[tune.Callback] = []
    if tracking.tensorboard:
        callbacks.append(Guarded("TensorBoard", partial(TensorBoard, writer, definition), patience))
    for entry in tracking.callbacks:
        callbacks.append(Guarded(entry["class"], partial(_construct, dict(entry)), patience))
    return callbacks


def _construct(arguments: dict[str, Any]) -> Any:
    return pkgutil.resolve_name(arguments.pop("class"))(**arguments)
