"""This module words results on perplexity, checked against macro perplexity and known words."""

from collections.abc import Callable, Iterable

from analysis.results import Results
from analysis.sections.common.leaks import as_sentences, caution, sides_of
from analysis.sections.common.names import TEST_TEXT
from analysis.sections.common.wording import amount, contest, leader, named, verdicts
from analysis.statistics.comparisons import BETTER, RIVALS, WORSE, Comparison
from study.metrics import MACRO, METRICS, MICRO

SUBWORDS = (
    "With subwords, perplexity is per word and every rare word must be spelt out. It cannot be "
    "compared with that of a closed vocabulary, which only has to predict <unk>."
)
ON_KNOWN_WORDS = {
    BETTER: "the gain holds for {}",
    "": "the gain is not confirmed for {}, so it may come from expecting more unknown words",
    WORSE: "the gain becomes a loss for {}: it comes from expecting more unknown words",
}


def winners(study: Results, setting: str) -> list[Comparison]:
    """List the trained models that beat the baseline, on micro perplexity or else on macro."""
    for metric in (MICRO, MACRO):
        if found := [c for c in study.against_baseline(setting, metric) if c.outcome == BETTER]:
            return found
    return []


def on_known_words(study: Results, setting: str, comparison: Comparison) -> Comparison | None:
    """Find the same comparison over known words, unless no word is unknown."""
    if not any(study.corpus["settings"][setting]["unknown_rate"]):
        return None
    known = study.compared(setting, METRICS[f"{comparison.metric.name}_known"])
    return known.get((comparison.model, comparison.baseline))


def reservation(study: Results, setting: str, gain: Comparison) -> str:
    """Word the clauses that qualify a gain, if it needs any."""
    known = on_known_words(study, setting, gain)
    clauses = ", but only if all periods weigh the same" * (gain.metric is MACRO)
    doubted = known is not None and known.outcome != BETTER
    return clauses + ", though known words alone do not confirm it" * doubted


def credit_to_time(study: Results, setting: str, comparisons: list[Comparison]) -> str:
    """Say, after a space, that the best gain need not come from time, if its network differs."""
    gain = leader(comparisons)
    networks, title = study.networks[setting], study.title(gain.model)
    if gain.outcome != BETTER or not study.dated or not (network := networks.get(gain.model)):
        return ""
    if not network.models_time:
        return f" {title} ignores dates, so its gain does not come from modelling time."
    if network.is_like(networks.get(gain.baseline)):
        return ""
    text = f" {title} differs from {study.title(gain.baseline)} in more than time"
    other = study.counterparts[setting].get(gain.model, "")
    if gap := study.compared(setting, gain.metric).get((gain.model, other)):
        text += f"; against {study.title(other)} it is {amount(gap)}: {gap.outcome}"
    return text + "."


def best_model(study: Results, setting: str, name: Callable[[str], str] | None = None) -> str:
    """Say which trained model predicts best, by how much, and how sure that is."""
    name, text = name or study.title, TEST_TEXT[setting]
    found = winners(study, setting)
    if comparisons := found or study.against_baseline(setting, MICRO):
        doubts = reservation(study, setting, found[0]) if found else ""
        wording = ("predicts", "predict"), text + " better than {}", "perplexity"
        answer = contest(study, setting, comparisons, *wording, name, doubts)
        answer += credit_to_time(study, setting, comparisons)
        return answer + caution(study, setting, sides_of(comparisons))
    levels = study.levels.get((setting, MICRO.name), {})
    if trained := [model for model in study.trained if model in levels]:
        lowest = min(trained, key=lambda model: levels[model].mean)
        level = levels[lowest]
        interval = f" (95% interval: {level.low:.1f} to {level.high:.1f})" * (level.low > 0)
        return (
            f"{name(lowest)} reaches a perplexity of {level.mean:.1f}{interval} on {text}. There "
            f"is no comparison with the baseline, {study.title(study.baseline)}."
        ) + caution(study, setting, [lowest])
    return f"No model has been scored on {text} yet."


def perplexity_verdicts(study: Results, setting: str, micro: list[Comparison]) -> list[str]:
    """Give verdicts on comparisons that share a baseline, and any warning about pretraining."""
    warning = as_sentences(caution(study, setting, sides_of(micro)))
    return _micro_and_macro(study, setting, micro) + warning


def _micro_and_macro(study: Results, setting: str, micro: list[Comparison]) -> list[str]:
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
    checks = [known for c in gains if (known := on_known_words(study, setting, c))]
    for outcome, sentence in ON_KNOWN_WORDS.items():
        if group := [c for c in checks if c.significant == outcome]:
            sentences.append(f"On known words alone {sentence.format(named(study, group))}.")
    return sentences


def pair_verdicts(study: Results, setting: str, pairs: Iterable[tuple[str, str]]) -> list[str]:
    """Give the verdicts on those pairs of models that were compared, either way round."""
    compared = study.compared(setting, MICRO)
    found = [c for pair in pairs if (c := compared.get(pair) or compared.get(pair[::-1]))]
    sentences = [sentence for c in found for sentence in _micro_and_macro(study, setting, [c])]
    return sentences + as_sentences(caution(study, setting, sides_of(found)))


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
    rivals = [pair for pair in RIVALS if study.baseline not in pair]
    return [("Every model", scale + each), ("Close rivals", pair_verdicts(study, setting, rivals))]
