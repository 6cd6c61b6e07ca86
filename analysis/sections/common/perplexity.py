"""This module words results on perplexity, and says what a gain may be credited to."""

from collections.abc import Callable, Iterable

from analysis.results import Results
from analysis.sections.common.leaks import caution, sides_of
from analysis.sections.common.names import TEST_TEXT
from analysis.sections.common.wording import amount, contest, leader, listing, paragraph, verdicts
from analysis.sections.section import Answer, Headline
from analysis.statistics.comparisons import BARE_DATE, BASELINE, BETTER, RIVALS, Comparison, Pair
from study.metrics import MACRO, MICRO
from study.view import NGRAM


def winners(study: Results, setting: str) -> list[Comparison]:
    """List the trained models that beat the baseline, the best first."""
    return [c for c in study.against_baseline(setting, MICRO) if c.outcome == BETTER]


def credit_to_time(study: Results, setting: str, gain: Comparison) -> str:
    """Say that a gain need not come from time, if the two networks differ in more than that."""
    networks, title = study.networks[setting], study.title(gain.model)
    if gain.outcome != BETTER or not study.dated or not (network := networks.get(gain.model)):
        return ""
    if not network.models_time:
        return f"{title} ignores dates, so its gain does not come from modelling time."
    if network.is_like(networks.get(gain.baseline)):
        return ""
    text = f"{title} differs from {study.title(gain.baseline)} in more than time"
    other = study.counterparts[setting].get(gain.model, "")
    if gap := study.compared(setting, gain.metric).get((gain.model, other)):
        return f"{text}; against {study.title(other)} it is {amount(gap)}: {gap.outcome}."
    return f"{text}."


def share_of_the_date(study: Results, setting: str, gain: Comparison) -> str:
    """Say how much of a gain over the LSTM comes from merely being told the date."""
    compared = study.compared(setting, MICRO)
    bare, beyond = compared.get((BARE_DATE, BASELINE)), compared.get((gain.model, BARE_DATE))
    if gain.outcome != BETTER or gain.baseline != BASELINE or not bare or not beyond:
        return ""
    title, share = study.title(gain.model), bare.gap.value / gain.gap.value
    part = "none" if share <= 0 else "all" if share >= 1 else f"about {share:.0%}"
    rest = f"{title} was not shown to add to it"
    if beyond.outcome == BETTER:
        rest = f"{title} adds to it"
    return (
        f"The bare date gives {part} of that gain ({study.title(BARE_DATE)}: {bare.size}), and "
        f"{rest}: its perplexity is {amount(beyond)}."
    )


def _unlearnt(study: Results, setting: str, comparison: Comparison) -> str:
    """Name the sides of a comparison that do not beat counting words, or else n-grams."""
    weak = [model for model in comparison.pair if not study.beats_counting(setting, model)]
    floor = "word frequencies alone"
    if not weak and (weak := study.weaker_than_floor(setting, MICRO, comparison.pair)):
        level = study.levels[setting, MICRO.name][NGRAM].mean
        floor = f"counting n-grams, whose perplexity is {level:.1f}"
    if not weak:
        return ""
    verb = "predict" if weak[1:] else "predicts"
    return f"{listing(map(study.title, weak))} {verb} no better than {floor}."


def best_model(study: Results, setting: str, name: Callable[[str], str] | None = None) -> Headline:
    """Say which trained model predicts best, by how much, and how sure that is."""
    name, text = name or study.title, TEST_TEXT[setting]
    if comparisons := study.against_baseline(setting, MICRO):
        best = leader(comparisons)
        wording = ("predicts", "predict"), text + " better than {}", "perplexity"
        sentence = paragraph(
            _unlearnt(study, setting, best),
            contest(study, setting, comparisons, *wording, name),
            share_of_the_date(study, setting, best),
            credit_to_time(study, setting, best),
            _one_period(study, setting, best),
            caution(study, setting, sides_of(comparisons)),
        )
        return [Answer.of("future" if setting == "prediction" else "within", best, sentence)]
    levels = study.levels.get((setting, MICRO.name), {})
    if not (trained := [model for model in study.trained or study.counting if model in levels]):
        return f"No model has been scored on {text} yet."
    lowest = min(trained, key=lambda model: levels[model].mean)
    level, baseline = levels[lowest], study.title(study.baseline)
    interval = f" (95% interval: {level.low:.1f} to {level.high:.1f})" if level.low > 0 else ""
    return paragraph(
        f"{name(lowest)} reaches a perplexity of {level.mean:.1f}{interval} on {text}.",
        f"There is no comparison with the baseline, {baseline}." if study.trained else "",
        caution(study, setting, [lowest]),
    )


def _one_period(study: Results, setting: str, gain: Comparison) -> str:
    periods = study.tested_periods(setting)
    if gain.outcome != BETTER or not study.dated or len(periods) > 1:
        return ""
    return f"That holds for {study.period(periods[0])}, the only test period."


def perplexity_verdicts(study: Results, setting: str, micro: list[Comparison]) -> list[str]:
    """Give verdicts on comparisons that share a baseline, and any warning about pretraining."""
    return [*_micro_and_macro(study, setting, micro), caution(study, setting, sides_of(micro))]


def _micro_and_macro(study: Results, setting: str, micro: list[Comparison]) -> list[str]:
    """Give verdicts on micro perplexity, then the differences that only macro shows."""
    macro = study.compared(setting, MACRO)
    differing = [
        other
        for c in micro
        if (other := macro.get(c.pair)) and other.significant not in ("", c.significant)
    ]
    return verdicts(study, micro) + [
        f"If all periods weigh the same (macro perplexity), {sentence}"
        for sentence in verdicts(study, differing)
    ]


def pair_verdicts(study: Results, setting: str, pairs: Iterable[Pair]) -> list[str]:
    """Give the verdicts on those pairs of models that were compared, either way round."""
    compared = study.compared(setting, MICRO)
    found = [c for pair in pairs if (c := compared.get(pair) or compared.get(pair[::-1]))]
    sentences = [sentence for c in found for sentence in _micro_and_macro(study, setting, [c])]
    return [*sentences, caution(study, setting, sides_of(found))]


def setting_findings(study: Results, setting: str) -> list[tuple[str, list[str]]]:
    """Give the verdicts on every trained model in one setting, under headings."""
    levels, scale = study.levels.get((setting, MICRO.name), {}), []
    if study.baseline in levels:
        unigram = study.corpus["settings"][setting]["unigram_perplexity"]
        scale = [
            f"{study.title(study.baseline)} reaches a perplexity of "
            f"{levels[study.baseline].mean:.1f}, where word frequencies alone give {unigram:.1f}."
        ]
    each = perplexity_verdicts(study, setting, study.against_baseline(setting, MICRO))
    rivals = [pair for pair in RIVALS if not {study.baseline, BARE_DATE} & set(pair)]
    findings = [
        ("Every model", scale + each),
        ("Close rivals", pair_verdicts(study, setting, rivals)),
    ]
    if study.baseline != BARE_DATE:
        compared = study.compared(setting, MICRO)
        beyond = [compared[m, BARE_DATE] for m in study.trained if (m, BARE_DATE) in compared]
        findings.append(("Beyond the bare date", perplexity_verdicts(study, setting, beyond)))
    return findings
