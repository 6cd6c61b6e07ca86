"""This module puts comparisons into plain sentences."""

import math
from collections.abc import Callable, Iterable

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
from study.metrics import SLOPE


def listing(items: Iterable[str], last: str = "and") -> str:
    """Join items as in "a, b and c"."""
    *most, final = items
    return f"{', '.join(most)} {last} {final}" if most else final


def counted(number: int, noun: str) -> str:
    """Write "1 seed" or "1,000 seeds"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def amount(comparison: Comparison) -> str:
    """Write a gap with its interval, as in "7.9% lower (95% interval: 5.1% to 10.7% lower)"."""
    value, (low, high) = comparison.gap.value, comparison.told_interval
    if value == 0 and low == high:
        return "the same"
    side = "lower" if value < 0 else "higher"
    text = f"{comparison.size(abs(value))} {side}"
    if math.isnan(low):
        return text
    straddles = low < 0 < high
    first, last = (-low, high) if straddles else sorted((abs(low), abs(high)))
    start = comparison.size(first).split()[0] + " lower" * straddles  # a long unit is said once
    end = f"{comparison.size(last)} {'higher' if straddles else side}"
    return f"{text} (95% interval: {start} to {end})"


def leader(comparisons: Iterable[Comparison]) -> Comparison:
    """Pick the largest gain, preferring one that is significant, and then one that was tested."""
    return min(
        comparisons, key=lambda c: (c.outcome != BETTER, c.outcome == UNTESTED, -c.percent(c.gain))
    )


def lost_to_correction(comparison: Comparison) -> str:
    """Say, after a space, why a gap whose interval leaves out zero has no verdict of its own."""
    if comparison.outcome != UNDETECTED or not comparison.gap.p < ALPHA:
        return ""
    return f" Among {comparison.tests} comparisons, such a gap can still be chance."


def contest(
    study: Results,
    setting: str,
    comparisons: list[Comparison],
    verb: tuple[str, str],
    phrase: str,
    measure: str,
    name: Callable[[str], str] | None = None,
    reservation: str = "",
) -> str:
    """Say whether any model beats the baseline, by how much, and how sure that is.

    `verb` is a pair such as ("predicts", "predict"). `phrase` follows it, with {} for the baseline.
    """
    name, best = name or study.title, leader(comparisons)
    rest, size = phrase.format(name(best.baseline)), f"{measure} is {amount(best)}"
    if best.outcome == BETTER:
        tied = _ties(study, setting, best, comparisons)
        return f"{name(best.model)} {verb[0]} {rest}: its {size}{reservation}.{tied}"
    opening = f"No model was shown to {verb[1]} {rest}."
    if best.outcome == UNTESTED:
        opening = f"Whether a model {verb[0]} {rest} cannot be tested: {why_untested(best)}."
    rival = f"The best rival is {name(best.model)}, whose {size}."
    return f"{opening} {rival}{lost_to_correction(best)}"


def named(study: Results, comparisons: list[Comparison]) -> str:
    """List the models with their signed gaps."""
    return listing(f"{study.title(c.model)} ({c.size(c.gap.value, '+')})" for c in comparisons)


def power_statement(comparisons: list[Comparison]) -> str:
    """Say how large a difference comparisons of one metric with one baseline could have missed."""
    if not (gaps := [c.detectable for c in comparisons if c.gap.error]):
        return "the scores are identical"
    if math.isinf(max(gaps)):
        return "this study is too small to detect even a large difference reliably"
    return (
        f"this study reliably detects only differences of {comparisons[0].size(max(gaps))} or more"
    )


def why_untested(comparison: Comparison) -> str:
    """Name the source of noise that a comparison could not estimate."""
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


def _ties(study: Results, setting: str, best: Comparison, comparisons: list[Comparison]) -> str:
    """Name the other winners that the best was not shown to beat, in a sentence after a space."""
    others = [c for c in comparisons if c.outcome == BETTER and c is not best]
    measured = study.measure(setting, best.metric)
    close = [c.model for c in others if not gap_between(measured, best.model, c.model).p < ALPHA]
    if not close:
        return ""
    names, baseline = listing(map(study.title, close)), study.title(best.baseline)
    also = "also beat" if close[1:] else "also beats"
    return f" {names} {also} {baseline}, and cannot be told apart from {study.title(best.model)}."
