"""This module defines what a stage is, what it plans from, and what it hands to a worker.

Reports and `study.status` plan without torch, so a stage imports `models` inside `run` only.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from study.records import STALENESS, UNDECIDED, Check, RunId, StudyEntry
from study.records.seeds import derive_seed
from study.records.stored import base_model
from study.search.space import first_recipe, recipe_params

if TYPE_CHECKING:
    from study.folder import Run, StudyFolder
    from study.stages.work import Work

Needs = tuple[RunId, ...]
Planned = Iterator[tuple[RunId, Needs]]


@dataclass(frozen=True)
class Outline:
    """An outline holds what is known about a study when its runs are planned."""

    study: StudyEntry
    labelled: bool
    finished: Mapping[RunId, Run]
    winner_of: Callable[[str, str], int | None]  # by setting and model; None while undecided

    @property
    def config(self) -> dict[str, Any]:
        """Give the study's configuration."""
        return self.study["config"]

    def finals(self, setting: str, model: str) -> list[RunId]:
        """List a model's final runs by seed."""
        # Without a search the finals use the recipe, which is what trial 0 would have tried.
        winner = self.winner_of(setting, model) if self.config["trials"] else 0
        trial = UNDECIDED if winner is None else winner
        return [RunId("finals", setting, model, trial, n) for n in range(self.config["seeds"])]

    def usable_finals(self, setting: str, model: str) -> list[RunId]:
        """List a model's final runs by seed, leaving out those that diverged."""
        finals = self.finals(setting, model)
        return [run for run in finals if run not in self.finished or self.finished[run].complete]

    def is_illustrated(self, setting: str) -> bool:
        """Say whether stages that run in one setting only should choose this one."""
        has_modeling = "modeling" in self.config["settings"]
        return setting == "modeling" if has_modeling else setting != STALENESS


@dataclass
class Job:
    """A job holds all that a worker needs for one run, since it never sees the study folder."""

    id: RunId
    seed: int
    network: dict[str, Any]
    base: str | None = None  # the built-in model or `package:Class` that is run
    recipe: dict[str, Any] = field(default_factory=dict)
    params: dict[str, Any] = field(default_factory=dict)  # the recipe's searched values
    extras: dict[str, Any] = field(default_factory=dict)  # what only this stage reads
    files: dict[str, bytes] = field(default_factory=dict)  # see `Stage.files`
    checkpoint: bytes | None = None
    last_attempt: bool = False


class Stage(ABC):
    """A stage says which runs it has, what they need, what they cost, and how to do one."""

    # A run's time as a share of one full training run's, until one of its kind has finished.
    cost = 0.1
    # The files of its needs that a run finds in `job.files`.
    reads: tuple[str, ...] = ("weights.pt",)
    # Whether `run` yields often, so that a long silence means that it is stuck.
    reports = False
    # Whether a run that diverged still meets the needs of later ones.
    informs_when_diverged = False

    @abstractmethod
    def plan(self, outline: Outline, setting: str) -> Planned:
        """Yield each run of one setting with the runs that it needs, which come before it."""

    @abstractmethod
    def run(self, work: Work) -> Iterator[None] | None:
        """Do one run on a worker, adding to `work.record` and `work.files`.

        A run that trains sets `work.training` and yields after every step.
        """

    def job(self, folder: StudyFolder, run_id: RunId, needs: Needs) -> Job:
        """Describe a run whose needs are met. By default it has its trial's recipe."""
        config = folder.config
        # The seed leaves out the model, so that all models see the same order of documents.
        job = Job(run_id, derive_seed(config["seed"], "finals", run_id.seed), config["network"])
        if run_id.parent in folder.models:
            job.base = base_model(folder.definition, run_id.parent)
        if run_id.trial is not None:
            search = folder.searches[run_id.search]
            trial = folder.finished.get(
                RunId("search", run_id.setting, run_id.parent, run_id.trial)
            )
            job.params = trial.record["params"] if trial else recipe_params(search)
            job.recipe = trial.record["recipe"] if trial else first_recipe(search)
        return job

    def files(self, folder: StudyFolder, needs: Needs) -> dict[str, bytes]:
        """Read those files of a run's needs that the stage `reads`."""
        runs = [folder.finished[need] for need in needs if self.reads]
        return {
            name: run.read(name)
            for run in runs
            for name in self.reads
            if name in run.record["files"]
        }

    def priority(self, run_id: RunId) -> int:
        """Order the stage's runs that are ready: the lowest goes first."""
        return 0

    def prunes(self, job: Job, curve: Sequence[Check]) -> bool:
        """Say whether a run should stop after the latest check of its learning curve."""
        return False

    def gives_up(self, folder: StudyFolder, run_id: RunId) -> str | None:
        """Give a reason not to start a run, or anything that needs it, if there is one."""
        return None
