"""This section asks whether a model's gap to the baseline changes with distance from training."""

from analysis.results import Results
from analysis.sections.common.tables import family_tables
from analysis.sections.common.wording import amount, listing, power_statement, why_untested
from analysis.sections.section import Findings, Section
from analysis.statistics.comparisons import BETTER, UNDETECTED, UNTESTED
from analysis.statistics.metrics import TREND


def _answer(study: Results) -> str:
    if not (comparisons := study.against_baseline("prediction", TREND)):
        return ""
    baseline = study.title(study.baseline)
    if gaining := [c for c in comparisons if c.outcome == BETTER]:
        return (
            f"{study.title(gaining[0].model)} gains ground on {baseline} as the text gets later: "
            f"its slope is {amount(gaining[0])}."
        )
    if not (tested := [c for c in comparisons if c.outcome != UNTESTED]):
        return f"This cannot be tested: {why_untested(comparisons[0])}."
    return (
        f"No model was shown to gain ground on {baseline} as the text gets later. The best rival "
        f"is {study.title(tested[0].model)}, whose slope is {amount(tested[0])}."
    )


def _findings(study: Results) -> Findings:
    comparisons = study.against_baseline("prediction", TREND)
    sentences = [
        f"{study.title(c.model)} {'gains' if c.outcome == BETTER else 'loses'} ground with "
        f"distance ({c.size(c.gap.value, '+')})."
        for c in comparisons
        if c.significant
    ]
    if level := [c for c in comparisons if c.outcome == UNDETECTED]:
        names = listing((study.title(c.model) for c in level), "or")
        sentences.append(f"No trend was detected for {names}; {power_statement(level)}.")
    return [("Every model", sentences)]


SECTION = Section(
    "distance",
    "Does the gain grow further into the future?",
    "A model's slope is how fast its perplexity rises from one future period to the next.",
    applies=lambda study: "prediction" in study.settings,
    answer=_answer,
    findings=_findings,
    tables=lambda studies: family_tables(studies, TREND.family, ["prediction"]),
)
