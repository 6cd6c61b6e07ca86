"""This module estimates how far a search's luck may have moved a model's results.

Another search would have found other values, and more seeds do not average that away.
docs/statistics.md gives the method, whose constants were chosen on the yardstick.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations
from typing import Self

import numpy as np

from analysis.statistics.sampling import Measurement, Trials
from study.metrics import SLOPE, Metric
from study.view import Record, final_losses, leader, objective_loss

LEAD_WEIGHT = 0.4  # of the best trial's lead over the third best
# These three are divided by the number of trials.
PROGRESS_WEIGHT = 6  # of what the search gained after its first sixth
STEEPNESS_WEIGHT = 1.5  # of how far its mean trial ended behind its best
UNEXPLORED = 0.06  # nats

KNEE = 0.3  # nats behind the best trial, from where a trial's place matters less and less
UNALIKE = 0.105  # nats: two searches whose trials differ by this much share no luck
NEVER_SHARED = 0.5  # of the variance, divided by the square of the number of trials
TILT = 0.5  # of the luck of a loss, by which its first and last test period may move apart
RUNNERS_UP = 3  # the trials that stand for other searches' winners


@dataclass(frozen=True)
class Luck:
    """This says how far another search would move a model, as standard deviations."""

    nats: float = 0.0  # of its loss
    trials: Trials | None = None
    scores: Mapping[str, float] = field(default_factory=dict)  # of its classifier, by metric

    @classmethod
    def of(cls, trials: Sequence[Record]) -> Self:
        """Estimate a search's luck.

        It is less settled if it is short, if it kept improving, if its best trial is alone, or if
        its trials differ widely, as they do far from the best values.
        """
        if len(trials) < 2 or not (winner := leader(trials)):
            return cls()
        by_loss: list[Record] = [{**one, "objective_loss": _loss(one)} for one in trials]
        losses, count = final_losses(by_loss), len(trials)
        behind = losses - losses.min()
        lead, progress = np.sort(behind)[:3][-1], behind[: max(1, count // 6)].min()
        given_up = _loss(winner) - losses.min()  # for the sake of another objective
        signs = PROGRESS_WEIGHT * progress, STEEPNESS_WEIGHT * behind.mean(), UNEXPLORED
        unsettled = math.hypot(*signs) / count
        nats = math.hypot(LEAD_WEIGHT * lead, unsettled, given_up)
        pairable = None
        if "objective_loss" not in winner:  # or else the losses did not choose the winner
            pairable = Trials(trials[0]["params"], KNEE * np.log1p(behind / KNEE))
        return cls(nats, pairable, _luck_of_scores(trials, nats))

    def added_to(self, measurement: Measurement, metric: Metric) -> Measurement:
        """Give a model's measurement this luck, in the metric's own unit."""
        mean = float(measurement.values.mean())
        if metric.source.table == "predictions":
            return replace(measurement, luck=self._of_score(measurement, metric))
        if metric.scale is SLOPE:  # trials do not show how a model ages, so they cannot pair this
            span = float(np.ptp(measurement.sample.timesteps))
            return replace(measurement, luck=100 * TILT * self.nats / span)
        if metric.scale.relative:
            per_nat = mean
        else:  # such as bits per byte, which is proportional to the loss
            loss = np.average(measurement.rates.mean(axis=0), weights=measurement.sample.weights)
            per_nat = mean / float(loss)
        return replace(measurement, luck=per_nat * self.nats, trials=self.trials)

    def _of_score(self, measurement: Measurement, metric: Metric) -> float:
        """Give a score's luck. Where trials do not show it, another search is like another seed."""
        if metric.source.value in self.scores:
            return self.scores[metric.source.value]
        if self.nats and len(measurement.values) > 1:
            return float(measurement.values.std(ddof=1))
        return 0.0


def _loss(trial: Record) -> float:
    """Give a trial's validation loss or, as a classifier has none, its score on the same scale."""
    return objective_loss(trial) if trial["valid_loss"] is None else trial["valid_loss"]


def _luck_of_scores(trials: Sequence[Record], nats: float) -> dict[str, float]:
    """Measure how far the runners-up's validation scores lie from the winner's.

    One that lost by more than the search's luck would seldom win, and counts in proportion.
    """
    scored = [one for one in trials if one["state"] == "complete" and "valid_scores" in one]
    if len(scored) < 2:
        return {}
    winner, *others = sorted(scored, key=objective_loss)[: 1 + RUNNERS_UP]
    lost_by = np.array([_loss(one) - _loss(winner) for one in others])
    weights = nats / np.maximum(lost_by, nats)
    luck = {}
    for name, score in winner["valid_scores"].items():
        gaps = np.array([one["valid_scores"][name] - score for one in others])
        luck[name] = math.sqrt(np.mean(np.square(weights * gaps)) / 2)  # a gap holds two draws
    return luck


def luck_of_searches(searches: Mapping[str, Sequence[Record]]) -> dict[str, Luck]:
    """Estimate the luck of each model's search in one setting."""
    found = {model: Luck.of(trials) for model, trials in searches.items()}
    distances = [_apart(a.trials, b.trials) for a, b in combinations(found.values(), 2)]
    if not (paired := [distance for distance in distances if distance < math.inf]):
        return found
    usual = float(np.median(paired)) * (1 + 1 / len(paired))  # few pairs are weak evidence
    return {
        model: replace(luck, trials=luck.trials and luck.trials._replace(usually_apart=usual))
        for model, luck in found.items()
    }


def _apart(ours: Trials | None, theirs: Trials | None) -> float:
    """Give the mean squared distance between two searches' trials, if they began alike."""
    if not ours or not theirs or len(ours.behind) != len(theirs.behind):
        return math.inf
    shared = ours.start.keys() & theirs.start.keys()
    if not shared or any(ours.start[key] != theirs.start[key] for key in shared):
        return math.inf
    return float(np.mean(np.square(ours.behind - theirs.behind)))


def luck_of_gap(model: Measurement, baseline: Measurement) -> float:
    """Give the variance that two searches add to the gap between their models.

    Searches that start from the same values try the same points, and each other's winners. As far
    as their trials then fare alike, one is as lucky as the other, and that much cancels. A few
    trials can agree by chance, so no two count as more alike than is usual in their study.
    """
    variance, trials = model.luck**2 + baseline.luck**2, model.trials
    if not trials:
        return variance
    apart = max(_apart(trials, baseline.trials), trials.usually_apart)
    return variance * min(NEVER_SHARED / len(trials.behind) ** 2 + apart / UNALIKE**2, 1)
