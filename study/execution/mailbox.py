"""The mailbox passes jobs, checkpoints and results between the driver and the workers.

Tune's own checkpoints need a shared disk. This actor lives on the driver's node instead, and
what it is sent travels through Ray's object store. It imports no torch, so that it starts quickly.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from study.runs.job import Job

if TYPE_CHECKING:
    from study.execution.supplies import Supply


@dataclass(frozen=True)
class Order:
    """An order is what the driver leaves in the mailbox for a trial that starts."""

    job: Job
    dataset: ray.ObjectRef
    supplies: list["Supply"]
    import_paths: list[str]  # where the user's own models are
    checkpoint_seconds: float
    timeout_seconds: float | None


@ray.remote(num_cpus=0, max_restarts=-1, max_task_retries=-1)
class _Parcels:
    def __init__(self) -> None:
        self._parcels: dict[str, Any] = {}
        self._closing = False

    def close(self) -> None:
        self._closing = True

    def is_closing(self) -> bool:
        return self._closing

    def put(self, trial_id: str, parcel: Any) -> None:
        self._parcels[trial_id] = parcel

    def take(self, trial_id: str) -> Any:
        return self._parcels.pop(trial_id, None)


class Mailbox:
    """This holds one parcel for each trial, since the driver and its worker take turns."""

    def __init__(self) -> None:
        """Start the actor on this node, or find the one that this job's driver started."""
        context = ray.get_runtime_context()
        here = NodeAffinitySchedulingStrategy(context.get_node_id(), soft=False)
        self._actor = _Parcels.options(  # type: ignore[attr-defined]
            enable_task_events=False,
            name=f"mailbox-{context.get_job_id()}",
            get_if_exists=True,
            scheduling_strategy=here,
        ).remote()

    def put(self, trial_id: str, parcel: Any) -> None:
        """Leave a parcel, and wait until it has arrived."""
        ray.get(self._actor.put.remote(trial_id, parcel))

    def take(self, trial_id: str) -> Any:
        """Collect a trial's parcel. There is none if the actor has been restarted since."""
        return ray.get(self._actor.take.remote(trial_id))

    def close(self) -> None:
        """Let the workers know that the study is about to stop."""
        self._actor.close.remote()

    def is_closing(self) -> bool:
        return ray.get(self._actor.is_closing.remote())
