"""Figures about one study: its latent states, its drifting words and its searches."""

import math
from typing import Any

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator

from analysis.drawing import FAINT, PANEL_INCHES, Looks, Picture, finish, panels, time_axis
from analysis.escaping import printable
from analysis.results import Results
from analysis.searches import Search, searches
from analysis.study_tables import GENERATORS, probes, word_changes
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
    for model, run in probes(study, "words").items():
        ratios, table = word_changes(run)["ratio"], run.table("words").sort_values("timestep")
        sides = [ratios.index[ratios > 1], ratios.index[ratios < 1][::-1]]
        if not (rows := min(_WORDS_EACH_WAY, max(map(len, sides)))):
            continue
        figure, grid = panels(rows, 2, PANEL_INCHES / 2, 1.27, sharex=True)
        for column, words in zip(grid.T, sides, strict=True):
            for axes, word in zip(column, words, strict=False):
                curve = table[table["word"] == word]
                axes.plot(curve["timestep"], 1e4 * curve["probability"], color=looks.colour(model))
                axes.set(title=printable(word)[:24], ylim=(0, 1.1e4 * curve["probability"].max()))
                axes.yaxis.set_major_locator(MaxNLocator(3))
                time_axis(axes, study, ticks=3)
            for axes in column[len(words) :]:
                axes.set_visible(False)
        caption = (
            f"Words whose probability rose (left) and fell (right) most under {study.title(model)} "
            f"on {study.heading}, per 10,000 words."
        )
        return finish(figure, f"words{suffix}", caption)
    return None


def _excess(search: Search, trial: Run) -> float:
    """Percent of validation perplexity above the winner's."""
    return 100 * math.expm1(
        min(trial.record["valid_loss"] - search.winner.record["valid_loss"], 10)
    )


def _scatter(axes: Axes, search: Search, looks: Looks, key: str | None) -> None:
    """Complete trials at their scores; the others, which have no final score, along the top."""
    style: dict[str, Any] = looks.line(search.model) | {"linestyle": "", "markersize": 4.5}

    def x(trials: list[Run]) -> list[Any]:
        return [t.record["params"][key] if key else t.id.trial for t in trials]

    complete = [trial for trial in search.trials if trial.complete]
    scores = [_excess(search, trial) for trial in complete]
    axes.plot(x(complete), scores, **style, alpha=0.85)
    if not key:
        axes.step(
            x(complete), np.minimum.accumulate(scores), where="post", color=style["color"], lw=1
        )
    if stopped := [t for t in search.trials if t.record["state"] in ("pruned", "diverged")]:
        axes.update_datalim([(value, 0) for value in x(stopped)])
        style |= {"marker": "x", "transform": axes.get_xaxis_transform(), "clip_on": False}
        axes.plot(x(stopped), [1] * len(stopped), **style)


def _plain_log_axis(axes: Axes) -> None:
    axes.set_xscale("log")
    low, high = axes.get_xlim()
    axes.xaxis.set_major_locator(
        LogLocator(subs=(1,) if high > 50 * low else (1, 2, 5), numticks=5)
    )
    axes.xaxis.set_minor_locator(NullLocator())
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))


def _importance(axes: Axes, found: list[Search], looks: Looks) -> None:
    shares = pd.DataFrame(
        [(s.model, key.replace("_", " "), s.importance(key)) for s in found for key in s.space],
        columns=["model", "key", "share"],
    ).dropna()
    if shares.empty:
        axes.set_visible(False)
        return
    colours = {search.model: looks.colour(search.model) for search in found}
    options = {"palette": colours, "legend": False, "errorbar": None, "saturation": 1}
    sns.barplot(shares, x="share", y="key", hue="model", ax=axes, linewidth=0, **options)
    axes.set(xlabel="importance", ylabel="", xlim=(0, 1))


def search_figure(study: Results, setting: str, suffix: str, looks: Looks) -> Picture | None:
    if not (found := searches(study, setting)):
        return None
    keys = [None, *dict.fromkeys(key for search in found for key in search.space)]
    figure, grid = panels(math.ceil((len(keys) + 2) / 3), 3, 3.1, 2.1)
    free = list(grid.flat)
    for key in keys:
        axes = free.pop(0)
        having = [search for search in found if not key or key in search.space]
        for search in having:
            _scatter(axes, search, looks, key)
        axes.margins(y=0.12)
        axes.set(xlabel=printable((key or "trial").replace("_", " ")), ylabel="% above best")
        if not key:
            axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
        elif all(search.space[key]["log"] for search in having):
            _plain_log_axis(axes)
    curves = free.pop(0)
    for search in found:
        checks = pd.DataFrame(search.winner.record["curve"], columns=["step", "valid_loss"])
        curves.plot(
            checks["step"],
            np.exp(checks["valid_loss"].astype(float)),
            color=looks.colour(search.model),
        )
    curves.set(xlabel="step of the best trial", ylabel="validation perplexity")
    _importance(free.pop(0), found, looks)
    for axes in free:
        axes.set_visible(False)
    looks.legend(figure, [search.model for search in found])
    caption = (
        f"The {setting} searches on {study.heading}: validation perplexity above each model's best "
        "trial, by trial and by hyperparameter. Crosses are pruned or diverged trials. Validation "
        "scores chose the winners, so they are not results."
    )
    return finish(figure, f"search-{setting}{suffix}", caption)
