"""`driftstudy rerun` does one run again, without Ray, and compares it with the record."""

from pathlib import Path
from typing import Annotated

import typer

from study.console.terminal import say, warn
from study.define.own_code import code_change
from study.plan.study import Study
from study.store.files import FolderError
from study.store.ids import RunId
from study.store.runs import Record


def rerun(
    folder: Annotated[Path, typer.Argument(help="The study folder.")],
    run_id: Annotated[str, typer.Argument(help="Such as finals/prediction/drlm/trial3-seed0.")],
) -> None:
    """Repeat a run and compare it with the record, which stays as it is. Exits 1 if they differ."""
    study = Study(folder)
    run = study.finished.get(RunId.parse(run_id.strip("/").removeprefix("runs/")))
    if run is None:
        raise FolderError(f"{folder} has no finished run {run_id}; ids are the paths under runs/")
    # This imports torch, which is slow, and --help needs none of it.
    from study.runs.rerun import compare, run_again, tolerance

    if run.id.parent in study.models and (change := code_change(study.definition, run.id.model)):
        warn(change)
    again = run_again(study, run)
    say(f"Recorded: {_summary(run.record)}\nRerun:    {_summary(again.record)}")
    verdicts = compare(run, again)
    for name in list(verdicts)[1:]:
        say(f"{name}: {verdicts[name]}")
    if "different" in verdicts.values():
        say("The rerun differs from the record.")
        if run.record.get("hardware") != again.record["hardware"]:
            warn(f"recorded on {run.record.get('hardware')}, rerun on {again.record['hardware']}")
        raise typer.Exit(1)
    if "close" in verdicts.values():
        say(f"The rerun matches the record within {tolerance(run):.1%}.")
    else:
        say("The rerun matches the record.")


def _summary(record: Record) -> str:
    if (loss := record.get("valid_loss")) is None:
        return record["state"]
    return f"{record['state']}, validation loss {loss!r}"
