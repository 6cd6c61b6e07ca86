"""This module chooses which models are compared, and gives verdicts after Holm's correction."""

import math
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Self

from scipy.special import exprel

from analysis.statistics.inference import ALPHA, Estimate, difference, holm
from analysis.statistics.sampling import Measurement
from study.metrics import METRICS, Metric
from study.view import RECURSIVE, ModelName

BETTER, WORSE, UNDETECTED, UNTESTED = "better", "worse", "no difference detected", "no verdict"
BASELINE = ModelName("lstm")  # the default, which ignores dates
FINE_TUNED = BASELINE.updated_by(RECURSIVE)  # the control for every other way to update a model
MANYFOLD = 2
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
    gap: Estimate  # model less baseline
    reference: float  # the baseline's own value
    p_holm: float
    tests: int  # in the same correction
    log_gap: Estimate | None = field(default=None, kw_only=True)  # between log perplexities

    @property
    def gain(self) -> float:
        """Give the gap with the sign that makes a better model's positive."""
        return self.gap.value * self.metric.direction.value

    @property
    def outcome(self) -> str:
        """Give the verdict after correction."""
        if math.isnan(self.p_holm):
            return UNTESTED
        if self.p_holm >= ALPHA:
            return UNDETECTED
        return BETTER if self.gain > 0 else WORSE

    @property
    def significant(self) -> str:
        """Give the outcome if it is a significant difference, and else nothing."""
        return self.outcome if self.outcome in (BETTER, WORSE) else ""

    @property
    def interval(self) -> tuple[float, float]:
        return self.gap.value - self.gap.margin, self.gap.value + self.gap.margin

    @property
    def told_interval(self) -> tuple[float, float]:
        """Give the interval that `percent` and `size` tell a reader.

        Dividing a gap's interval by the baseline takes the baseline as exact. That fails for a
        manyfold gap, which could then seem more than 100% lower, so the ratio's interval is used.
        """
        if self.log_gap is None:
            return self.interval
        ratio = 1 + self.gap.value / self.reference
        if 1 / MANYFOLD < ratio < MANYFOLD and self.interval[0] > -self.reference:
            return self.interval
        factor = math.exp(self.log_gap.margin)
        return self.reference * (ratio / factor - 1), self.reference * (ratio * factor - 1)

    @property
    def percents(self) -> list[float]:
        """Give the gap and the ends of its interval, each as `percent` expresses it."""
        return [self.percent(gap) for gap in (self.gap.value, *self.told_interval)]

    def size(self, gap: float, sign: str = "") -> str:
        """Write a gap in a reader's units, such as percent of perplexity or points of a score."""
        scale = self.metric.scale
        return f"{self.percent(gap):{sign}z.{scale.gap_digits}f}{scale.gap_unit}"

    def percent(self, gap: float) -> float:
        """Express a gap in percent of the baseline's perplexity, or in points of a score."""
        if self.metric.scale.relative:
            return 100 * gap / self.reference
        return 100 * gap if self.metric.scale.fraction else gap

    @property
    def detectable(self) -> float:
        """Give the least gap detectable after correction, or infinity if none is possible."""
        gap = self.gap.detectable(ALPHA / self.tests)
        return gap if self.percent(gap) < 100 else math.inf


@dataclass(frozen=True)
class Ratio(Comparison):
    """This compares perplexities by their logarithms, which suits a manyfold difference."""

    in_nats: Estimate

    @classmethod
    def of(cls, losses: Comparison) -> Self:
        """Turn a comparison of losses into one of perplexities, with the same p-value."""
        gap = losses.gap
        stretch = float(exprel(gap.value))
        relative = replace(gap, value=stretch * gap.value, error=stretch * gap.error)
        return cls(**vars(replace(losses, gap=relative, reference=1.0)), in_nats=gap)

    @property
    def interval(self) -> tuple[float, float]:
        value, margin = self.in_nats.value, self.in_nats.margin
        return math.expm1(value - margin), math.expm1(value + margin)


def compared_pairs(
    models: Collection[str], baseline: str, further: Iterable[tuple[str, str]] = ()
) -> list[tuple[str, str]]:
    """List the (model, baseline) pairs that a reader asks about, each once."""
    wanted = [(model, baseline) for model in models] + [*RIVALS, *further]
    for model in map(ModelName, models):
        if model.update:
            wanted += [(model, model.parent), (model, FINE_TUNED)]
    pairs: list[tuple[str, str]] = []
    for a, b in wanted:
        if a != b and a in models and b in models and not {(a, b), (b, a)} & set(pairs):
            pairs.append((a, b))
    return pairs


def gap_between(measured: Mapping[str, Measurement], model: str, baseline: str) -> Estimate:
    """Estimate model less baseline, paired by seed if one is an update of the other."""
    same_weights = ModelName(model).parent == ModelName(baseline).parent
    return difference(measured[model], measured[baseline], same_weights=same_weights)


def untested(
    metric: Metric, measured: Mapping[str, Measurement], model: str, baseline: str
) -> Comparison:
    """Compare two models with an interval, but no verdict."""
    gap, log_gap = gap_between(measured, model, baseline), None
    if metric.scale.relative:
        logs = {name: measured[name].logarithm() for name in (model, baseline)}
        log_gap = gap_between(logs, model, baseline)
    reference = float(measured[baseline].values.mean())
    return Comparison(metric, model, baseline, gap, reference, math.nan, 0, log_gap=log_gap)


def compare(
    table: Mapping[str, Mapping[str, Measurement]],
    baseline: str,
    further: Collection[tuple[str, str]] = (),
) -> list[Comparison]:
    """Make and jointly correct all comparisons of measurements given by metric and model."""
    found = [
        untested(METRICS[name], measured, a, b)
        for name, measured in table.items()
        for a, b in compared_pairs(measured, baseline, further)
    ]
    adjusted = holm([one.gap.p for one in found]).tolist()
    tests = sum(not math.isnan(p) for p in adjusted)
    return [replace(one, p_holm=p, tests=tests) for one, p in zip(found, adjusted, strict=True)]


def show_p(p: float) -> str:
    """Write a p-value to three places, or a dash for a test that was not made."""
    return "–" if math.isnan(p) else "<0.001" if p < 0.001 else f"{p:.3f}"
