"""The search's trials try hyperparameters, and the finals retrain its winner."""

import time
import traceback
from collections.abc import Iterator
from itertools import islice

import numpy as np

from models.scoring import score
from models.training import Diverged
from study.hardware import is_worker_fault
from study.runs import payloads
from study.runs.work import Work
from study.search.objectives import as_loss, objective_score
from study.search.rules import VALIDATION_PERPLEXITY


def run_trial(work: Work) -> Iterator[None]:
    """Train, and record the trial as failed if its own values make it raise.

    A failed trial changes the rest of the search for good. So the values are blamed only on the
    last attempt, and only if values that worked before still get past the same step.
    """
    proven_recipe = work.job.proven_recipe
    try:
        yield from work.train()
        _add_objective(work)
        return
    except Exception as error:
        blameless = isinstance(error, Diverged | OSError) or is_worker_fault(error)
        if blameless or not work.job.last_attempt or not proven_recipe:
            raise
        account = traceback.format_exc().strip()
    steps = work.training.step + 1 if work.training else 1
    work.training = None
    yield from islice(work.new_training(proven_recipe).run(), steps)
    work.record.update({"state": "failed", "error": account, "valid_loss": None, "curve": []})


def _add_objective(work: Work) -> None:
    """Score a trained trial by the search's objective, unless that is its validation loss."""
    if (name := work.job.definition.config.search.objective) != VALIDATION_PERPLEXITY:
        value = objective_score(name, work.model_in_training, work.data, work.job.seed)
        work.record.update({"objective_score": value, "objective_loss": as_loss(name, value)})


def run_final(work: Work) -> Iterator[None]:
    """Train, then store the weights and the loss of every validation and test document."""
    yield from work.train()
    start, model, data = time.perf_counter(), work.model_in_training, work.data
    if model.reads_running_text:  # each split is a text of its own
        valid, test = score(model, data.valid), score(model, data.test)
        scores = {key: np.append(valid[key], test[key]) for key in valid}
    else:
        scores = score(model, data.valid.followed_by(data.test))
    work.files |= payloads.score_files(data, scores, model.trajectory(data.timesteps))
    work.record["scoring_seconds"] = time.perf_counter() - start
    work.add_weights()
