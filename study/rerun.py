"""`python -m study.rerun` does one run again, without Ray, and compares it with the record."""

import io
import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from study.console.terminal import run_command, say, warn
from study.folder import FolderError, Run, StudyFolder
from study.records import Record, RunId
from study.stages import STAGES

if TYPE_CHECKING:
    import pandas as pd

    from study.stages.work import Work

# Another release or processor rounds differently. So much of a loss, and so many of a table's
# predictions or texts, may then change.
TOLERANCE, CHANGED_ROWS = 1e-3, 0.05
# In bfloat16 another rounding soon takes training nearly as far as another seed, so only totals
# can be held to a tolerance.
MIXED_TOLERANCE = 5e-3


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


def _is_mixed(run: Run) -> bool:
    return bool(run.record.get("recipe", {}).get("mixed_precision"))


def _tolerance(run: Run) -> float:
    return MIXED_TOLERANCE if _is_mixed(run) else TOLERANCE


def _is_near(run: Run, recorded: "pd.DataFrame", again: "pd.DataFrame") -> bool:
    """Say whether two tables differ by no more than rounding during training explains."""
    if recorded.shape != again.shape or list(recorded) != list(again):
        return False
    for name, column in recorded.items():
        if column.dtype.kind == "f":
            changes = column - again[name]
            change = abs(changes.sum()) if _is_mixed(run) else changes.abs().sum()
            near = change <= _tolerance(run) * column.abs().sum()
        else:  # a near tie may fall the other way
            near = (column.map(str) != again[name].map(str)).mean() <= CHANGED_ROWS
        if not near:
            return False
    return True


def compare(run: Run, again: "Work") -> dict[str, str]:
    """Say of a run's outcome, and of each table, whether it is identical, close or different."""
    import pandas as pd

    def verdict(identical: bool, near: bool) -> str:
        return "identical" if identical else "close" if near else "different"

    before, now = run.record, again.record
    losses = [record.get("valid_loss") or 0.0 for record in (before, now)]
    chosen = [{**record.get("choice", {}), "tried": None} for record in (before, now)]
    near = before["state"] == now["state"] and chosen[0] == chosen[1]
    same = all(before.get(key) == now.get(key) for key in ("state", "valid_loss", "choice"))
    verdicts = {"outcome": verdict(same, near and math.isclose(*losses, rel_tol=_tolerance(run)))}
    for name, content in again.files.items():
        if run.has(table := name.removesuffix(".parquet")):
            pair = run.table(table), pd.read_parquet(io.BytesIO(content))
            identical = pair[0].equals(pair[1])
            if identical or table != "latent" or not _is_mixed(run):  # states have no such total
                verdicts[name] = verdict(identical, _is_near(run, *pair))
    return verdicts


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
    say(f"Recorded: {_summary(run.record)}\nRerun:    {_summary(again.record)}")
    verdicts = compare(run, again)
    for name in list(verdicts)[1:]:
        say(f"{name}: {verdicts[name]}")
    if "different" not in verdicts.values():
        within = f" within {_tolerance(run):.1%}" * ("close" in verdicts.values())
        return say(f"The rerun matches the record{within}.")
    say("The rerun differs from the record.")
    if run.record.get("hardware") != again.record["hardware"]:
        warn(f"recorded on {run.record.get('hardware')}, rerun on {again.record['hardware']}")
    raise typer.Exit(1)


if __name__ == "__main__":
    run_command(main)
