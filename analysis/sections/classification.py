"""These sections ask whose embeddings classify documents best, and which classifier does."""

import math

from analysis.rendering.drawing import Plot, Styles
from analysis.results import Results
from analysis.results.dated_labels import dated_labels
from analysis.sections.common.figures import time_figure
from analysis.sections.common.leaks import caution
from analysis.sections.common.names import TEST_TEXT
from analysis.sections.common.perplexity import credit_to_time
from analysis.sections.common.tables import family_tables
from analysis.sections.common.wording import (
    contest,
    leader,
    listing,
    paragraph,
    score_name,
    verdicts,
)
from analysis.sections.section import Answer, Findings, Headline, Section
from analysis.statistics.comparisons import Comparison
from study.metrics import METRICS
from study.view import FLOORS, STALENESS, TFIDF, FolderError

_NAMED_LABELS = 5


def _shown(study: Results, setting: str) -> dict[str, str]:
    metric = study.main_score
    levels = study.levels.get((setting, metric.name), {})
    unit = "%" if metric.scale.percent else ""
    return {model: metric.show(level.mean) + unit for model, level in levels.items()}


def _skipped(study: Results, setting: str) -> str | None:
    """Give the reason why a setting has no classification, if it has none by design."""
    if not study.corpus["labels"]:
        return study.corpus["no_labels_reason"] or "the corpus has no labels"
    return study.folder.definition.unlabelled.get(setting)


def _answer(study: Results) -> Headline:
    metric = study.main_score
    scored = [s for s in study.settings if set(_shown(study, s)) - set(FLOORS)]
    if not scored:
        reasons = [_skipped(study, setting) for setting in study.settings]
        if all(reasons):
            return f"Classification was skipped: {str(reasons[0]).rstrip('.')}."
        return "No model has classified the documents yet."
    setting = scored[0]
    warning = caution(study, setting, _shown(study, setting))
    if not (comparisons := study.against_baseline(setting, metric)):
        return paragraph(*_classification(study, setting)[:2], warning)
    best, phrase = leader(comparisons), TEST_TEXT[setting] + " better than {}"
    score = f"{metric.title} accuracy" if metric.scale.percent else metric.title
    sentence = paragraph(
        "No model beats a guess that ignores the text." if guessable(study, setting) else "",
        _below_tfidf(study, setting, best),
        contest(study, setting, comparisons, ("classifies", "classify"), phrase, score),
        credit_to_time(study, setting, best),
        warning,
    )
    return [Answer.of("classification", best, sentence)]


def _below_tfidf(study: Results, setting: str, comparison: Comparison) -> str:
    if not (weak := study.weaker_than_floor(setting, study.main_score, comparison.pair)):
        return ""
    shown = _shown(study, setting)
    names = listing(f"{study.title(model)} ({shown[model]})" for model in weak)
    verb = "classify" if weak[1:] else "classifies"
    return f"{names} {verb} no better than a bag of words ({study.title(TFIDF)}: {shown[TFIDF]})."


def guessable(study: Results, setting: str) -> bool:
    """Say whether a classifier that reads no text scores as high as every model."""
    levels = study.levels[setting, study.main_score.name]
    best = max(level.mean for level in levels.values())
    return any(math.isclose(levels[floor].mean, best) for floor in FLOORS if floor in levels)


def _classification(study: Results, setting: str) -> list[str]:
    metric, shown = study.main_score, _shown(study, setting)
    if not (models := [model for model in shown if model not in FLOORS]):
        return []
    levels = study.levels[setting, metric.name]
    best = shown[max(models, key=lambda model: levels[model].mean)]
    leaders = [study.title(model) for model in models if shown[model] == best]
    verb = "share" if leaders[1:] else "has"
    sentences = [f"{listing(leaders)} {verb} the highest {metric.title}, {best}."]
    if floors := [floor for floor in FLOORS if floor in levels]:
        guesses = listing(f"the {study.title(f).lower()} gives {shown[f]}" for f in floors)
        sentences.append(f"Without reading the text, {guesses}.")
        if guessable(study, setting):
            sentences.append("No model scores above that.")
    sentences += verdicts(study, study.against_baseline(setting, metric))
    for other in METRICS.values():
        if other.family == metric.family and other is not metric:
            differing = [c for c in study.against_baseline(setting, other) if c.significant]
            sentences += [f"On {other.title}, {text}" for text in verdicts(study, differing)]
    return sentences


def _labels(study: Results) -> list[str]:
    if all(_skipped(study, setting) for setting in study.settings):
        return []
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
        f"explains much of the variance of {listing(names)}. Every network's classifier is told "
        "the date, so this raises all their scores."
    ]


def _figures(studies: list[Results], styles: Styles) -> list[Plot | None]:
    shown = [(study, study.main_score, study.models) for study in studies]
    caption = (
        "Figure 4. Classification of future text; higher is better. Dotted lines ignore the text."
    )
    return [time_figure(shown, styles, "figure4-classification-through-time", caption)]


def _findings(study: Results) -> Findings:
    skipped = {setting: _skipped(study, setting) for setting in study.settings}
    for setting, reason in skipped.items():
        heading = TEST_TEXT[setting].capitalize()
        if not reason:
            warning = caution(study, setting, _shown(study, setting))
            yield heading, [*_classification(study, setting), warning]
        elif len(set(skipped.values())) > 1:  # or else the answer has given the reason
            yield heading, [f"Classification was skipped: {reason.rstrip('.')}."]
    yield "Labels", _labels(study)


SECTION = Section(
    "classification",
    "Does modelling time help to classify documents?",
    "A linear classifier predicts each document's label from its averaged word vectors and "
    "its date, which every model's classifier is told in the same way. TF-IDF reads the words "
    "alone. Two guesses ignore the text: the commonest labels overall (majority class), and those "
    "of the document's period (timestep alone). Top-k is the share of documents whose label is "
    "among the first k guesses. Macro-F1 gives every label the same weight.",
    applies=lambda study: study.dated and bool(study.settings),
    answer=_answer,
    findings=_findings,
    tables=lambda studies: family_tables(studies, "classification"),
    figures=_figures,
    in_brief=True,
)


def _against_tfidf(study: Results, setting: str) -> list[Comparison]:
    compared = study.compared(setting, study.main_score)
    return [compared[m, TFIDF] for m in study.classifiers if (m, TFIDF) in compared]


def _rivals_answer(study: Results) -> Headline:
    for setting in study.all_settings:
        if comparisons := _against_tfidf(study, setting):
            wording = ("classifies", "classify"), TEST_TEXT[setting] + " better than {}"
            sentence = paragraph(
                contest(study, setting, comparisons, *wording, score_name(study.main_score)),
                caution(study, setting, study.classifiers),
            )
            return [Answer.of("classification", leader(comparisons), sentence)]
    return ""


def _rivals_findings(study: Results) -> Findings:
    for setting in study.all_settings:
        sentences = verdicts(study, _against_tfidf(study, setting))
        yield f"In the {setting} setting", sentences


RIVALS = Section(
    "classifiers",
    "Which classifier is best?",
    "These classifiers read each text as it was written, and are told no date. In the staleness "
    "setting they are fitted on the labels before the validation periods.",
    applies=lambda study: len(study.classifiers) > 1,
    answer=_rivals_answer,
    findings=_rivals_findings,
    tables=lambda studies: family_tables(studies, "classification", [STALENESS]),
    in_brief=True,
)
