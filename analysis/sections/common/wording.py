"""This module puts comparisons into plain sentences."""

import math
from collections.abc import Callable, Iterable

from analysis.results import Results
from analysis.statistics.comparisons import (
    BETTER,
    UNDETECTED,
    UNTESTED,
    WITHHELD,
    WORSE,
    Comparison,
)
from analysis.statistics.inference import ALPHA
from corpora.options import parse_period
from study.metrics import SLOPE, Metric

_MONTHS, _MOST_MONTHS = {"month": 1, "quarter": 3, "year": 12}, 48


def paragraph(*sentences: str) -> str:
    """Join sentences, leaving out empty ones and repeats."""
    return " ".join(sentence for sentence in dict.fromkeys(sentences) if sentence)


def listing(items: Iterable[str], last: str = "and") -> str:
    """Join items as in "a, b and c"."""
    *most, final = items
    return f"{', '.join(most)} {last} {final}" if most else final


def counted(number: int, noun: str) -> str:
    """Write "1 seed" or "1,000 seeds"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def period_name(study: Results) -> str:
    """Name the length of a period so that it can follow "every", as "year" or "5 years"."""
    return str(study.corpus["period"])


def span(study: Results, periods: int) -> str:
    """Write the length of some periods in the calendar's units, as "1 year" or "3 months"."""
    unit, count = parse_period(period_name(study))
    return counted(periods * count, unit)


def months(study: Results, periods: int) -> str:
    """Write an interval as a plan would: in months up to four years, so "12 months"."""
    unit, count = parse_period(period_name(study))
    length = periods * count * _MONTHS.get(unit, 0)
    return counted(length, "month") if 0 < length <= _MOST_MONTHS else span(study, periods)


def score_name(metric: Metric) -> str:
    """Name a metric in a sentence."""
    return {"micro_ppl": "perplexity", "top1": "accuracy"}.get(metric.name, metric.title)


def amount(comparison: Comparison) -> str:
    """Write a gap with its interval, as in "7.9% lower (95% interval: 5.1% to 10.7% lower)"."""
    value, low, high = comparison.percents
    if value == 0 and low == high:
        return "the same"
    side = "lower" if value < 0 else "higher"
    text = f"{comparison.show(abs(value))} {side}"
    if math.isnan(low):
        return text

    def briefly(percent: float) -> str:
        return comparison.show(percent).split()[0]  # a long unit is said only at the end

    if low < 0 < high:
        return f"{text} (95% interval: {briefly(-low)} lower to {comparison.show(high)} higher)"
    least, most = sorted((abs(low), abs(high)))
    return f"{text} (95% interval: {briefly(least)} to {comparison.show(most)} {side})"


def amount_than(comparison: Comparison) -> str:
    """Write a gap that leads on to its baseline: "5.0% lower (...) than", or "the same as"."""
    text = amount(comparison)
    return f"{text} as" if text == "the same" else f"{text} than"


def leader(comparisons: Iterable[Comparison]) -> Comparison:
    """Pick the largest gain, preferring one that is significant, and then one that was tested."""
    return min(comparisons, key=lambda c: (c.outcome != BETTER, c.outcome == UNTESTED, -c.gain))


def why_not_shown(comparison: Comparison) -> str:
    """Say why a gap has no verdict although its interval leaves out zero, if that is so."""
    if comparison.withheld:
        return f"But {comparison.withheld}."
    if comparison.outcome == UNDETECTED and comparison.gap.p < ALPHA:
        return f"Among {comparison.tests} comparisons, such a gap can still be chance."
    return ""


def contest(
    study: Results,
    setting: str,
    comparisons: list[Comparison],
    verb: tuple[str, str],
    phrase: str,
    measure: str,
    name: Callable[[str], str] | None = None,
) -> str:
    """Say whether any model beats the baseline, by how much, and how sure that is.

    `verb` is a pair such as ("predicts", "predict"). `phrase` follows it, with {} for the baseline.
    """
    name, best = name or study.title, leader(comparisons)
    rest, size = phrase.format(name(best.baseline)), f"{measure} is {amount(best)}"
    if best.outcome == BETTER:
        claim = f"{name(best.model)} {verb[0]} {rest}: its {size}."
        return paragraph(claim, _ties(study, setting, best, comparisons))
    opening = f"No model was shown to {verb[1]} {rest}."
    if best.outcome == UNTESTED:
        opening = f"Whether a model {verb[0]} {rest} cannot be tested: {best.gap.untestable}."
    rival = f"The best rival is {name(best.model)}, whose {size}."
    return paragraph(opening, rival, why_not_shown(best))


def named(study: Results, comparisons: list[Comparison]) -> str:
    """List the models with their signed gaps."""
    return listing(f"{study.title(c.model)} ({c.size})" for c in comparisons)


def power_statement(comparisons: list[Comparison]) -> str:
    """Say how large a difference comparisons of one metric with one baseline could have missed."""
    if not (gaps := [c.detectable for c in comparisons if c.gap.error]):
        return "the scores are identical"
    if math.isinf(max(gaps)):
        return "this study is too small to detect even a large difference reliably"
    return (
        f"this study reliably detects only differences of {comparisons[0].show(max(gaps))} or more"
    )


def verdict(comparison: Comparison) -> str:
    """Say what one comparison shows."""
    if comparison.outcome == WITHHELD:
        return f"{WITHHELD}, as {comparison.withheld}"
    if comparison.outcome == UNTESTED:
        return f"{UNTESTED}: {comparison.gap.untestable}"
    if comparison.outcome == UNDETECTED:
        when = " after correction" if comparison.gap.p < ALPHA else ""
        return f"{UNDETECTED}{when}; {power_statement([comparison])}"
    if comparison.metric.scale is SLOPE:
        return f"{'gains' if comparison.outcome == BETTER else 'loses'} ground with distance"
    return comparison.outcome


def verdicts(study: Results, comparisons: list[Comparison]) -> list[str]:
    """Write a sentence for each outcome of comparisons that share a baseline."""
    sentences = []
    for outcome in (BETTER, WORSE, WITHHELD, UNDETECTED, UNTESTED):
        if not (group := [c for c in comparisons if c.outcome == outcome]):
            continue
        baseline, names = study.title(group[0].baseline), named(study, group)
        if outcome == WITHHELD:
            sentences += [f"{named(study, [c])} against {baseline} is {verdict(c)}." for c in group]
        elif outcome == UNTESTED:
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
    """Name the other winners that the best was not shown to beat."""
    others = [c.model for c in comparisons if c.outcome == BETTER and c is not best]
    close = [m for m in others if not study.beats(setting, best.metric, best.model, m)]
    if not close:
        return ""
    names, baseline = listing(map(study.title, close)), study.title(best.baseline)
    also = "also beat" if close[1:] else "also beats"
    return f"{names} {also} {baseline}, and cannot be told apart from {study.title(best.model)}."
