"""These runs follow a final through held-out text, and update it on what it has scored.

A run without a seed chooses the update's settings on validation text. The others apply them.
"""

from models.tasks.refitting import refitted_predictions
from models.updating import Followed, choose, follow
from study.runs import payloads
from study.runs.job import Job
from study.runs.work import Work
from study.store.ids import REFIT, STALENESS, interval_table


def run_update(work: Work) -> None:
    """Do a run of a -F, +cache or +dynamic model, or of a policy of the staleness setting."""
    if work.job.id.part == REFIT:
        _refit_classifier(work)
    elif work.job.id.seed is None:
        _choose_settings(work)
    else:
        _apply_settings(work)


def _method(job: Job) -> str:
    """Name the update method, which is in the model's name or else is the run's part."""
    return str(job.id.update or job.id.part)


def _intervals(job: Job) -> list[int]:
    """List the intervals at which a method is compared. Only the staleness setting has any."""
    return job.definition.staleness_schedule.intervals if job.id.setting == STALENESS else []


def _choose_settings(work: Work) -> None:
    job, known, fixed = work.job, work.data.without_test(), {}
    if intervals := _intervals(job):
        fixed = {"every": intervals[0], "trained_epochs": job.needs[0]["curve"][-1]["epoch"]}
    model = work.trained_model()
    work.record["choice"] = choose(_method(job), work.spec, model, known, job.seed, fixed)


def _apply_settings(work: Work) -> None:
    """Store the held-out documents' scores, in a table for each interval if there are any."""
    job, data, model = work.job, work.data, work.trained_model()
    work.record["choice"] = choice = job.needs[-1]["choice"]

    def followed_with(**changes: int) -> Followed:
        return follow(_method(job), work.spec, model, data, choice | changes, job.seed)

    if intervals := _intervals(job):
        settings = {key: value for key, value in choice.items() if key != "tried"}
        work.record.update({"choice": settings, "updates": {}})
        for every in intervals:
            followed, name = followed_with(every=every), interval_table(every)
            [table] = payloads.score_files(data, followed.scores, None).values()
            work.files[f"{name}.parquet"] = table
            work.record["updates"][name] = list(followed.updates)
    else:
        followed = followed_with()
        work.files |= payloads.score_files(data, followed.scores, followed.trajectory)
        is_classified = data.label_names and not job.definition.models[job.id.parent].skip_gram
        if is_classified and followed.features is not None:
            work.files["features.npy"] = payloads.array_bytes(followed.features)


def _refit_classifier(work: Work) -> None:
    """Store the labels that a classifier predicts if it is kept, and if it is refitted."""
    data, intervals = work.data, _intervals(work.job)
    found = refitted_predictions(work.trained_model(), data, intervals, work.job.seed)
    for every, predicted in found.items():
        [table] = payloads.prediction_files(data, predicted).values()
        work.files[f"{interval_table(every)}.parquet"] = table
