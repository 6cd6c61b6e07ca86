"""Figures about one study: its latent states and its drifting words."""

import numpy as np
from matplotlib.ticker import MaxNLocator

from analysis.rendering.drawing import (
    FAINT,
    PANEL_INCHES,
    Looks,
    Picture,
    finish,
    panels,
    time_axis,
)
from analysis.rendering.escaping import printable
from analysis.results import Results
from analysis.sections.study_tables import GENERATORS, illustrations, word_changes
from study.folder import Run

_WORDS_EACH_WAY = 3
_COMPONENTS = 2


def _latent_runs(study: Results) -> tuple[str, dict[str, Run]] | None:
    """The first seed of the paper's model, or of another with a latent state, and its -F run."""
    for setting in study.settings:
        for model in [*GENERATORS, *study.config["models"]]:
            finals = study.folder.results("finals", setting, model)
            if finals and finals[0].has("latent"):
                followed = study.folder.results("recursive", setting, f"{model}-f")
                same = [run for run in followed if run.id.seed == finals[0].id.seed]
                return setting, {r.id.model: r for r in [finals[0], *same] if r.has("latent")}
    return None


def latent_figure(study: Results, looks: Looks, suffix: str) -> Picture | None:
    if not (found := _latent_runs(study)):
        return None
    setting, runs = found
    known = study.corpus["settings"][setting]["train_timesteps"]
    paths = {
        model: run.table("latent").pivot(index="timestep", columns="dimension")
        for model, run in runs.items()
    }
    trained = next(iter(paths.values()))["mean"].to_numpy()[:known]  # [timesteps, dimensions]
    centre = trained.mean(axis=0)
    _, spread, directions = np.linalg.svd(trained - centre, full_matrices=False)
    directions = directions[:_COMPONENTS]
    figure, grid = panels(len(directions), 1, PANEL_INCHES, 1.9, sharex=True)
    for index, (axes, direction) in enumerate(zip(grid[:, 0], directions, strict=True)):
        direction = direction * (1 if (trained[-1] - trained[0]) @ direction >= 0 else -1)
        for model, path in reversed(paths.items()):
            mean = (path["mean"].to_numpy() - centre) @ direction
            sd = np.sqrt(path["sd"].to_numpy() ** 2 @ direction**2)
            axes.plot(path.index, mean, **looks.line(model), markevery=max(1, len(mean) // 24))
            axes.fill_between(
                path.index, mean - sd, mean + sd, color=looks.colour(model), alpha=0.11, lw=0
            )
        if known < len(path):
            axes.axvline(known - 0.5, color=FAINT, linewidth=1)
        share = spread[index] ** 2 / (spread @ spread) if spread.any() else 0
        axes.set_ylabel(f"Component {index + 1} ({share:.0%})")
        time_axis(axes, study)
    grid[0, 0].set_title(printable(study.heading))
    looks.legend(figure, runs)
    caption = (
        f"The latent state along its main directions (first seed, {setting} setting), with one "
        "standard deviation either side."
    )
    if setting == "prediction":
        caption += " Right of the line it is a forecast or, dashed, inferred from the new text."
    return finish(figure, f"latent-trajectory{suffix}", caption)


def words_figure(study: Results, looks: Looks, suffix: str) -> Picture | None:
    for model, run in illustrations(study, "words").items():
        ratios, table = (
            word_changes(study, run)["ratio"],
            run.table("words").sort_values("timestep"),
        )
        sides = [ratios.index[ratios > 1], ratios.index[ratios < 1][::-1]]
        if not (rows := min(_WORDS_EACH_WAY, max(map(len, sides)))):
            continue
        figure, grid = panels(rows, 2, PANEL_INCHES / 2, 1.27, sharex=True)
        for column, words in zip(grid.T, sides, strict=True):
            for axes, word in zip(column, words, strict=False):
                curve = table[table["word"] == word]
                axes.plot(curve["timestep"], 1e4 * curve["probability"], color=looks.colour(model))
                axes.set_title(printable(word)[:24])
                axes.yaxis.set_major_locator(MaxNLocator(3))
                time_axis(axes, study, ticks=3)
            for axes in column[len(words) :]:
                axes.set_visible(False)
        caption = (
            f"Words whose probability rose (left) and fell (right) most under {study.title(model)} "
            f"on {study.heading}, per 10,000 words. Each panel has its own scale."
        )
        return finish(figure, f"words{suffix}", caption)
    return None
