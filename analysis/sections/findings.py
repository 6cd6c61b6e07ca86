"""A study's findings in plain sentences."""

from collections.abc import Iterable

from analysis.results import Results
from analysis.results.dated_labels import dated_labels
from analysis.sections.probes import context_findings, information_findings
from analysis.statistics.inference import ALPHA
from analysis.statistics.metrics import METRICS
from analysis.statistics.verdicts import (
    BETTER,
    RIVALS,
    UNDETECTED,
    UNTESTED,
    WORSE,
    Comparison,
    could_have_seen,
)
from study.folder import FLOORS, FolderError, parent_model, variant_kind

MICRO, KNOWN, TREND = (METRICS[name] for name in ("micro_ppl", "micro_ppl_known", "ppl_trend"))
MACRO = METRICS["macro_ppl"]
_HEADINGS = {
    "prediction": "Future text",
    "modeling": "Text from periods seen in training",
    "static": "Running text",
}
_NAMED_LABELS = 5


def listing(items: Iterable[str], last: str = "and") -> str:
    *most, final = items
    return f"{', '.join(most)} {last} {final}" if most else final


def answer(study: Results) -> str:
    """The study in one sentence, from future text if it has any. The -F models see more data."""
    for setting in study.settings:
        if not (comparisons := _perplexities(study, setting)):
            continue
        text = "future text" if setting == "prediction" else "held-out text"
        baseline = study.title(study.baseline)
        if winners := [c for c in comparisons if c.outcome == BETTER]:
            best = winners[0]
            known = _on_known_words(study, setting, best)
            confirmed = known and known.outcome == BETTER
            return (
                f"{study.title(best.model)} predicts {text} better than {baseline}, with "
                f"{best.size(-best.gap.value)} lower perplexity"
                f"{', but only if all periods weigh the same' if best.metric is MACRO else ''}"
                f"{'' if confirmed else ', though known words alone do not confirm it'}."
            )
        if any(c.outcome != UNTESTED for c in comparisons):
            return f"No model trained on the same text was shown to beat {baseline} on {text}."
    return "No comparison of perplexities can be tested yet."


def findings(study: Results) -> list[tuple[str, str]]:
    """(heading, paragraph) pairs, for the questions that the finished runs can speak to."""
    found = [(_HEADINGS[setting], _perplexity(study, setting)) for setting in study.settings]
    found += [
        ("The learnt transition", _transition(study)),
        ("Rivals", _rivals(study)),
        ("Distance from training", _distance(study)),
        ("Learning from each new period", _recursive(study)),
        ("At test time", _test_time(study)),
        ("Context", context_findings(study)),
        ("Mutual information", information_findings(study)),
        *((f"Classification, {s}", _classification(study, s)) for s in study.settings),
        ("Labels", _labels(study)),
        ("Placebo", _placebo(study)),
    ]
    return [(heading, " ".join(sentences)) for heading, sentences in found if sentences]


def _against(study: Results, setting: str, metric_name: str) -> list[Comparison]:
    """The trained models' comparisons with the baseline, the most favourable first."""
    metric = METRICS[metric_name]
    comparisons = [
        c
        for (model, baseline), c in study.compared(setting, metric).items()
        if baseline == study.baseline and model in study.config["models"]
    ]
    return sorted(comparisons, key=lambda c: -c.gap.value if metric.is_score else c.gap.value)


def _perplexities(study: Results, setting: str) -> list[Comparison]:
    return _against(study, setting, MICRO.name) + _against(study, setting, MACRO.name)


def _on_known_words(study: Results, setting: str, comparison: Comparison) -> Comparison | None:
    known = study.compared(setting, METRICS[f"{comparison.metric.name}_known"])
    return known.get((comparison.model, comparison.baseline))


def _named(study: Results, comparisons: list[Comparison]) -> str:
    return listing(f"{study.title(c.model)} ({c.size(c.gap.value, '+')})" for c in comparisons)


def _verdicts(study: Results, comparisons: list[Comparison]) -> list[str]:
    """One sentence for each outcome, over comparisons that share a baseline."""
    sentences = []
    for outcome in (BETTER, WORSE, UNDETECTED, UNTESTED):
        if not (group := [c for c in comparisons if c.outcome == outcome]):
            continue
        baseline = study.title(group[0].baseline)
        names = _named(study, group)
        if outcome == UNTESTED:
            sentences.append(f"For {names} against {baseline} there is {group[0].verdict}.")
        elif outcome == UNDETECTED:
            power = could_have_seen(group)
            sentences.append(f"No difference from {baseline} was detected for {names}; {power}.")
            if close := [study.title(c.model) for c in group if c.gap.p < ALPHA]:
                sentences.append(f"{listing(close)} would differ but for Holm's correction.")
        else:
            sentences.append(f"{names} {'are' if group[1:] else 'is'} {outcome} than {baseline}.")
    return sentences


def _perplexity(study: Results, setting: str) -> list[str]:
    levels = study.levels.get((setting, MICRO.name), {})
    if not (trained := [model for model in study.config["models"] if model in levels]):
        return []
    anchor = (
        study.baseline if study.baseline in levels else min(trained, key=lambda m: levels[m].mean)
    )
    unigram = study.corpus["settings"][setting]["unigram_perplexity"]
    return [
        f"In the {setting} setting {study.title(anchor)} reaches a perplexity of "
        f"{levels[anchor].mean:.1f}, where word frequencies alone give {unigram:.1f}.",
        *_perplexity_verdicts(study, setting, _against(study, setting, MICRO.name)),
    ]


def _perplexity_verdicts(study: Results, setting: str, micro: list[Comparison]) -> list[str]:
    """Verdicts on micro perplexity, then the differences that only macro perplexity shows."""
    macro = study.compared(setting, MACRO)
    differing = [
        other
        for c in micro
        if (other := macro.get((c.model, c.baseline))) and other.tone not in ("", c.tone)
    ]
    sentences = _checked_verdicts(study, setting, micro)
    if differing:
        first, *rest = _checked_verdicts(study, setting, differing)
        sentences += [f"If all periods weigh the same (macro perplexity), {first}", *rest]
    return sentences


def _checked_verdicts(study: Results, setting: str, comparisons: list[Comparison]) -> list[str]:
    """Verdicts on perplexity, and whether each gain is more than expecting unknown words."""
    sentences = _verdicts(study, comparisons)
    gains = [c for c in comparisons if c.outcome == BETTER]
    # Without unknown words, as with subwords, the check would only repeat the same test.
    if not gains or not any(study.corpus["settings"][setting]["unknown_rate"]):
        return sentences
    checks = [known for c in gains if (known := _on_known_words(study, setting, c))]
    if held := [c for c in checks if c.outcome == BETTER]:
        sentences.append(f"On known words alone the gain holds for {_named(study, held)}.")
    if unsure := [c for c in checks if c.outcome not in (BETTER, WORSE)]:
        sentences.append(
            f"On known words alone the gain is not confirmed for {_named(study, unsure)}, so it "
            "may come from expecting more unknown words."
        )
    if lost := [c for c in checks if c.outcome == WORSE]:
        sentences.append(
            f"On known words alone the gain becomes a loss for {_named(study, lost)}: it comes "
            "from expecting more unknown words."
        )
    return sentences


def _pair(study: Results, setting: str, model: str, other: str) -> list[str]:
    compared = study.compared(setting, MICRO)
    comparison = compared.get((model, other)) or compared.get((other, model))
    return _perplexity_verdicts(study, setting, [comparison] if comparison else [])


def _transition(study: Results) -> list[str]:
    paragraphs = {s: " ".join(_pair(study, s, "drlm", "drlm-id")) for s in study.settings}
    return [f"{setting.capitalize()}: {text}" for setting, text in paragraphs.items() if text]


def _rivals(study: Results) -> list[str]:
    pairs = [pair for pair in RIVALS if pair[0] != "drlm" and study.baseline not in pair]
    return [sentence for pair in pairs for sentence in _pair(study, study.settings[0], *pair)]


def _distance(study: Results) -> list[str]:
    comparisons = _against(study, "prediction", TREND.name)
    baseline = study.title(study.baseline)
    sentences = [
        f"Against {baseline}, {study.title(c.model)} {c.verdict} ({c.size(c.gap.value, '+')})."
        for c in comparisons
        if c.outcome in (BETTER, WORSE)
    ]
    if level := [c for c in comparisons if c.outcome == UNDETECTED]:
        sentences.append(
            f"No trend in the gap to {baseline} was detected for "
            f"{listing((study.title(c.model) for c in level), 'or')}; {could_have_seen(level)}."
        )
    return sentences


def _recursive(study: Results) -> list[str]:
    recursive = [model for model in study.models if parent_model(model) != model]
    sentences = [s for m in recursive for s in _pair(study, "prediction", m, parent_model(m))]
    compared = study.compared("prediction", MICRO)
    controlled = [compared[m, "lstm-f"] for m in recursive if (m, "lstm-f") in compared]
    if controlled:
        sentences.append("LSTM-F is the control: it only gets the new data.")
    return sentences + _perplexity_verdicts(study, "prediction", controlled)


def _test_time(study: Results) -> list[str]:
    variants = filter(variant_kind, study.models if study.running else [])
    return [s for m in variants for s in _pair(study, "static", m, parent_model(m))]


def _classification(study: Results, setting: str) -> list[str]:
    metric = study.main_score
    levels = study.levels.get((setting, metric.name), {})
    if not (models := [model for model in levels if model not in FLOORS]):
        return []
    shown = {
        model: metric.show(level.mean) + "%" * metric.percent for model, level in levels.items()
    }
    best = max(models, key=lambda model: levels[model].mean)
    sentences = [f"The highest {metric.title} is {study.title(best)}'s, {shown[best]}."]
    if floors := [floor for floor in FLOORS if floor in levels]:
        named = listing(
            f"the {study.title(floor).lower()} gives {shown[floor]}" for floor in floors
        )
        sentences.append(f"Without reading the text, {named}.")
        if levels[best].mean <= max(levels[floor].mean for floor in floors):
            sentences.append("No model scores above both floors.")
    sentences += _verdicts(study, _against(study, setting, metric.name))
    for other in METRICS.values():
        if other.family == metric.family and other is not metric:
            differing = [
                c for c in _against(study, setting, other.name) if c.outcome in (BETTER, WORSE)
            ]
            sentences += [f"On {other.title}, {text}" for text in _verdicts(study, differing)]
    return sentences


def _labels(study: Results) -> list[str]:
    if study.running:
        return []
    if not study.corpus["labels"]:
        reason = study.corpus["no_labels_reason"] or "the corpus has no labels"
        return [f"Classification was skipped: {reason.rstrip('.')}."]
    try:
        dated = dated_labels(study)
    except FolderError as error:
        return [f"Whether the date gives labels away was not checked: {error}."]
    if not dated:
        return []
    names = [f"“{label}” ({share:.0%})" for label, share in dated.items()]
    if len(names) > _NAMED_LABELS:
        names[_NAMED_LABELS:] = [f"{len(names) - _NAMED_LABELS} more"]
    return [
        f"The date gives away {len(dated)} of the {len(study.corpus['labels'])} labels: it "
        f"explains much of the variance of {listing(names)}. There, a model that knows the date "
        "can score without reading the text."
    ]


def _placebo(study: Results) -> list[str]:
    comparisons = [c for setting in study.settings for c in _perplexities(study, setting)]
    tested = [c for c in comparisons if c.outcome != UNTESTED]
    if not study.corpus["shuffle_dates"] or study.baseline != "lstm" or not tested:
        return []
    if winners := {study.title(c.model): None for c in tested if c.outcome == BETTER}:
        return [
            f"{listing(winners)} beat LSTM although dates were shuffled. That gain cannot come "
            "from time, so do not credit time with a gain of that size on real dates."
        ]
    return ["No model of time beats LSTM on shuffled dates, as it should be."]
