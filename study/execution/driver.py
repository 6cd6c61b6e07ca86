"""One invocation of `study.tune`: define or extend the study, then run what is missing."""

import shlex
import time
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from corpora.errors import InputError
from corpora.presets import find_preset
from study.config import growth
from study.config.definition import Definition, define
from study.config.names import named_models, own_packages
from study.config.schema import Config, resolve
from study.console import overview
from study.console.progress import Progress
from study.console.terminal import count, duration, say, warn
from study.execution import cluster, machine, provenance
from study.execution.dispatcher import Dispatcher, Scope
from study.execution.estimate import study_seconds
from study.folder import (
    CORPUS,
    FLOORS,
    FolderError,
    FolderWriter,
    StudyFolder,
    activity,
    parent_model,
)
from study.folder.plan import make_plan
from study.folder.reader import holds_study, read_definition


@dataclass(frozen=True)
class Request:
    """What the user asked for."""

    given: Mapping[str, Any]  # the configuration file overlaid by the flags
    out: Path | None
    address: str | None
    until: str


@dataclass(frozen=True)
class Assignment:
    """A request worked out against the corpus and the folder."""

    path: Path
    config: Config
    definition: Definition
    scope: Scope
    stored: dict[str, Any] | None  # the folder's definition as it was found


def _stored(path: Path) -> dict[str, Any] | None:
    return read_definition(path)[0] if holds_study(path) else None


def assign(request: Request, gpu: bool) -> Assignment:
    given, budget = dict(request.given), "paper" if gpu else "quick"
    if request.out and (stored := _stored(request.out)):
        budget = stored["config"]["budget"]
    config = resolve(given, budget)
    path = request.out or Path("studies", config.study_name(find_preset(config.corpus).name))
    if "working_dir_files" in path.absolute().parts:
        raise InputError("Ray deletes a job's working directory: give --out an absolute path")
    if stored := _stored(path):
        before = {key: stored["config"][key] for key in ("settings", "trials", "seeds")}
        asked = resolve(before | {"models": named_models(stored)} | given, budget)
        config = growth.grown(asked, stored)
        definition = growth.continued(define(config), stored, path)
    else:
        asked, definition = config, define(config)
    trained = [parent_model(model) for model in asked.models]
    models = [*asked.models, *trained, *(f"{model}-f" for model in trained), *FLOORS, CORPUS]
    return Assignment(
        path, config, definition, Scope(models, asked.settings, request.until), stored
    )


def dry_run(request: Request) -> None:
    assignment = assign(request, torch.cuda.is_available())
    definition, resources = assignment.definition, assignment.config.resources
    room = machine.runs_in_memory(definition, local=request.address is None)
    overview.show_study(definition, assignment.path)
    finished, winners = {}, {}
    if assignment.stored:
        folder = StudyFolder(assignment.path)
        finished = folder.finished
        if folder.config["trials"] == assignment.config.trials:
            winners = {run[1:3]: run.trial for run in folder.plan() if run.stage == "finals"}
    labelled = bool(definition.corpus["labels"])
    whole = make_plan(definition.study, labelled, finished, lambda *search: winners.get(search))
    planned = [run_id for run_id in whole if run_id in assignment.scope]
    missing = {run_id: whole[run_id] for run_id in planned if run_id not in finished}
    overview.show_work(planned, missing)
    fit = torch.cuda.device_count() or max(1, machine.cores() // resources.cpus_per_run)
    workers = resources.workers or min(fit, room or fit)
    seconds = study_seconds(definition, missing, workers, resources.cpus_per_run)
    say(f"Estimated time: {duration(seconds)} on {count(workers, 'worker')} like this machine's")


def run(request: Request) -> bool:
    """Whether everything asked for is now in the folder."""
    local = request.address is None
    assignment = assign(request, local and torch.cuda.is_available())
    with ExitStack() as stack:
        connection, packages = None, own_packages(assignment.definition.study)
        if not local and "budget" not in request.given:
            connection = stack.enter_context(cluster.connect(request.address, False, packages))
            from study.execution.resources import has_gpu

            if has_gpu():
                assignment = assign(request, gpu=True)
        room = machine.runs_in_memory(assignment.definition, local)
        writer = stack.enter_context(FolderWriter(assignment.path))
        dispatcher = _open(writer, assignment)
        if dispatcher.has_work():
            dashboard = assignment.config.resources.dashboard
            connection = connection or stack.enter_context(
                cluster.connect(request.address, dashboard, packages)
            )
            _work(dispatcher, assignment, connection, room)
    overview.show_failures(failures := dispatcher.failures())
    if not failures:
        say(f"Next: python -m analysis.report {shlex.quote(str(assignment.path))}")
    return not failures


def _open(writer: FolderWriter, assignment: Assignment) -> Dispatcher:
    definition = assignment.definition
    if _stored(assignment.path) != assignment.stored:
        raise FolderError(f"another study.tune has just changed {assignment.path}; try again")
    overview.show_study(definition, assignment.path)
    datasets = {setting: data.to_plain() for setting, data in definition.datasets.items()}
    for message in writer.define(definition.study, definition.corpus, datasets):
        warn(f"{message}; it is made again")
    dispatcher = Dispatcher(writer, assignment.scope, warn)
    overview.show_work(dispatcher.planned, dispatcher.missing)
    return dispatcher


def _work(
    dispatcher: Dispatcher, assignment: Assignment, connection: cluster.Connection, room: int | None
) -> None:
    # These import Ray, which must wait for its settings.
    from study.execution.relay import Relay
    from study.execution.resources import check_fits, choose_share
    from study.execution.tuner import run_on_ray

    start, resources = time.monotonic(), assignment.config.resources
    if connection.dashboard:
        say(f"Ray dashboard: {connection.dashboard}")
    if connection.token_file:
        say(f"  It asks for a token; show it with: cat {shlex.quote(str(connection.token_file))}")
    share = choose_share(resources, assignment.definition)
    if room:
        check_fits(share)
        resources = resources.model_copy(update={"workers": resources.workers or room})
    progress = Progress(dispatcher, connection.dashboard)
    relay = Relay(dispatcher, assignment.definition.datasets, share, resources, progress.tick)
    say(f"Each run gets {' and '.join(f'{n:g} {kind}' for kind, n in share.items())}")
    dispatcher.writer.add_provenance(provenance.invocation(relay.workers))
    before = len(dispatcher.folder.finished)
    with progress:
        run_on_ray(relay)
    activity.write(assignment.path, relay.workers, None, {}, dispatcher.failures())
    dispatcher.writer.amend_provenance(relay.usage())
    finished = len(dispatcher.folder.finished) - before
    say(f"Finished {count(finished, 'run')} in {duration(time.monotonic() - start)}")
