"""Every model's gap to the baseline at a glance: a panel for each study and setting."""

import math

from analysis.rendering.drawing import FAINT, PANEL_INCHES, Looks, Picture, finish, panels
from analysis.rendering.escaping import printable
from analysis.results import Results
from analysis.sections.findings import KNOWN, MICRO

_MOST_ACROSS = 3
_CAPTION = (
    "Test perplexity against the baseline's, with 95% intervals before correction. Left of zero "
    "is better. Filled marks count all words, and hollow ones known words alone."
)


def gains_figure(studies: list[Results], looks: Looks) -> Picture | None:
    shown = [
        (study, setting, models)
        for study in studies
        for setting in study.settings
        if (
            models := [
                model
                for model in study.config["models"]
                if (model, study.baseline) in study.compared(setting, MICRO)
            ]
        )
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
            row, colour = list(titles).index(model), looks.colour(model)
            for metric, shift, face in ((MICRO, -0.16, colour), (KNOWN, 0.16, "white")):
                if one := study.compared(setting, metric).get((model, study.baseline)):
                    axes.hlines(row + shift, *map(one.percent, one.ends), color=colour)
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
