"""The driver carries out one `study.tune`: it defines the study, then runs what is missing.

Ray reads its settings on import, so the modules that import it are imported once those are made.
"""

import math
import shlex
import time
from contextlib import ExitStack
from dataclasses import replace

from study.config.definition import Definition
from study.config.earlier import inherited
from study.config.file import as_toml
from study.config.names import named_models
from study.config.own_code import own_packages
from study.config.pretraining import record_revisions
from study.config.schema import resolve
from study.console import overview
from study.console.progress import Progress
from study.console.terminal import command, count, duration, say, warn
from study.execution import cluster, machine, provenance, supplies
from study.execution.activity import Activity
from study.execution.assignment import Assignment, Request, assign, stored_definition
from study.execution.devices import card_memory, has_usable_gpu
from study.execution.dispatcher import Dispatcher
from study.execution.estimate import show_estimate, warn_if_long
from study.folder import FolderError, FolderWriter, StudyFolder
from study.folder.files import write_whole

REPEAT = "repeat.toml"


class Driver(ExitStack):
    """Use this as a context manager, which releases the folder and Ray at its end."""

    def __init__(self, request: Request) -> None:
        super().__init__()
        self._request, self._local = request, request.address is None
        self._connection: cluster.Connection | None = None

    def dry_run(self) -> None:
        """Print the plan and its estimated time, and write nothing."""
        self._assign()
        overview.show_study(self._assignment.definition, self._assignment.path)
        show_estimate(self._assignment, self._room)
        if self._assignment.config.time_limit:
            say(f"This --config gives the same study:\n\n{_repeating(self._assignment.definition)}")

    def run(self) -> bool:
        """Do all that is missing, and say whether the folder now holds what was asked for."""
        self._assign()
        path, resources = self._assignment.path, self._assignment.config.resources
        if self._assignment.config.tracking.is_on:
            cluster.import_ray(self._request.address)
            from study.execution.tracking import make_callbacks

            self._callbacks = make_callbacks(self._assignment.config.tracking, path.absolute())
        else:
            self._callbacks = []
        dispatcher = open_study(self.enter_context(FolderWriter(path)), self._assignment)
        if dispatcher.has_work():
            if self._local:
                missing = {run_id: dispatcher.plan[run_id] for run_id in dispatcher.missing}
                warn_if_long(self._assignment, missing, self._room)
            with Progress(dispatcher) as progress:
                connection = self._connect(resources.dashboard)
                progress.dashboard = connection.dashboard
                overview.show_dashboard(connection.dashboard, connection.token_file)
                self._work(dispatcher, progress)
        overview.show_failures(dispatcher.given_up)
        if not dispatcher.given_up:
            say(f"Next: {command('analysis.report')} {shlex.quote(str(path))}")
        return not dispatcher.given_up

    def _assign(self) -> None:
        """Work out the request for the hardware that its runs will have."""
        if earlier := self._request.earlier:
            given = inherited(StudyFolder(earlier), self._request.given)
            self._request = replace(self._request, given=given)
        request, resources = self._request, resolve(self._request.given, "quick").resources
        wants_gpu = resources.gpus_per_run != 0
        self._assignment = assign(request, wants_gpu and self._local and has_usable_gpu())
        settled = "budget" in request.given or (request.out and self._assignment.stored)
        if wants_gpu and not self._local and not settled:
            self._connect(dashboard=False)
            from study.execution.preflight import cluster_has_gpu
            from study.execution.resources import wait_for_node

            wait_for_node(resources)
            if cluster_has_gpu():
                self._assignment = assign(request, gpu=True)
        definition = self._assignment.definition
        on_card = self._local and wants_gpu and resources.gpus_per_large_run != 0
        card = card_memory() if on_card and machine.large_searches(definition.study) else math.inf
        self._room = machine.runs_in_memory(definition, self._local, card)
        self._files = supplies.fetch(definition.study)

    def _connect(self, dashboard: bool) -> cluster.Connection:
        if not self._connection:
            packages = own_packages(self._assignment.definition.study)
            connecting = cluster.connect(self._request.address, dashboard, packages)
            self._connection = self.enter_context(connecting)
        return self._connection

    def _work(self, dispatcher: Dispatcher, progress: Progress) -> None:
        from study.execution.preflight import own_model_problems
        from study.execution.resources import Pool, wait_for_node
        from study.execution.tuner import run_trials

        start, before = time.monotonic(), len(dispatcher.folder.finished)
        definition, resources = self._assignment.definition, self._assignment.config.resources
        if not self._local:
            wait_for_node(resources, lambda: progress.show(workers=0))
        offered = supplies.offer(self._files, on_cluster=not self._local)
        pool = Pool(resources, definition, self._room, offered)
        models = {run_id.parent for run_id in dispatcher.missing}
        for problem in own_model_problems(definition.study, models, resources.timeout_seconds):
            warn(problem)
        say(f"Each run gets {pool}")
        dispatcher.writer.add_provenance(provenance.invocation(pool.workers))
        run_trials(dispatcher, definition, pool, progress, self._callbacks)
        dispatcher.writer.amend_provenance(progress.usage())
        finished = len(dispatcher.folder.finished) - before
        say(f"Finished {count(finished, 'run')} in {duration(time.monotonic() - start)}")


def open_study(writer: FolderWriter, assignment: Assignment) -> Dispatcher:
    """Write the study's definition, repair what is damaged, and plan what is left."""
    definition, path = assignment.definition, assignment.path
    if stored_definition(path) != assignment.stored:
        raise FolderError(f"another study.tune has just changed {path}; try again")
    record_revisions(definition.study)
    overview.show_study(definition, path)
    if assignment.redone:
        writer.start_again(assignment.redone)
    datasets = {setting: data.to_plain() for setting, data in definition.datasets.items()}
    damaged = writer.define(definition.study, definition.corpus, datasets)
    if assignment.config.time_limit:
        write_whole(path / REPEAT, _repeating(definition).encode())
        say(f"To repeat these sizes: --config {shlex.quote(str(path / REPEAT))}")
    try:
        Activity.read(path)
    except FolderError as error:
        damaged.append(str(error))
        Activity.now().write(path)
    for message in damaged:
        warn(f"{message}; it is made again")
    dispatcher = Dispatcher(writer, assignment.scope, warn)
    overview.show_work(dispatcher.planned, dispatcher.missing)
    return dispatcher


def _repeating(definition: Definition) -> str:
    """Write the configuration that gives a study again, without timing anything."""
    study = definition.study
    return as_toml(study["config"] | {"time_limit": None, "models": named_models(study)})
