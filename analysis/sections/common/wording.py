"""This module puts comparisons into sentences."""

import math
from collections.abc import Iterable

from analysis.results import Results
from analysis.statistics.comparisons import BETTER, UNDETECTED, UNTESTED, WORSE, Comparison
from analysis.statistics.inference import ALPHA
from analysis.statistics.metrics import MACRO, METRICS, MICRO, SLOPE

SUBWORDS = (
    "With subwords, perplexity is per word and every rare word must be spelt out. It cannot be "
    "compared with that of a closed vocabulary, which only has to predict <unk>."
)
_ON_KNOWN_WORDS = {
    BETTER: "the gain holds for {}",
    "": "the gain is not confirmed for {}, so it may come from expecting more unknown words",
    WORSE: "the gain becomes a loss for {}: it comes from expecting more unknown words",
}


def listing(items: Iterable[str], last: str = "and") -> str:
    *most, final = items
    return f"{', '.join(most)} {last} {final}" if most else final


def power_statement(comparisons: list[Comparison]) -> str:
    """Say what comparisons of one metric with one baseline had the power to find."""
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


def verdict(comparison: Comparison) -> str:
    """Say what one comparison shows."""
    if comparison.outcome == UNTESTED:
        if comparison.gap.one_seed:
            return f"{UNTESTED}: with one seed, seed noise is unknown"
        return f"{UNTESTED}: with one cluster of documents, their noise is unknown"
    if comparison.outcome == UNDETECTED:
        when = " after correction" if comparison.gap.p < ALPHA else ""
        return f"{UNDETECTED}{when}; {power_statement([comparison])}"
    if comparison.metric.scale is SLOPE:
        return f"{'gains' if comparison.outcome == BETTER else 'loses'} ground with distance"
    return comparison.outcome


def on_known_words(study: Results, setting: str, comparison: Comparison) -> Comparison | None:
    known = study.compared(setting, METRICS[f"{comparison.metric.name}_known"])
    return known.get((comparison.model, comparison.baseline))


def _named(study: Results, comparisons: list[Comparison]) -> str:
    return listing(f"{study.title(c.model)} ({c.size(c.gap.value, '+')})" for c in comparisons)


def verdicts(study: Results, comparisons: list[Comparison]) -> list[str]:
    """Write a sentence for each outcome of comparisons that share a baseline."""
    sentences = []
    for outcome in (BETTER, WORSE, UNDETECTED, UNTESTED):
        if not (group := [c for c in comparisons if c.outcome == outcome]):
            continue
        baseline = study.title(group[0].baseline)
        names = _named(study, group)
        if outcome == UNTESTED:
            sentences.append(f"For {names} against {baseline} there is {verdict(group[0])}.")
        elif outcome == UNDETECTED:
            power = power_statement(group)
            sentences.append(f"No difference from {baseline} was detected for {names}; {power}.")
            if close := [study.title(c.model) for c in group if c.gap.p < ALPHA]:
                sentences.append(f"{listing(close)} would differ but for Holm's correction.")
        else:
            sentences.append(f"{names} {'are' if group[1:] else 'is'} {outcome} than {baseline}.")
    return sentences


def perplexity_verdicts(study: Results, setting: str, micro: list[Comparison]) -> list[str]:
    """Give verdicts on micro perplexity, then the differences that only macro shows."""
    macro = study.compared(setting, MACRO)
    differing = [
        other
        for c in micro
        if (other := macro.get((c.model, c.baseline)))
        and other.significant not in ("", c.significant)
    ]
    sentences = _checked_verdicts(study, setting, micro)
    if differing:
        first, *rest = _checked_verdicts(study, setting, differing)
        sentences += [f"If all periods weigh the same (macro perplexity), {first}", *rest]
    return sentences


def _checked_verdicts(study: Results, setting: str, comparisons: list[Comparison]) -> list[str]:
    """Give verdicts on perplexity, and say whether each gain holds on known words."""
    sentences = verdicts(study, comparisons)
    gains = [c for c in comparisons if c.outcome == BETTER]
    # Without unknown words, as with subwords, the check would only repeat the same test.
    if not gains or not any(study.corpus["settings"][setting]["unknown_rate"]):
        return sentences
    checks = [known for c in gains if (known := on_known_words(study, setting, c))]
    for outcome, sentence in _ON_KNOWN_WORDS.items():
        if group := [c for c in checks if c.significant == outcome]:
            sentences.append(f"On known words alone {sentence.format(_named(study, group))}.")
    return sentences


def pair_verdicts(study: Results, setting: str, pairs: Iterable[tuple[str, str]]) -> list[str]:
    """Give the verdicts on those pairs of models that were compared, either way round."""
    compared = study.compared(setting, MICRO)
    found = filter(None, (compared.get(pair) or compared.get(pair[::-1]) for pair in pairs))
    return [sentence for c in found for sentence in perplexity_verdicts(study, setting, [c])]


def setting_verdicts(study: Results, setting: str) -> list[str]:
    levels = study.levels.get((setting, MICRO.name), {})
    if not (trained := [model for model in study.trained if model in levels]):
        return []
    best = min(trained, key=lambda model: levels[model].mean)
    anchor = study.baseline if study.baseline in levels else best
    unigram = study.corpus["settings"][setting]["unigram_perplexity"]
    return [
        f"In the {setting} setting {study.title(anchor)} reaches a perplexity of "
        f"{levels[anchor].mean:.1f}, where word frequencies alone give {unigram:.1f}.",
        *perplexity_verdicts(study, setting, study.against_baseline(setting, MICRO)),
    ]
