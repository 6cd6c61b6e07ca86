"""This section asks whether a model should keep learning from each new period."""

from functools import lru_cache

from analysis.rendering.drawing import Plot, Styles
from analysis.results import Results
from analysis.results.recency import gains_of
from analysis.sections.common.figures import time_figure
from analysis.sections.common.leaks import caution
from analysis.sections.common.perplexity import pair_verdicts, perplexity_verdicts
from analysis.sections.common.wording import (
    amount_than,
    leader,
    paragraph,
    period_name,
    why_not_shown,
)
from analysis.sections.section import Answer, Findings, Headline, Section
from analysis.statistics.comparisons import BETTER, FINE_TUNED, UNTESTED, Comparison
from study.metrics import MICRO
from study.view import ModelName

_gains = lru_cache(maxsize=32)(gains_of)


def _answer(study: Results) -> Headline:
    """Say yes only for a gain that is no head start, and that recent text was shown to add to."""
    compared = study.compared("prediction", MICRO)
    gaps = {m: compared[m, m.parent] for m in study.updated if (m, m.parent) in compared}
    if not gaps:
        return ""
    if not (gains := {model: gain for model, gain in _gains(study).items() if model in gaps}):
        whole = leader(gaps.values())
        sentence = paragraph(
            _uncontrolled(study, whole), caution(study, "prediction", [whole.model])
        )
        return [Answer("updating", whole.model, False, *whole.percents, sentence)]
    # What is held against a model's whole gain, such as its unknown words, holds for its parts.
    learning = {
        model: gain.of_learning.withhold(gaps[model].withheld)
        if gaps[model].withheld
        else gain.of_learning
        for model, gain in gains.items()
    }
    shown = [m for m in gains if learning[m].outcome == gains[m].of_recency.outcome == BETTER]
    best = leader(learning[model] for model in shown or gains)
    text = _best_case(study, best, gains[ModelName(best.model)].of_recency)
    sentence = paragraph(text, caution(study, "prediction", [best.model]))
    return [Answer("updating", best.model, bool(shown), *best.percents, sentence)]


def _uncontrolled(study: Results, whole: Comparison) -> str:
    remedy = "That takes at least two test periods."
    if len(study.tested_periods("prediction")) > 1:
        remedy = (
            "These runs lack the controls for that: remove the study's folder runs/recursive, and "
            "`driftstudy tune --out` makes them again."
        )
    return (
        f"This cannot be told. The perplexity of {study.title(whole.model)} is "
        f"{amount_than(whole)} that of {study.title(whole.baseline)}, but it has also learnt the "
        f"validation period, and that head start must be taken away. {remedy}"
    )


def _best_case(study: Results, best: Comparison, recency: Comparison) -> str:
    size = (
        f"{study.title(best.model)}, whose perplexity is {amount_than(best)} if it had stopped "
        "learning when the test began"
    )
    if best.outcome == UNTESTED:
        return f"This cannot be tested: {best.gap.untestable}. The best case is {size}."
    if best.outcome != BETTER:
        opening = "It was not shown to help."
        return paragraph(opening, f"The best case is {size}.", why_not_shown(best))
    control = (
        f"one update on the latest {period_name(study)} leaves its perplexity on known words "
        f"{amount_than(recency)} one on as much older text"
    )
    if recency.outcome == BETTER:
        return f"Yes. The clearest gain is for {size}. Recency matters: {control}."
    opening = f"It helps, but perhaps only as more text of any date would. The best case is {size}."
    if recency.outcome == UNTESTED:
        return f"{opening} Recency cannot be tested: {recency.gap.untestable}."
    return paragraph(
        opening, f"Recency was not shown to matter: {control}.", why_not_shown(recency)
    )


def _findings(study: Results) -> Findings:
    pairs = [(model, model.parent) for model in study.updated]
    yield "With the head start of the validation period", pair_verdicts(study, "prediction", pairs)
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
    "An updated model learns the validation period before the test begins, and sees more text than "
    "the others. Table 3 has its perplexity with both advantages, as in the DRLM paper. The answer "
    "takes the first away, and tells the second from recency.",
    applies=lambda study: "prediction" in study.settings,
    answer=_answer,
    findings=_findings,
    figures=_figures,
    in_brief=True,
)
