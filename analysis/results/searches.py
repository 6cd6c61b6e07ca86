"""This module reads what a search tried, which hyperparameters mattered, and how its winner did."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.stats import rankdata

from analysis.results.study import Results
from study.folder import Run

EDGE = 0.05  # of a range
TRIALS_FOR_IMPORTANCE, TRIALS_FOR_CURVE = 5, 10


@dataclass(frozen=True)
class Search:
    model: str
    trials: list[Run]
    winner: Run
    space: dict[str, dict[str, Any]]

    def position(self, trial: Run, key: str) -> float:
        """Place a trial's value from 0 to 1 in its range, on the scale that was searched."""
        bounds = self.space[key]
        points = [bounds["low"], trial.record["params"][key], bounds["high"]]
        low, value, high = np.log(points) if bounds["log"] else points
        return float((value - low) / (high - low)) if high > low else 0.5

    def edge(self, key: str) -> str:
        """Name the end of its range that the winner lies at, unless that end is zero."""
        position = self.position(self.winner, key)
        if position <= EDGE and self.space[key]["low"] != 0:
            return "low"
        return "high" if position >= 1 - EDGE else ""

    def importance(self, key: str) -> float:
        """Give the adjusted R² of the trials' ranks on one hyperparameter, or NaN if too few.

        Pruned and diverged trials share the last rank, as their scores are not final ones.
        """
        trials = [trial for trial in self.trials if trial.record["state"] != "failed"]
        if len(trials) < TRIALS_FOR_IMPORTANCE:
            return math.nan
        ranks = rankdata([t.record["valid_loss"] if t.complete else math.inf for t in trials])
        terms = 3 if len(trials) >= TRIALS_FOR_CURVE else 2
        design = np.vander([self.position(trial, key) for trial in trials], terms)
        residuals = ranks - design @ np.linalg.lstsq(design, ranks)[0]
        unexplained = residuals @ residuals / (len(trials) - terms)
        return max(0, float(1 - unexplained / ranks.var(ddof=1))) if ranks.var() else math.nan

    @property
    def curve(self) -> tuple[list[int], list[float]]:
        """Return the winner's steps and validation losses."""
        checks = self.winner.record["curve"]
        return [check["step"] for check in checks], [check["valid_loss"] for check in checks]

    @property
    def late_gain(self) -> float:
        """Give the share by which the winner's validation perplexity fell in its last fifth."""
        steps, losses = self.curve
        if len(steps) < 2:
            return 0
        best = np.minimum.accumulate(losses)
        return 1 - math.exp(best[-1] - np.interp(0.8 * steps[-1], steps, best))


def searches(study: Results, setting: str) -> list[Search]:
    """List a setting's searches that have at least one complete trial."""
    folder = study.folder
    return [
        Search(m, folder.trials(setting, m), winner, folder.searches[f"{setting}/{m}"]["space"])
        for m in study.trained
        if (winner := folder.winner(setting, m))
    ]
