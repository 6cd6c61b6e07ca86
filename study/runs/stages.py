"""This table says how a run of each stage in `study.plan.stages` is done."""

from collections.abc import Callable, Iterator

from study.runs import classification, classifiers, illustration, staleness, training, updating
from study.runs.work import Work
from study.store.runs import pruned

# Each adds to `work.record` and `work.files`. One that trains yields after every step.
# A classifier has no language model, so `classifiers.RUNS` has its own runs of the same stages.
RUNS: dict[str, Callable[[Work], Iterator[None] | None]] = {
    "search": training.run_trial,
    "finals": training.run_final,
    "recursive": updating.run_update,
    "classification": classification.run_classification,
    "generation": illustration.run_generation,
    "probes": illustration.run_probe,
    "cutoffs": staleness.run_cutoff,
    "retraining": staleness.run_retraining,
    "policies": updating.run_update,
    "export": training.run_export,
}


def steps_of(work: Work) -> Iterator[None]:
    """Do a run, pausing after each step of any training, and prune it if it falls too far back."""
    runs = classifiers.RUNS if work.job.kind == "classifier" else RUNS
    for _ in runs[work.job.id.stage](work) or ():
        if work.job.is_pruned_at(work.curve):
            work.record = pruned(work.record)
            return
        yield


def finish(work: Work) -> Work:
    """Do a whole run in this process."""
    with work.measured():
        for _ in steps_of(work):
            pass
    return work
