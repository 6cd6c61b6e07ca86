"""This module puts comparisons into plain sentences."""

import math
from collections.abc import Iterable

from analysis.results import Results
from analysis.statistics.comparisons import (
    BETTER,
    UNDETECTED,
    UNTESTED,
    WORSE,
    Comparison,
    gap_between,
)
from analysis.statistics.inference import ALPHA
from analysis.statistics.metrics import SLOPE


def listing(items: Iterable[str], last: str = "and") -> str:
    *most, final = items
    return f"{', '.join(most)} {last} {final}" if most else final


def counted(number: int, noun: str) -> str:
    """Write "1 seed" or "1,000 seeds"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def amount(comparison: Comparison) -> str:
    """Write a gap with its interval, as in "7.9% lower (95% interval: 5.1% to 10.7% lower)"."""

    def size(gap: float) -> str:
        return comparison.size(abs(gap))

    def side(gap: float) -> str:
        return "lower" if gap < 0 else "higher"

    value, (low, high) = comparison.gap.value, comparison.interval
    if value == 0 and low == high:
        return "the same"
    text = f"{size(value)} {side(value)}"
    if math.isnan(low):
        return text
    if side(low) != side(high):
        return f"{text} (95% interval: {size(low)} lower to {size(high)} higher)"
    near, far = sorted((low, high), key=abs)
    return f"{text} (95% interval: {size(near)} to {size(far)} {side(value)})"


def named(study: Results, comparisons: list[Comparison]) -> str:
    """List the models with their signed gaps."""
    return listing(f"{study.title(c.model)} ({c.size(c.gap.value, '+')})" for c in comparisons)


def power_statement(comparisons: list[Comparison]) -> str:
    """Say how large a difference comparisons of one metric with one baseline could have missed."""
    if not (gaps := [c.detectable for c in comparisons if c.gap.error]):
        return "the scores are identical"
    if math.isinf(max(gaps)):
        return "the study is too small to rule out even a large one"
    return f"a true difference of up to {comparisons[0].size(max(gaps))} could have been missed"


def why_untested(comparison: Comparison) -> str:
    if comparison.gap.one_seed:
        return "with one seed, seed noise is unknown"
    return "with one source of test text, its noise is unknown"


def verdict(comparison: Comparison) -> str:
    """Say what one comparison shows."""
    if comparison.outcome == UNTESTED:
        return f"{UNTESTED}: {why_untested(comparison)}"
    if comparison.outcome == UNDETECTED:
        when = " after correction" if comparison.gap.p < ALPHA else ""
        return f"{UNDETECTED}{when}; {power_statement([comparison])}"
    if comparison.metric.scale is SLOPE:
        return f"{'gains' if comparison.outcome == BETTER else 'loses'} ground with distance"
    return comparison.outcome


def verdicts(study: Results, comparisons: list[Comparison]) -> list[str]:
    """Write a sentence for each outcome of comparisons that share a baseline."""
    sentences = []
    for outcome in (BETTER, WORSE, UNDETECTED, UNTESTED):
        if not (group := [c for c in comparisons if c.outcome == outcome]):
            continue
        baseline, names = study.title(group[0].baseline), named(study, group)
        if outcome == UNTESTED:
            sentences.append(f"For {names} against {baseline} there is {verdict(group[0])}.")
        elif outcome == UNDETECTED:
            power = power_statement(group)
            sentences.append(f"No difference from {baseline} was detected for {names}; {power}.")
            if close := [study.title(c.model) for c in group if c.gap.p < ALPHA]:
                sentences.append(
                    f"{listing(close)} would differ but for the correction for many comparisons."
                )
        else:
            sentences.append(f"{names} {'are' if group[1:] else 'is'} {outcome} than {baseline}.")
    return sentences


def ties(study: Results, setting: str, winners: list[Comparison]) -> str:
    """Name the winners that the first was not shown to beat, in a sentence after a space."""
    best, *others = winners
    measured = study.scores(setting, best.metric).measure(best.metric)
    close = [c.model for c in others if not gap_between(measured, best.model, c.model).p < ALPHA]
    if not close:
        return ""
    names, baseline = listing(map(study.title, close)), study.title(best.baseline)
    also = "also beat" if close[1:] else "also beats"
    return f" {names} {also} {baseline}, and cannot be told apart from {study.title(best.model)}."
