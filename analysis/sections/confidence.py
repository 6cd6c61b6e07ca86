"""This section asks whether the main difference could be chance, or an artefact of the dates."""

import math

from analysis.rendering.drawing import FAINT, WIDTH, Plot, Styles, finish, panels, short
from analysis.results import Results
from analysis.sections.common.perplexity import ON_KNOWN_WORDS, on_known_words, winners
from analysis.sections.common.wording import counted, listing, power_statement, why_untested
from analysis.sections.section import Findings, Section
from analysis.statistics.comparisons import BASELINE, UNTESTED, show_p
from analysis.statistics.metrics import KNOWN, MICRO

_MOST_ACROSS = 3


def _answer(study: Results) -> str:
    setting = study.settings[0]
    if found := winners(study, setting):
        best, title = found[0], study.title(found[0].model)
        p = f"p = {show_p(best.p_holm)}".replace("= <", "< ")
        text = (
            f"{title}'s gain is unlikely to be the luck of {study.noise} ({p}, corrected for "
            f"{counted(best.tests, 'comparison')})."
        )
        if known := on_known_words(study, setting, best):
            text += f" On known words alone {ON_KNOWN_WORDS[known.significant].format(title)}."
        return text
    if not (comparisons := study.against_baseline(setting, MICRO)):
        return ""
    if not (tested := [c for c in comparisons if c.outcome != UNTESTED]):
        return f"This cannot be tested: {why_untested(comparisons[0])}."
    baseline, best = study.title(study.baseline), tested[0]
    if best.significant:
        return f"Every tested model is worse than {baseline}, by more than chance explains."
    return (
        f"The gap between {study.title(best.model)} and {baseline} may be chance; "
        f"{power_statement([best])}."
    )


def _placebo(study: Results) -> list[str]:
    comparisons = [c for s in study.settings for c in study.against_baseline(s, MICRO)]
    tested = any(c.outcome != UNTESTED for c in comparisons)
    if not study.corpus["shuffle_dates"] or study.baseline != BASELINE or not tested:
        return []
    if names := {study.title(c.model): None for s in study.settings for c in winners(study, s)}:
        return [
            f"{listing(names)} beat LSTM although dates were shuffled. That gain cannot come "
            "from time, so do not credit time with a gain of that size on real dates."
        ]
    return ["No model of time beats LSTM on shuffled dates, as it should be."]


def _findings(study: Results) -> Findings:
    yield "Placebo", _placebo(study)
    if _answer(study):
        scope = [f"Intervals and tests cover the noise of {study.noise}."]
        if study.config["trials"] and "search" not in study.noise:
            scope.append("They leave out the luck of the hyperparameter search.")
        yield "What is covered", [*scope, "They speak of the text tested, not of other text."]


def gains_figure(studies: list[Results], styles: Styles) -> Plot | None:
    """Draw every trained model's gap to the baseline, in a panel for each study and setting."""
    shown = [
        (study, setting, models)
        for study in studies
        for setting in study.settings
        if (
            models := [
                m for m in study.trained if (m, study.baseline) in study.compared(setting, MICRO)
            ]
        )
    ]
    if not shown:
        return None
    titles = {model: study.title(model) for study, _, models in shown for model in models}
    down = math.ceil(len(shown) / _MOST_ACROSS)
    across = math.ceil(len(shown) / down)
    width = max(WIDTH / across, 2.3)
    figure, grid = panels(down, across, width, 0.8 + 0.3 * len(titles), sharex=True, sharey=True)
    intervals = False
    for axes, (study, setting, models) in zip(grid.flat, shown, strict=False):
        for model in models:
            row, colour = list(titles).index(model), styles.colour(model)
            for metric, shift, face in ((MICRO, -0.16, colour), (KNOWN, 0.16, "white")):
                if one := study.compared(setting, metric).get((model, study.baseline)):
                    axes.hlines(row + shift, *map(one.percent, one.interval), color=colour)
                    gap = one.percent(one.gap.value)
                    axes.plot(gap, row + shift, "o", color=colour, mfc=face, markersize=4.5)
                    intervals |= not math.isnan(one.gap.margin)
        axes.axvline(0, color=FAINT, linewidth=1, zorder=1)
        axes.set_title(short(study.heading) + f"\n{setting}" * study.dated)
        axes.set_xlabel(f"% against {short(study.title(study.baseline))}")
        axes.tick_params(labelbottom=True)
    for axes in grid.flat[len(shown) :]:
        axes.set_visible(False)
    grid[0, 0].set_yticks(range(len(titles)), map(short, titles.values()))
    grid[0, 0].set_ylim(len(titles) - 0.5, -0.5)
    caption = (
        f"Test perplexity against the baseline's{', with 95% intervals' * intervals}. Left of zero "
        "is better. Filled marks count all words, and hollow ones known words alone."
    )
    return finish(figure, "gains", caption)


SECTION = Section(
    "confidence",
    "Is the difference real?",
    answer=_answer,
    findings=_findings,
    figures=lambda studies, styles: [gains_figure(studies, styles)],
    in_brief=True,
)
