"""`driftstudy status` shows a study's progress, trials, failures and time left."""

from pathlib import Path
from typing import Annotated

import typer

from study.console import trials
from study.console.activity import Activity
from study.console.terminal import command, console, count, duration, resume_command, say, warn
from study.plan.schedule import seconds_left, stage_counts
from study.plan.study import Study
from study.store.files import FolderError
from study.store.folder import holds_study


def show_progress(study: Study, note: Activity) -> None:
    """Print how far each stage is, and what is running or how to go on."""
    plan = study.plan
    missing = {run_id: needs for run_id, needs in plan.items() if run_id not in study.finished}
    state = "finished" if not missing else "running" if note.active else "stopped"
    say(f"{study.path}: {study.name}, {state}", style="bold")
    stages = stage_counts(plan, missing)
    say(", ".join(f"{stage} {done}/{total}" for stage, (done, total) in stages.items()))
    progress, workers = {name: run.progress for name, run in note.runs.items()}, note.workers or 1
    if stalled := [name for name, run in note.runs.items() if run.stalled]:
        warn(f"the time left is unknown while runs are stalled: {', '.join(stalled)}")
    elif missing and (left := seconds_left(study, missing, progress, workers)) is not None:
        say(f"About {duration(left)} left on {count(workers, 'worker')}")
    if state == "running":
        console.print(trials.running_table(note.runs) if note.runs else "Workers are starting.")
        if note.dashboard:
            say(f"Ray dashboard: {note.dashboard}")
    elif missing:
        say(f"Go on with: {resume_command(study.path)}")


def show_status(study: Study, all_trials: bool) -> None:
    """Print one study's progress, searches and problems."""
    try:
        note, damaged = Activity.read(study.path), study.damaged
    except FolderError as error:
        note, damaged = Activity.now(), [*study.damaged, str(error)]
    show_progress(study, note)
    for search in study.searches if study.config.trials else []:
        done = len(study.trials(*search))
        say(f"\n{search}: {done}/{study.config.trials} trials", style="bold")
        if (table := trials.search_table(study, search, note.runs, all_trials)).row_count:
            console.print(table)
    for run in study.runs:
        if "error" in run.record:
            warn(f"{run.id} {run.record['state']}: {run.record['error'].splitlines()[-1]}")
    for name, account in note.failures.items():
        warn(f"{name} was given up: {account.splitlines()[-1]}")
    for message in damaged:
        warn(f"{message}; running the study again repairs it")


def status(
    folders: Annotated[
        list[Path] | None, typer.Argument(help="Default: every study under studies/.")
    ] = None,
    all_trials: Annotated[
        bool, typer.Option("--all-trials", help="Default: each search's best and its latest ten.")
    ] = False,
) -> None:
    """Show how far a study is, while it runs or afterwards."""
    paths = folders or [path for path in sorted(Path("studies").glob("*")) if holds_study(path)]
    if not paths:
        raise FolderError(f"no study under studies/; name a folder, or run {command('study.tune')}")
    for path in paths:
        show_status(Study(path), all_trials)
        say()
