"""This module reads how a model fared under each update policy, and chooses among them."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from corpora.splits.schedule import is_update_due, latest_updates
from study.plan.study import Study
from study.store.ids import NEVER, RETRAIN, STALENESS, TUNED_POLICIES, Cutoff, interval_table
from study.store.runs import Run

TOLERANCE = 0.02  # of the best perplexity, within which the cheapest course is advised

Floats = NDArray[np.float64]
Followed = tuple[Floats, list[dict[str, Any]]]  # one seed's losses [documents], and its updates


@dataclass(frozen=True, eq=False)
class Course:
    """A course is one model under one policy at one interval, on each seed that has finished."""

    model: str
    policy: str
    every: int  # timesteps between updates, or 0 for never
    seeds: tuple[int, ...]
    losses: Floats  # [seeds, documents], in the order of a final's scores
    seconds: float  # of all one seed's updates
    valid_loss: float  # a word, on the validation periods after the first
    valid_steps: float  # of the updates that those periods were scored with


def courses_of(study: Study, model: str) -> list[Course]:
    """List a model's courses that have finished on any seed."""
    if not (finals := study.results("finals", STALENESS, model)):
        return []
    documents = finals[0].table("scores")
    valid = documents[documents["split"] == "valid"]
    first, last = valid["timestep"].min(), valid["timestep"].max()
    judged = valid[valid["timestep"] > first]

    def course(policy: str, every: int, seeds: dict[Any, Followed]) -> Course:
        losses = np.array([loss for loss, _ in seeds.values()])
        updates = [update for _, made in seeds.values() for update in made]
        seconds = sum(update["seconds"] for update in updates) / len(seeds)
        steps = sum(update["steps"] for update in updates if update["timestep"] < last) / len(seeds)
        loss = losses[:, judged.index].sum(1).mean() / judged["tokens"].sum()
        return Course(model, policy, every, tuple(seeds), losses, seconds, float(loss), steps)

    return [course(*entry) for entry in _followed(study, finals) if entry[-1]]


def _followed(study: Study, finals: list[Run]) -> Iterator[tuple[str, int, dict[Any, Followed]]]:
    """Yield each policy and interval with what it gave on each seed."""
    model, intervals = finals[0].id.model, study.definition.staleness_schedule.intervals
    yield NEVER, 0, {run.id.seed: (run.table("scores")["loss"].to_numpy(), []) for run in finals}
    runs = [run for run in study.results("policies", STALENESS, model) if run.id.seed is not None]
    for policy in TUNED_POLICIES:
        for every in intervals:
            name = interval_table(every)
            seeds = {
                run.id.seed: (run.table(name)["loss"].to_numpy(), run.record["updates"][name])
                for run in runs
                if run.id.part == policy
            }
            yield policy, every, seeds
    runs = study.results("retraining", STALENESS, model)
    for every in intervals:
        found = {final.id.seed: _retrained(study, final, runs, every) for final in finals}
        yield RETRAIN, every, {seed: followed for seed, followed in found.items() if followed}


def _retrained(study: Study, final: Run, runs: list[Run], every: int) -> Followed | None:
    """Piece together one seed's losses from its retrainings, if all that it needs are finished."""
    first = study.corpus["settings"][STALENESS]["train_timesteps"]
    own = {Cutoff.parse(run.id.part).timestep: run for run in runs if run.id.seed == final.id.seed}
    documents, schedule = final.table("scores"), study.definition.staleness_schedule
    timesteps = documents["timestep"].to_numpy()
    # An update that has no new text keeps the retraining before it, and costs nothing.
    used = {
        timestep: retraining
        for timestep in range(first, timesteps.max())
        if is_update_due(timestep, first, every)
        and (retraining := schedule.last_retraining(timestep)) is not None
    }
    due = sorted(set(used.values()))
    if not own.keys() >= set(due):
        return None
    losses, lasts = documents["loss"].to_numpy(copy=True), latest_updates(timesteps, first, every)
    for last in used.keys() & set(lasts.tolist()):
        scores = own[used[last]].table("scores").set_index("document")["loss"]
        losses[lasts == last] = scores[documents["document"][lasts == last]]
    records = {t: own[t].record for t in due}
    return losses, [
        {
            "timestep": timestep,
            "steps": record["curve"][-1]["step"],
            "seconds": record["seconds"] - record["scoring_seconds"],
        }
        for timestep, record in records.items()
    ]


def best_course(courses: Sequence[Course]) -> Course:
    """Find the course with the lowest loss on the validation periods."""
    return min(courses, key=lambda course: course.valid_loss)


def advised_course(courses: Sequence[Course]) -> Course:
    """Find the course with the fewest steps that is near the best on the validation periods.

    Steps stand for cost, since seconds would let a busy machine change the advice.
    """
    limit = best_course(courses).valid_loss + math.log1p(TOLERANCE)
    near = (course for course in courses if course.valid_loss <= limit)
    return min(near, key=lambda course: (course.valid_steps, course.valid_loss))
