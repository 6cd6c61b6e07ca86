"""The driver's cost a run: `python -m tests.driver_cost`.

Runs the first few hundred runs of a small plan and of a huge one through the real command. A Tune
callback reads the CPU time of the driver's process, and gives the search's proposals apart.
"""

import os
import sys
import tempfile
import time
from pathlib import Path

import psutil

from study.execution.stopping import kill
from tests.studies import run, write_corpus

WARM_UP, MEASURED = 20, 120
PLANS = [("--trials", 6, "--seeds", 3), ("--trials", 1000, "--seeds", 100)]
CONFIG = '[tracking]\ncallbacks = ["tests.driver_cost:meter"]\n'


def meter():
    from ray.tune import Callback

    from study.search import proposals

    sampling, propose = [], proposals.propose

    def timed(*arguments):
        start = time.process_time()
        params = propose(*arguments)
        sampling.append(time.process_time() - start)
        return params

    proposals.propose = timed

    class Meter(Callback):
        finished, start = 0, 0.0

        def on_trial_complete(self, **_):
            self.finished += 1
            if self.finished == WARM_UP:
                self.start = time.process_time()
                sampling.clear()
            elif self.finished == WARM_UP + MEASURED:
                own = 1000 * (time.process_time() - self.start - sum(sampling)) / MEASURED
                sampler = 1000 * sum(sampling) / max(len(sampling), 1)
                print(f"{own:.1f} ms a run, and {sampler:.1f} ms a proposal", file=sys.stderr)
                kill(psutil.Process().children(recursive=True))
                os._exit(0)

    return Meter()


if __name__ == "__main__":
    for plan in PLANS:
        with tempfile.TemporaryDirectory() as place:
            Path(place, "meter.toml").write_text(CONFIG)
            flags = ["--corpus", write_corpus(Path(place, "planted.csv")), "--budget", "smoke"]
            lines = run("study.tune", *flags, "--config", "meter.toml", *plan, cwd=place)
            planned = lines.split("To do: ")[1].split()[0]
            print(f"{planned} runs planned: {lines.splitlines()[-1]}")
