"""These sections ask whether time helps: on future text, within training, and further ahead."""

from analysis.rendering.drawing import Plot, Styles
from analysis.results import Results
from analysis.sections.common.figures import time_figure
from analysis.sections.common.leaks import caution, sides_of
from analysis.sections.common.perplexity import best_model, setting_findings
from analysis.sections.common.tables import family_tables
from analysis.sections.common.wording import (
    contest,
    listing,
    paragraph,
    power_statement,
    verdict,
    verdicts,
)
from analysis.sections.section import Findings, Section
from analysis.statistics.comparisons import UNDETECTED
from study.metrics import MICRO, TREND


def _figures(studies: list[Results], styles: Styles) -> list[Plot | None]:
    shown = [(study, MICRO, [*study.trained, study.baseline]) for study in studies]
    caption = "Figure 2. Perplexity through time on future text; lower is better."
    return [time_figure(shown, styles, "figure2-perplexity-through-time", caption)]


FUTURE = Section(
    "future",
    "Does modelling time help on future text?",
    "In this setting, called prediction, models train on the earlier periods and are tested on "
    "the later ones. Micro perplexity pools all words, and macro gives each period equal weight.",
    applies=lambda study: "prediction" in study.settings,
    answer=lambda study: best_model(study, "prediction"),
    findings=lambda study: setting_findings(study, "prediction"),
    tables=lambda studies: family_tables(studies, MICRO.family, ["prediction"]),
    figures=_figures,
)


WITHIN = Section(
    "seen-periods",
    "Does knowing the date help within the periods of training?",
    "In this setting, called modeling, models train on documents from every period and are tested "
    "on other documents from the same periods.",
    applies=lambda study: "modeling" in study.settings,
    answer=lambda study: best_model(study, "modeling"),
    findings=lambda study: setting_findings(study, "modeling"),
    tables=lambda studies: family_tables(studies, MICRO.family, ["modeling"]),
    in_brief=True,
)


def _trend_answer(study: Results) -> str:
    if not (comparisons := study.against_baseline("prediction", TREND)):
        return ""
    phrase = "ground on {} as the text gets later"
    answer = contest(study, "prediction", comparisons, ("gains", "gain"), phrase, "slope")
    return paragraph(answer, caution(study, "prediction", sides_of(comparisons)))


def _trend_findings(study: Results) -> Findings:
    comparisons = study.against_baseline("prediction", TREND)
    sentences = [
        f"{study.title(c.model)} {verdict(c)} ({c.size})." for c in comparisons if c.significant
    ]
    sentences += verdicts(study, [c for c in comparisons if c.withheld])
    if level := [c for c in comparisons if c.outcome == UNDETECTED]:
        names = listing((study.title(c.model) for c in level), "or")
        sentences.append(f"No trend was detected for {names}; {power_statement(level)}.")
    return [("Every model", [*sentences, caution(study, "prediction", sides_of(comparisons))])]


DISTANCE = Section(
    "distance",
    "Does the gain grow further into the future?",
    "A model's slope is how fast its perplexity rises from one future period to the next.",
    applies=lambda study: "prediction" in study.settings,
    answer=_trend_answer,
    findings=_trend_findings,
    tables=lambda studies: family_tables(studies, TREND.family, ["prediction"]),
)
