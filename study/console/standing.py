"""Where a study stands is worked out here once, so that `status` and the progress page agree."""

import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

from study.console.activity import Activity
from study.console.terminal import count, duration, say
from study.plan.schedule import seconds_left, stage_counts
from study.plan.stages import Plan
from study.plan.study import Study


class Problem(NamedTuple):
    """A problem is a run that diverged, failed or was given up."""

    run: str
    ending: str
    account: str  # such as a traceback

    def __str__(self) -> str:
        return f"{self.run} {self.ending}: {self.account.splitlines()[-1]}"


@dataclass(frozen=True)
class Standing:
    """This says how far a study is, how long it will take, and what has gone wrong."""

    state: str  # "running", "stopped" or "finished"
    stages: dict[str, tuple[int, int]]  # the numbers of finished and of planned runs
    time_left: str | None  # a sentence, if it can be known
    stalled: list[str]
    problems: list[Problem]

    @classmethod
    def of(cls, study: Study, plan: Plan, note: Activity) -> Self:
        """Join a study's finished runs to what its driver is doing or last did."""
        missing = {run_id: needs for run_id, needs in plan.items() if run_id not in study.finished}
        state = "finished" if not missing else "running" if note.active else "stopped"
        stalled = [name for name, run in note.runs.items() if run.stalled]
        workers, time_left = note.workers or 1, None
        left = note.seconds_left if note.active else seconds_left(study, missing, {}, workers)
        if missing and not stalled and left is not None:
            time_left = f"About {duration(left)} left on {count(workers, 'worker')}"
        problems = [Problem(name, "was given up", why) for name, why in note.failures.items()]
        for run in study.finished.values():
            if "error" in run.record:
                problems.append(Problem(str(run.id), run.record["state"], run.record["error"]))
        return cls(state, stage_counts(plan, missing), time_left, stalled, problems)


def counts_line(stages: dict[str, tuple[int, int]]) -> str:
    """Write how many runs of each stage are finished."""
    return ", ".join(f"{stage} {done}/{total}" for stage, (done, total) in stages.items())


def token_command(token_file: Path) -> str:
    return f"cat {shlex.quote(str(token_file))}"


def show_dashboard(url: str | None, token_file: Path | None) -> None:
    """Print where Ray's dashboard is, and how to open it."""
    if url:
        say(f"Ray dashboard: {url}")
    if token_file:
        say(f"  It asks for a token; show it with: {token_command(token_file)}")
