"""Live progress in the terminal, and the note that `study.status` reads meanwhile."""

import time
from typing import Self

from rich.console import Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table

from study.console.terminal import console, count, duration, say
from study.execution.dispatcher import Dispatcher
from study.execution.schedule import seconds_left, stage_counts
from study.folder import activity

_SHOWN_RUNS = 8
_ESTIMATE_SECONDS, _LOG_SECONDS = 5, 20


class Progress:
    """Redraws in a terminal; in a log file it writes a line now and then."""

    def __init__(self, dispatcher: Dispatcher, dashboard: str | None) -> None:
        self._dispatcher, self._dashboard = dispatcher, dashboard
        self._live = Live(console=console, auto_refresh=False, transient=True)
        self._started = self._logged_at = time.monotonic()
        self._estimated_at = -float("inf")
        self._left: float | None = None

    def __enter__(self) -> Self:
        if console.is_terminal:
            self._live.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._live.stop()

    def tick(self, workers: int) -> None:
        dispatcher, now = self._dispatcher, time.monotonic()
        if now - self._estimated_at >= _ESTIMATE_SECONDS:
            self._estimated_at = now
            folder, running = dispatcher.folder, dispatcher.running
            self._left = seconds_left(folder, dispatcher.missing, running, workers)
            activity.write(folder.path, workers, self._dashboard, running, dispatcher.failures())
        stages = stage_counts(dispatcher.planned, dispatcher.missing)
        clock = f"{duration(now - self._started)} so far on {count(workers, 'worker')}"
        if not workers:
            clock += ": waiting for a node with room for a run"
        elif self._left is not None:
            clock += f", about {duration(self._left)} left"
        if console.is_terminal:
            self._live.update(Group(self._bars(stages), clock), refresh=True)
        elif now - self._logged_at >= _LOG_SECONDS:
            self._logged_at = now
            parts = (f"{stage} {done}/{total}" for stage, (done, total) in stages.items())
            say(f"{', '.join(parts)}; {clock}")

    def _bars(self, stages: dict[str, tuple[int, int]]) -> Table:
        grid = Table.grid(padding=(0, 2))
        for stage, (done, total) in stages.items():
            grid.add_row(stage, ProgressBar(total, done, width=24), f"{done}/{total}")
        for run_id, done_share in list(self._dispatcher.running.items())[:_SHOWN_RUNS]:
            grid.add_row("", f"running, {done_share:.0%}", str(run_id), style="dim")
        return grid
