"""Each run's share of the cluster, and how many runs fit at once."""

import math
from collections.abc import Mapping
from typing import Any

import ray
import torch

from corpora.dataset import Dataset
from corpora.errors import InputError
from models.training import Training
from study.config.definition import Definition
from study.config.names import spec_of
from study.config.schema import Resources

Share = dict[str, float]

MOST_RUNS_PER_GPU = 8
USABLE_GPU_MEMORY = 0.8
CUDA_CONTEXT_BYTES = 700 * 2**20  # each process's own, which torch's counters leave out
_PROBE_STEPS = 20


def has_gpu() -> bool:
    return ray.cluster_resources().get("GPU", 0) > 0


def worker_device() -> torch.device:
    """Ray may assign a GPU that torch cannot use, and torch may see one that Ray did not assign."""
    return torch.device("cuda" if ray.get_gpu_ids() and torch.cuda.is_available() else "cpu")


def slots(share: Share) -> int:
    nodes = (node["Resources"] for node in ray.nodes() if node["Alive"])
    return sum(
        min(math.floor(node.get(kind, 0) / amount + 1e-6) for kind, amount in share.items())
        for node in nodes
    )


def runs_per_gpu(peak_bytes: int, gpu_bytes: int) -> int:
    fit = int(USABLE_GPU_MEMORY * gpu_bytes / (peak_bytes + CUDA_CONTEXT_BYTES))
    return min(max(fit, 1), MOST_RUNS_PER_GPU)


def choose_share(resources: Resources, definition: Definition) -> Share:
    """One shape for every run: Ray reuses a worker only for the same request."""
    share: Share = {"CPU": resources.cpus_per_run}
    gpus = resources.gpus_per_run
    if gpus is None and has_gpu():
        probe = ray.remote(measure_runs_per_gpu).options(num_gpus=1, name="measure GPU memory")
        datasets = {setting: data.to_plain() for setting, data in definition.datasets.items()}
        # Ray counts shares in ten-thousandths.
        gpus = 10_000 // ray.get(probe.remote(definition.study, datasets)) / 10_000
    if gpus:
        share["GPU"] = gpus
    return share


def check_fits(share: Share) -> None:
    if not slots(share):
        asked = " and ".join(f"{amount:g} {kind}" for kind, amount in share.items())
        raise InputError(f"this machine has no room for a run of {asked}; see [resources]")


def measure_runs_per_gpu(study: Mapping[str, Any], datasets: Mapping[str, Any]) -> int:
    device = worker_device()
    if device.type != "cuda":
        return 1
    for name, search in study["searches"].items():
        setting, model = name.split("/")
        data = Dataset.from_plain(*datasets[setting]).without_test()
        training = Training(spec_of(study, setting, model), search["recipe"], data, 0, device)
        for _ in zip(range(_PROBE_STEPS), training.run(), strict=False):
            pass
        del training
        torch.cuda.empty_cache()
    # Training also keeps a copy of its best weights, which so few steps have not made yet.
    peak = int(1.25 * torch.cuda.max_memory_reserved(device))
    return runs_per_gpu(peak, torch.cuda.get_device_properties(device).total_memory)
