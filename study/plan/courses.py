"""This module reads how a model fared under each update policy, and chooses among them."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from corpora.splits.schedule import NOT_RETRAINED, retrained_until
from study.plan.study import Study
from study.store.ids import (
    NEVER,
    RETRAIN,
    STALENESS,
    START,
    TUNED_POLICIES,
    cutoff_part,
    interval_table,
    tested_part,
)
from study.store.runs import Run

if TYPE_CHECKING:
    import pandas as pd

TOLERANCE = 0.02  # of the best perplexity, within which the cheapest course is advised

Floats = NDArray[np.float64]
Followed = tuple[Floats, list[dict[str, Any]]]  # one seed's losses [documents], and its updates
BySeed = dict[Any, Followed]


@dataclass(frozen=True, eq=False)
class Course:
    """A course is one model under one policy at one interval, on each seed that has finished.

    On the validation periods it starts from the model's final, and on the test periods from a
    model that was trained up to them. So no course has a head start over `never`.
    """

    model: str
    policy: str
    every: int  # timesteps between updates, or 0 for never
    valid_loss: float  # a word, on the validation periods after the first
    valid_steps: float  # of the updates that those periods were scored with
    can_be_tested: bool  # false if its interval is so long that no test period sees an update
    seeds: tuple[int | None, ...]  # that have followed the test periods, if any has
    losses: Floats  # [seeds, test documents], in the order of a final's scores
    seconds: float  # of all one seed's updates


def courses_of(study: Study, model: str) -> list[Course]:
    """List a model's courses that have followed the validation periods on any seed."""
    if not (finals := study.results("finals", STALENESS, model)):
        return []
    documents = finals[0].table("scores")
    valid, test = (documents[documents["split"] == split] for split in ("valid", "test"))
    judged = (valid["timestep"] > valid["timestep"].min()).to_numpy()
    first, last = valid["timestep"].min(), valid["timestep"].max()
    periods = test["timestep"].unique()
    starts = [run for run in study.results("retraining", STALENESS, model) if run.id.part == START]
    validated = _followed(study, model, finals, valid, str)
    tested = _followed(study, model, starts, test, tested_part)

    def course(policy: str, every: int) -> Course:
        on_valid, on_test = validated[policy, every], tested[policy, every]
        loss = np.mean([losses[judged].sum() for losses, _ in on_valid.values()])
        updates = [u for _, made in on_valid.values() for u in made if u["timestep"] < last]
        later = [update for _, made in on_test.values() for update in made]
        return Course(
            model,
            policy,
            every,
            valid_loss=float(loss / valid["tokens"][judged].sum()),
            valid_steps=_total(updates, "steps", on_valid),
            can_be_tested=not every or retrained_until(periods, first, every).max() > last,
            seeds=tuple(on_test),
            losses=np.array([losses for losses, _ in on_test.values()]),
            seconds=_total(updates, "seconds", on_valid) + _total(later, "seconds", on_test),
        )

    return [course(*name) for name, seeds in validated.items() if seeds]


def _total(updates: list[dict[str, Any]], key: str, seeds: BySeed) -> float:
    """Add up one seed's steps or seconds, on average."""
    return sum(update[key] for update in updates) / max(len(seeds), 1)


def _followed(
    study: Study,
    model: str,
    starts: list[Run],
    documents: "pd.DataFrame",
    part_of: Callable[[str], str],
) -> dict[tuple[str, int], BySeed]:
    """Give what each policy and interval made of one split's documents, on each seed."""
    intervals = study.definition.staleness_schedule.intervals
    found: dict[tuple[str, int], BySeed] = {
        (NEVER, 0): {run.id.seed: (_losses(run, "scores", documents), []) for run in starts}
    }
    runs = [run for run in study.results("policies", STALENESS, model) if run.id.seed is not None]
    for policy, every in product(TUNED_POLICIES, intervals):
        name = interval_table(every)
        found[policy, every] = {
            run.id.seed: (_losses(run, name, documents), run.record["updates"][name])
            for run in runs
            if run.id.part == part_of(policy)
        }
    for every in intervals:
        seeds = {start.id.seed: _retrained(study, start, documents, every) for start in starts}
        found[RETRAIN, every] = {seed: followed for seed, followed in seeds.items() if followed}
    return found


def _losses(run: Run, table: str, documents: "pd.DataFrame") -> Floats:
    return run.table(table).set_index("document")["loss"][documents["document"]].to_numpy(copy=True)


def _retrained(study: Study, start: Run, documents: "pd.DataFrame", every: int) -> Followed | None:
    """Piece together one seed's losses from its retrainings, if all that it needs are finished."""
    first = study.corpus["settings"][STALENESS]["train_timesteps"]
    lasts = retrained_until(documents["timestep"].to_numpy(), first, every)
    losses, updates = _losses(start, "scores", documents), []
    for last in sorted(set(lasts.tolist()) - {NOT_RETRAINED}):
        run = study.finished.get(start.id._replace(stage="retraining", part=cutoff_part(last)))
        if not run or not run.complete:
            return None
        losses[lasts == last] = _losses(run, "scores", documents[lasts == last])
        seconds = run.record["seconds"] - run.record["scoring_seconds"]
        steps = curve[-1]["step"] if (curve := run.record["curve"]) else 1  # counting is one step
        updates.append({"timestep": last, "steps": steps, "seconds": seconds})
    return losses, updates


def _candidates(courses: Sequence[Course]) -> Sequence[Course]:
    """Leave out the intervals that the test periods could not confirm, unless that is all."""
    testable = [course for course in courses if course.can_be_tested]
    return testable if any(course.every for course in testable) else courses


def best_course(courses: Sequence[Course]) -> Course:
    """Find the course with the lowest loss on the validation periods."""
    return min(_candidates(courses), key=lambda course: course.valid_loss)


def advised_course(courses: Sequence[Course]) -> Course:
    """Find the course with the fewest steps that is near the best on the validation periods.

    Steps stand for cost, since seconds would let a busy machine change the advice.
    """
    limit = best_course(courses).valid_loss + math.log1p(TOLERANCE)
    near = (course for course in _candidates(courses) if course.valid_loss <= limit)
    return min(near, key=lambda course: (course.valid_steps, course.valid_loss))
