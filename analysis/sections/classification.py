"""This section asks whose embeddings classify documents best."""

from analysis.rendering.drawing import Plot, Styles
from analysis.results import Results
from analysis.results.dated_labels import dated_labels
from analysis.sections.common.figures import time_figure
from analysis.sections.common.tables import family_tables
from analysis.sections.common.wording import listing, verdicts
from analysis.sections.section import Findings, Section
from analysis.statistics.metrics import METRICS
from study.folder import FLOORS, FolderError

_NAMED_LABELS = 5


def _classification(study: Results, setting: str) -> list[str]:
    metric = study.main_score
    levels = study.levels.get((setting, metric.name), {})
    if not (models := [model for model in levels if model not in FLOORS]):
        return []
    shown = {m: metric.show(level.mean) + "%" * metric.scale.percent for m, level in levels.items()}
    best = max(models, key=lambda model: levels[model].mean)
    sentences = [f"The highest {metric.title} is {study.title(best)}'s, {shown[best]}."]
    if floors := [floor for floor in FLOORS if floor in levels]:
        named = listing(f"the {study.title(f).lower()} gives {shown[f]}" for f in floors)
        sentences.append(f"Without reading the text, {named}.")
        if levels[best].mean <= max(levels[floor].mean for floor in floors):
            sentences.append("No model scores above both floors.")
    sentences += verdicts(study, study.against_baseline(setting, metric))
    for other in METRICS.values():
        if other.family == metric.family and other is not metric:
            differing = [c for c in study.against_baseline(setting, other) if c.significant]
            sentences += [f"On {other.title}, {text}" for text in verdicts(study, differing)]
    return sentences


def _labels(study: Results) -> list[str]:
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


def _figures(studies: list[Results], styles: Styles) -> list[Plot | None]:
    shown = [(study, study.main_score, study.models) for study in studies]
    caption = "Figure 4. Classification of future text; higher is better, and floors are dotted."
    return [time_figure(shown, styles, "figure4-classification-through-time", caption)]


def _findings(study: Results) -> Findings:
    yield from ((f"Classification, {s}", _classification(study, s)) for s in study.settings)
    yield "Labels", _labels(study)


SECTION = Section(
    "classification",
    "Classification",
    "A linear classifier reads each document's averaged embeddings. The two floors do not read the "
    "text: they guess the commonest labels, overall or at the document's date.",
    applies=lambda study: study.dated,
    findings=_findings,
    tables=lambda studies: family_tables(studies, "classification"),
    figures=_figures,
)
