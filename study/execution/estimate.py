"""`--dry-run`: a study's time, from a short measurement of each model on this machine."""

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
from study.execution.schedule import TYPICAL_SHARE, replay
from study.folder import CORPUS, FLOORS, RunId, parent_model
from study.folder.plan import Plan

MEASURED_SECONDS = 0.7
START_SECONDS = 20  # Ray, its dashboard and the first workers
_SCORED_DOCUMENTS = 500


def training_seconds(
    spec: ModelSpec, recipe: Mapping[str, Any], data: Dataset, device: torch.device
) -> float:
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


def study_seconds(definition: Definition, plan: Plan, workers: int, threads: int) -> float:
    torch.set_num_threads(threads)
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    pruning = definition.study["config"]["search"]["prune"]

    @cache
    def training(setting: str, model: str) -> float:
        recipe = definition.study["searches"][f"{setting}/{model}"]["recipe"]
        data = definition.datasets[setting].without_test()
        return training_seconds(spec_of(definition.study, setting, model), recipe, data, device)

    def seconds(run_id: RunId) -> float:
        if run_id.model in (*FLOORS, CORPUS):
            return 0
        whole = run_id.stage == "search" and not (pruning and plan[run_id])
        share = 1 if whole else TYPICAL_SHARE[run_id.stage]
        return share * training(run_id.setting, parent_model(run_id.model))

    return START_SECONDS + replay(plan, seconds, workers) if plan else 0
