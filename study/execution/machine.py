"""What the driver's own machine can take on."""

import os

import psutil

from corpora.errors import InputError
from study.config.definition import Definition
from study.config.names import spec_of

MAX_RUN_BYTES = 128 * 2**30
WORKER_BYTES = 500 * 2**20  # Python, Ray and torch


def cores() -> int:
    usable = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else None
    return len(usable) if usable else os.cpu_count() or 1


def runs_in_memory(definition: Definition, local: bool) -> int | None:
    """How many of the largest run this machine holds; None on a cluster, whose nodes may differ."""
    limit = min(psutil.virtual_memory().total, MAX_RUN_BYTES) if local else MAX_RUN_BYTES
    largest = 0
    for name, search in definition.study["searches"].items():
        setting, model = name.split("/")
        spec = spec_of(definition.study, setting, model)
        needed = spec.memory(search["recipe"], definition.datasets[setting])
        if needed > limit:
            raise InputError(
                f"one run of {model} would need about {needed / 2**30:,.0f} GB of memory, and the "
                f"limit is {limit / 2**30:.0f} GB: use fewer units, words or timesteps, "
                "or leave it out of --models"
            )
        largest = max(largest, needed)
    return max(1, limit // (largest + WORKER_BYTES)) if local else None
