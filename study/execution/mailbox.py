"""The mailbox passes checkpoints and results from the workers to the driver.

Tune's own checkpoints need a shared disk. This actor lives on the driver's node instead, and
what it is sent travels through Ray's object store. It imports no torch, so that it starts quickly.
"""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Literal

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

Kind = Literal["checkpoint", "result", "stack"]


@ray.remote(num_cpus=0, max_restarts=-1, max_task_retries=-1)
class StudyMailbox:
    """This is the actor, which the dashboard lists under the class's name."""

    def __init__(self) -> None:
        self._parcels: dict[tuple[str, Kind], Any] = {}
        self._closed = asyncio.Event()

    async def put(self, key: tuple[str, Kind], parcel: Any) -> None:
        self._parcels[key] = parcel

    async def take(self, key: tuple[str, Kind]) -> Any:
        return self._parcels.pop(key, None)

    async def close(self, *_: object) -> None:
        self._closed.set()

    async def until_closed(self) -> None:
        await self._closed.wait()


class Mailbox:
    """This holds one parcel of each kind for each trial."""

    def __init__(self) -> None:
        """Start the actor on this node, or find the one that this job's driver started."""
        context = ray.get_runtime_context()
        here = NodeAffinitySchedulingStrategy(context.get_node_id(), soft=False)
        self._actor = StudyMailbox.options(  # type: ignore[attr-defined]
            enable_task_events=False,
            name=f"mailbox-{context.get_job_id()}",
            get_if_exists=True,
            scheduling_strategy=here,
        ).remote()

    def put(self, trial_id: str, kind: Kind, parcel: Any) -> None:
        """Leave a parcel, and wait until it has arrived."""
        ray.get(self._actor.put.remote((trial_id, kind), parcel))

    def take(self, trial_id: str, kind: Kind) -> Any:
        """Collect a parcel. There is none if the actor has been restarted since it was left."""
        return ray.get(self._actor.take.remote((trial_id, kind)))

    @contextmanager
    def signpost(self, text: str) -> Iterator[None]:
        """Show a waiting task of this name in the dashboard, for as long as the block lasts."""
        listed = self._actor.close.options(name=text, enable_task_events=True)
        task = listed.remote(self._actor.until_closed.remote())
        yield
        self._actor.close.remote()
        ray.wait([task], timeout=1)
