"""This module makes the Tune callbacks that the `[tracking]` table asks for."""

import pkgutil
import queue
import shutil
import threading
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from pathlib import Path
from typing import Any

from ray import tune
from ray.tune.experiment import Trial
from ray.tune.logger import TBXLoggerCallback

from corpora.errors import InputError
from study.console.terminal import warn
from study.define.configuration import Tracking
from study.store.writer import FolderWriter

_HOOKS = ["setup", *(name for name in vars(tune.Callback) if name.startswith("on_"))]


class TensorBoard(TBXLoggerCallback):
    """This is Tune's logger, with each trial's events copied to a folder named after its run."""

    def __init__(self, writer: FolderWriter) -> None:
        super().__init__()
        self._writer = writer

    def log_trial_result(self, iteration: int, trial: Trial, result: dict) -> None:
        """Log a result, so that TensorBoard shows it while the run goes on."""
        super().log_trial_result(iteration, trial, result)
        self._copy_new_events(trial)

    def log_trial_end(self, trial: Trial, failed: bool = False) -> None:
        """Log the trial's hyperparameters, and close its file."""
        super().log_trial_end(trial, failed)
        self._copy_new_events(trial)

    def _copy_new_events(self, trial: Trial) -> None:
        for source in Path(trial.local_path or "").glob("events.out.tfevents.*"):
            folder = self._writer.make_folder(Path("tensorboard", trial.config["run"]))
            with source.open("rb") as events, (folder / source.name).open("ab") as copy:
                events.seek(copy.tell())
                shutil.copyfileobj(events, copy)


class Guarded(tune.Callback):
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

    def __reduce__(self) -> tuple[Any, ...]:
        """Tune pickles its parts, for a restore that we never ask for."""
        return tune.Callback, ()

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


def make_callbacks(tracking: Tracking, writer: FolderWriter) -> list[tune.Callback]:
    """Make TensorBoard's logger, if it is wanted, and then the user's callbacks."""
    patience = tracking.timeout_seconds
    callbacks: list[tune.Callback] = []
    if tracking.tensorboard:
        callbacks.append(Guarded("TensorBoard", partial(TensorBoard, writer), patience))
    for entry in tracking.callbacks:
        callbacks.append(Guarded(entry["class"], partial(_construct, dict(entry)), patience))
    return callbacks


def _construct(arguments: dict[str, Any]) -> Any:
    return pkgutil.resolve_name(arguments.pop("class"))(**arguments)
