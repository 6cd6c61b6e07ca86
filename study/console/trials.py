"""These functions describe trials and running work, for the terminal and the progress page."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from rich.table import Table

from study.console.activity import RunningRun
from study.console.terminal import duration, table
from study.plan.study import Study
from study.search.scores import Scoring, perplexity
from study.search.trials import objective_loss
from study.store.ids import SearchId
from study.store.runs import Check, Record, Run, TrainingPoint

LATEST_TRIALS = 10
BEST = "best"  # stands for the state of a search's leader


class Trial(NamedTuple):
    """This is what is shown of a trial, whether it has finished or is running."""

    number: int
    state: str
    is_running: bool
    epoch: float | None
    valid_loss: float | None
    score: float | None  # by the search's own metric
    best_so_far: float | None  # of the complete trials up to this one
    params: Mapping[str, Any]
    curve: Sequence[Check]
    training_curve: Sequence[TrainingPoint]


def search_trials(study: Study, search: SearchId, running: Mapping[str, RunningRun]) -> list[Trial]:
    """List the trials of a search that have finished or are running, in order."""
    scoring, winner = Scoring.of(study.definition, search), study.winner(*search)
    trials, leader, best = [], None, None
    for number in range(study.definition.trial_count(search)):
        if run := study.finished.get(run_id := search.trial(number)):
            record, score = run.record, scoring.score(run.record)
            if run.complete and (not leader or objective_loss(record) < objective_loss(leader)):
                leader, best = record, score
            ending = BEST if run is winner else record["state"], False, _last_epoch(record)
            scores = record.get("valid_loss"), score, best
            curves = record.get("curve", []), record.get("training_curve", [])
            trials.append(Trial(number, *ending, *scores, record["params"], *curves))
        elif live := running.get(str(run_id)):
            facts = state(live), True, live.epoch, live.valid_loss, None, best
            trials.append(Trial(number, *facts, live.params, live.curve, live.training_curve))
    return trials


def _last_epoch(record: Record) -> float | None:
    return curve[-1]["epoch"] if (curve := record.get("curve")) else None


def values(params: Mapping[str, Any]) -> str:
    """Write hyperparameters as `key=value`, to three digits."""
    shown = {key: f"{v:.3g}" if isinstance(v, float) else v for key, v in params.items()}
    return " ".join(f"{key}={value}" for key, value in shown.items())


def score_text(score: float | None) -> str:
    return "-" if score is None else f"{score:.5g}"


def perplexity_text(loss: float | None) -> str:
    return score_text(None if loss is None else perplexity(loss))


def epoch_text(epoch: float | None) -> str:
    return "-" if epoch is None else f"{epoch:.3g}"


def state(run: RunningRun) -> str:
    """Say how far a run is, or else for how long nothing has been heard of it."""
    if run.stalled:
        return f"stalled for {duration(run.silence)}"
    return (
        f"running, {run.progress:.0%}" if run.progress else f"running for {duration(run.silence)}"
    )


def learning(epoch: float | None, train_loss: float | None, valid_loss: float | None) -> str:
    """Say what is known of how a training is going."""
    known = {
        "epoch": epoch_text(epoch),
        "training perplexity": perplexity_text(train_loss),
        "validation perplexity": perplexity_text(valid_loss),
    }
    return ", ".join(f"{name} {text}" for name, text in known.items() if text != "-")


def running_line(name: str, run: RunningRun) -> str:
    """Describe a run that is going on."""
    parts = state(run), learning(run.epoch, run.train_loss, run.valid_loss)
    return f"{name} on {run.host}: {', '.join(filter(None, parts))}"


def outcome(record: Record) -> str:
    """Say how a run ended, with its last epoch and its validation perplexity if it has them."""
    epoch, loss = _last_epoch(record), record.get("valid_loss")
    ending = record["state"] if epoch is None else f"{record['state']} at epoch {epoch_text(epoch)}"
    return ending if loss is None else f"{ending}, validation perplexity {perplexity_text(loss)}"


def trial_line(study: Study, run: Run) -> str:
    """Describe a finished trial beside the best of its search so far."""
    scoring, winner = Scoring.of(study.definition, run.id.search), study.winner(*run.id.search)
    parts = [outcome(run.record)]
    if not scoring.is_loss:
        parts.append(f"{scoring.title} {score_text(scoring.score(run.record))}")
    parts.append(f"best so far {score_text(scoring.score(winner.record) if winner else None)}")
    name = f"{run.id.search} trial {run.id.trial}"
    return f"{name}: {', '.join(parts)}; {values(run.record['params'])}"


def running_table(runs: Mapping[str, RunningRun]) -> Table:
    """Tabulate the runs that are going on."""
    rows = []
    for name, run in runs.items():
        losses = map(perplexity_text, (run.train_loss, run.valid_loss))
        rows.append([name, state(run), run.host, epoch_text(run.epoch), *losses])
    return table(["run", "state", "host", "epoch", "train. ppl", "valid. ppl"], rows)


def trial_columns(trials: Sequence[Trial], scoring: Scoring) -> dict[str, list[str]]:
    """Write the trials' states and scores by column, leaving out any that the model never has."""
    columns = {
        "trial": [str(trial.number) for trial in trials],
        "state": [trial.state for trial in trials],
    }
    if any(trial.epoch is not None for trial in trials):
        columns["epoch"] = [epoch_text(trial.epoch) for trial in trials]
    if scoring.is_loss or any(trial.valid_loss is not None for trial in trials):
        columns["valid. ppl"] = [perplexity_text(trial.valid_loss) for trial in trials]
    if not scoring.is_loss:
        columns[f"valid. {scoring.metric}"] = [score_text(trial.score) for trial in trials]
    return columns


def search_table(
    study: Study, search: SearchId, running: Mapping[str, RunningRun], whole: bool
) -> Table:
    """Tabulate a search's trials: all if `whole`, or else its winner and the latest few."""
    trials = search_trials(study, search, running)
    if not whole:
        trials = [t for t in trials[:-LATEST_TRIALS] if t.state == BEST] + trials[-LATEST_TRIALS:]
    columns = trial_columns(trials, Scoring.of(study.definition, search))
    columns["best so far"] = [score_text(trial.best_so_far) for trial in trials]
    columns["values"] = [values(trial.params) for trial in trials]
    return table(list(columns), zip(*columns.values(), strict=True))
