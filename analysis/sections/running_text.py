"""This section compares models on running text, beside their published full-size figures."""

import numpy as np

from analysis.rendering.table import BLANK, Cell, Column, Table, text_columns
from analysis.results import Results
from analysis.sections.common import tables
from analysis.sections.common.perplexity import best_model, pair_verdicts, setting_findings
from analysis.sections.section import Findings, Section, Tables
from study.metrics import KNOWN, MICRO

_PUBLISHED_GROUP = "Published, at full size"
# On the Penn Treebank: parameters, validation and test perplexity
PUBLISHED_PTB: dict[str, tuple[str, float | None, float]] = {
    "zaremba-medium": ("20M", 86.2, 82.7),
    "zaremba-large": ("66M", 82.2, 78.4),
    "variational": ("51M", 75.8, 73.2),
    "melis": ("24M", 60.9, 58.3),
    "awd-lstm": ("24M", 60.0, 57.3),
    "awd-lstm+cache": ("24M", 53.9, 52.8),
    "awd-lstm+dynamic": ("24M", 51.6, 51.1),
    "mos": ("22M", 56.5, 54.4),
    "mos+dynamic": ("22M", 48.3, 47.6),
    "rit": ("24M", 58.7, 54.0),
    "attentive": ("14.5M", 71.7, 70.1),
    "lstmn": (BLANK, None, 108.0),
}
_RESERVATIONS = {
    "rit": "RIT's published figure is preliminary, and the model here is our reading of it.",
    "attentive": "The Attentive LM's published figure is for single sentences, not a stream, and "
    "was not checked against its paper.",
    "lstmn": "LSTMN's published figure is for one layer, and was not checked against its paper.",
}


def _validation(study: Results, model: str) -> str:
    scores = study.scores("static", MICRO)
    valid = ~scores.documents["test"].to_numpy()
    documents = scores.documents[valid]
    by_seed = [
        MICRO.of(documents.assign(loss=losses[valid]), documents["timestep"])
        for losses in scores.values[model]["loss"]
    ]
    return MICRO.show(float(np.mean(by_seed)))


def _published(model: str) -> list[str]:
    if model not in PUBLISHED_PTB:
        return [BLANK] * 3
    size, *perplexities = PUBLISHED_PTB[model]
    return [size, *(BLANK if value is None else MICRO.show(value) for value in perplexities)]


def static_table(study: Results) -> Table | None:
    """Tabulate each model's size and perplexity, on the Penn Treebank beside published ones."""
    if not (levels := study.levels.get(("static", MICRO.name))):
        return None
    cited = study.corpus["original_source"] and not set(PUBLISHED_PTB).isdisjoint(levels)
    compared = study.compared("static", MICRO)
    rows: list[list[Cell | str]] = [
        [
            study.title(model),
            tables.parameter_count(study, "static", model),
            _validation(study, model),
            tables.level_cell(level, MICRO, compared.get((model, study.baseline))),
            *(_published(model) if cited else []),
        ]
        for model, level in levels.items()
    ]
    groups = ["Measured here", _PUBLISHED_GROUP] if cited else ["Measured here"]
    titles = ("parameters", "validation", "test")
    columns = text_columns("Model") + [Column(title, group) for group in groups for title in titles]
    notes = tables.level_notes([(study, MICRO, levels)], rows)
    notes.append("Validation text chose weights and settings, so only the test column is a result.")
    notes += tables.choice_notes(study, "static")
    if cited:
        notes.append("Published figures are quoted, not measured here, and enter no test.")
        whole = study.corpus["documents"] == study.corpus["documents_read"]
        if not whole or study.corpus["settings"]["static"]["vocabulary"] != 10_000:
            notes.append("They are not comparable: this study uses part of the text or vocabulary.")
        notes += [note for model, note in _RESERVATIONS.items() if model in levels]
    caption = f"Perplexity on the running text of {study.heading}"
    return Table(f"table-static-perplexity{study.suffix}", caption, columns, rows, notes)


def _findings(study: Results) -> Findings:
    yield from setting_findings(study, "static")
    pairs = [(model, model.parent) for model in study.updated]
    yield "Learning while reading", pair_verdicts(study, "static", pairs)


def _tables(studies: list[Results]) -> Tables:
    yield from map(static_table, studies)
    yield from (tables.comparisons_table(study, "static", MICRO.family) for study in studies)
    yield from tables.family_tables(studies, KNOWN.family, ["static"])


SECTION = Section(
    "static",
    "Which model predicts the text best?",
    "This is running text, without dates: a model reads it as one stream. The cache and "
    "dynamic evaluation use the text that they have scored, and never what follows.",
    applies=lambda study: not study.dated,
    answer=lambda study: best_model(study, "static"),
    findings=_findings,
    tables=_tables,
)
