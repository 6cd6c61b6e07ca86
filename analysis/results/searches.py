"""This module reads what a search tried, and which hyperparameters mattered."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from analysis.results.study import Results
from study.view import Choices, Cube, Run, Space, final_losses, importances, objective_loss

EDGE = 0.05  # of a range
TRIALS_FOR_IMPORTANCE = 10


@dataclass(frozen=True)
class Search:
    """A search holds one model's trials in one setting."""

    model: str
    trials: list[Run]
    winner: Run
    space: Space

    def position(self, trial: Run, key: str) -> float:
        """Place a trial's value from 0 to 1 in its range, on the scale that was searched."""
        return float(Cube({key: self.space[key]}).points([trial.record["params"]])[0, 0])

    def edge(self, key: str) -> str:
        """Name the end of its range that the winner lies at, unless nothing lies beyond it."""
        bounds, value = self.space[key], self.winner.record["params"][key]
        if isinstance(bounds, Choices):
            return ""
        position, least = self.position(self.winner, key), int(bounds.whole)
        if (position <= EDGE or value == bounds.low) and bounds.low not in (0, least):
            return "low"
        return "high" if position >= 1 - EDGE or value == bounds.high else ""

    @cached_property
    def scored(self) -> list[tuple[Run, float]]:
        """Pair each trial that did not fail with its loss, which is a guess if it stopped early."""
        trials = [trial for trial in self.trials if trial.record["state"] != "failed"]
        return list(zip(trials, final_losses([trial.record for trial in trials]), strict=True))

    @cached_property
    def _importances(self) -> dict[str, float]:
        records = [trial.record for trial, _ in self.scored]
        losses = np.array([loss for _, loss in self.scored])
        if len(records) < TRIALS_FOR_IMPORTANCE or np.median(losses) == losses.max():
            return {}
        return importances(self.space, records, losses)

    def importance(self, key: str) -> float:
        """Give a key's share in what sets the better half of the trials apart, or else NaN."""
        return float(self._importances.get(key, math.nan))

    @property
    def progress(self) -> tuple[list[int], list[float]]:
        """Return the trials' numbers, and the best validation score after each."""
        numbers, scores, best = [], [], math.inf
        for trial in self.trials:
            if trial.complete and objective_loss(trial.record) < best:
                best, record = objective_loss(trial.record), trial.record
                score = record.get("objective_score") or math.exp(record["valid_loss"])
            if best < math.inf:
                numbers.append(trial.id.trial or 0)
                scores.append(score)
        return numbers, scores


def searches(study: Results, setting: str, models: Iterable[str] | None = None) -> list[Search]:
    """List a setting's searches that have a complete trial. By default, those of the networks."""
    folder = study.folder
    return [
        Search(m, folder.trials(setting, m), winner, folder.definition.search(setting, m).space)
        for m in (study.trained if models is None else models)
        if (winner := folder.winner(setting, m))
    ]
