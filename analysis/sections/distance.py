"""This section asks whether a model's gap to the baseline changes with distance from training."""

from analysis.results import Results
from analysis.sections.common.leaks import as_sentences, caution, sides_of
from analysis.sections.common.tables import family_tables
from analysis.sections.common.wording import contest, listing, power_statement, verdict
from analysis.sections.section import Findings, Section
from analysis.statistics.comparisons import UNDETECTED
from study.metrics import TREND


def _answer(study: Results) -> str:
    if not (comparisons := study.against_baseline("prediction", TREND)):
        return ""
    phrase = "ground on {} as the text gets later"
    answer = contest(study, "prediction", comparisons, ("gains", "gain"), phrase, "slope")
    return answer + caution(study, "prediction", sides_of(comparisons))


def _findings(study: Results) -> Findings:
    comparisons = study.against_baseline("prediction", TREND)
    sentences = [
        f"{study.title(c.model)} {verdict(c)} ({c.size(c.gap.value, '+')})."
        for c in comparisons
        if c.significant
    ]
    if level := [c for c in comparisons if c.outcome == UNDETECTED]:
        names = listing((study.title(c.model) for c in level), "or")
        sentences.append(f"No trend was detected for {names}; {power_statement(level)}.")
    sentences += as_sentences(caution(study, "prediction", sides_of(comparisons)))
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
