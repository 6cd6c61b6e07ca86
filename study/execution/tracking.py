"""This module makes the Tune callbacks that the `[tracking]` table asks for."""

import pkgutil
import shutil
from pathlib import Path
from typing import Any

from ray import tune
from ray.tune.experiment import Trial
from ray.tune.logger import TBXLoggerCallback

from corpora.errors import InputError
from study.config.schema import Tracking


class TensorBoard(TBXLoggerCallback):
    """This is Tune's logger, with each trial's events copied to a folder named after its run."""

    def __init__(self, folder: Path) -> None:
        super().__init__()
        self._folder = folder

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
            target = self._folder / trial.config["run"] / source.name
            target.parent.mkdir(parents=True, exist_ok=True)
            with source.open("rb") as events, target.open("ab") as copy:
                events.seek(copy.tell())
                shutil.copyfileobj(events, copy)


def make_callbacks(tracking: Tracking, study: Path) -> list[tune.Callback]:
    """Make TensorBoard's logger, if it is wanted, and then the user's callbacks."""
    ours: list[tune.Callback] = [TensorBoard(study / "tensorboard")] if tracking.tensorboard else []
    return ours + [_make(dict(entry)) for entry in tracking.callbacks]


def _make(arguments: dict[str, Any]) -> tune.Callback:
    name = arguments.pop("class")
    try:
        callback = pkgutil.resolve_name(name)(**arguments)
    except Exception as error:  # it is the user's own code, which may raise anything
        problem = f"{type(error).__name__}: {error}"
        raise InputError(f"tracking.callbacks: cannot make {name}: {problem}") from None
    if not isinstance(callback, tune.Callback):
        raise InputError(f"tracking.callbacks: {name} is not a subclass of ray.tune.Callback")
    return callback
