"""This module keeps the terminal, the progress page and the note for `study.status` current."""

import math
import time
from collections import defaultdict
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import Any, Self

from rich.console import Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table

from study.console import page, trials
from study.console.activity import Activity, RunningRun
from study.console.standing import counts_line
from study.console.terminal import console, count, duration, say, warn
from study.execution.cluster import Connection
from study.execution.disk import Disk
from study.execution.dispatcher import Dispatcher
from study.execution.patience import Patience
from study.plan.schedule import UnderWay, seconds_left, stage_counts
from study.plan.stages import trains
from study.runs.job import Job
from study.store.ids import RunId
from study.store.runs import Run
from study.store.writer import FolderMoved

_SHOWN_RUNS = 8
_NOTE_SECONDS, _PAGE_SECONDS, _ESTIMATE_SECONDS, _LOG_SECONDS = 2, 3, 5, 20
_TASK_SHARE = 0.005  # of the time, which a regular task may take however large the plan
_LONGEST_PAUSE_SECONDS = 60  # not much later, the page would take the study for dead


class Progress:
    """In a terminal this redraws a display. In a log file it writes a few lines now and then."""

    def __init__(self, dispatcher: Dispatcher, disk: Disk) -> None:
        self.connection = Connection(None, None)
        self._dispatcher, self._disk, self._workers = dispatcher, disk, 0
        self._live = Live(console=console, auto_refresh=False, transient=True)
        self._page = page.Page(dispatcher.study)
        self._runs: dict[str, RunningRun] = {}
        self._starts: dict[RunId, float] = {}
        self._patience = Patience()
        self._stalled: set[str] = set()
        self._left: float | None = None
        self._opened = time.monotonic()
        self._next = defaultdict(float, log=self._opened + _LOG_SECONDS)
        self._costs: dict[str, float] = defaultdict(float)  # of each task, when it was last done
        self._first_start = self._last_end = self._busy_seconds = 0.0

    def __enter__(self) -> Self:
        self._publish(self._note())
        if console.is_terminal:
            self._live.start()
        return self

    def __exit__(self, error: type[BaseException] | None, *_: object) -> None:
        self._live.stop()
        if error is None:
            self.close()
        else:
            with suppress(OSError, FolderMoved):  # the disk may be what failed
                self.close()

    def close(self) -> None:
        """Leave a note and a page that say that nothing is running."""
        self._publish(Activity.now(workers=self._workers, failures=self._failures()))

    def start(self, job: Job, host: str, timeout: float | None) -> None:
        """Note that a run has been given a worker."""
        now = self._starts[job.id] = time.monotonic()
        self._first_start = self._first_start or now
        usual = self._patience.seconds(job.id, trains(job.definition, job.id))
        patience = min(usual, (timeout or math.inf) / 2)
        self._runs[str(job.id)] = RunningRun(
            params=job.params, heard_at=time.time(), patience=patience, host=host
        )

    def hear(self, run_id: RunId, result: Mapping[str, Any]) -> None:
        """Note a result that a run has reported to Tune."""
        self._runs[str(run_id)].hear(result)

    def silence(self, run_id: RunId) -> float:
        """Give the seconds since a run started or last reported."""
        return self._runs[str(run_id)].silence if str(run_id) in self._runs else 0

    def end(self, run_id: RunId, run: Run | None) -> None:
        """Note that an attempt is over. It has a `run` unless it failed."""
        self._runs.pop(str(run_id), None)
        self._last_end = time.monotonic()
        took = self._last_end - self._starts.pop(run_id, self._last_end)
        self._page.forget(run_id)
        if run:
            self._busy_seconds += min(run.record["seconds"], took)  # it may have been resumed
            self._patience.note(run_id, took)
            if run_id.stage == "search":
                say(trials.trial_line(self._dispatcher.study, run), style="dim")

    def usage(self) -> tuple[float, float]:
        """Give the time from the first run's start to the last one's end, and the work in it."""
        return self._last_end - self._first_start, self._busy_seconds

    def is_due(self, task: str = "show", interval: float = 1) -> bool:
        """Say whether it is time for a regular task, and if so set its next time."""
        if due := time.monotonic() >= self._next[task]:
            self._next[task] = time.monotonic() + interval
        return due

    def _regularly(self, task: str, interval: float, do: Callable[[], object]) -> None:
        """Do a task if it is due, and put its next time off further if it was costly."""
        if self.is_due(task, interval):
            start = time.thread_time()
            do()
            before, self._costs[task] = self._costs[task], time.thread_time() - start
            cost = min(before, self._costs[task])  # one of the two may include a garbage collection
            pause = min(cost / _TASK_SHARE, _LONGEST_PAUSE_SECONDS)
            self._next[task] = max(self._next[task], time.monotonic() + pause)

    def show(self, workers: int) -> None:
        """Bring the display, the note and the page up to date."""
        self._workers = workers
        self._regularly("estimate", _ESTIMATE_SECONDS if self._left else 0, self._estimate)
        if not self._disk.is_busy("notes"):
            self._regularly("note", _NOTE_SECONDS, lambda: self._write_note(self._note()))
            self._regularly("page", _PAGE_SECONDS, lambda: self._write_page(self._note()))
        stalled = {name for name, run in self._runs.items() if run.stalled}
        for name in stalled - self._stalled:
            warn(f"{name} seems stalled: silent for {duration(self._runs[name].silence)}")
        self._stalled = stalled
        clock = f"{duration(time.monotonic() - self._opened)} so far on {count(workers, 'worker')}"
        if not workers:
            clock += ": waiting for a node with room for a run"
        elif not stalled and self._left:
            clock += f", about {duration(self._left)} left"
        shown = dict(islice(self._runs.items(), _SHOWN_RUNS))
        if console.is_terminal:
            self._live.update(Group(self._bars(), trials.running_table(shown), clock), refresh=True)
        elif self.is_due("log", _LOG_SECONDS):
            say(f"{counts_line(self._counts())}; {clock}")
            for name, run in shown.items():
                say(f"  {trials.running_line(name, run)}")

    def _estimate(self) -> None:
        dispatcher = self._dispatcher
        missing = {
            key: needs for key, needs in dispatcher.plan.items() if key in dispatcher.missing
        }
        under_way = {
            run_id: UnderWay(run.progress, run.seconds)
            for run_id in self._starts
            if (run := self._runs[str(run_id)]).progress
        }
        if self._workers:
            self._left = seconds_left(dispatcher.study, missing, under_way, self._workers)

    def _failures(self) -> dict[str, str]:
        return {str(run_id): why for run_id, why in self._dispatcher.given_up.items()}

    def _note(self) -> Activity:
        return Activity.now(
            active=True,
            workers=self._workers,
            seconds_left=self._left,
            runs={name: run.model_copy() for name, run in self._runs.items()},
            failures=self._failures(),
            **vars(self.connection),
        )

    def _write_note(self, note: Activity) -> Future:
        return self._disk.start("notes", partial(note.write, self._dispatcher.writer))

    def _write_page(self, note: Activity) -> Future:
        content = self._page.render(self._dispatcher.plan, note).encode(errors="backslashreplace")
        return self._disk.start("notes", partial(self._dispatcher.writer.write, page.FILE, content))

    def _publish(self, note: Activity) -> None:
        """Write the page and the note, and wait until they are on the disk."""
        for writing in (self._write_page(note), self._write_note(note)):
            writing.result()

    def _counts(self) -> dict[str, tuple[int, int]]:
        return stage_counts(self._dispatcher.planned, self._dispatcher.missing)

    def _bars(self) -> Table:
        grid = Table.grid(padding=(0, 2))
        for stage, (done, total) in self._counts().items():
            grid.add_row(stage, ProgressBar(total, done, width=24), f"{done}/{total}")
        return grid
