"""The driver reads and writes in threads, since every worker waits while Tune's loop does."""

from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Any, Self


class Disk:
    """Each named queue does its jobs in order, so a small write need not wait behind a large one.

    Use this as a context manager, at whose end no thread touches the folder any more.
    """

    def __init__(self) -> None:
        self._queues: dict[str, ThreadPoolExecutor] = defaultdict(lambda: ThreadPoolExecutor(1))
        self._jobs: dict[Future, tuple[str, Callable[[Any], object] | None]] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for queue in self._queues.values():
            queue.shutdown(cancel_futures=True)

    def start(
        self, queue: str, job: Callable[[], Any], then: Callable[[Any], object] | None = None
    ) -> Future:
        """Queue a job. Once it is done, `collect` calls `then` with what it returned."""
        future = self._queues[queue].submit(job)
        self._jobs[future] = queue, then
        return future

    def is_busy(self, queue: str) -> bool:
        return any(name == queue and not job.done() for job, (name, _) in self._jobs.items())

    def collect(self) -> None:
        """Follow up the jobs that are done, in the caller's thread, and raise what they raised."""
        for job in [job for job in self._jobs if job.done()]:
            (_, then), outcome = self._jobs.pop(job), job.result()
            if then:
                then(outcome)

    def finish(self) -> None:
        """Wait for every job, and for those that follow from them."""
        while self._jobs:
            wait(self._jobs)
            self.collect()
