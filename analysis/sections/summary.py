"""This section says what was studied, what won and by how much, and explains the names."""

import math
from functools import partial

from analysis.rendering.drawing import FAINT, WIDTH, Plot, Styles, finish, panels, short
from analysis.results import Results
from analysis.sections import labelling, staleness
from analysis.sections.common.caveats import caveats
from analysis.sections.common.leaks import caution
from analysis.sections.common.names import corpus_name, description, introduced
from analysis.sections.common.perplexity import best_model
from analysis.sections.common.wording import amount, counted, paragraph
from analysis.sections.section import Findings, Headline, Section, paragraphs_of, text_of
from analysis.statistics.comparisons import BETTER
from study.metrics import KNOWN, MICRO
from study.view import FLOORS, STALENESS

_MOST_ACROSS = 3
_SETTINGS = {"prediction": "future text", "modeling": "periods of training", "static": ""}
_TERMS = {
    "Perplexity": "How surprised a model is by text: the number of equally likely words that it "
    "is, in effect, choosing between. Percentages compare micro perplexity, which pools all words.",
    "Seed": "One training of a model, from its own random start.",
    "95% interval": "The true values that agree with the measurement, given its noise.",
    "Better, worse": "A difference that is significant at the 5% level after Holm's correction, "
    "which allows for making several comparisons.",
    "Not confirmed": "A significant difference that something other than skill could explain, "
    "such as expecting more unknown words. It gets no verdict.",
    "Reliably detects": "A true difference of this size would be found significant four times in "
    "five. A smaller one can easily be missed.",
    "Known words": "The words in the vocabulary, which is taken from the training text. All others "
    "count as one unknown word.",
}
_PERIOD = "A stretch of time, such as a year, that groups documents. Files call it a timestep."


def subject(study: Results) -> str:
    """Say what was studied, and how it was measured."""
    corpus, language_models = study.corpus, study.trained or study.counting
    models = counted(len(language_models), "language model")
    if study.config.classifiers or (study.classifiers and not study.trained):
        models += f" and {counted(len(study.classifiers), 'classifier')}"
    if not study.dated:
        text = f"{counted(corpus['documents'], 'line')} of {corpus_name(study)}"
    else:
        text = f"{counted(corpus['documents'], 'document')} of {corpus_name(study)}"
        text += f", {study.period(0)} to {study.period(-1)}"
    test = ""
    if "prediction" in study.settings:
        last = study.period(corpus["settings"]["prediction"]["train_timesteps"] - 1)
        test = f"Future text is later than the training text, whose last period is {last}."
    return paragraph(
        f"This study {'compares' if language_models[1:] else 'measures'} {models} on {text}.",
        test,
        "Perplexity is a model's surprise at text that it has not seen; lower is better.",
    )


def answer(study: Results) -> Headline:
    """Name the best trained model, and an updated one if it has the lowest perplexity of all."""
    if (setting := study.main_setting) == STALENESS:
        plans = [labelling.advice(study, model) for model in study.classifiers[:1]]
        return [*paragraphs_of(staleness.answer(study)), *plans]
    best = best_model(study, setting, partial(introduced, study))
    return paragraph(text_of(best), _best_updated(study, setting))


def _best_updated(study: Results, setting: str) -> str:
    if not (levels := study.levels.get((setting, MICRO.name))):
        return ""
    lowest = min(levels, key=lambda model: levels[model].mean)
    gap = study.compared(setting, MICRO).get((lowest, study.baseline))
    if lowest not in study.updated or not gap or gap.outcome != BETTER:
        return ""
    return paragraph(
        f"If models may keep learning, the best is {introduced(study, lowest)}: against "
        f"{study.title(study.baseline)} it is {amount(gap)}.",
        "It has learnt from more text, the validation period included." if study.dated else "",
        caution(study, setting, [lowest]),
    )


def _glossary(study: Results) -> Findings:
    for model in study.models:
        if model not in FLOORS and (text := description(study, model)):
            yield study.title(model), [f"{text[0].upper()}{text[1:].removesuffix('.')}."]
    yield from ((term, [meaning]) for term, meaning in _TERMS.items())
    if study.dated:
        yield "Period", [_PERIOD]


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
    height, one_scale = 0.8 + 0.3 * len(titles), len(studies) == 1
    figure, grid = panels(down, across, width, height, sharex=one_scale, sharey=True)
    intervals = False
    for axes, (study, setting, models) in zip(grid.flat, shown, strict=False):
        for model in models:
            row, colour = list(titles).index(model), styles.colour(model)
            for metric, shift, face in ((MICRO, -0.16, colour), (KNOWN, 0.16, "white")):
                if one := study.compared(setting, metric).get((model, study.baseline)):
                    gap, low, high = one.percents
                    axes.hlines(row + shift, low, high, color=colour)
                    axes.plot(gap, row + shift, "o", color=colour, mfc=face, markersize=4.5)
                    intervals |= not math.isnan(one.gap.margin)
        axes.axvline(0, color=FAINT, linewidth=1, zorder=1)
        axes.set_title(f"{short(study.heading)}\n{_SETTINGS[setting]}".strip())
        axes.set_xlabel(f"% against {short(study.title(study.baseline))}")
        axes.tick_params(labelbottom=True)
    for axes in grid.flat[len(shown) :]:
        axes.set_visible(False)
    grid[0, 0].set_yticks(range(len(titles)), map(short, titles.values()))
    grid[0, 0].set_ylim(len(titles) - 0.5, -0.5)
    caption = paragraph(
        "Test perplexity against the baseline's.",
        "Lines are 95% intervals." if intervals else "",
        "Left of zero is better. Filled marks count all words, and hollow ones known words alone.",
        *(caution(study, setting, study.trained) for study, setting, _ in shown),
    )
    return finish(figure, "gains", caption)


SECTION = Section(
    "summary",
    "Summary",
    subject=subject,
    answer=answer,
    warnings=caveats,
    findings=_glossary,
    figures=lambda studies, styles: [gains_figure(studies, styles)],
)
