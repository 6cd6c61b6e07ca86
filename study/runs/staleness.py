"""These runs train a search's winner anew on the text up to later periods."""

import time
from collections.abc import Iterator
from dataclasses import replace

from corpora.splits.schedule import fresh_cutoffs
from corpora.splits.staleness import all_text, cutoff_data, data_until, start_data
from models.language_model import LanguageModel
from models.scoring import score
from models.tasks.classification import classify
from models.tasks.word_losses import word_losses
from study.runs import payloads
from study.runs.work import Work
from study.store.ids import START, part_timestep


def run_retraining(work: Work) -> Iterator[None]:
    """Train on all the past, and score the periods until the longest interval has passed.

    The start scores every test period, which is the policy `never`, and stores its weights.
    """
    job, data = work.job, work.data
    if job.id.part == START:
        work.data, future = start_data(data, job.seed), data.test
    else:
        last, text = part_timestep(job.id.part), all_text(data)
        ages, longest = text.timesteps - last, max(job.definition.staleness_schedule.intervals)
        work.data = data_until(data, last, job.seed)
        future = text.take((ages > 0) & (ages <= longest))
    model = yield from work.train()
    began = time.perf_counter()
    work.add_table("scores", {"document": future.ids, **score(model, future)})
    work.record["scoring_seconds"] = time.perf_counter() - began
    if job.id.part == START:
        work.add_weights(model)


def run_cutoff(work: Work) -> Iterator[None]:
    """Train on a fixed amount of text up to a cut-off, then score and classify every period."""
    job, schedule = work.job, work.job.definition.staleness_schedule
    cutoff = part_timestep(job.id.part)
    work.data = cutoff_data(work.data, cutoff, schedule.cutoff_tokens, job.seed)
    model = yield from work.train()
    test, cutoffs = work.data.test, job.definition.cutoffs(job.id.model)
    data = replace(work.data, valid=test.take([]))
    work.files |= payloads.score_files(data, score(model, test), None)
    # The oldest model is set against each later one, on the text for which that one is fresh.
    oldest, fresh = cutoffs[0], fresh_cutoffs(test.timesteps, cutoffs)
    if len(later := test.take(fresh > oldest if cutoff == oldest else fresh == cutoff)):
        work.add_table("later_words", word_losses(model, data, later))
    if isinstance(model, LanguageModel) and len(data.train.labels) and len(test.labels):
        train, held_out = model.mean_vectors(data.train), model.mean_vectors(test)
        predictions = classify(train, held_out, data, job.seed)
        work.record["classifier"] = predictions.details
        work.files |= payloads.prediction_files(data, predictions.predicted)
