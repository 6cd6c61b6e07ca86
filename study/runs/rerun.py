"""These functions do a finished run again, without Ray, and compare it with its record."""

import io
import math

import pandas as pd
import torch

from study.plan.study import Study
from study.runs.briefing import files_for, job_for
from study.runs.stages import finish
from study.runs.work import Work
from study.store.files import FolderError
from study.store.runs import Run

# Another release or processor rounds differently. So much of a loss, and so many of a table's
# predictions or texts, may then change.
TOLERANCE, CHANGED_ROWS = 1e-3, 0.05
# In bfloat16 another rounding soon takes training nearly as far as another seed, so only totals
# can be held to a tolerance.
MIXED_TOLERANCE = 5e-3


def run_again(study: Study, run: Run) -> Work:
    """Do a finished run again in this process, on the kind of device that it had."""
    # The run may descend from a trial that has since lost its lead.
    winners = {} if run.id.trial is None else {run.id.search: run.id.trial}
    needs = study.plan_with(winners).get(run.id)
    if needs is None:
        raise FolderError(f"{run.id} is not among the runs that this study plans")
    if absent := [str(need) for need in needs if need not in study.finished]:
        raise FolderError(f"{run.id} needs runs that are missing: {', '.join(absent)}")
    job = job_for(study, run.id, needs)
    job.files, job.last_attempt = files_for(study, run.id, needs), True
    torch.set_num_threads(run.record.get("threads", 1))
    on_gpu = run.record.get("device") == "cuda" and torch.cuda.is_available()
    device = torch.device("cuda" if on_gpu else "cpu")
    return finish(Work(job, study.dataset(run.id.setting), device))


def _is_mixed(run: Run) -> bool:
    return bool(run.record.get("recipe", {}).get("mixed_precision"))


def tolerance(run: Run) -> float:
    """Give the share by which a loss may change."""
    return MIXED_TOLERANCE if _is_mixed(run) else TOLERANCE


def _is_near(run: Run, recorded: pd.DataFrame, again: pd.DataFrame) -> bool:
    """Say whether two tables differ by no more than rounding during training explains."""
    if recorded.shape != again.shape or list(recorded) != list(again):
        return False
    for name, column in recorded.items():
        if column.dtype.kind == "f":
            changes = column - again[name]
            change = abs(changes.sum()) if _is_mixed(run) else changes.abs().sum()
            near = change <= tolerance(run) * column.abs().sum()
        else:  # a near tie may fall the other way
            near = (column.map(str) != again[name].map(str)).mean() <= CHANGED_ROWS
        if not near:
            return False
    return True


def _on_shared_splits(
    recorded: pd.DataFrame, again: pd.DataFrame
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Leave out any recorded split that the run does not score, and so no result rests on."""
    if "split" in recorded and "split" in again:
        recorded = recorded[recorded["split"].isin(again["split"])].reset_index(drop=True)
    return recorded, again


def compare(run: Run, again: Work) -> dict[str, str]:
    """Say of a run's outcome, and of each table, whether it is identical, close or different."""

    def verdict(identical: bool, near: bool) -> str:
        return "identical" if identical else "close" if near else "different"

    before, now = run.record, again.record
    losses = [record.get("valid_loss") or 0.0 for record in (before, now)]
    chosen = [{**record.get("choice", {}), "tried": None} for record in (before, now)]
    near = before["state"] == now["state"] and chosen[0] == chosen[1]
    same = all(before.get(key) == now.get(key) for key in ("state", "valid_loss", "choice"))
    verdicts = {"outcome": verdict(same, near and math.isclose(*losses, rel_tol=tolerance(run)))}
    for name, content in again.files.items():
        if run.has(table := name.removesuffix(".parquet")):
            pair = _on_shared_splits(run.table(table), pd.read_parquet(io.BytesIO(content)))
            identical = pair[0].equals(pair[1])
            if identical or table != "latent" or not _is_mixed(run):  # states have no such total
                verdicts[name] = verdict(identical, _is_near(run, *pair))
    return verdicts
