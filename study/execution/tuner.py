"""One Ray Tune experiment for the whole study, fed by the dispatcher."""

import logging
import os
import tempfile
from typing import Any

from ray import tune
from ray.tune.experiment import Trial
from ray.tune.schedulers import FIFOScheduler
from ray.tune.search import Searcher

from study.execution.relay import Relay, Unsaved
from study.execution.worker import Worker

_TUNE_SETTINGS = {
    "RAY_AIR_NEW_OUTPUT": "0",  # the new output prints a banner however quiet it is told to be
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_DISABLE_STRICT_METRIC_CHECKING": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "1000000000",  # the folder is the record, not Tune's state
    "TUNE_MAX_PENDING_TRIALS_PG": "100000",  # the dispatcher sets the limit
    "TUNE_PRINT_ALL_TRIAL_ERRORS": "0",
}


class StudySearcher(Unsaved, Searcher):
    def __init__(self, relay: Relay) -> None:
        super().__init__()
        self._relay = relay

    def set_search_properties(self, *_: Any, **__: Any) -> bool:
        return True

    def suggest(self, trial_id: str) -> Any:
        relay = self._relay
        if relay.wants_worker(trial_id):
            return {"share": relay.share, "checkpoint_seconds": relay.resources.checkpoint_seconds}
        return (
            None if relay.dispatcher.running or relay.dispatcher.has_work() else Searcher.FINISHED
        )

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        """The relay has already told the dispatcher."""


class NewestFirst(FIFOScheduler):
    """Gives a freed worker to the newest waiting trial.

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
        tuner = tune.Tuner(
            Worker,
            tune_config=tune.TuneConfig(
                search_alg=StudySearcher(relay),
                scheduler=NewestFirst(),
                num_samples=-1,
                reuse_actors=True,
                trial_dirname_creator=lambda trial: trial.trial_id,
            ),
            run_config=tune.RunConfig(
                name=os.path.basename(scratch),
                storage_path=scratch,
                callbacks=[relay],
                verbose=0,
                checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
            ),
        )
        try:
            tuner.fit()
        except tune.TuneError as error:
            # Tune wraps what the relay raises, such as a full disk.
            raise error.__context__ or error from None
