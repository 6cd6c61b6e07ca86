"""This module shows a study's progress in the terminal, and notes it for `study.status`."""

import math
import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import islice
from typing import Any, Self

from rich.console import Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table

from study.console import trials
from study.console.activity import Activity, RunningRun
from study.console.terminal import console, count, duration, say, warn
from study.execution.dispatcher import Dispatcher
from study.plan.schedule import seconds_left, stage_counts
from study.plan.stages import STAGES
from study.runs.job import Job
from study.store.ids import RunId
from study.store.runs import Check, Run

PATIENCE_SECONDS = 60
_SHOWN_RUNS = 8
_NOTE_SECONDS, _ESTIMATE_SECONDS, _LOG_SECONDS = 2, 5, 20
_ESTIMATING_SHARE = 0.005  # of the driver's time, however large the plan


class Progress:
    """In a terminal this redraws a display. In a log file it writes a line now and then."""

    def __init__(self, dispatcher: Dispatcher) -> None:
        self.dashboard: str | None = None
        self._dispatcher, self._workers = dispatcher, 0
        self._live = Live(console=console, auto_refresh=False, transient=True)
        self._runs: dict[str, RunningRun] = {}
        self._starts: dict[RunId, float] = {}
        self._longest: dict[str, float] = defaultdict(float)  # by stage
        self._stalled: set[str] = set()
        self._opened, self._left = time.monotonic(), math.nan
        self._next = {"show": 0.0, "note": 0.0, "estimate": 0.0, "log": self._opened + _LOG_SECONDS}
        self._first_start = self._last_end = self._busy_seconds = 0.0

    def __enter__(self) -> Self:
        self._write_note(active=True)
        if console.is_terminal:
            self._live.start()
        return self

    def __exit__(self, error: type[BaseException] | None, *_: object) -> None:
        self._live.stop()
        if error is None:  # otherwise the disk may be full, and the note ends with this process
            self._write_note(active=False)

    def start(self, job: Job, timeout: float | None) -> None:
        """Note that a run has been given a worker."""
        now = self._starts[job.id] = time.monotonic()
        self._first_start = self._first_start or now
        # A stage that does not report is silent until its end, so judge it by the runs before.
        usual = 0 if STAGES[job.id.stage].trains else 2 * self._longest[job.id.stage]
        patience = min(max(PATIENCE_SECONDS, usual), (timeout or math.inf) / 2)
        self._runs[str(job.id)] = RunningRun(
            params=job.params, heard_at=time.time(), patience=patience
        )

    def hear(self, run_id: RunId, result: Mapping[str, Any], curve: Sequence[Check]) -> None:
        """Note a result that a run has reported to Tune."""
        run = self._runs[str(run_id)]
        run.heard_at, run.host = time.time(), result["hostname"]
        run.progress = result.get("progress", 0)
        if curve:
            run.epoch, run.valid_loss = curve[-1]["epoch"], min(c["valid_loss"] for c in curve)

    def silence(self, run_id: RunId) -> float:
        """Give the seconds since a run started or last reported."""
        return self._runs[str(run_id)].silence if str(run_id) in self._runs else 0

    def end(self, run_id: RunId, run: Run | None) -> None:
        """Note that an attempt is over. It has a `run` unless it failed."""
        self._runs.pop(str(run_id), None)
        self._last_end = time.monotonic()
        took = self._last_end - self._starts.pop(run_id, self._last_end)
        if run:
            self._busy_seconds += min(run.record["seconds"], took)  # it may have been resumed
            self._longest[run_id.stage] = max(self._longest[run_id.stage], took)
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

    def show(self, workers: int) -> None:
        """Bring the display and the note up to date."""
        self._workers = workers
        if self.is_due("note", _NOTE_SECONDS):
            self._write_note(active=True)
        if self.is_due("estimate", _ESTIMATE_SECONDS):
            self._estimate()
        stalled = {name for name, run in self._runs.items() if run.stalled}
        for name in stalled - self._stalled:
            warn(f"{name} seems stalled: silent for {duration(self._runs[name].silence)}")
        self._stalled = stalled
        clock = f"{duration(time.monotonic() - self._opened)} so far on {count(workers, 'worker')}"
        if not workers:
            clock += ": waiting for a node with room for a run"
        elif not stalled and not math.isnan(self._left):
            clock += f", about {duration(self._left)} left"
        if console.is_terminal:
            running = trials.running_table(dict(islice(self._runs.items(), _SHOWN_RUNS)))
            self._live.update(Group(self._bars(), running, clock), refresh=True)
        elif self.is_due("log", _LOG_SECONDS):
            parts = (f"{stage} {done}/{total}" for stage, (done, total) in self._counts().items())
            say(f"{', '.join(parts)}; {clock}")

    def _estimate(self) -> None:
        dispatcher, start = self._dispatcher, time.process_time()
        missing = {
            key: needs for key, needs in dispatcher.plan.items() if key in dispatcher.missing
        }
        progress = {name: run.progress for name, run in self._runs.items()}
        self._left = seconds_left(dispatcher.study, missing, progress, self._workers) or math.nan
        self._next["estimate"] += (time.process_time() - start) / _ESTIMATING_SHARE

    def _write_note(self, active: bool) -> None:
        failures = {str(run_id): why for run_id, why in self._dispatcher.given_up.items()}
        facts = {"workers": self._workers, "dashboard": self.dashboard, "runs": self._runs}
        Activity.now(active=active, failures=failures, **facts).write(self._dispatcher.writer)

    def _counts(self) -> dict[str, tuple[int, int]]:
        return stage_counts(self._dispatcher.planned, self._dispatcher.missing)

    def _bars(self) -> Table:
        grid = Table.grid(padding=(0, 2))
        for stage, (done, total) in self._counts().items():
            grid.add_row(stage, ProgressBar(total, done, width=24), f"{done}/{total}")
        return grid
