"""These functions describe trials and running work, for the live display and `study.status`."""

import math
from collections.abc import Mapping
from typing import Any

from rich.table import Table

from study.console.terminal import duration, table
from study.execution.activity import RunningRun
from study.folder import Run, StudyFolder
from study.records import RunId

LATEST_TRIALS = 10
_LARGEST_LOSS = 700  # beyond it the exponential overflows


def values(params: Mapping[str, Any]) -> str:
    """Write hyperparameters as `key=value`, to three digits."""
    shown = {key: f"{v:.3g}" if isinstance(v, float) else v for key, v in params.items()}
    return " ".join(f"{key}={value}" for key, value in shown.items())


def perplexity(loss: float | None) -> str:
    """Write the perplexity of a loss, if there is one."""
    return "-" if loss is None else f"{math.exp(min(loss, _LARGEST_LOSS)):.5g}"


def _epoch(epoch: float | None) -> str:
    return "-" if epoch is None else f"{epoch:.3g}"


def _last_epoch(run: Run) -> str:
    return _epoch(curve[-1]["epoch"] if (curve := run.record.get("curve")) else None)


def state(run: RunningRun) -> str:
    """Say how far a run is, or for how long it has been stalled."""
    return f"stalled for {duration(run.silence)}" if run.stalled else f"running, {run.progress:.0%}"


def trial_line(folder: StudyFolder, run: Run) -> str:
    """Describe a finished trial beside the best of its search so far."""
    winner = folder.winner(run.id.setting, run.id.model)
    best = perplexity(winner.record["valid_loss"] if winner else None)
    return (
        f"{run.id.search} trial {run.id.trial}: {run.record['state']} at epoch {_last_epoch(run)}, "
        f"validation perplexity {perplexity(run.record['valid_loss'])}, best so far {best}; "
        + values(run.record["params"])
    )


def running_table(runs: Mapping[str, RunningRun]) -> Table:
    """Tabulate the runs that are going on."""
    rows = (
        [name, state(run), run.host, _epoch(run.epoch), perplexity(run.valid_loss)]
        for name, run in runs.items()
    )
    return table(["run", "state", "host", "epoch", "valid. ppl"], rows)


def search_table(
    folder: StudyFolder, search: str, running: Mapping[str, RunningRun], whole: bool
) -> Table:
    """Tabulate a search's trials: all if `whole`, or else its winner and the latest few."""
    setting, model = search.split("/")
    winner, rows, losses = folder.winner(setting, model), [], []
    for number in range(folder.config["trials"]):
        run_id = RunId("search", setting, model, number)
        if run := folder.finished.get(run_id):
            losses += [run.record["valid_loss"]] * run.complete
            facts = ["best" if run is winner else run.record["state"], _last_epoch(run)]
            loss, params = run.record["valid_loss"], run.record["params"]
        elif live := running.get(str(run_id)):
            facts, loss, params = [state(live), _epoch(live.epoch)], live.valid_loss, live.params
        else:
            continue
        best = perplexity(min(losses, default=None))
        rows.append([number, *facts, perplexity(loss), best, values(params)])
    if not whole:
        rows = [row for row in rows[:-LATEST_TRIALS] if row[1] == "best"] + rows[-LATEST_TRIALS:]
    return table(["trial", "state", "epoch", "valid. ppl", "best so far", "values"], rows)
