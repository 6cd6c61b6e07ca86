"""This module decides each run's share of the cluster, and how many runs go at once."""

import math
import sys
from collections.abc import Callable

import ray

from corpora.errors import InputError
from models.recipe import total_steps
from study.config.definition import Definition
from study.config.schema import Resources
from study.console.terminal import say, warn
from study.execution.preflight import cards, cluster_has_gpu, import_paths, runs_per_gpu
from study.records import RunId
from study.stages import STAGES

MAX_WAITING = 64  # so many runs may wait on a cluster, and an autoscaler sees what they ask for
LONG_RUN_STEPS = 10_000  # beside so many steps, starting a process for each run costs little
TRAINING_TIMEOUT = 3600


class Pool:
    """The pool stands for the workers that the cluster has room for."""

    def __init__(self, resources: Resources, definition: Definition, room: int | None) -> None:
        """Size the runs. `room` is how many fit this machine's memory, or None on a cluster."""
        self.resources, self._on_cluster = resources, room is None
        self._most = resources.workers or room or sys.maxsize
        self.import_paths = import_paths()
        self._gpus = self._choose_gpu_share(definition)
        if not self.count_workers() and not self._on_cluster:
            raise InputError(f"this machine has no room for a run of {self}; see [resources]")
        searches = definition.study["searches"].items()
        short = all(
            total_steps(search["recipe"], definition.datasets[name.split("/")[0]]) < LONG_RUN_STEPS
            for name, search in searches
        )
        self.reuses_workers = short if resources.reuse_workers is None else resources.reuse_workers

    def __str__(self) -> str:
        return f"{self.resources.cpus_per_run} CPU" + f" and {self._gpus:g} GPU" * bool(self._gpus)

    def _choose_gpu_share(self, definition: Definition) -> float:
        share = self.resources.gpus_per_run
        usable = share != 0 and cluster_has_gpu()
        if share == 0 or not (total := cards()):  # counted last, since a node may have just left
            return share or 0
        if not usable:
            warn("Ray counts a GPU that torch cannot use, so the runs use CPUs")
            if share is None:
                return 0
        if share is None:
            share = _nth(runs_per_gpu(definition))
        if all(node.get("GPU", 0) <= 1 for node in _nodes()):
            return share
        # Ray fills one card before it uses the next, so a larger share is what spreads the runs.
        config = definition.study["config"]
        each_search = config["search"]["lag"] if config["trials"] else config["seeds"]
        wanted = each_search * len(definition.study["searches"])
        at_once = min(slots(self.resources.cpus_per_run, share), self._most, wanted)
        return max(share, _nth(math.ceil(max(at_once, 1) / total)))

    def count_workers(self) -> int:
        """Count again how many runs fit at once, since nodes come and go."""
        self.workers = min(slots(self.resources.cpus_per_run, self._gpus), self._most)
        return self.workers

    def limit(self, crowding: int) -> int:
        """Say how many runs may be going or waiting for a worker."""
        if self._on_cluster and crowding == 1:
            return min(self.workers + MAX_WAITING, self._most)
        return max(self.workers // crowding, 1)

    def share(self, crowding: int) -> dict[str, float]:
        """Give a run's request. Tune reuses a worker only for the same one."""
        return {"cpus": self.resources.cpus_per_run, "gpus": min(self._gpus * crowding, 1)}

    def timeout(self, run_id: RunId) -> float | None:
        """Give the seconds of silence after which a run is ended."""
        default = TRAINING_TIMEOUT if STAGES[run_id.stage].reports else None
        return self.resources.timeout_seconds or default


def _nth(runs: int) -> float:
    return 10_000 // runs / 10_000  # Ray counts shares in ten-thousandths


def _nodes() -> list[dict[str, float]]:
    return [node["Resources"] for node in ray.nodes() if node["Alive"]]


def slots(cpus: float, gpus: float) -> int:
    """Count the runs of this size that the living nodes hold."""
    return sum(
        int(min(node.get("CPU", 0) / cpus, node.get("GPU", 0) / gpus if gpus else math.inf) + 1e-6)
        for node in _nodes()
    )


def wait_for_node(resources: Resources, meanwhile: Callable[[], None] = lambda: None) -> None:
    """Wait until some node has room for a run. The waiting task asks an autoscaler for one."""
    cpus, gpus = resources.cpus_per_run, resources.gpus_per_run or 0
    if not slots(cpus, gpus):
        say(f"Waiting for a node with {cpus} CPU" + f" and {gpus:g} GPU" * bool(gpus))
        task = ray.remote(lambda: None).options(num_cpus=cpus, num_gpus=gpus, name="first node")
        waiting = task.remote()
        while not ray.wait([waiting], timeout=1)[0]:
            meanwhile()
