"""What a search tried, which hyperparameters mattered, and whether its winner can be trusted."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.stats import rankdata

from analysis.results.study import Results
from study.folder import Run

EDGE = 0.05  # of a range
STILL_FALLING = 0.01  # of validation perplexity, over the last fifth of training
TRIALS_FOR_IMPORTANCE, TRIALS_FOR_CURVE = 5, 10


@dataclass(frozen=True)
class Search:
    model: str
    trials: list[Run]
    winner: Run
    space: dict[str, dict[str, Any]]

    def position(self, trial: Run, key: str) -> float:
        """From 0 at the low end of a range to 1 at its high end, on the scale that was searched."""
        bounds = self.space[key]
        points = [bounds["low"], trial.record["params"][key], bounds["high"]]
        low, value, high = np.log(points) if bounds["log"] else points
        return float((value - low) / (high - low)) if high > low else 0.5

    def edge(self, key: str) -> str:
        """The end of its range that the winner lies at, unless that end is zero."""
        position = self.position(self.winner, key)
        if position <= EDGE and self.space[key]["low"] != 0:
            return "low"
        return "high" if position >= 1 - EDGE else ""

    def importance(self, key: str) -> float:
        """The adjusted R² of the trials' ranks on this hyperparameter alone; NaN if too few.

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
        """The winner's steps and validation losses."""
        checks = self.winner.record["curve"]
        return [check["step"] for check in checks], [check["valid_loss"] for check in checks]

    @property
    def late_gain(self) -> float:
        """The share by which the winner's validation perplexity fell in training's last fifth."""
        steps, losses = self.curve
        if len(steps) < 2:
            return 0
        best = np.minimum.accumulate(losses)
        return 1 - math.exp(best[-1] - np.interp(0.8 * steps[-1], steps, best))


def searches(study: Results, setting: str) -> list[Search]:
    """Those with at least one complete trial."""
    folder = study.folder
    return [
        Search(
            model,
            folder.trials(setting, model),
            winner,
            folder.searches[f"{setting}/{model}"]["space"],
        )
        for model in study.config["models"]
        if (winner := folder.winner(setting, model))
    ]


def search_warnings(study: Results, setting: str) -> list[str]:
    found = searches(study, setting)
    warnings = []
    for search in found:
        if edges := [f"{key} ({search.edge(key)} end)" for key in search.space if search.edge(key)]:
            warnings.append(
                f"{study.title(search.model)}, {setting}: the best value lies at the edge of its "
                f"range for {', '.join(edges)}. A wider range might do better."
            )
    falling = [
        f"{study.title(search.model)} ({search.late_gain:.1%})"
        for search in found
        if search.late_gain > STILL_FALLING
    ]
    if falling:
        warnings.append(
            f"Training had not converged in the {setting} setting: validation perplexity still "
            f"fell over the last fifth of the steps for {', '.join(falling)}."
        )
    return warnings
