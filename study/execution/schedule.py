"""How much of a plan is left, and how long that takes on a number of workers."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from statistics import fmean

from study.folder import STAGES, RunId, StudyFolder, parent_model
from study.folder.plan import Plan, priority

# Measured on quick studies; docs/performance.md has the method.
DRIVER_SECONDS = 0.035
# A run's time as a share of one full training run's, until a run of its kind has finished.
TYPICAL_SHARE = {
    "search": 0.75,
    "finals": 1.0,
    "recursive": 0.25,
    "classification": 0.1,
    "generation": 0.05,
    "probes": 0.4,
}


def stage_counts(planned: Iterable[RunId], missing: Iterable[RunId]) -> dict[str, tuple[int, int]]:
    """Finished and planned runs of each stage that has any."""
    total, left = Counter(run.stage for run in planned), Counter(run.stage for run in missing)
    return {stage: (total[stage] - left[stage], total[stage]) for stage in STAGES if total[stage]}


def replay(plan: Plan, seconds: Callable[[RunId], float], workers: int) -> float:
    """Starts runs in the dispatcher's order. The driver handles one run at a time.

    A need that is not in `plan` counts as met.
    """
    unmet = {run_id: sum(need in plan for need in needs) for run_id, needs in plan.items()}
    followers = defaultdict(list)
    for run_id, needs in plan.items():
        for need in needs:
            followers[need].append(run_id)
    ready = [run_id for run_id in plan if not unmet[run_id]]
    running: list[tuple[float, str, RunId]] = []
    now = 0.0
    while ready or running:
        ready.sort(key=priority)
        while ready and len(running) < workers:
            run_id = ready.pop(0)
            now += DRIVER_SECONDS
            heapq.heappush(running, (now + seconds(run_id), str(run_id), run_id))
        end, _, run_id = heapq.heappop(running)
        now = max(now, end)
        for follower in followers[run_id]:
            unmet[follower] -= 1
            if not unmet[follower]:
                ready.append(follower)
    return now


def seconds_left(
    folder: StudyFolder, missing: list[RunId], running: dict[RunId, float], workers: int
) -> float | None:
    """From the runs finished so far; None before the first full training run."""
    by_kind, trainings = defaultdict(list), defaultdict(list)
    for run in folder.runs:
        by_kind[run.id[:3]].append(run.record["seconds"])
        if run.complete and run.id.stage == ("search" if folder.config["trials"] else "finals"):
            trainings[run.id.model].append(run.record["seconds"])
    if not trainings:
        return None
    any_training = fmean(map(fmean, trainings.values()))

    def seconds(run_id: RunId) -> float:
        # A search's first trials are never pruned, so they say little about the rest.
        if run_id.stage != "search" and run_id[:3] in by_kind:
            whole = fmean(by_kind[run_id[:3]])
        else:
            training = fmean(trainings.get(parent_model(run_id.model), [any_training]))
            whole = TYPICAL_SHARE[run_id.stage] * training
        return whole * (1 - running.get(run_id, 0))

    plan = folder.plan()
    return replay({run_id: plan[run_id] for run_id in missing}, seconds, max(workers, 1))
