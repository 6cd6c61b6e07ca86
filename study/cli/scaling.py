"""`driftstudy scaling` replays a finished study's run times on more workers."""

from pathlib import Path
from typing import Annotated

import typer

from study.console.terminal import console, duration, say, table
from study.plan.schedule import DRIVER_SECONDS, replay
from study.plan.study import Study
from study.store.files import FolderError
from study.store.ids import RunId


def scaling(
    folder: Annotated[Path, typer.Argument(help="A finished study.")],
    stretch: Annotated[float, typer.Option(min=0.001, help="Multiply every run's time.")] = 1,
) -> None:
    """Estimate how long the study would take on 1 to 512 workers, start-up aside."""
    study = Study(folder)
    if study.missing():
        raise FolderError(f"{folder} is not finished, so some run times are unknown")
    plan = study.plan
    seconds = {run_id: stretch * study.finished[run_id].record["seconds"] for run_id in plan}
    work = sum(seconds.values())
    rows = []
    for workers in (1, 2, 8, 64, 512):
        wall = replay(plan, seconds.__getitem__, workers)
        rows.append(
            [workers, duration(wall), f"{work / wall:.1f}x", f"{work / wall / workers:.0%}"]
        )
    console.print(table(["workers", "time", "speed-up", "busy"], rows))
    chain: dict[RunId, float] = {}
    for run_id, needs in plan.items():
        chain[run_id] = seconds[run_id] + max((chain[need] for need in needs), default=0)
    say(
        f"The longest chain of runs that wait for each other takes {duration(max(chain.values()))}."
    )
    say(f"The driver needs {duration(DRIVER_SECONDS * len(plan))} for the {len(plan)} runs.")
