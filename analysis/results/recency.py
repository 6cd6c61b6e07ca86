"""This module tells what an updated model gains by recent text from what it gains otherwise.

`models.updating.controls` says what the controls are.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from analysis.results.scores import Scores
from analysis.results.study import Results
from analysis.statistics.comparisons import Comparison, corrected
from analysis.statistics.inference import paired_gap
from analysis.statistics.sampling import Measurement
from study.metrics import KNOWN, MICRO, Metric, mean_rate
from study.view import ModelName

_SETTING = "prediction"
_STOPPED, _RECENT, _UPDATED = "stopped", "recent", "updated"
FEW_PERIODS = "with under three test periods, recency cannot be told from their own noise"


def period_noise(gap: Measurement) -> float:
    """Estimate how far one period's gap strays, beyond what its documents explain.

    Two models that learnt from different periods differ by as much through the luck of that
    text. Every seed and every test period shares such luck, so none of them averages it away.
    """
    sample = gap.sample
    if sample.period_degrees < 1 or sample.clusters < 2:
        return 0.0
    of_mean = sample.period_variance(gap.rates.mean(0), gap.rate_influence.mean(0), gap.leverage)
    return math.sqrt(of_mean / np.square(sample.weights / sample.weights.sum()).sum())


def as_one_period(scores: Scores) -> Scores:
    """Pool the test periods, to compare a model that is updated with the same model left alone.

    Their gap is zero until the first update, and jumps at each. That would pass for the noise of
    periods, and hide any gain. So the comparison speaks of these periods only, and a claim about
    time needs a test of recency as well.
    """
    return replace(scores, documents=scores.documents.assign(timestep=0))


@dataclass(frozen=True)
class Gain:
    """This holds what one updated model gains, with one advantage taken away at a time."""

    of_learning: Comparison  # against the same model, if it stopped learning as the test began
    of_recency: Comparison  # of one update on the latest period, against one on older text


def gains_of(study: Results) -> dict[ModelName, Gain]:
    """Measure the updated models that have controls. Each question has one correction."""
    scores = {model: found for model in study.updated if (found := _with_controls(study, model))}
    learning = corrected([_learning(model, found) for model, found in scores.items()])
    recency = corrected([_recency(model, found) for model, found in scores.items()])
    return {model: Gain(*both) for model, *both in zip(scores, learning, recency, strict=True)}


def _with_controls(study: Results, model: ModelName) -> Scores | None:
    """Line up a model's test scores with those of its controls."""
    runs = [run for run in study.folder.results("recursive", _SETTING, model) if run.has(_RECENT)]
    if not runs or len(study.tested_periods(_SETTING)) < 2:
        return None
    scores, whole = Scores(), Scores()
    for control in (_STOPPED, _RECENT):
        scores.add(runs, "scores", study.corpus, control, control)
    whole.add(runs, "scores", study.corpus)
    test = whole.documents["test"].to_numpy()
    scores.seeds[_UPDATED] = whole.seeds[model]
    scores.values[_UPDATED] = {key: values[:, test] for key, values in whole.values[model].items()}
    return scores


def _learning(model: str, scores: Scores) -> Comparison:
    measured = as_one_period(scores).measure(MICRO)
    return Comparison.between(MICRO, (model, model), measured[_UPDATED], measured[_STOPPED])


def _recency(model: str, scores: Scores) -> Comparison:
    """Compare on known words, as later text always has more unknown ones to learn from."""
    later = sorted(set(scores.documents["timestep"]))[1:]
    metric: Metric = replace(KNOWN, summary=mean_rate)
    measured = scores.measure(metric, later)
    gap = measured[_RECENT] - measured[_STOPPED]
    found = paired_gap(replace(gap, luck=period_noise(gap)))
    if len(later) < 2:
        found = replace(found, untestable=found.untestable or FEW_PERIODS)
    return Comparison(KNOWN, model, model, found, math.exp(measured[_STOPPED].values.mean()))
