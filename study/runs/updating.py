"""These runs follow a trained model through held-out text, and update it on what it has scored.

A run without a seed chooses the update's settings on validation text. The others apply them.
"""

from dataclasses import replace

from corpora.dataset import Dataset
from corpora.splits.staleness import start_data
from models.scoring import Scores
from models.tasks.refitting import refitted_predictions
from models.updating import choose, controls, follow
from study.runs import payloads
from study.runs.job import Job
from study.runs.work import Work
from study.store.ids import REFIT, STALENESS, TUNED_POLICIES, interval_table, tested_part

_TESTED = {tested_part(policy): policy for policy in (*TUNED_POLICIES, REFIT)}


def run_update(work: Work) -> None:
    """Do a run of a -F, +cache or +dynamic model, or of a policy of the staleness setting."""
    if work.job.id.seed is None:
        _choose_settings(work)
    elif work.job.id.setting == STALENESS:
        _follow_policy(work)
    else:
        _follow_final(work)


def _method(job: Job) -> str:
    """Name the update method, which is in the model's name or else in the run's part."""
    part = str(job.id.part)
    return job.id.update or _TESTED.get(part, part)


def _intervals(job: Job) -> list[int]:
    """List the intervals at which a method is compared. Only the staleness setting has any."""
    return job.definition.staleness_schedule.intervals if job.id.setting == STALENESS else []


def _choose_settings(work: Work) -> None:
    job, known, fixed = work.job, work.data.without_test(), {}
    if intervals := _intervals(job):
        fixed = {"every": intervals[0], "trained_epochs": job.needs[0]["curve"][-1]["epoch"]}
    model = work.trained_model()
    work.record["choice"] = choose(_method(job), work.spec, model, known, job.seed, fixed)


def _follow_final(work: Work) -> None:
    """Store the held-out documents' scores and, if they are dated, those of the controls."""
    job, data, model = work.job, work.data, work.trained_model()
    work.record["choice"] = choice = job.needs[-1]["choice"]
    followed = follow(_method(job), work.spec, model, data, choice, job.seed)
    work.files |= payloads.score_files(data, followed.scores, followed.trajectory)
    is_classified = data.label_names and not job.definition.models[job.id.parent].skip_gram
    if is_classified and followed.features is not None:
        work.files["features.npy"] = payloads.array_bytes(followed.features)
    if not model.reads_running_text:
        found = controls(_method(job), work.spec, model, data, choice, job.seed)
        for name, scores in found.items():
            _add_scores(work, name, _without_validation(data), scores)


def _follow_policy(work: Work) -> None:
    """Store a table for each interval: of validation from a final, or of test from its start."""
    job, first = work.job, work.data.train_timesteps
    if job.id.part in _TESTED:
        work.data = _without_validation(start_data(work.data, job.seed))
    else:
        work.data = replace(work.data, test=work.data.test.take([]))
    if _method(job) == REFIT:
        _refit_classifier(work, first)
        return
    settings = {key: value for key, value in job.needs[-1]["choice"].items() if key != "tried"}
    work.record.update({"choice": settings, "updates": {}})
    model = work.trained_model()
    for every in _intervals(job):
        choice = settings | {"every": every, "counted_from": first}
        followed = follow(_method(job), work.spec, model, work.data, choice, job.seed)
        _add_scores(work, interval_table(every), work.data, followed.scores)
        work.record["updates"][interval_table(every)] = list(followed.updates)


def _refit_classifier(work: Work, counted_from: int) -> None:
    """Store the labels that a classifier predicts if it is kept, and if it is refitted."""
    job, data, model = work.job, work.data, work.trained_model()
    found = refitted_predictions(model, data, _intervals(job), counted_from, job.seed)
    for every, predicted in found.items():
        [table] = payloads.prediction_files(data, predicted).values()
        work.files[f"{interval_table(every)}.parquet"] = table


def _without_validation(data: Dataset) -> Dataset:
    return replace(data, valid=data.valid.take([]))


def _add_scores(work: Work, name: str, data: Dataset, scores: Scores) -> None:
    [work.files[f"{name}.parquet"]] = payloads.score_files(data, scores, None).values()
