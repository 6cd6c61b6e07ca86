"""Which models are compared, and what each comparison shows after Holm's correction."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from analysis.statistics.inference import ALPHA, Estimate, difference, holm
from analysis.statistics.metrics import METRICS, Metric
from analysis.statistics.sampling import Measurement
from study.folder import parent_model

BETTER, WORSE, UNDETECTED, UNTESTED = "better", "worse", "no difference detected", "no verdict"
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
    metric: Metric
    model: str
    baseline: str
    gap: Estimate  # model less baseline
    reference: float  # the baseline's own value
    p_holm: float
    tests: int  # in the same correction

    @property
    def outcome(self) -> str:
        if math.isnan(self.p_holm):
            return UNTESTED
        if self.p_holm >= ALPHA:
            return UNDETECTED
        return BETTER if (self.gap.value > 0) == self.metric.is_score else WORSE

    @property
    def tone(self) -> str:
        """The outcome if it is a difference, and else nothing."""
        return self.outcome if self.outcome in (BETTER, WORSE) else ""

    @property
    def ends(self) -> tuple[float, float]:
        """Of the gap's 95% interval."""
        return self.gap.value - self.gap.margin, self.gap.value + self.gap.margin

    def size(self, gap: float, sign: str = "") -> str:
        """A gap in a reader's units: percent of the baseline's perplexity, or points of a score."""
        if self.metric.is_score:
            return f"{self.percent(gap):{sign}z.1f} points"
        if self.metric.family == "trend":
            return f"{self.percent(gap):{sign}z.2f}% a timestep"
        return f"{self.percent(gap):{sign}z.1f}%"

    def percent(self, gap: float) -> float:
        if self.metric.family == "trend":
            return gap
        return 100 * gap / (1 if self.metric.is_score else self.reference)

    @property
    def detectable(self) -> float:
        """At the strictest step of the correction; infinite if no possible gain is that large."""
        gap = self.gap.detectable(ALPHA / self.tests)
        return gap if self.percent(gap) < 100 else math.inf

    @property
    def verdict(self) -> str:
        if self.outcome == UNTESTED:
            if self.gap.one_seed:
                return f"{UNTESTED}: with one seed, seed noise is unknown"
            return f"{UNTESTED}: with one cluster of documents, their noise is unknown"
        if self.outcome == UNDETECTED:
            when = " after correction" if self.gap.p < ALPHA else ""
            return f"{UNDETECTED}{when}; {could_have_seen([self])}"
        if self.metric.family == "trend":
            return f"{'gains' if self.outcome == BETTER else 'loses'} ground with distance"
        return self.outcome


def could_have_seen(comparisons: list[Comparison]) -> str:
    """What comparisons of one metric with one baseline had the power to find."""
    gaps = sorted(c.detectable for c in comparisons if c.gap.error)
    if not gaps:
        return "the scores are identical"
    if math.isinf(gaps[0]):
        return "this study is too small to have seen any"
    least, most = (comparisons[0].size(gap) for gap in (gaps[0], gaps[-1]))
    if math.isinf(gaps[-1]):
        return f"this study could have seen {least} at best"
    span = most if least == most else f"{least.split()[0]} to {most}"
    return f"this study could have seen {span}"


def questions(models: Collection[str], baseline: str) -> list[tuple[str, str]]:
    """The (model, baseline) pairs that a reader asks about, each once."""
    wanted = [(model, baseline) for model in models] + list(RIVALS)
    for model in models:
        if parent_model(model) != model:
            wanted += [(model, parent_model(model)), (model, "lstm-f")]
    pairs: list[tuple[str, str]] = []
    for a, b in wanted:
        if a != b and a in models and b in models and not {(a, b), (b, a)} & set(pairs):
            pairs.append((a, b))
    return pairs


def gap_between(measured: Mapping[str, Measurement], model: str, baseline: str) -> Estimate:
    same_weights = parent_model(model) == parent_model(baseline)
    return difference(measured[model], measured[baseline], same_weights=same_weights)


def compare(table: Mapping[str, Mapping[str, Measurement]], baseline: str) -> list[Comparison]:
    """All comparisons of one table, given by metric and model, corrected together."""
    found = [
        (METRICS[name], a, b, gap_between(measured, a, b), float(measured[b].values.mean()))
        for name, measured in table.items()
        for a, b in questions(measured, baseline)
    ]
    adjusted = holm([gap.p for *_, gap, _ in found]).tolist()
    tests = sum(not math.isnan(p) for p in adjusted)
    return [Comparison(*entry, p, tests) for entry, p in zip(found, adjusted, strict=True)]


def show_p(p: float) -> str:
    return "–" if math.isnan(p) else "<0.001" if p < 0.001 else f"{p:.3f}"
