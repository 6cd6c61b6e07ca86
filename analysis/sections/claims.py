"""This section sets the paper's claims, and our own, beside the comparisons that test them."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from analysis.rendering.table import BLANK, Cell, Column, Table, estimate_cell, text_columns
from analysis.results import Results
from analysis.sections.common.names import PAPER, TEST_TEXT
from analysis.sections.common.tables import marked
from analysis.sections.common.wording import counted, listing, paragraph, verdict
from analysis.sections.section import Section
from analysis.statistics.comparisons import BETTER, FINE_TUNED, WORSE, Comparison, show_p
from study.metrics import METRICS, Metric
from study.view import RECURSIVE, ModelName

_SCORE = "score"  # F1 or top-1 accuracy, as the corpus's labels require
_ALL_AND_KNOWN = ("micro_ppl", "micro_ppl_known")
_MEASURES = {
    "micro_ppl": "Perplexity, %",
    "micro_ppl_known": "Known words, %",
    "ppl_trend": "Slope, % a timestep",
    _SCORE: "F1 or top-1, points",
}
SUPPORTED, NOT_SHOWN, CONTRADICTED = "supported", "not shown", "contradicted"
TOO_SMALL = "not tested at this size"


class Claim(NamedTuple):
    """A claim expects an outcome of its deciding pairs. Its table also shows related pairs."""

    name: str
    wording: str
    deciding: list[tuple[str, str]]
    related: Sequence[tuple[str, str]] = ()
    metrics: tuple[str, ...] = _ALL_AND_KNOWN
    expected: str = BETTER
    source: str = "the paper"


class Judgement(NamedTuple):
    """A judgement is a claim's verdict in one setting of one study."""

    study: Results
    setting: str
    verdict: str
    evidence: str


def _against(baseline: str, *models: str) -> list[tuple[str, str]]:
    return [(model, baseline) for model in models]


def _recursive(model: str) -> str:
    return ModelName(model).updated_by(RECURSIVE)


_OURS = "driftstudy"
CLAIMS = (
    Claim("drlm", "DRLM beats the LSTM", _against("lstm", "drlm"), _against("lstm", "drlm-id")),
    Claim("transition", "DRLM's learnt transition beats DRLM-Id", _against("drlm-id", "drlm")),
    Claim(
        "embeddings",
        "DT and DWE are worse than the LSTM",
        _against("lstm", "dt", "dwe"),
        expected=WORSE,
    ),
    Claim(
        "distance",
        "DRLM's gain grows with distance from training",
        _against("lstm", "drlm"),
        _against("lstm", "drlm-id", "forecast"),
        ("ppl_trend",),
    ),
    Claim(
        "recursion",
        "Recursive inference (the -F models) helps",
        [(_recursive(model), model) for model in ("drlm", "dwe")],
        [(FINE_TUNED, "lstm"), (_recursive("drlm"), FINE_TUNED)],
        ("micro_ppl",),
    ),
    Claim(
        "classification",
        "DRLM's word vectors classify better than the LSTM's",
        _against("lstm", "drlm"),
        _against("lstm", "drlm-id", "dt", "dwe"),
        (_SCORE,),
    ),
    Claim(
        "forecast",
        "Forecast beats the other models",
        [("forecast", other) for other in ("lstm", "drlm", "lstm-recent", "lstm-time")],
        source=_OURS,
    ),
    Claim(
        "alternatives",
        "Each other way to use time beats the LSTM",
        _against("lstm", "lstm-recent", "lstm-time", "drlm-norm"),
        _against("drlm", "drlm-norm"),
        source=_OURS,
    ),
)


def _metric(study: Results, name: str) -> Metric:
    return study.main_score if name == _SCORE else METRICS[name]


def judge(studies: list[Results], claim: Claim) -> list[Judgement]:
    """Judge a claim in each setting that tests it. Shuffled dates test no claim about time.

    Nor does a preview: a gap between barely trained networks may only say which learns faster.
    """
    judgements = []
    for study in (study for study in studies if not study.corpus["shuffle_dates"]):
        for setting in study.settings:
            compared = study.compared(setting, _metric(study, claim.metrics[0]))
            if not (found := [compared[pair] for pair in claim.deciding if pair in compared]):
                continue
            outcomes = {comparison.significant for comparison in found}
            ruling = SUPPORTED if outcomes == {claim.expected} else NOT_SHOWN
            if outcomes - {claim.expected, ""}:
                ruling = CONTRADICTED
            if study.is_preview:
                ruling = TOO_SMALL
            evidence = "; ".join(_evidence(study, comparison) for comparison in found)
            judgements.append(Judgement(study, setting, ruling, evidence))
    return judgements


def _evidence(study: Results, c: Comparison) -> str:
    outcome = verdict(c) if c.withheld else c.outcome
    return f"{study.title(c.model)} {c.size} against {study.title(c.baseline)}: {outcome}"


def _tally(judgements: list[Judgement]) -> str:
    """Sum verdicts up in a phrase, such as "supported 3 times and not shown once"."""
    counts = Counter(judgement.verdict for judgement in judgements)
    if len(counts) < 2:
        return "".join(counts)
    if len({judgement.study for judgement in judgements}) == 1:
        return listing(f"{j.verdict} on {TEST_TEXT[j.setting]}" for j in judgements)
    return listing(f"{name} {'once' if n == 1 else f'{n} times'}" for name, n in counts.items())


def _answer(study: Results) -> str:
    if study.corpus["shuffle_dates"]:
        return "With shuffled dates, this study tests no claim about time."
    found = [j for claim in CLAIMS if claim.source != _OURS for j in judge([study], claim)]
    if not found:
        return ""
    if study.is_preview:
        return f"They are {TOO_SMALL}: that takes the standard or paper budget."
    counts = Counter(judgement.verdict for judgement in found)
    parts = (f"{counts[name] or 'none'} {name}" for name in (SUPPORTED, NOT_SHOWN, CONTRADICTED))
    return f"The paper's claims get {counted(len(found), 'test')} here: {listing(parts)}."


def verdicts_table(studies: list[Results]) -> Table:
    """Tabulate every claim's verdicts with their evidence."""
    tones = {SUPPORTED: BETTER, CONTRADICTED: WORSE}
    rows: list[list[Cell | str]] = [
        [
            f"{claim.wording} ({claim.source})",
            *(j.study.heading, j.setting, Cell(j.verdict, verdict=tones.get(j.verdict, ""))),
            j.evidence,
        ]
        for claim in CLAIMS
        for j in judge(studies, claim)
    ]
    columns = [*text_columns("Claim"), _study_column(studies)]
    note = (
        "Supported: every comparison is significant in the claim's direction. Contradicted: one is "
        "significant against it. Not shown: neither, which is no proof that the claim is false."
    )
    if all(study.is_preview for study in studies):
        note = "A gap between barely trained networks may only say which of them learns faster."
    columns += text_columns("Setting", "Verdict", "Evidence")
    return Table("claims", "Each claim's verdict", columns, rows, [note])


def _study_column(studies: list[Results]) -> Column:
    return Column("Study", numeric=False, shown=len(studies) > 1)


def _gap_cell(c: Comparison) -> Cell:
    show = f"{{:+z.{c.metric.scale.gap_digits}f}}".format
    return marked(estimate_cell(show, *c.percents), c)


def claims_table(studies: list[Results], claim: Claim) -> Table:
    """Tabulate a claim, with a row for each study, setting and pair that has been compared."""
    rows: list[list[Cell | str]] = []
    for model, other in [*claim.deciding, *claim.related]:
        for study, setting in ((s, setting) for s in studies for setting in s.settings):
            metrics = [_metric(study, name) for name in claim.metrics]
            found = [study.compared(setting, metric).get((model, other)) for metric in metrics]
            if not found[0]:
                continue
            row: list[Cell | str] = [study.title(model), study.title(other), study.heading, setting]
            for one in found:
                row += [_gap_cell(one), show_p(one.p_holm)] if one else [BLANK, BLANK]
            rows.append(row)
    columns = [*text_columns("Model", "Against"), _study_column(studies), *text_columns("Setting")]
    for name in claim.metrics:
        measure = _MEASURES[name]
        p_title = "p, Holm" if name == claim.metrics[0] else "Known words p, Holm"
        columns += [
            Column("gap", measure, csv_title=measure),
            Column("p, Holm", measure, csv_title=p_title),
        ]
    cells = [cell for row in rows for cell in row if isinstance(cell, Cell)]
    interval = ", with its 95% interval" if any(cell.interval for cell in cells) else ""
    notes = [f"A gap is the model's value less the other's{interval}."]
    if any(cell.mark for cell in cells):
        notes.append("* better, † worse after Holm's correction.")
    tally = _tally(judge(studies, claim)) or "not tested"
    caption = paragraph(f"Claim of {claim.source}: {claim.wording}.", f"Verdict: {tally}.")
    return Table(f"claim-{claim.name}", caption, columns, rows, notes, folded=True)


SECTION = Section(
    "claims",
    "Do the paper's claims hold here?",
    f"DRLM and its rivals come from the paper {PAPER}, which tested them on titles of scientific "
    "papers, news headlines and Reddit posts. A verdict here speaks only of the text and the "
    "network size that were studied here.",
    applies=lambda study: study.dated and bool(study.settings),
    answer=_answer,
    tables=lambda studies: [verdicts_table(studies), *(claims_table(studies, c) for c in CLAIMS)],
)
