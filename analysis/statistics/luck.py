"""This module estimates how far a search's luck may have moved a model's results.

Another search would have found other values, and more seeds do not average that away.
docs/statistics.md gives the method, whose constants were chosen on the yardstick.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from analysis.statistics.sampling import Measurement
from study.metrics import SLOPE, Floats, Metric
from study.view import ModelName, Record, Study, final_losses, leader

LEAD_WEIGHT = 0.2  # of the best trial's lead over the third best
# These two are divided by the number of trials.
PROGRESS_WEIGHT = 1.8  # of what the search gained after its first quarter
UNEXPLORED = 0.06  # nats
_ROUNDING = 1e-12  # nats; equal losses on all seeds can leave this much of a spread


def luck_of(trials: Sequence[Record]) -> float:
    """Estimate the standard deviation, in nats, of a winner's true loss between searches.

    A search is less settled if it is short, if it kept improving, or if its best trial is alone.
    """
    if len(trials) < 2 or not (winner := leader(trials)):
        return 0
    by_loss: list[Record] = [{**trial, "objective_loss": trial["valid_loss"]} for trial in trials]
    losses, count = final_losses(by_loss), len(trials)
    lead = np.sort(losses)[:3][-1] - losses.min()
    progress = losses[: max(1, count // 4)].min() - losses.min()
    given_up = winner["valid_loss"] - losses.min()  # for the sake of another objective
    unsettled = math.hypot(PROGRESS_WEIGHT * progress, UNEXPLORED) / count
    return math.hypot(LEAD_WEIGHT * lead, unsettled, given_up)


def search_luck(folder: Study, setting: str) -> dict[str, float]:
    """Estimate each model's luck."""
    return {
        model: luck_of([trial.record for trial in folder.trials(setting, model)])
        for model in folder.config.models
        if folder.definition.search(setting, model).space
    }


def with_luck(
    measured: Mapping[str, Measurement],
    metric: Metric,
    luck: Mapping[str, float],
    perplexities: Mapping[str, Measurement],
) -> dict[str, Measurement]:
    """Give each measurement its search's luck, in the metric's own unit.

    Trials are not scored on every metric. So luck is taken to move a metric other than perplexity
    by as many of the standard deviations between seeds as it moves the loss.
    """
    searched = [model for model in luck if model in measured and model in perplexities]
    in_metric = _between_seeds(measured[model].values for model in searched)
    in_nats = _between_seeds(np.log(perplexities[model].values) for model in searched)

    def lucky(model: str, measurement: Measurement) -> Measurement:
        per_nat = in_metric / in_nats if in_nats > _ROUNDING else 0
        if metric.scale.relative:
            per_nat = float(measurement.values.mean())
        elif metric.scale is SLOPE:  # luck may tilt the loss, end to end, as far as it shifts it
            per_nat = 100 / float(np.ptp(measurement.sample.timesteps))
        elif metric.source.per_byte:  # which is proportional to the loss
            per_nat = float(measurement.values.mean() / np.log(perplexities[model].values).mean())
        return replace(measurement, luck=per_nat * luck.get(ModelName(model).parent, 0))

    return {model: lucky(model, measurement) for model, measurement in measured.items()}


def _between_seeds(models: Iterable[Floats]) -> float:
    """Pool several models' standard deviations between seeds."""
    variances = [values.var(ddof=1) for values in models if len(values) > 1]
    return math.sqrt(np.mean(variances)) if variances else 0
