"""This module chooses which models are compared, and gives verdicts after Holm's correction."""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

from analysis.statistics.inference import ALPHA, Estimate, difference, holm
from analysis.statistics.sampling import Measurement
from study.metrics import SLOPE, Metric
from study.view import RECURSIVE, ModelName

Pair = tuple[str, str]  # a model, and what it is compared with

BETTER, WORSE, UNDETECTED, UNTESTED = "better", "worse", "no difference detected", "no verdict"
WITHHELD = "not confirmed"
BASELINE = ModelName("lstm")  # the default, which ignores dates
FINE_TUNED = BASELINE.updated_by(RECURSIVE)  # the control for every other way to update a model
BARE_DATE = ModelName("lstm-time")  # the control for every other way to use the date
USING_THE_DATE = ("dt", "dwe", "drlm-id", "drlm", "drlm-norm", "forecast", "lstm-recent")
_LARGEST_LOG = 700  # whose exponential is still a float
# Compared wherever a study has both, whatever its baseline.
RIVALS = (
    ("drlm", "drlm-id"),
    ("drlm-norm", "drlm"),
    ("forecast", "drlm"),
    ("forecast", "lstm-recent"),
    ("forecast", "lstm-time"),
)


@dataclass(frozen=True)
class Comparison:
    """A comparison is the gap between two models on one metric, with its corrected test."""

    metric: Metric
    model: str
    baseline: str
    gap: Estimate  # model less baseline; between their logarithms, for a perplexity
    reference: float  # the baseline's own value
    p_holm: float = math.nan
    tests: int = 0  # in the same correction
    withheld: str = ""  # why a significant gap has no verdict, as a clause

    @classmethod
    def between(cls, metric: Metric, pair: Pair, model: Measurement, baseline: Measurement) -> Self:
        """Compare two models with an interval, but no verdict until `corrected` gives one."""
        same_weights = ModelName(pair[0]).parent == ModelName(pair[1]).parent
        gap = difference(model, baseline, same_weights=same_weights, logs=metric.scale.relative)
        return cls(metric, *pair, gap, float(baseline.values.mean()))

    @property
    def pair(self) -> Pair:
        return self.model, self.baseline

    @property
    def gain(self) -> float:
        """Give the gap with the sign that makes a better model's positive."""
        return self.gap.value * self.metric.direction.value

    @property
    def outcome(self) -> str:
        """Give the verdict after correction."""
        if self.withheld:
            return WITHHELD
        if math.isnan(self.p_holm):
            return UNTESTED
        if self.p_holm >= ALPHA:
            return UNDETECTED
        return BETTER if self.gain > 0 else WORSE

    @property
    def significant(self) -> str:
        """Give the outcome if it is a significant difference, and else nothing."""
        return self.outcome if self.outcome in (BETTER, WORSE) else ""

    def withhold(self, reason: str) -> Self:
        """Take the verdict back."""
        return replace(self, p_holm=math.nan, withheld=reason)

    @property
    def percents(self) -> tuple[float, float, float]:
        """Give the gap and the ends of its interval, in percent of perplexity or in points."""
        value, margin = self.gap.value, self.gap.margin
        return self._percent(value), self._percent(value - margin), self._percent(value + margin)

    @property
    def differences(self) -> tuple[float, float, float]:
        """Give the same three in the metric's own unit."""
        if self.metric.scale.relative:
            value, low, high = (percent / 100 * self.reference for percent in self.percents)
            return value, low, high
        return self.gap.value, self.gap.value - self.gap.margin, self.gap.value + self.gap.margin

    @property
    def size(self) -> str:
        """Write the gap with its sign and unit, such as "-4.9%"."""
        return self.show(self.percents[0], "+")

    def show(self, percent: float, sign: str = "") -> str:
        """Write one of `percents` with its unit."""
        scale = self.metric.scale
        return f"{percent:{sign}z.{scale.gap_digits}f}{scale.gap_unit}"

    @property
    def detectable(self) -> float:
        """Give the least gap that is detectable after correction, in percent or points.

        It is infinite if it would be 100 or more.
        """
        percent = self._percent(self.gap.detectable(ALPHA / self.tests))
        return percent if percent < 100 else math.inf

    def _percent(self, gap: float) -> float:
        if self.metric.scale.relative:
            return 100 * math.expm1(min(gap, _LARGEST_LOG))
        return 100 * gap if self.metric.scale.fraction else gap


def corrected(comparisons: Sequence[Comparison]) -> list[Comparison]:
    """Give verdicts on comparisons that are asked together, by Holm's method.

    A trend is a second look at a gap whose size has been tested, so it counts as two tests.
    """
    looks = 2 if any(one.metric.scale is SLOPE for one in comparisons) else 1
    adjusted = holm([looks * one.gap.p for one in comparisons]).tolist()
    tests = looks * sum(not math.isnan(p) for p in adjusted)
    return [
        replace(one, p_holm=p, tests=tests) for one, p in zip(comparisons, adjusted, strict=True)
    ]


def compared_pairs(
    models: Collection[str], baseline: str, further: Iterable[Pair] = ()
) -> list[Pair]:
    """List the (model, baseline) pairs that a reader asks about, each once."""
    wanted = [(model, baseline) for model in models] + list(RIVALS)
    for model in map(ModelName, models):
        if model.update:
            wanted += [(model, model.parent), (model, FINE_TUNED)]
    pairs: list[Pair] = []
    for a, b in [*wanted, *further]:
        if a != b and a in models and b in models and not {(a, b), (b, a)} & set(pairs):
            pairs.append((a, b))
    return pairs


def compare(
    table: Mapping[Metric, Mapping[str, Measurement]],
    baseline: str,
    headlines: Sequence[Collection[Pair]],
    main: Metric,
) -> list[Comparison]:
    """Make all comparisons of measurements given by metric and model, and give verdicts.

    `headlines` lists the pairs that each headline answers, on the `main` metric. Those are
    corrected among themselves. Any other comparison is corrected over the whole table.
    """
    further = [pair for headline in headlines for pair in headline]
    found = [
        Comparison.between(metric, (a, b), measured[a], measured[b])
        for metric, measured in table.items()
        for a, b in compared_pairs(measured, baseline, further)
    ]
    verdicts = {(one.metric, one.pair): one for one in corrected(found)}
    for headline in reversed(headlines):  # a pair that two headlines share belongs to the first
        answered = [one for one in found if one.metric is main and one.pair in headline]
        verdicts |= {(main, one.pair): one for one in corrected(answered)}
    return list(verdicts.values())


def show_p(p: float) -> str:
    """Write a p-value to three places, or a dash for a test that was not made."""
    return "–" if math.isnan(p) else "<0.001" if p < 0.001 else f"{p:.3f}"
