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
from study.records.stored import base_model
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


def runs_in_memory(definition: Definition, local: bool) -> int | None:
    """Say how many of the largest run this machine holds. A cluster's nodes may differ: None."""
    limit = min(memory(), MAX_RUN_BYTES) if local else MAX_RUN_BYTES
    largest = 0
    for name, search in definition.study["searches"].items():
        setting, model = name.split("/")
        base, data = base_model(definition.study, model), definition.datasets[setting]
        needed = max(find_model(base, r).memory(r, data) for r in extreme_recipes(search))
        if needed > limit:
            raise InputError(
                f"one run of {model} would need about {needed / 2**30:,.0f} GB of memory, and the "
                f"limit is {limit / 2**30:.0f} GB: use fewer units, words or timesteps, "
                "or leave it out of --models"
            )
        largest = max(largest, needed)
    return max(1, limit // (largest + WORKER_BYTES)) if local else None
