"""`python -m study.rerun` does one run again, without Ray, and compares it with the record."""

import io
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from study.console.terminal import run_command, say, warn
from study.folder import FolderError, Run, StudyFolder
from study.records import Record, RunId
from study.stages import STAGES

if TYPE_CHECKING:
    from study.stages.work import Work


def rerun(folder: StudyFolder, run: Run) -> "Work":
    """Do a finished run again in this process, on the kind of device that it had."""
    # These are slow to import, and --help needs none of them.
    import torch

    from corpora.dataset import Dataset
    from study.config.own_code import code_change
    from study.stages.work import Work

    stage, winner = STAGES[run.id.stage], run.id.trial if run.id.stage != "search" else None
    needs = folder.plan_with(lambda *_: winner).get(run.id)
    absent = [str(need) for need in needs or () if need not in folder.finished]
    if needs is None or absent:
        raise FolderError(f"{run.id} needs runs that are missing: {', '.join(absent)}")
    if run.id.parent in folder.models and (change := code_change(folder.definition, run.id.model)):
        warn(change)
    job = stage.job(folder, run.id, needs)
    job.files, job.last_attempt = stage.files(folder, needs), True
    torch.set_num_threads(run.record.get("threads", 1))
    on_gpu = run.record.get("device") == "cuda" and torch.cuda.is_available()
    data = Dataset.from_plain(*folder.dataset(run.id.setting))
    return Work(job, data, torch.device("cuda" if on_gpu else "cpu")).finish()


def _summary(record: Record) -> str:
    loss = record.get("valid_loss")
    return record["state"] + ("" if loss is None else f", validation loss {loss!r}")


def main(
    folder: Annotated[Path, typer.Argument(help="The study folder.")],
    run_id: Annotated[str, typer.Argument(help="Such as finals/prediction/drlm/trial3-seed0.")],
) -> None:
    """Repeat a run and compare it with the record, which stays as it is. Exits 1 if they differ."""
    import pandas as pd

    study = StudyFolder(folder)
    run = study.finished.get(RunId.parse(run_id.strip("/").removeprefix("runs/")))
    if run is None:
        raise FolderError(f"{folder} has no finished run {run_id}; ids are the paths under runs/")
    again = rerun(study, run)
    say(f"Recorded: {_summary(run.record)}\nRerun:    {_summary(again.record)}")
    same = all(
        run.record.get(key) == again.record.get(key) for key in ("state", "valid_loss", "choice")
    )
    for name, content in again.files.items():
        table = name.removesuffix(".parquet")
        if run.has(table):
            equal = run.table(table).equals(pd.read_parquet(io.BytesIO(content)))
            say(f"{name}: {'identical' if equal else 'different'}")
            same &= equal
    say("The rerun matches the record." if same else "The rerun differs from the record.")
    if not same:
        if run.record.get("hardware") != again.record["hardware"]:
            warn(f"recorded on {run.record.get('hardware')}, rerun on {again.record['hardware']}")
        raise typer.Exit(1)


if __name__ == "__main__":
    run_command(main)
