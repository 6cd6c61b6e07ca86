"""This module estimates a study's time for `--dry-run`, from a short measurement of each model."""

import time
from collections.abc import Mapping
from functools import cache
from typing import Any

import torch

from corpora.dataset import Dataset
from models.scoring import score
from models.spec import ModelSpec
from models.training import Training
from study.config.definition import Definition
from study.config.names import spec_of
from study.console import overview
from study.console.terminal import count, duration, say, warn
from study.execution import machine
from study.execution.assignment import Assignment
from study.execution.devices import has_usable_gpu
from study.execution.schedule import replay
from study.folder import StudyFolder
from study.records import CORPUS, FLOORS, RunId
from study.search.pruning import can_prune
from study.search.rules import Rules
from study.stages import STAGES
from study.stages.plan import Plan, make_plan
from study.stages.stage import Outline

MEASURED_SECONDS = 0.7
START_SECONDS = 20  # Ray, its dashboard and the first workers
_SCORED_DOCUMENTS = 500


def training_seconds(
    spec: ModelSpec, recipe: Mapping[str, Any], data: Dataset, device: torch.device
) -> float:
    """Time a few steps and a little scoring, and scale them to a whole training run."""
    training = Training(spec, recipe, data, 0, device)
    steps = training.run()
    next(steps, None)  # the first steps prepare kernels
    start, before = time.perf_counter(), training.progress
    for _ in steps:
        if time.perf_counter() - start >= MEASURED_SECONDS:
            break
    if device.type == "cuda":
        torch.cuda.synchronize()
    elapsed, measured_checks = time.perf_counter() - start, len(training.curve)
    sample = data.valid.take(range(min(len(data.valid), _SCORED_DOCUMENTS)))
    start = time.perf_counter()
    score(training.model, sample)
    check = (time.perf_counter() - start) * len(data.valid.tokens) / len(sample.tokens)
    stepping = max(elapsed - measured_checks * check, 0)
    return stepping / ((training.progress - before) or 1) + training.checks * check


def study_seconds(definition: Definition, plan: Plan, workers: int, device: torch.device) -> float:
    """Estimate the time of a plan on workers that each have such a device."""
    rules, searches = Rules.of(definition.study["config"]), definition.study["searches"]

    @cache
    def training(setting: str, model: str) -> float:
        recipe = searches[f"{setting}/{model}"]["recipe"]
        data = definition.datasets[setting].without_test()
        try:
            return training_seconds(spec_of(definition.study, setting, model), recipe, data, device)
        except Exception as error:  # the recipe may diverge, and a user's model may raise anything
            cause = f"{type(error).__name__}: {error}".splitlines()[0]
            warn(f"the estimate leaves out {setting}/{model}, whose recipe fails with {cause}")
            return 0

    def seconds(run_id: RunId) -> float:
        if run_id.model in (*FLOORS, CORPUS):
            return 0
        whole = run_id.stage == "search" and not (
            rules.known(run_id.trial or 0) and can_prune(rules, searches[run_id.search])
        )
        return (1 if whole else STAGES[run_id.stage].cost) * training(run_id.setting, run_id.parent)

    return START_SECONDS + replay(plan, seconds, workers) if plan else 0


def show_estimate(assignment: Assignment, room: int | None) -> None:
    """Print what is left to do and how long it takes, with at most `room` runs at once."""
    definition, resources = assignment.definition, assignment.config.resources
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
    cards = torch.cuda.device_count() if resources.gpus_per_run != 0 and has_usable_gpu() else 0
    fit = cards or max(1, machine.cores() // resources.cpus_per_run)
    workers = resources.workers or min(fit, room or fit)
    torch.set_num_threads(resources.cpus_per_run)
    seconds = study_seconds(definition, missing, workers, torch.device("cuda" if cards else "cpu"))
    say(f"Estimated time: {duration(seconds)} on {count(workers, 'worker')} like this machine's")
