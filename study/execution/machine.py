"""These functions say what the driver's own machine, or its container, can take on."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

from corpora.errors import InputError
from models.registry import find_model
from study.config.definition import Definition
from study.config.names import spec_of
from study.records.stored import StudyEntry, base_model
from study.search.space import extreme_recipes

MAX_RUN_BYTES = 128 * 2**30
WORKER_BYTES = 500 * 2**20  # Python, Ray and torch
MEMBERSHIP, CGROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def _limits(*names: str) -> Iterator[list[int]]:
    """Read the numbers in these files, for each control group above this process that sets them."""
    for line in MEMBERSHIP.read_text().splitlines() if MEMBERSHIP.exists() else []:
        _, controllers, group = line.split(":", 2)
        for folder in (Path(group.lstrip("/")), *Path(group.lstrip("/")).parents):
            with suppress(OSError, ValueError):  # no such file, or "max"
                texts = [(CGROUPS / controllers / folder / name).read_text() for name in names]
                yield [int(word) for word in " ".join(texts).split()]


def cores() -> int:
    """Count the cores that this process may use."""
    usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    quotas = [*_limits("cpu.max"), *_limits("cpu.cfs_quota_us", "cpu.cfs_period_us")]
    return min([usable or 1, *(math.ceil(quota / period) for quota, period in quotas if quota > 0)])


def memory() -> int:
    """Give the bytes of memory that this process and its children may use."""
    limits = [*_limits("memory.max"), *_limits("memory.limit_in_bytes")]
    return min([psutil.virtual_memory().total, *(limit for [limit] in limits)])


def large_searches(study: StudyEntry) -> list[str]:
    """List the searches of the models whose runs get a share of the hardware of their own."""
    return [name for name in study["searches"] if spec_of(study, *name.split("/")).is_large]


def run_bytes(definition: Definition, search: str) -> int:
    """Estimate the memory of a search's largest run."""
    setting, model = search.split("/")
    base, data = base_model(definition.study, model), definition.datasets[setting]
    recipes = extreme_recipes(definition.study["searches"][search])
    return max(find_model(base, recipe).memory(recipe, data) for recipe in recipes)


def runs_in_memory(definition: Definition, local: bool, card: float = math.inf) -> int | None:
    """Say how many runs this machine holds, not counting large models beside small ones.

    A cluster's nodes may differ: None. A large model must also fit in `card` bytes.
    """
    limit = min(memory(), MAX_RUN_BYTES) if local else MAX_RUN_BYTES
    needs = {name: run_bytes(definition, name) for name in definition.study["searches"]}
    large = large_searches(definition.study)
    for name, needed in needs.items():
        most, advice = float(limit), "use fewer units, words or timesteps"
        if name in large:
            most, advice = min(limit, card), "choose a smaller one, LoRA or fewer tokens_per_step"
        if needed > most:
            raise InputError(
                f"one run of {name.split('/')[1]} would need about {needed / 2**30:,.0f} GB of "
                f"memory, and the limit is {most / 2**30:.0f} GB: {advice}, "
                "or leave it out of --models"
            )
    largest = max([needs[name] for name in needs if name not in large] or needs.values())
    return max(1, limit // (largest + WORKER_BYTES)) if local else None
