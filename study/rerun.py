"""`python -m study.rerun`: do one run again, without Ray, and compare it with the record."""

import io
import math
from pathlib import Path
from typing import Annotated, Any

import pandas as pd
import torch
import typer

from corpora.dataset import Dataset
from study.console.terminal import run_command, say, warn
from study.execution.jobs import job_for
from study.execution.work import Outcome, Work
from study.folder import FolderError, Run, RunId, StudyFolder


def rerun(folder: StudyFolder, run: Run) -> Outcome:
    trial = run.id.trial if run.id.stage != "search" else None
    needs = folder.plan_with_winner(trial).get(run.id)
    absent = [str(need) for need in needs or () if need not in folder.finished]
    if needs is None or absent:
        raise FolderError(f"{run.id} needs runs that are missing: {', '.join(absent)}")
    job = job_for(folder, run.id, needs)
    if run.id.stage == "search":
        # Another version of Optuna might propose other values.
        job["params"], job["recipe"] = run.record["params"], run.record["recipe"]
    torch.set_num_threads(run.record.get("threads", 1))
    on_gpu = run.record.get("device") == "cuda" and torch.cuda.is_available()
    data = Dataset.from_plain(*folder.dataset(run.id.setting))
    outcome = Work(job, data, torch.device("cuda" if on_gpu else "cpu")).advance(math.inf)
    assert outcome is not None
    return outcome


def _summary(record: dict[str, Any]) -> str:
    loss = record.get("valid_loss")
    return record["state"] + ("" if loss is None else f", validation loss {loss!r}")


def main(
    folder: Annotated[Path, typer.Argument(help="The study folder.")],
    run_id: Annotated[str, typer.Argument(help="Such as finals/prediction/drlm/trial3-seed0.")],
) -> None:
    """Repeat a run and compare it with the record, which stays as it is. Exits 1 if they differ."""
    study = StudyFolder(folder)
    run = study.finished.get(RunId.parse(run_id.strip("/").removeprefix("runs/")))
    if run is None:
        raise FolderError(f"{folder} has no finished run {run_id}; ids are the paths under runs/")
    again = rerun(study, run)
    say(f"Recorded: {_summary(run.record)}\nRerun:    {_summary(again['record'])}")
    same = all(
        run.record.get(key) == again["record"].get(key) for key in ("state", "valid_loss", "choice")
    )
    for name, content in again["files"].items():
        table = name.removesuffix(".parquet")
        if run.has(table):
            equal = run.table(table).equals(pd.read_parquet(io.BytesIO(content)))
            say(f"{name}: {'identical' if equal else 'different'}")
            same &= equal
    say("The rerun matches the record." if same else "The rerun differs from the record.")
    if not same:
        if run.record.get("hardware") != again["record"]["hardware"]:
            warn(
                f"recorded on {run.record.get('hardware')}, rerun on {again['record']['hardware']}"
            )
        raise typer.Exit(1)


if __name__ == "__main__":
    run_command(main)
