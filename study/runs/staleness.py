"""These runs train a search's winner anew on the text up to later periods."""

import time
from collections.abc import Iterator
from dataclasses import replace

from corpora.splits.staleness import all_text, cutoff_data, training_data
from models.scoring import score
from models.tasks.classification import classify
from models.tasks.word_losses import word_losses
from study.runs import payloads
from study.runs.work import Work
from study.store.ids import Cutoff


def run_retraining(work: Work) -> Iterator[None]:
    """Train on all the past, and score the periods until the longest interval has passed."""
    job, text = work.job, all_text(work.data)
    last = Cutoff.parse(job.id.part).timestep
    work.data = training_data(work.data, text.take(text.timesteps <= last), last, job.seed)
    yield from work.train()
    start = time.perf_counter()
    until = job.definition.staleness_schedule.last_scored(last, work.data.timesteps)
    future = text.take((text.timesteps > last) & (text.timesteps <= until))
    work.add_table("scores", {"document": future.ids, **score(work.model_in_training, future)})
    work.record["scoring_seconds"] = time.perf_counter() - start


def run_cutoff(work: Work) -> Iterator[None]:
    """Train on a fixed amount of text up to a cut-off, then score and classify every period."""
    job, schedule = work.job, work.job.definition.staleness_schedule
    cutoff, shuffled = Cutoff.parse(job.id.part)
    work.data = cutoff_data(work.data, cutoff, schedule.cutoff_tokens, job.seed, shuffled)
    yield from work.train()
    model, test = work.model_in_training, work.data.test
    data = replace(work.data, valid=test.take([]))
    work.files |= payloads.score_files(data, score(model, test), None)
    if not shuffled:
        # The oldest model is set against each later one, on the later one's own period.
        oldest, *later = schedule.cutoffs
        periods = later if cutoff == oldest else [cutoff]
        own = test.take([timestep in periods for timestep in test.timesteps.tolist()])
        work.add_table("words", word_losses(model, data, own))
    if len(data.train.labels) and len(test.labels):
        predictions = classify(model.features(data.train), model.features(test), data, job.seed)
        work.record["classifier"] = predictions.details
        work.files |= payloads.prediction_files(data, predictions.predicted)
