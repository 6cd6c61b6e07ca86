"""This section asks whether a model should keep learning from each new period."""

from analysis.rendering.drawing import Plot, Styles
from analysis.results import Results
from analysis.sections.common.figures import time_figure
from analysis.sections.common.leaks import caution
from analysis.sections.common.perplexity import pair_verdicts, perplexity_verdicts
from analysis.sections.common.wording import amount_than, leader, paragraph, why_not_shown
from analysis.sections.section import Answer, Findings, Headline, Section
from analysis.statistics.comparisons import BETTER, FINE_TUNED, UNTESTED, Comparison
from study.metrics import MICRO


def _answer(study: Results) -> Headline:
    compared = study.compared("prediction", MICRO)
    gaps = [compared[m, m.parent] for m in study.updated if (m, m.parent) in compared]
    if not gaps:
        return ""
    best = leader(gaps)
    sentence = paragraph(_best_case(study, best), caution(study, "prediction", [best.model]))
    return [Answer.of("updating", best, sentence)]


def _best_case(study: Results, best: Comparison) -> str:
    size = (
        f"{study.title(best.model)}, whose perplexity is {amount_than(best)} that of "
        f"{study.title(best.baseline)} left as it was"
    )
    if best.outcome == BETTER:
        return f"Yes. The clearest gain is for {size}."
    if best.outcome == UNTESTED:
        return f"This cannot be tested: {best.gap.untestable}. The best case is {size}."
    return paragraph("It was not shown to help.", f"The best case is {size}.", why_not_shown(best))


def _findings(study: Results) -> Findings:
    pairs = [(model, model.parent) for model in study.updated]
    yield "Against no update", pair_verdicts(study, "prediction", pairs)
    compared = study.compared("prediction", MICRO)
    controlled = [compared[m, FINE_TUNED] for m in study.updated if (m, FINE_TUNED) in compared]
    yield "Against plain fine-tuning", perplexity_verdicts(study, "prediction", controlled)


def _figures(studies: list[Results], styles: Styles) -> list[Plot | None]:
    shown = []
    for study in studies:
        finished = study.levels.get(("prediction", MICRO.name), {})
        if updated := [model for model in study.updated if model in finished]:
            shown.append((study, MICRO, [study.baseline, *updated, *(m.parent for m in updated)]))
    caption = (
        "Figure 3. Perplexity with recursive inference: a model on a broken line learns from each "
        "period after being scored on it."
    )
    return [time_figure(shown, styles, "figure3-recursive-inference", caption)]


SECTION = Section(
    "updating",
    "Does it help to keep learning from new text?",
    "An updated model sees more text than the others, so it is judged against the model that it "
    "started from, and against plain fine-tuning of the LSTM (LSTM-F). Table 3 has its perplexity.",
    applies=lambda study: "prediction" in study.settings,
    answer=_answer,
    findings=_findings,
    figures=_figures,
    in_brief=True,
)
