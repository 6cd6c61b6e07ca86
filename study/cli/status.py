"""`driftstudy status` shows a study's progress, trials, failures and time left."""

from pathlib import Path
from typing import Annotated

import typer

from study.console import page, trials
from study.console.activity import Activity
from study.console.standing import Standing, counts_line, show_dashboard
from study.console.terminal import command, console, resume_command, say, warn
from study.plan.study import Study
from study.store.files import FolderError
from study.store.folder import holds_study


def show_progress(study: Study, note: Activity, standing: Standing) -> None:
    """Print how far each stage is, and what is running or how to go on."""
    say(f"{study.path}: {study.name}, {standing.state}", style="bold")
    say(counts_line(standing.stages))
    if standing.stalled:
        warn(f"the time left is unknown while runs are stalled: {', '.join(standing.stalled)}")
    elif standing.time_left:
        say(standing.time_left)
    if standing.state == "running":
        console.print(trials.running_table(note.runs) if note.runs else "Workers are starting.")
    elif standing.state == "stopped":
        say(f"Go on with: {resume_command(study.path)}")
    if (study.path / page.FILE).exists():
        say(f"Progress: {page.address(study.path)}")
    show_dashboard(note.dashboard, note.token_file)


def show_status(study: Study, all_trials: bool) -> None:
    """Print one study's progress, searches and problems."""
    try:
        note, damaged = Activity.read(study.path), study.damaged
    except FolderError as error:
        note, damaged = Activity.now(), [*study.damaged, str(error)]
    standing = Standing.of(study, study.plan, note)
    show_progress(study, note, standing)
    for search in filter(study.definition.trial_count, study.searches):
        done = len(study.trials(*search))
        say(f"\n{search}: {done}/{study.config.trials} trials", style="bold")
        if (table := trials.search_table(study, search, note.runs, all_trials)).row_count:
            console.print(table)
    for problem in standing.problems:
        warn(str(problem))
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
