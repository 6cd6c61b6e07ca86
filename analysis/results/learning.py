"""This module reads how each network's validation loss fell in training."""

import math
from dataclasses import dataclass

import numpy as np

from analysis.results.study import Results

STILL_FALLING = 0.01  # of validation perplexity, in a fifth of the steps


@dataclass(frozen=True)
class LearningCurve:
    model: str
    steps: list[int]
    losses: list[float]  # on validation text
    decay_share: float  # the last share of the steps, in which the learning rate falls

    @property
    def late_gain(self) -> float:
        """Give the share by which validation perplexity still fell in a late fifth of the steps.

        A falling rate lowers the perplexity even of a run that had long stopped improving. So the
        lesser gain counts: that of the last fifth, or that of the fifth before the rate falls.
        """
        if len(self.steps) < 2:
            return 0
        best, total = np.minimum.accumulate(self.losses), self.steps[-1]
        ends: list[float] = [total]
        if (decay_start := (1 - self.decay_share) * total) - total / 5 >= self.steps[0]:
            ends.append(decay_start)
        windows = (np.interp([end - total / 5, end], self.steps, best) for end in ends)
        return min(1 - math.exp(after - before) for before, after in windows)


def learning_curves(study: Results, setting: str) -> list[LearningCurve]:
    """Give the curve of each network's best trial or, if it had no search, of its first seed."""
    curves = []
    for model in study.trained:
        finals = study.folder.results("finals", setting, model)
        if run := study.folder.winner(setting, model) or next(iter(finals), None):
            checks = run.record["curve"]
            steps, losses = [c["step"] for c in checks], [c["valid_loss"] for c in checks]
            decay_share = run.record["recipe"].get("decay_share", 0)
            curves.append(LearningCurve(model, steps, losses, decay_share))
    return curves


def unconverged(study: Results, setting: str) -> list[LearningCurve]:
    return [curve for curve in learning_curves(study, setting) if curve.late_gain > STILL_FALLING]
