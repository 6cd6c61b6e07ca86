"""This module decides each run's share of the cluster, and how many runs go at once."""

import math
import sys
from collections.abc import Callable, Mapping
from typing import NamedTuple

import ray

from corpora.errors import InputError
from models.recipe import total_steps
from study.console.terminal import say
from study.define.configuration import Resources
from study.define.draft import Draft
from study.define.estimate import most_at_once
from study.define.memory import WORKER_BYTES, large_searches, run_bytes
from study.execution.preflight import (
    cards,
    cluster_has_gpu,
    import_paths,
    runs_per_gpu,
    warn_of_unusable_gpu,
)
from study.execution.supplies import Supply
from study.plan.stages import trains
from study.store.ids import RunId, SearchId

MAX_WAITING = 64  # so many runs may wait on a cluster, and an autoscaler sees what they ask for
LONG_RUN_STEPS = 10_000  # beside so many steps, starting a process for each run costs little
TRAINING_TIMEOUT = 3600
LARGE_RUN_CPUS = 4  # without a GPU, or half a node's if that is fewer


class Share(NamedTuple):
    """A share is what one run asks Ray for."""

    cpus: int
    gpus: float
    memory: int = 0  # bytes

    def __str__(self) -> str:
        return f"{self.cpus} CPU and {self.gpus:g} GPU" if self.gpus else f"{self.cpus} CPU"


class Pool:
    """The pool stands for the workers that the cluster has room for."""

    def __init__(
        self,
        resources: Resources,
        draft: Draft,
        room: int | None,
        supplies: Mapping[SearchId, list[Supply]],
    ) -> None:
        """Size the runs. `room` is how many fit this machine's memory, or None on a cluster."""
        self.resources, self.supplies, self._on_cluster = resources, supplies, room is None
        self._most = resources.workers or room or sys.maxsize
        self.import_paths, self._definition = import_paths(), draft.definition
        self._large = large_searches(draft.definition)
        small = [name for name in draft.definition.searches if name not in self._large]
        # A frozen encoder's fits are small. Its one run that embeds the texts is large.
        embedding = [name for name in small if draft.definition.models[name.model].embeds]
        large = self._large + embedding
        self._uses_gpus = resources.gpus_per_run != 0 and cluster_has_gpu()
        self._large_share = self._share_of_large(draft, large) if large else None
        self._share = self._share_of_small(draft, small) if small else self._large_share
        if not self._on_cluster and not all(slots(*share) for share in self._shares):
            raise InputError(f"this machine has no room for a run of {self}; see [resources]")
        self.count_workers()
        searches = draft.definition.network_searches.items()
        short = all(
            total_steps(search.recipe, draft.datasets[name.setting]) < LONG_RUN_STEPS
            for name, search in searches
        )
        self.reuses_workers = short if resources.reuse_workers is None else resources.reuse_workers

    @property
    def _shares(self) -> list[Share]:
        """List the usual run's share, and then a large model's if that differs."""
        return list(dict.fromkeys(filter(None, (self._share, self._large_share))))

    def __str__(self) -> str:
        if not (large := self._large_share):
            return str(self._share)
        usual = f"{self._share}; a large model's gets " if len(self._shares) > 1 else ""
        return f"{usual}{large}, with {large.memory / 2**30:.1f} GB of memory"

    def _share_of_small(self, draft: Draft, searches: list[SearchId]) -> Share:
        cpus, gpus = self.resources.cpus_per_run, self.resources.gpus_per_run
        # This machine's memory already limits the workers, but Ray can keep some for the large runs
        # only if the small ones ask for theirs too.
        memory = _memory(draft, searches) if self._large_share or self._on_cluster else 0
        return Share(cpus, self._gpu_share(draft, searches, cpus, gpus), memory)

    def _share_of_large(self, draft: Draft, searches: list[SearchId]) -> Share:
        resources, cpus = self.resources, self.resources.cpus_per_run
        asked = 0 if resources.gpus_per_run == 0 else resources.gpus_per_large_run
        gpus = self._gpu_share(draft, searches, cpus, asked)
        if not gpus:
            cores = int(max(node.get("CPU", 0) for node in _nodes()))
            cpus = max(cpus, min(LARGE_RUN_CPUS, cores // 2))
        return Share(resources.cpus_per_large_run or cpus, gpus, _memory(draft, searches))

    def _gpu_share(
        self, draft: Draft, searches: list[SearchId], cpus: int, share: float | None
    ) -> float:
        if share == 0 or not (total := cards()):  # counted last, since a node may have just left
            return share or 0
        if not self._uses_gpus:
            warn_of_unusable_gpu()
            if share is None:
                return 0
        if share is None:
            needed = [supply for name in searches for supply in self.supplies[name]]
            share = _nth(runs_per_gpu(draft, searches, needed))
        if all(node.get("GPU", 0) <= 1 for node in _nodes()):
            return share
        # Ray fills one card before it uses the next, so a larger share is what spreads the runs.
        at_once = min(slots(cpus, share), self._most, most_at_once(draft.definition))
        return max(share, _nth(math.ceil(max(at_once, 1) / total)))

    def count_workers(self) -> int:
        """Count again how many runs fit at once, since nodes come and go."""
        self.workers = min(slots(*self._shares[0]), self._most)
        return self.workers

    def limit(self, crowding: int) -> int:
        """Say how many runs may be going or waiting for a worker."""
        if self._on_cluster and crowding == 1:
            return min(self.workers + MAX_WAITING, self._most)
        return max(self.workers // crowding, 1)

    def share(self, run_id: RunId, crowding: int) -> dict[str, float]:
        """Give a run's request. Tune reuses a worker only for the same one."""
        is_large = run_id.search in self._large or run_id.stage == "embedding"
        cpus, gpus, memory = self._shares[-1 if is_large else 0]
        request = {"cpus": cpus, "gpus": min(gpus * crowding, 1)}
        if memory:
            request["memory"] = memory
        return request

    def timeout(self, run_id: RunId) -> float | None:
        """Give the seconds of silence after which a run is ended."""
        default = TRAINING_TIMEOUT if trains(self._definition, run_id) else None
        return self.resources.timeout_seconds or default


def _nth(runs: int) -> float:
    return 10_000 // runs / 10_000  # Ray counts shares in ten-thousandths


def _nodes() -> list[dict[str, float]]:
    return [node["Resources"] for node in ray.nodes() if node["Alive"]]


def _memory(draft: Draft, searches: list[SearchId]) -> int:
    """Give the bytes to ask for, but never so many that no node could grant them."""
    needed = WORKER_BYTES + max(run_bytes(draft, name) for name in searches)
    return int(min(needed, max(node.get("memory", 0) for node in _nodes() if node.get("CPU"))))


def slots(cpus: float, gpus: float, memory: float = 0) -> int:
    """Count the runs of this size that the living nodes hold."""
    wanted = {"CPU": cpus, "GPU": gpus, "memory": memory}
    return sum(
        int(min(node.get(key, 0) / amount for key, amount in wanted.items() if amount) + 1e-6)
        for node in _nodes()
    )


def wait_for_node(resources: Resources, meanwhile: Callable[[], None] = lambda: None) -> None:
    """Wait until some node has room for a run. The waiting task asks an autoscaler for one."""
    cpus, gpus = resources.cpus_per_run, resources.gpus_per_run or 0
    if not slots(cpus, gpus):
        say(f"Waiting for a node with {Share(cpus, gpus)}")
        task = ray.remote(lambda: None).options(num_cpus=cpus, num_gpus=gpus, name="first node")
        waiting = task.remote()
        while not ray.wait([waiting], timeout=1)[0]:
            meanwhile()
