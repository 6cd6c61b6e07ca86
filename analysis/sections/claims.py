"""This section sets the paper's claims, and our own, beside the comparisons that test them."""

import math
from typing import NamedTuple

from analysis.rendering.table import BLANK, Cell, Column, Table, text_columns
from analysis.results import Results
from analysis.sections.common.tables import MARKS
from analysis.sections.section import Section
from analysis.statistics.comparisons import FINE_TUNED, Comparison, show_p
from analysis.statistics.metrics import METRICS
from study.folder import RECURSIVE, ModelName

_SCORE = "score"  # F1 or top-1 accuracy, as the corpus's labels require
_ALL_AND_KNOWN = ("micro_ppl", "micro_ppl_known")
_MEASURES = {
    "micro_ppl": "Perplexity, %",
    "micro_ppl_known": "Known words, %",
    "ppl_trend": "Slope, % a timestep",
    _SCORE: "F1 or top-1, points",
}


class Claim(NamedTuple):
    name: str
    wording: str
    pairs: list[tuple[str, str]]
    metrics: tuple[str, ...] = _ALL_AND_KNOWN


def _against(baseline: str, *models: str) -> list[tuple[str, str]]:
    return [(model, baseline) for model in models]


def _recursive(model: str) -> str:
    return ModelName(model).updated_by(RECURSIVE)


CLAIMS = (
    Claim("drlm", "DRLM beats the LSTM", _against("lstm", "drlm", "drlm-id")),
    Claim("transition", "The learnt transition beats the identity", _against("drlm-id", "drlm")),
    Claim("embeddings", "DT and DWE do not beat the LSTM", _against("lstm", "dt", "dwe")),
    Claim(
        "distance",
        "The gain grows with distance from training",
        _against("lstm", "drlm", "drlm-id", "forecast"),
        ("ppl_trend",),
    ),
    Claim(
        "recursion",
        "Recursive inference helps",
        [*((_recursive(m), m) for m in ("drlm", "dwe", "lstm")), (_recursive("drlm"), FINE_TUNED)],
        ("micro_ppl",),
    ),
    Claim(
        "classification",
        "Temporal embeddings help classification",
        _against("lstm", "drlm", "drlm-id", "dt", "dwe"),
        (_SCORE,),
    ),
    Claim(
        "forecast",
        "Forecast beats the other models",
        [("forecast", other) for other in ("lstm", "drlm", "lstm-recent", "lstm-time")],
    ),
    Claim(
        "alternatives",
        "Other ways to use time help",
        [*_against("lstm", "lstm-recent", "lstm-time", "drlm-norm"), ("drlm-norm", "drlm")],
    ),
)


def _gap_cell(comparison: Comparison) -> Cell:
    digits = comparison.metric.scale.gap_digits
    value, low, high = (
        f"{comparison.percent(gap):+z.{digits}f}"
        for gap in (comparison.gap.value, *comparison.interval)
    )
    ends = "" if math.isnan(comparison.gap.margin) else f"[{low}, {high}]"
    return Cell(value, ends, comparison.significant, MARKS.get(comparison.significant, ""))


def claims_table(studies: list[Results], claim: Claim) -> Table:
    """Tabulate a claim, with a row for each study, setting and pair that has been compared."""
    rows: list[list[Cell | str]] = []
    for model, other in claim.pairs:
        for study, setting in ((s, setting) for s in studies for setting in s.settings):
            metrics = [
                study.main_score if name == _SCORE else METRICS[name] for name in claim.metrics
            ]
            found = [study.compared(setting, metric).get((model, other)) for metric in metrics]
            if not found[0]:
                continue
            row: list[Cell | str] = [study.title(model), study.title(other), study.heading, setting]
            for one in found:
                row += [_gap_cell(one), show_p(one.p_holm)] if one else [BLANK, BLANK]
            rows.append(row)
    columns = text_columns("Model", "Against", "Study", "Setting")
    for name in claim.metrics:
        columns += [Column(_MEASURES[name]), Column("p, Holm")]
    note = (
        "Model less the other, with a 95% interval before correction. * better, † worse after "
        "Holm's correction over all of that study's comparisons of this kind."
    )
    return Table(f"claim-{claim.name}", f"Claim: {claim.wording}", columns, rows, [note], True)


SECTION = Section(
    "claims",
    "Claims",
    "The paper's claims and our own, each beside the comparisons that test it.",
    applies=lambda study: study.dated,
    tables=lambda studies: (claims_table(studies, claim) for claim in CLAIMS),
)
