"""These functions say how much of a plan is left, and how long that will take."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping
from statistics import fmean
from typing import NamedTuple

from study.plan.stages import STAGES, Plan, expected_cost, priority
from study.plan.study import Study
from study.store.ids import RunId

DRIVER_SECONDS = 0.02  # for each run; docs/measurements.md has the measurement


def stage_counts(planned: Iterable[RunId], missing: Iterable[RunId]) -> dict[str, tuple[int, int]]:
    """Count the finished and the planned runs of each stage that has any."""
    total, left = Counter(run.stage for run in planned), Counter(run.stage for run in missing)
    return {stage: (total[stage] - left[stage], total[stage]) for stage in STAGES if total[stage]}


def replay(plan: Plan, seconds: Callable[[RunId], float], workers: int) -> float:
    """Give a plan's time if runs start in the dispatcher's order. Needs outside it count as met."""
    ids = sorted(plan, key=priority)  # below, a run is known by its place in this order
    place = {run_id: n for n, run_id in enumerate(ids)}
    unmet, dependants = [0] * len(ids), defaultdict(list)
    for run_id, needs in plan.items():
        for need in filter(plan.__contains__, needs):
            unmet[place[run_id]] += 1
            dependants[place[need]].append(place[run_id])
    ready = [n for n, count in enumerate(unmet) if not count]
    running: list[tuple[float, int]] = []
    now = 0.0
    while ready or running:
        while ready and len(running) < workers:
            n = heapq.heappop(ready)
            now += DRIVER_SECONDS
            heapq.heappush(running, (now + seconds(ids[n]), n))
        end, n = heapq.heappop(running)
        now = max(now, end)
        for dependant in dependants[n]:
            unmet[dependant] -= 1
            if not unmet[dependant]:
                heapq.heappush(ready, dependant)
    return now


class UnderWay(NamedTuple):
    """This says how far a training run has come."""

    progress: float  # above 0, and at most 1
    seconds: float


def seconds_left(
    study: Study, missing: Plan, under_way: Mapping[RunId, UnderWay], workers: int
) -> float | None:
    """Estimate the time left. It is None until some training has finished or is under way."""
    by_kind, trainings = defaultdict(list), defaultdict(list)
    for run in study.runs:
        by_kind[run.id[:3]].append(run.record["seconds"])
        whole = "search" if study.definition.trial_count(run.id.search) else "finals"
        if run.complete and run.id.stage == whole:
            trainings[run.id.model].append(run.record["seconds"])
    for run_id, (progress, spent) in under_way.items():
        trainings.setdefault(run_id.model, [spent / progress])
    if not trainings:
        return None
    # A search's first trials are never pruned, so they say little about the rest.
    known = {kind: fmean(times) for kind, times in by_kind.items() if kind[0] != "search"}
    training = {model: fmean(times) for model, times in trainings.items()}
    entries = study.definition.models
    encoders = {name for name, entry in entries.items() if entry.is_classifier and entry.pretrained}
    if any(run_id.model in encoders and run_id.model not in training for run_id in missing):
        return None  # its first run may take a thousand times as long as the others
    # A model that has not run yet is judged by its like: a network takes far longer than the rest.
    is_network = study.definition.is_network
    networks = [time for model, time in training.items() if is_network(model)]
    others = [time for model, time in training.items() if not is_network(model)]
    if not networks and any(is_network(run_id.model) for run_id in missing):
        return None
    usual = {True: fmean(networks or [0]), False: fmean(others or [0])}

    def seconds(run_id: RunId) -> float:
        if run := under_way.get(run_id):
            return run.seconds * (1 - run.progress) / run.progress
        whole = training.get(run_id.parent, usual[is_network(run_id.model)])
        share = expected_cost(study.definition, study.corpus, run_id)
        return known.get(run_id[:3], share * whole)

    return replay(missing, seconds, max(workers, 1))
