"""The driver carries out one `study.tune`: it stores the study's definition, then runs what is
missing.

Ray reads its settings on import, so the modules that import it are imported once those are made.
"""

import math
import shlex
import time
from contextlib import ExitStack
from typing import Any

import tomli_w

from study import hardware
from study.console import page, standing
from study.console.activity import Activity
from study.console.terminal import command, count, duration, resume_command, say, warn
from study.define import estimate, memory
from study.define.draft import Draft
from study.define.own_code import own_packages
from study.define.request import Request
from study.execution import cluster, overview, provenance, supplies
from study.execution.disk import Disk
from study.execution.dispatcher import Dispatcher
from study.execution.progress import Progress
from study.execution.stopping import Stopper
from study.plan.stages import Plan, Planner
from study.plan.study import Scope, Study
from study.store.definition import Definition
from study.store.files import FolderError
from study.store.folder import holds_study, read_definition
from study.store.writer import FolderWriter

REPEAT = "repeat.toml"


class Driver(ExitStack):
    """Use this as a context manager, which releases the folder and Ray at its end."""

    def __init__(self, request: Request, stopper: Stopper | None = None) -> None:
        super().__init__()
        self._request, self._stopper = request, stopper or Stopper()
        self._local, self._resources = request.address is None, request.running.resources
        self._connection: cluster.Connection | None = None
        self.advice = "run the same command again"  # on how to go on, should the work stop now

    def dry_run(self) -> None:
        """Print the plan and its estimated time, and write nothing."""
        self._prepare()
        draft, scope = self._draft, self._request.scope(self._draft.definition)
        overview.show_study(draft)
        planner = _planner(draft)
        planned = {run_id: needs for run_id, needs in planner.plan().items() if run_id in scope}
        missing = {run_id: planned[run_id] for run_id in planned if run_id not in planner.finished}
        overview.show_work(planned, missing)
        self._show_estimate(missing)
        if draft.config.time_limit:
            say(f"This --config gives the same study:\n\n{_repeating(draft.definition)}")

    def run(self) -> bool:
        """Do all that is missing, and say whether the folder now holds what was asked for."""
        self._prepare()
        writer = FolderWriter(self._draft.path)
        callbacks = self._callbacks(writer)
        self.enter_context(writer)
        try:
            dispatcher = begin(writer, self._draft, self._request.scope(self._draft.definition))
            self._advise()
            if dispatcher.has_work():
                self._work(dispatcher, callbacks)
            else:
                with Disk() as disk:
                    Progress(dispatcher, disk).close()
        except Exception:
            writer.check_in_place()  # if the folder has moved, that is the cause of any error
            raise
        overview.show_failures(dispatcher.given_up)
        if not dispatcher.given_up and not self._request.exported:
            say(f"Next: {command('analysis.report')} {shlex.quote(str(writer.path))}")
        return not dispatcher.given_up

    def _prepare(self) -> None:
        """Draft the study for the hardware that its runs will have, and see that they fit it."""
        request, resources = self._request, self._resources
        wants_gpu = resources.gpus_per_run != 0
        self._on_own_gpu = wants_gpu and self._local and hardware.has_usable_gpu()
        misses_gpu = wants_gpu and self._local and not self._on_own_gpu
        if misses_gpu and (problem := hardware.driver_problem()):
            warn(f"the runs use CPUs, since {problem}")
        self._draft = request.draft(gpu=self._on_own_gpu)
        if wants_gpu and not self._local and not request.fixes_budget:
            self._connect(dashboard=False)
            from study.execution.preflight import cluster_has_gpu
            from study.execution.resources import wait_for_node

            wait_for_node(resources)
            if cluster_has_gpu():
                self._draft = request.draft(gpu=True)
        on_card = self._on_own_gpu and resources.gpus_per_large_run != 0
        has_large = bool(memory.large_searches(self._draft.definition))
        card = hardware.card_memory() if on_card and has_large else math.inf
        self._room = memory.runs_in_memory(self._draft, self._local, card)
        self._files = supplies.fetch(self._draft)

    def _callbacks(self, writer: FolderWriter) -> list[Any]:
        """Make the user's Tune callbacks, so that a wrong one is refused before any writing."""
        if not self._request.running.tracking.is_on:
            return []
        cluster.import_ray(self._request.address)
        from study.execution.tracking import make_callbacks

        return make_callbacks(self._request.running.tracking, writer, self._draft.definition)

    def _advise(self) -> None:
        """Say from now on that the folder alone is enough to go on."""
        request = self._request
        if not request.exported:  # `tune` would finish an export's run, but not write its folder
            self.advice = f"go on with:\n  {resume_command(self._draft.path, request.address)}"
            if own := " and ".join(f"[{key}]" for key in sorted(request.running.model_fields_set)):
                self.advice += f"\nTo keep {own}, run the same command again instead."
        self._stopper.farewell = f"Stopped. Finished runs are kept; {self.advice}"

    def _connect(self, dashboard: bool) -> cluster.Connection:
        if not self._connection:
            packages = own_packages(self._draft.definition)
            connecting = cluster.connect(self._request.address, dashboard, packages)
            self._connection = self.enter_context(connecting)
        return self._connection

    def _show_estimate(self, missing: Plan) -> None:
        workers = estimate.local_workers(self._draft, self._resources, self._room)
        seconds = estimate.estimate(self._draft, missing, workers)
        say(
            f"Estimated time: {duration(seconds)} on {count(workers.number, 'worker')} "
            "like this machine's"
        )
        if seconds > estimate.DAY and not self._draft.config.time_limit:
            warn(
                f"this study would take about {seconds / estimate.DAY:,.1f} days on this machine. "
                "To size a new one for the time that you have, give --time-limit, such as 8h, in "
                "place of --budget"
            )

    def _work(self, dispatcher: Dispatcher, callbacks: list[Any]) -> None:
        missing: Plan = {run_id: dispatcher.plan[run_id] for run_id in dispatcher.missing}
        # A GPU's default study takes hours. A small one on CPUs would spend a tenth more on this.
        may_be_long = self._on_own_gpu or estimate.may_take_days(self._draft, missing)
        was_just_sized = self._draft.config.time_limit and not self._draft.stored
        if self._local and may_be_long and not was_just_sized:
            self._show_estimate(missing)
        overview.show_page(dispatcher.writer.path, self._request.running.tracking)
        with Disk() as disk, Progress(dispatcher, disk) as progress:
            connection = self._connect(self._resources.dashboard)
            progress.connection = connection
            standing.show_dashboard(connection.dashboard, connection.token_file)
            self._run_on_ray(dispatcher, progress, disk, callbacks)

    def _run_on_ray(
        self, dispatcher: Dispatcher, progress: Progress, disk: Disk, callbacks: list[Any]
    ) -> None:
        from study.execution.preflight import own_model_problems
        from study.execution.resources import Pool, wait_for_node
        from study.execution.tuner import Recorder, run_trials

        draft, resources, study = self._draft, self._resources, dispatcher.study
        start, before = time.monotonic(), len(study.finished)
        if not self._local:
            wait_for_node(resources, lambda: progress.show(workers=0))
        offered = supplies.offer(self._files, on_cluster=not self._local)
        pool = Pool(resources, draft, self._room, offered)
        models = {run_id.parent for run_id in dispatcher.missing}
        for problem in own_model_problems(draft.definition, models, resources.timeout_seconds):
            warn(problem)
        say(f"Each run gets {pool}")
        study.provenance.append(invocation := provenance.invocation(pool.workers))
        dispatcher.writer.write_provenance(study.provenance)
        recorder = Recorder(dispatcher, draft.datasets, pool, progress, self._stopper, disk)
        # Ray's bar counts tasks, and a run has none before it starts.
        signpost = f"runs yet to start, which the bar leaves out: see {page.address(study.path)}"
        with self._stopper.waiting_for_runs(), recorder.mailbox.signpost(signpost):
            run_trials(dispatcher, pool, recorder, callbacks)
            disk.finish()
        invocation["seconds"], invocation["busy_seconds"] = progress.usage()
        dispatcher.writer.write_provenance(study.provenance)
        finished = len(study.finished) - before
        say(f"Finished {count(finished, 'run')} in {duration(time.monotonic() - start)}")


def begin(writer: FolderWriter, draft: Draft, scope: Scope) -> Dispatcher:
    """Store the draft, repair what is damaged, and plan what is left."""
    path = draft.path
    if (read_definition(path)[0] if holds_study(path) else None) != draft.stored:
        raise FolderError(f"another study.tune has just changed {path}; try again")
    overview.show_study(draft)
    if draft.redone:
        before = Study(path)
        writer.discard(
            run for run in {*before.finished, *before.plan} if run.parent in draft.redone
        )
    datasets = {
        setting: data.to_plain()
        for setting, data in draft.datasets.items()
        if setting not in draft.kept_settings
    }
    damaged = writer.define(draft.definition, draft.corpus, datasets)
    study = Study(path, thorough=True)
    writer.clear_damage(study)
    writer.keep_checkpoints(study.missing())
    damaged += study.damaged
    if draft.config.time_limit:
        writer.write(REPEAT, _repeating(draft.definition).encode())
        say(f"To repeat these sizes: --config {shlex.quote(str(path / REPEAT))}")
    try:
        Activity.read(path)
    except FolderError as error:
        damaged.append(str(error))
        Activity.now().write(writer)
    for message in damaged:
        warn(f"{message}; it is made again")
    dispatcher = Dispatcher(study, writer, scope, warn)
    overview.show_work(dispatcher.planned, dispatcher.missing)
    return dispatcher


def _planner(draft: Draft) -> Planner:
    """Plan a draft, with the runs that its folder already has."""
    if draft.stored is None:
        return Planner(draft.definition, draft.labelled)
    study = Study(draft.path)
    finished = {run.id: run for run in study.runs if run.id.parent not in draft.redone}
    winners = study.winners(after_trials=draft.config.trials)
    return Planner(draft.definition, draft.labelled, finished, winners)


def _repeating(definition: Definition) -> str:
    """Write the configuration that gives a study again, without timing anything."""
    values = definition.config_values()
    del values["time_limit"]
    return tomli_w.dumps(values)
