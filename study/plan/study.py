"""A `Study` joins a folder's runs to the plan, and so knows which of them are its results."""

import os
from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property

from study.plan.stages import Plan, Planner
from study.search.rules import Rules
from study.search.trials import objective_loss
from study.store.folder import StudyFolder
from study.store.ids import RunId, SearchId
from study.store.runs import Run

HOPELESS_TRIALS = 4


class Study(StudyFolder):
    """A study is read from its folder once, and planned once until a run is added."""

    def __init__(self, path: str | os.PathLike[str], thorough: bool = False) -> None:
        super().__init__(path, thorough)
        self.labelled = bool(self.corpus["labels"])

    def add(self, run: Run) -> None:
        """Take in a run that has just been stored."""
        self.finished[run.id] = run
        for cached in ("plan", "current_runs", "_results"):
            vars(self).pop(cached, None)

    def trials(self, setting: str, model: str, end: int | None = None) -> list[Run]:
        """List a search's finished trials in order: all, or those before number `end`."""
        search = SearchId(setting, model)
        ids = map(search.trial, range(self.definition.trial_count(search) if end is None else end))
        return [self.finished[run_id] for run_id in ids if run_id in self.finished]

    def winner(self, setting: str, model: str) -> Run | None:
        """Find the best complete trial so far. The earlier one wins a tie."""
        complete = (run for run in self.trials(setting, model) if run.complete)
        return min(complete, key=lambda run: objective_loss(run.record), default=None)

    def winners(self, after_trials: int) -> dict[SearchId, int]:
        """Give the number of the best trial of each search that has finished so many."""
        winners = {}
        for search in self.searches:
            winner = self.winner(*search)
            if winner and len(self.trials(*search)) >= after_trials:
                winners[search] = winner.id.trial or 0
        return winners

    def hopeless(self, search: SearchId) -> str | None:
        """Say why a search is not worth going on with, if its first trials all came to nothing."""
        trials = self.definition.trial_count(search)
        first = min(max(HOPELESS_TRIALS, Rules.of(self.config).opening), trials)
        opening = self.trials(*search, first)
        if not first or len(opening) < first or any(run.complete for run in opening):
            return None
        last = opening[-1].record["error"]
        return f"the first {first} trials of the search {search} all failed; the last: {last}"

    def plan_with(self, winners: Mapping[SearchId, int]) -> Plan:
        """Plan the study as if these trials had won."""
        return Planner(self.definition, self.labelled, self.finished, winners).plan()

    @cached_property
    def plan(self) -> Plan:
        """Give every run of the study. What follows an unfinished search is `UNDECIDED`."""
        return self.plan_with(self.winners(self.config.trials))

    def missing(self) -> list[RunId]:
        """List the planned runs that are not finished."""
        return [run_id for run_id in self.plan if run_id not in self.finished]

    @cached_property
    def current_runs(self) -> list[Run]:
        """List the finished runs in order, but none that descends from a former winner."""
        plan = self.plan_with(self.winners(after_trials=1))
        return [self.finished[run_id] for run_id in plan if run_id in self.finished]

    @cached_property
    def _results(self) -> dict[tuple[str, str, str], list[Run]]:
        results = defaultdict(list)
        for run in self.current_runs:
            if run.complete:
                results[run.id.stage, run.id.setting, run.id.model].append(run)
        return dict(results)

    def results(self, stage: str, setting: str, model: str) -> list[Run]:
        """List complete runs by seed, leaving out those that descend from a former winner."""
        runs = self._results.get((stage, setting, model), [])
        return [run for run in runs if stage != "recursive" or run.id.seed is not None]

    def choice(self, model: str) -> Run | None:
        """Find the run that chose the settings of an updated model."""
        setting = "static" if "static" in self.config.settings else "prediction"
        runs = self._results.get(("recursive", setting, model), [])
        return next((run for run in runs if run.id.seed is None), None)


@dataclass(frozen=True)
class Scope:
    """A scope is the part of a study that one command works on."""

    models: Collection[str]
    settings: Collection[str]
    stages: Collection[str]

    def covers_model(self, run_id: RunId) -> bool:
        """Say whether the run's model and setting are in the scope, whatever its stage."""
        in_setting = run_id.setting in self.settings or run_id.stage == "embedding"  # it serves all
        return in_setting and run_id.model in self.models

    def __contains__(self, run_id: RunId) -> bool:
        return run_id.stage in self.stages and self.covers_model(run_id)
