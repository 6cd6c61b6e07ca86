"""Fault injection: `python -m tests.faults --kills 30`.

Runs a study undisturbed, then again while killing its driver or a worker with SIGKILL at random
moments, and compares the two reports' tables.
"""

import random
import tempfile
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import psutil
import typer

from models.registry import PAPER_MODELS
from study.plan.stages import STAGES
from study.plan.study import Study
from tests.analysis import reading
from tests.studies import command, finished_runs, run_here, start, wait_for, write_corpus

POSITION = list(STAGES).index
# Checkpoints at every pause, so that kills also land on writing and resuming them.
CONFIG = "[resources]\ncheckpoint_seconds = 0.02\ndashboard = false\n"


def tables(study):
    report = reading.report(study)
    paths = [*report.glob("*.csv"), *report.glob("tables/*")]
    return {p.name: p.read_bytes() for p in paths if not p.name.startswith("cost")}


def workers_of(driver):
    workers = []
    for process in psutil.Process(driver.pid).children(recursive=True):
        with suppress(psutil.Error):
            title = " ".join(process.cmdline())
            if title.startswith("ray::") and not any(part in title for part in ("IDLE", "Agent")):
                workers.append(process)
    return workers


class Victim:
    """The disturbed study, for which the next command is started whenever it has been killed."""

    def __init__(self, commands, study):
        self.commands, self.study = commands, study
        self.driver, self.orphans, self.first_seen = None, [], {}

    def alive(self):
        return self.driver is not None and self.driver.poll() is None

    def start(self):
        self.driver = start(next(self.commands), self.study.with_suffix(".log"))

    def finished(self):
        """How many runs are finished, having checked that none was lost or written again."""
        now = {path: (path / "run.json").read_bytes() for path in finished_runs(self.study)}
        assert now.items() >= self.first_seen.items(), "a finished run was lost or repeated"
        self.first_seen = now
        return len(now)

    def kill_driver(self):
        self.orphans += psutil.Process(self.driver.pid).children(recursive=True)
        self.driver.kill()
        self.driver.wait()

    def clean_up(self):
        if self.alive():
            self.kill_driver()
        for process in self.orphans:
            with suppress(psutil.Error):
                process.kill()


def disturb(commands, study, reference, kills, seed):
    """Kills at moments spread over every stage; returns (whom, stage) for each kill."""
    chance, victim, log = random.Random(seed), Victim(commands, study), []
    order = sorted(POSITION(run_id.stage) for run_id in reference.plan)
    stages = sorted(set(order))
    # The number of finished runs after which each kill comes, a little before the very end.
    moments = sorted(
        chance.choice([min(n, len(order) - 4) for n, at in enumerate(order) if at == stage])
        for stage in (stages[n % len(stages)] for n in range(kills))
    )
    try:
        for number, moment in enumerate(moments):
            if not victim.alive():
                victim.start()
            wait_for(lambda: workers_of(victim.driver), "a worker")
            wait_for(lambda moment=moment: victim.finished() >= moment, f"{moment} finished runs")
            time.sleep(chance.uniform(0, 0.03))
            workers = workers_of(victim.driver)
            missing = Study(study).missing()
            stage = min((run_id.stage for run_id in missing), key=POSITION, default="the end")
            if number % 2 == 0 or not workers:
                victim.kill_driver()
                log.append(("driver", stage))
            else:
                with suppress(psutil.NoSuchProcess):
                    chance.choice(workers).kill()
                log.append(("worker", stage))
        if not victim.alive():
            victim.start()
        assert victim.driver.wait(600) == 0, study.with_suffix(".log").read_text()
        assert victim.finished() == len(order), "the study has other runs than the undisturbed one"
    finally:
        victim.clean_up()
    return log


def commands_for(study, corpus, scope):
    """By turns the study's first command, and its folder alone while the corpus is gone."""
    (config := study.with_name("faults.toml")).write_text(CONFIG)
    resuming = command("study.tune", "--out", study, "--config", config)
    flags = [f"--{key}={value}" for key, value in scope.items()]
    while True:
        yield [*resuming, f"--corpus={corpus}", "--budget=smoke", *flags]
        away = corpus.rename(corpus.with_suffix(".away"))
        yield resuming
        away.rename(corpus)


def main(kills: int = 30, seed: int = 0, models: str = ",".join(PAPER_MODELS)):
    scope = {"models": models, "trials": 4, "seeds": 3}
    with tempfile.TemporaryDirectory() as scratch:
        corpus, study = write_corpus(Path(scratch, "planted.csv")), Path(scratch, "killed")
        reference = run_here(corpus, Path(scratch, "calm"), **scope)
        log = disturb(commands_for(study, corpus, scope), study, reference, kills, seed)
        calm, killed = tables(reference.path), tables(study)
    for (whom, stage), number in Counter(log).items():
        print(f"{number} kills of a {whom} during {stage}")
    different = [name for name in calm | killed if calm.get(name) != killed.get(name)]
    print(f"{len(log)} kills; {len(different)} of {len(calm)} tables differ", *different)
    raise typer.Exit(bool(different))


if __name__ == "__main__":
    typer.run(main)
