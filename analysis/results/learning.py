"""This module reads how each network's validation loss fell in training."""

import math
from dataclasses import dataclass

import numpy as np

from analysis.results.study import Results

STILL_FALLING = 0.01  # of validation perplexity, over the last fifth of training


@dataclass(frozen=True)
class LearningCurve:
    model: str
    steps: list[int]
    losses: list[float]  # on validation text

    @property
    def late_gain(self) -> float:
        """Give the share by which validation perplexity fell in the last fifth of the steps."""
        if len(self.steps) < 2:
            return 0
        best = np.minimum.accumulate(self.losses)
        return 1 - math.exp(best[-1] - np.interp(0.8 * self.steps[-1], self.steps, best))


def learning_curves(study: Results, setting: str) -> list[LearningCurve]:
    """Give the curve of each network's best trial or, if it had no search, of its first seed."""
    curves = []
    for model in study.trained:
        finals = study.folder.results("finals", setting, model)
        if run := study.folder.winner(setting, model) or next(iter(finals), None):
            checks = run.record["curve"]
            steps, losses = [c["step"] for c in checks], [c["valid_loss"] for c in checks]
            curves.append(LearningCurve(model, steps, losses))
    return curves


def unconverged(study: Results, setting: str) -> list[LearningCurve]:
    return [curve for curve in learning_curves(study, setting) if curve.late_gain > STILL_FALLING]
