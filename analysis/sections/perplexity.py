"""This section compares the models' perplexities on dated text."""

import math
from collections.abc import Iterator

from analysis.rendering.drawing import FAINT, PANEL_INCHES, Plot, Styles, finish, panels
from analysis.rendering.escaping import printable
from analysis.results import Results
from analysis.sections.common import wording
from analysis.sections.common.figures import time_figure
from analysis.sections.common.tables import family_tables
from analysis.sections.section import Findings, Section
from analysis.statistics.comparisons import FINE_TUNED, RIVALS
from analysis.statistics.metrics import KNOWN, MICRO, TREND

_HEADINGS = {"prediction": "Future text", "modeling": "Text from periods seen in training"}
_MOST_ACROSS = 3
_CAPTION = (
    "Test perplexity against the baseline's, with 95% intervals before correction. Left of zero "
    "is better. Filled marks count all words, and hollow ones known words alone."
)


def _findings(study: Results) -> Findings:
    for setting in study.settings:
        rivals = [pair for pair in RIVALS if study.baseline not in pair]
        yield _HEADINGS[setting], wording.setting_verdicts(study, setting)
        yield f"Rivals, {setting}", wording.pair_verdicts(study, setting, rivals)
    yield "Distance from training", _distance(study)
    pairs = [(model, other) for model in study.updated for other in (model.parent, FINE_TUNED)]
    yield "Learning from each new period", wording.pair_verdicts(study, "prediction", pairs)


def _distance(study: Results) -> list[str]:
    baseline = study.title(study.baseline)
    return [
        f"{study.title(c.model)} against {baseline} ({c.size(c.gap.value, '+')}): "
        f"{wording.verdict(c)}."
        for c in study.against_baseline("prediction", TREND)
    ]


def gains_figure(studies: list[Results], styles: Styles) -> Plot | None:
    shown = [
        (study, setting, models)
        for study in studies
        for setting in study.settings
        if (models := [c.model for c in study.against_baseline(setting, MICRO)])
    ]
    if not shown:
        return None
    titles = {model: study.title(model) for study, _, models in shown for model in models}
    down = math.ceil(len(shown) / _MOST_ACROSS)
    across = math.ceil(len(shown) / down)
    width = 3.3 if across > 1 else PANEL_INCHES
    figure, grid = panels(down, across, width, 0.8 + 0.3 * len(titles), sharex=True, sharey=True)
    for axes, (study, setting, models) in zip(grid.flat, shown, strict=False):
        for model in models:
            row, colour = list(titles).index(model), styles.colour(model)
            for metric, shift, face in ((MICRO, -0.16, colour), (KNOWN, 0.16, "white")):
                if one := study.compared(setting, metric).get((model, study.baseline)):
                    axes.hlines(row + shift, *map(one.percent, one.interval), color=colour)
                    gap = one.percent(one.gap.value)
                    axes.plot(gap, row + shift, "o", color=colour, mfc=face, markersize=4.5)
        axes.axvline(0, color=FAINT, linewidth=1, zorder=1)
        axes.set_title(f"{printable(study.heading)}\n{setting}")
        axes.set_xlabel(f"% against {printable(study.title(study.baseline))}")
        axes.tick_params(labelbottom=True)
    for axes in grid.flat[len(shown) :]:
        axes.set_visible(False)
    grid[0, 0].set_yticks(range(len(titles)), map(printable, titles.values()))
    grid[0, 0].set_ylim(len(titles) - 0.5, -0.5)
    return finish(figure, "gains", _CAPTION)


def _figures(studies: list[Results], styles: Styles) -> Iterator[Plot | None]:
    yield gains_figure(studies, styles)
    shown = [(study, MICRO, [*study.trained, study.baseline]) for study in studies]
    caption = "Figure 2. Perplexity through time on future text; lower is better."
    yield time_figure(shown, styles, "figure2-perplexity-through-time", caption)
    shown = []
    for study in studies:
        finished = study.levels.get(("prediction", MICRO.name), {})
        if updated := [model for model in study.updated if model in finished]:
            shown.append((study, MICRO, [study.baseline, *updated, *(m.parent for m in updated)]))
    caption = (
        "Figure 3. Perplexity with recursive inference: a model on a broken line learns from each "
        "timestep after being scored on it."
    )
    yield time_figure(shown, styles, "figure3-recursive-inference", caption)


SECTION = Section(
    "perplexity",
    "Perplexity",
    "Modeling tests on held-out text from the periods of training; prediction tests on later "
    "periods. Micro perplexity pools all tokens, and macro averages timesteps.",
    applies=lambda study: study.dated,
    findings=_findings,
    tables=lambda studies: [
        *family_tables(studies, MICRO.family),
        *family_tables(studies, TREND.family),
    ],
    figures=_figures,
)
