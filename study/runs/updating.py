"""These runs follow a final through held-out text, and update it on what it has scored.

A run without a seed chooses the update's settings on validation text. The others apply them.
"""

from models.tasks.refitting import refitted_predictions
from models.updating import POLICIES, choose, follow
from study.runs import payloads
from study.runs.work import Work
from study.store.ids import REFIT, interval_table


def run_recursive(work: Work) -> None:
    """Choose the settings of a -F, +cache or +dynamic model, or score held-out text with them."""
    job, data, model = work.job, work.data, work.trained_model()
    assert job.id.update is not None
    if job.id.seed is None:
        known = data.without_test()
        work.record["choice"] = choose(job.id.update, work.spec, model, known, job.seed)
        return
    work.record["choice"] = choice = job.needs[-1]["choice"]
    followed = follow(job.id.update, work.spec, model, data, choice, job.seed)
    work.files |= payloads.score_files(data, followed.scores, followed.trajectory)
    is_classified = data.label_names and not job.definition.models[job.id.parent].skip_gram
    if is_classified and followed.features is not None:
        work.files["features.npy"] = payloads.array_bytes(followed.features)


def run_policy(work: Work) -> None:
    """Tune a policy, or store a table of the held-out documents for each interval."""
    job, data = work.job, work.data
    if job.id.part == REFIT:
        _refit_classifier(work)
        return
    intervals = job.definition.staleness_schedule.intervals
    policy, model = POLICIES[str(job.id.part)], work.trained_model()
    if job.id.seed is None:
        fixed = {"every": intervals[0], "trained_epochs": job.needs[0]["curve"][-1]["epoch"]}
        tuning = policy(work.spec, model, data.without_test(), job.seed, fixed)
        work.record["choice"] = tuning.choose()
        return
    choice = {key: value for key, value in job.needs[-1]["choice"].items() if key != "tried"}
    work.record.update({"choice": choice, "updates": {}})
    for every in intervals:
        following = policy(work.spec, model, data, job.seed)
        scores = following.follow(choice | {"every": every}).scores
        [table] = payloads.score_files(data, scores, None).values()
        work.files[f"{interval_table(every)}.parquet"] = table
        work.record["updates"][interval_table(every)] = following.updates


def _refit_classifier(work: Work) -> None:
    """Store the labels that a classifier predicts if it is kept, and if it is refitted."""
    data, intervals = work.data, work.job.definition.staleness_schedule.intervals
    found = refitted_predictions(work.trained_model(), data, intervals, work.job.seed)
    for every, predicted in found.items():
        [table] = payloads.prediction_files(data, predicted).values()
        work.files[f"{interval_table(every)}.parquet"] = table
