"""`python -m study.status`: progress, best configurations, failures and time left."""

from pathlib import Path
from typing import Annotated

import typer

from study.console.terminal import console, count, duration, run_command, say, table, warn
from study.execution.schedule import seconds_left, stage_counts
from study.folder import FolderError, RunId, StudyFolder, activity
from study.folder.reader import holds_study


def show_searches(folder: StudyFolder) -> None:
    rows = []
    for search in folder.searches:
        setting, model = search.split("/")
        trials, winner = folder.trials(setting, model), folder.winner(setting, model)
        row = [search, f"{len(trials)}/{folder.config['trials']}", "", ""]
        if winner:
            values = (f"{key}={value:.3g}" for key, value in winner.record["params"].items())
            row[2:] = [f"{winner.id.trial} ({winner.record['valid_loss']:.4f})", " ".join(values)]
        rows.append(row)
    console.print(table(["search", "trials", "best (validation loss)", "its values"], rows))


def show_status(folder: StudyFolder) -> None:
    note, missing = activity.read(folder.path), folder.missing()
    running = {RunId.parse(name): done for name, done in note["running"].items()}
    state = "running" if running and missing else "stopped" if missing else "finished"
    say(f"{folder.path}: {folder.name}, {state}", style="bold")
    stages = stage_counts(folder.plan(), missing)
    say(", ".join(f"{stage} {done}/{total}" for stage, (done, total) in stages.items()))
    workers = max(note["workers"], 1)
    if missing and (left := seconds_left(folder, missing, running, workers)) is not None:
        say(f"About {duration(left)} left on {count(workers, 'worker')}")
    if state == "running":
        for run_id, done in running.items():
            say(f"  {run_id}: {done:.0%}")
        if note["dashboard"]:
            say(f"Ray dashboard: {note['dashboard']}")
    elif missing and folder.provenance:
        say(f"Go on with: {folder.provenance[-1]['command']}")
    if folder.config["trials"]:
        show_searches(folder)
    for run in folder.runs:
        if "error" in run.record:
            warn(f"{run.id} {run.record['state']}: {run.record['error'].splitlines()[-1]}")
    for name, error in note["failures"].items():
        warn(f"{name} was given up: {error.splitlines()[-1]}")
    for message in folder.damaged:
        warn(f"{message}; running the study again repairs it")


def main(
    folders: Annotated[
        list[Path] | None, typer.Argument(help="Default: every study under studies/.")
    ] = None,
) -> None:
    """Show how far a study is, while it runs or afterwards."""
    paths = folders or [path for path in sorted(Path("studies").glob("*")) if holds_study(path)]
    if not paths:
        raise FolderError("no study under studies/; name a folder, or run python -m study.tune")
    for path in paths:
        show_status(StudyFolder(path))
        say()


if __name__ == "__main__":
    run_command(main)
