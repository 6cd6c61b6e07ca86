"""These functions describe trials and running work, for the live display and `study.status`."""

import math
from collections.abc import Mapping
from typing import Any

from rich.table import Table

from study.console.activity import RunningRun
from study.console.terminal import duration, table
from study.plan.study import Study
from study.search.trials import leader
from study.store.ids import SearchId
from study.store.runs import Run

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


def _score_and_values(study: Study, run: Run) -> str:
    """Write a trial's values, after its score if the search has an objective of its own."""
    score, shown = run.record.get("objective_score"), values(run.record["params"])
    if score is None:
        return shown
    return f"{study.config.search.objective} {score:.4g} with {shown}"


def trial_line(study: Study, run: Run) -> str:
    """Describe a finished trial beside the best of its search so far."""
    winner = study.winner(run.id.setting, run.id.model)
    best = perplexity(winner.record["valid_loss"] if winner else None)
    return (
        f"{run.id.search} trial {run.id.trial}: {run.record['state']} at epoch {_last_epoch(run)}, "
        f"validation perplexity {perplexity(run.record['valid_loss'])}, best so far {best}; "
        + _score_and_values(study, run)
    )


def running_table(runs: Mapping[str, RunningRun]) -> Table:
    """Tabulate the runs that are going on."""
    rows = (
        [name, state(run), run.host, _epoch(run.epoch), perplexity(run.valid_loss)]
        for name, run in runs.items()
    )
    return table(["run", "state", "host", "epoch", "valid. ppl"], rows)


def search_table(
    study: Study, search: SearchId, running: Mapping[str, RunningRun], whole: bool
) -> Table:
    """Tabulate a search's trials: all if `whole`, or else its winner and the latest few."""
    winner, rows, leading = study.winner(*search), [], None
    for number in range(study.config.trials):
        run_id = search.trial(number)
        if run := study.finished.get(run_id):
            leading = leader([leading, run.record] if leading else [run.record])
            facts = ["best" if run is winner else run.record["state"], _last_epoch(run)]
            loss, shown = run.record["valid_loss"], _score_and_values(study, run)
        elif live := running.get(str(run_id)):
            facts = [state(live), _epoch(live.epoch)]
            loss, shown = live.valid_loss, values(live.params)
        else:
            continue
        best = perplexity(leading["valid_loss"] if leading else None)
        rows.append([number, *facts, perplexity(loss), best, shown])
    if not whole:
        rows = [row for row in rows[:-LATEST_TRIALS] if row[1] == "best"] + rows[-LATEST_TRIALS:]
    return table(["trial", "state", "epoch", "valid. ppl", "best so far", "values"], rows)
