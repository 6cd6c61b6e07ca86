"""The search's trials try hyperparameters, and the finals and an export retrain its winner."""

import time
import traceback
from collections.abc import Iterator
from itertools import islice

import numpy as np

from corpora.splits.staleness import every_period
from models.language_model import LanguageModel
from models.scoring import Scorer, score
from models.training import Diverged
from study.hardware import is_worker_fault
from study.metrics import DATED
from study.runs import payloads
from study.runs.work import Work
from study.search.objectives import (
    SCORES,
    as_loss,
    can_classify,
    validation_perplexity,
    validation_scores,
)
from study.search.rules import VALIDATION_PERPLEXITY


def run_trial(work: Work) -> Iterator[None]:
    """Train, and record the trial as failed if its own values make it raise.

    A failed trial changes the rest of the search for good. So the values are blamed only on the
    last attempt, and only if values that worked before still get past the same step.
    """
    proven_recipe = work.job.proven_recipe
    try:
        _add_scores(work, (yield from work.train()))
        return
    except Exception as error:
        blameless = isinstance(error, Diverged | OSError) or is_worker_fault(error)
        if blameless or work.job.kind != "network" or not (work.job.last_attempt and proven_recipe):
            raise
        account = traceback.format_exc().strip()
    steps = work.training.step + 1 if work.training else 1
    work.training = None
    yield from islice(work.new_training(proven_recipe).run(), steps)
    work.record.update({"state": "failed", "error": account, "valid_loss": None, "curve": []})


def _add_scores(work: Work, model: Scorer) -> None:
    """Score a trained trial on validation text by more than its loss.

    That is by the search's objective, and by a classifier if the model's features will feed one:
    how the trials' classifiers differ is the measure of the search's luck for the finals'.
    """
    job, data = work.job, work.data.without_test()
    objective = job.definition.objective(job.id.search)
    classified = job.id.setting in DATED and not job.definition.models[job.id.model].skip_gram
    if isinstance(model, LanguageModel) and (
        objective in SCORES or (classified and can_classify(data))
    ):
        work.record["valid_scores"] = validation_scores(model, data, job.seed)
    if objective == VALIDATION_PERPLEXITY:
        return
    if objective in SCORES:
        value = work.record["valid_scores"][objective]
    else:
        value = validation_perplexity(objective, model, data)
    work.record.update({"objective_score": value, "objective_loss": as_loss(objective, value)})


def run_final(work: Work) -> Iterator[None]:
    """Train, then store the weights and the loss of every validation and test document."""
    model = yield from work.train()
    start, data = time.perf_counter(), work.data
    if model.reads_running_text:  # each split is a text of its own
        valid, test = score(model, data.valid), score(model, data.test)
        scores = {key: np.append(valid[key], test[key]) for key in valid}
    else:
        scores = score(model, data.valid.followed_by(data.test))
    trajectory = model.trajectory(data.timesteps) if isinstance(model, LanguageModel) else None
    work.files |= payloads.score_files(data, scores, trajectory)
    work.record["scoring_seconds"] = time.perf_counter() - start
    work.add_weights(model)


def run_export(work: Work) -> Iterator[None]:
    """Train on the text of every split, and store the weights. No text is left to test them."""
    work.data = every_period(work.data, work.job.seed)
    work.add_weights((yield from work.train()))
