"""This benchmark measures the driver's cost for each run.

It runs the first few hundred runs of a plan through the real command. A Tune callback reads the CPU
time of the driver's process, and gives the search's proposals and the progress page apart.
"""

import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import psutil
from ray.tune import Callback

from corpora.errors import CommandFailed
from study.console.page import Page
from study.execution.stopping import kill
from study.runs import briefing

WARM_UP, MEASURED = 20, 120  # runs
PLANS = [(6, 3), (1000, 100)]  # trials and seeds
_CONFIG = f'[tracking]\ncallbacks = ["{__name__}:Meter"]\n'


def _timed(owner: object, name: str) -> list[float]:
    """Make a function note the CPU time of each of its calls in the list that is returned."""
    function, times = getattr(owner, name), []

    def timed(*arguments: Any, **options: Any) -> Any:
        start = time.thread_time()
        result = function(*arguments, **options)
        times.append(time.thread_time() - start)
        return result

    setattr(owner, name, timed)
    return times


class Meter(Callback):
    """This times some runs, prints their cost, and ends the driver that it is part of."""

    def __init__(self) -> None:
        self._finished, self._start = 0, 0.0
        self._proposing = _timed(briefing, "propose")
        self._drawing = _timed(Page, "render")

    def on_trial_complete(self, *arguments: Any, **options: Any) -> None:
        self._finished += 1
        if self._finished == WARM_UP:
            self._start = time.process_time()
            self._proposing.clear()
            self._drawing.clear()
        elif self._finished == WARM_UP + MEASURED:
            spent = time.process_time() - self._start
            own = 1000 * (spent - sum(self._proposing)) / MEASURED
            sampler = 1000 * sum(self._proposing) / max(len(self._proposing), 1)
            page = f"{sum(self._drawing) / spent:.1%} of it all is for the progress page"
            print(f"{own:.1f} ms a run, and {sampler:.1f} ms a proposal; {page}", flush=True)
            kill(psutil.Process().children(recursive=True))
            os._exit(0)


def driver_cost(trials: int, seeds: int) -> str:
    """Start a smoke study of this size, and say what its runs cost the driver."""
    command = [sys.executable, "-u", "-m", "study.tune", "--corpus=sotu", "--budget=smoke"]
    command += [f"--trials={trials}", f"--seeds={seeds}", "--config=meter.toml"]
    with tempfile.TemporaryDirectory() as place:
        Path(place, "meter.toml").write_text(_CONFIG)
        done = subprocess.run(command, cwd=place, capture_output=True, text=True)
    printed = done.stdout + done.stderr
    planned, cost = re.search(r"To do: (\S+)", printed), re.search(r"[\d.]+ ms a run.*", printed)
    if not planned or not cost:
        raise CommandFailed(f"the study ended before its cost was measured:\n{printed}")
    return f"{planned[1]} runs planned: {cost[0]}"
