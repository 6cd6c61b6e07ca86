"""Each claim of the paper, and our own, with the comparisons that bear on it in every study."""

import math
from typing import NamedTuple

from analysis.rendering.table import BLANK, Cell, Column, Table, text_columns
from analysis.results import Results
from analysis.sections.result_tables import MARKS
from analysis.statistics.metrics import METRICS
from analysis.statistics.verdicts import Comparison, show_p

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
        [("drlm-f", "drlm"), ("dwe-f", "dwe"), ("lstm-f", "lstm"), ("drlm-f", "lstm-f")],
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
    digits = 2 if comparison.metric.family == "trend" else 1
    value, low, high = (
        f"{comparison.percent(gap):+z.{digits}f}"
        for gap in (comparison.gap.value, *comparison.ends)
    )
    ends = "" if math.isnan(comparison.gap.margin) else f"[{low}, {high}]"
    return Cell(value, ends, MARKS.get(comparison.tone, ""), comparison.tone)


def claims_table(studies: list[Results], claim: Claim) -> Table:
    """A row for each study, setting and pair that has been compared."""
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
    return Table(f"claim-{claim.name}", f"Claim: {claim.wording}", columns, rows, [note])
