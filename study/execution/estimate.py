"""This module estimates a study's time from a short measurement of each model."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

import torch

from models.recipe import total_steps
from study.config.definition import Definition
from study.config.names import spec_of
from study.config.schema import Resources
from study.console import overview
from study.console.terminal import count, duration, say, warn
from study.execution import machine
from study.execution.devices import has_usable_gpu
from study.execution.schedule import replay
from study.execution.timing import training_seconds
from study.folder import StudyFolder
from study.records import RunId, StudyEntry
from study.search.pruning import can_prune
from study.search.rules import Rules
from study.stages import STAGES
from study.stages.plan import Plan, make_plan
from study.stages.stage import Outline

if TYPE_CHECKING:
    from study.execution.assignment import Assignment

MEASURED_SECONDS = 1.0  # of each model's training
START_SECONDS = 20  # Ray, its dashboard and the first workers
DAY = 86_400
SLOWEST_OPERATIONS = 2e9  # a second, that any machine does in training


def time_searches(
    definition: Definition, searches: Iterable[str], device: torch.device, each: float
) -> dict[str, float]:
    """Estimate the seconds of a whole training run in these searches, timing `each` seconds."""
    seconds = {}
    for search in searches:
        setting, model = search.split("/")
        spec = spec_of(definition.study, setting, model)
        recipe = definition.study["searches"][search]["recipe"]
        data = definition.datasets[setting].without_test()
        try:
            seconds[search] = training_seconds(spec, recipe, data, device, each)
        except Exception as error:  # the recipe may diverge, and a user's model may raise anything
            cause = f"{type(error).__name__}: {error}".splitlines()[0]
            warn(f"the estimate leaves out {search}, whose recipe fails with {cause}")
            seconds[search] = 0.0
    return seconds


def plan_seconds(
    study: StudyEntry, plan: Plan, training: Mapping[str, float], workers: int
) -> float:
    """Estimate the time of a plan, given that of one whole training run in each search."""
    rules = Rules.of(study["config"])

    def seconds(run_id: RunId) -> float:
        whole = run_id.stage == "search" and not (
            rules.known(run_id.trial or 0) and can_prune(rules, study["searches"][run_id.search])
        )
        return (1 if whole else STAGES[run_id.stage].cost) * training.get(run_id.search, 0)

    return START_SECONDS + replay(plan, seconds, workers) if plan else 0


def local_workers(resources: Resources, room: int | None) -> tuple[int, torch.device]:
    """Count this machine's workers, at most `room`, and prepare to time runs as they do them."""
    cards = torch.cuda.device_count() if resources.gpus_per_run != 0 and has_usable_gpu() else 0
    fit = cards or max(1, machine.cores() // resources.cpus_per_run)
    torch.set_num_threads(resources.cpus_per_run)
    return resources.workers or min(fit, room or fit), torch.device("cuda" if cards else "cpu")


def _estimate(assignment: Assignment, missing: Plan, room: int | None) -> tuple[float, int]:
    """Estimate the seconds that some runs take on this machine, and count its workers."""
    definition, wanted = assignment.definition, {run_id.search for run_id in missing}
    workers, device = local_workers(assignment.config.resources, room)
    searches = [search for search in definition.study["searches"] if search in wanted]
    training = time_searches(definition, searches, device, MEASURED_SECONDS)
    return plan_seconds(definition.study, missing, training, workers), workers


def _warn_of_days(assignment: Assignment, seconds: float) -> None:
    if seconds > DAY and not assignment.config.time_limit:
        warn(
            f"this study would take about {seconds / DAY:,.1f} days on this machine. To size a new "
            "one for the time that you have, give --time-limit, such as 8h, in place of --budget"
        )


def warn_if_long(assignment: Assignment, missing: Plan, room: int | None) -> None:
    """Say so if some runs would take days here. A study that cannot take so long is not timed."""
    definition, searches = assignment.definition, assignment.definition.study["searches"]
    runs, operations = Counter(run_id.search for run_id in missing), 0
    for name, search in searches.items():
        recipe, data = search["recipe"], definition.datasets[name.split("/")[0]]
        weights = recipe["units"] * (len(data.vocabulary) + 8 * recipe["layers"] * recipe["units"])
        tokens = total_steps(recipe, data) * recipe["tokens_per_step"]
        operations += 6 * weights * tokens * runs[name]
    if operations > SLOWEST_OPERATIONS * DAY:
        _warn_of_days(assignment, _estimate(assignment, missing, room)[0])


def show_estimate(assignment: Assignment, room: int | None) -> None:
    """Print what is left to do and how long it takes, with at most `room` runs at once."""
    definition = assignment.definition
    finished, winners = {}, {}
    if assignment.stored:
        folder = StudyFolder(assignment.path)
        finished = {run.id: run for run in folder.runs if run.id.parent not in assignment.redone}
        if folder.config["trials"] == assignment.config.trials:
            winners = {run[1:3]: run.trial for run in folder.plan() if run.stage == "finals"}
    labelled = bool(definition.corpus["labels"])
    whole = make_plan(Outline(definition.study, labelled, finished, lambda *key: winners.get(key)))
    planned = [run_id for run_id in whole if run_id in assignment.scope]
    missing = {run_id: whole[run_id] for run_id in planned if run_id not in finished}
    overview.show_work(planned, missing)
    seconds, workers = _estimate(assignment, missing, room)
    say(f"Estimated time: {duration(seconds)} on {count(workers, 'worker')} like this machine's")
    _warn_of_days(assignment, seconds)
