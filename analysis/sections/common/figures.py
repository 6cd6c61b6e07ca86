"""This module draws each test timestep's result, as in the paper's Figures 2 to 4."""

import math
from functools import lru_cache

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import SubFigure
from matplotlib.ticker import MaxNLocator

from analysis.rendering.drawing import FAINT, WIDTH, Plot, Styles, canvas, finish, short, time_axis
from analysis.results import Results
from analysis.results.study import level_of
from analysis.sections.common.leaks import caution
from analysis.sections.common.wording import paragraph
from analysis.statistics.comparisons import Comparison
from study.metrics import MICRO, Metric
from study.view import ModelName

_LEVELS_INCHES, _GAP_INCHES = 2.2, 0.95  # the heights of the two kinds of panel
_MOST_STUDIES_ACROSS = 3


@lru_cache(maxsize=8)
def through_time(study: Results, metric: Metric) -> pd.DataFrame:
    """List each model's level and gap to the baseline (percent, or points) by future timestep."""
    rows = []
    for timestep in range(len(study.corpus["timeline"])):
        measured = study.measure("prediction", metric, [timestep])
        for model, measurement in measured.items():
            level = level_of(measurement, metric).mean * (100 if metric.scale.percent else 1)
            gaps = (math.nan, math.nan, math.nan)
            if study.baseline in measured and model != study.baseline:
                pair = model, study.baseline
                gaps = Comparison.between(metric, pair, measurement, measured[pair[1]]).percents
            rows.append((model, timestep, level, *gaps))
    return pd.DataFrame(rows, columns=["model", "timestep", "level", "gap", "low", "high"])


def _draw_levels(axes: Axes, curves: pd.DataFrame, styles: Styles) -> None:
    models = curves.groupby("model", sort=False)
    # Equal scores would hide each other, so each model is moved a little to one side.
    span = max(curves["timestep"].max() - curves["timestep"].min(), 1)
    step = min(0.015 * span, 0.5 / len(models))
    for index, (model, curve) in enumerate(models):
        x = curve["timestep"] + step * (index - (len(models) - 1) / 2)
        axes.plot(x, curve["level"], **styles.line(model), markevery=max(1, len(curve) // 12))


def _draw_gap(axes: Axes, curve: pd.DataFrame, styles: Styles) -> None:
    style, x = styles.line(curve["model"].iloc[0]), curve["timestep"]
    axes.axhline(0, color=FAINT, linewidth=1, zorder=1)
    axes.plot(x, curve["gap"], **style, markevery=max(1, len(curve) // 6))
    if curve["low"].notna().all() and len(curve) > 1:
        axes.fill_between(x, curve["low"], curve["high"], color=style["color"], alpha=0.18, lw=0)
    else:  # a band needs two neighbouring intervals
        axes.vlines(x, curve["low"], curve["high"], color=style["color"], alpha=0.5)
    axes.yaxis.set_major_locator(MaxNLocator(3))


def _gap_limits(gaps: pd.DataFrame) -> tuple[float, float]:
    """Choose one scale that holds zero, all the gaps and all their bands."""
    values = gaps[["low", "gap", "high"]].to_numpy()
    low, high = min(np.nanmin(values), 0), max(np.nanmax(values), 0)
    margin = max(0.06 * (high - low), 0.01)
    return low - margin, high + margin


def _draw_study(
    place: SubFigure,
    study: Results,
    metric: Metric,
    curves: pd.DataFrame,
    shape: tuple[int, int],
    styles: Styles,
) -> None:
    """Draw all levels in one panel, above a grid of `shape` with a panel for each model's gap."""
    down, across = shape
    grid = place.add_gridspec(1 + down, across, height_ratios=[2.8] + [1] * down)
    top = place.add_subplot(grid[0, :])
    _draw_levels(top, curves, styles)
    top.set_title(short(study.heading))
    top.set_ylabel("Perplexity" if metric is MICRO else metric.heading)
    time_axis(top, study, ticks=5 if across > 1 else 3)
    limits = (curves["timestep"].min() - 0.4, curves["timestep"].max() + 0.4)
    top.set_xlim(limits)
    gaps = curves.dropna(subset="gap")
    down = math.ceil(gaps["model"].nunique() / across)  # this study may fill fewer rows
    for index, (model, curve) in enumerate(gaps.groupby("model", sort=False)):
        row, column = divmod(index, across)
        axes = place.add_subplot(grid[1 + row, column], xlim=limits, ylim=_gap_limits(gaps))
        _draw_gap(axes, curve, styles)
        axes.set_title(short(study.title(model)), fontsize=8.5, pad=2)
        if (row, column) == ((down - 1) // 2, 0):  # a label on each row would run into the next
            axes.set_ylabel("gap, %" if metric.scale.relative else "gap, points")
        last = index + across >= gaps["model"].nunique()
        axes.tick_params(labelsize=8, labelleft=column == 0, labelbottom=last)
        time_axis(axes, study, ticks=3)


def time_figure(
    shown: list[tuple[Results, Metric, list[ModelName]]], styles: Styles, name: str, caption: str
) -> Plot | None:
    """Draw the given models of each study through the future, with the studies side by side."""
    drawn = [
        (study, metric, curves[curves["model"].isin(models)])
        for study, metric, models in shown
        if (curves := through_time(study, metric))["model"].isin(models).any()
    ]
    if not drawn:
        return None
    gaps = max(curves.dropna(subset="gap")["model"].nunique() for *_, curves in drawn)
    across = 1 if drawn[1:] else 2 if gaps in (1, 2, 4) else 3
    down = math.ceil(gaps / across)
    rows = math.ceil(len(drawn) / _MOST_STUDIES_ACROSS)
    columns = math.ceil(len(drawn) / rows)
    figure = canvas(max(WIDTH, 2.3 * columns), rows * (_LEVELS_INCHES + _GAP_INCHES * down) + 0.5)
    places = figure.subfigures(rows, columns, squeeze=False)
    for place, (study, metric, curves) in zip(places.flat, drawn, strict=False):
        _draw_study(place, study, metric, curves, (down, min(across, gaps) or 1), styles)
    styles.legend(figure, dict.fromkeys(model for *_, curves in drawn for model in curves["model"]))
    sentences = [caption, "Lines are moved slightly sideways, so that equal ones stay visible."]
    if gaps:
        first = drawn[0][0]
        sentences.append(
            f"Each small panel shows one model's gap to {first.title(first.baseline)}."
        )
    if any(curves["low"].notna().any() for *_, curves in drawn):
        sentences.append("Each period that has more than one source has a 95% interval.")
    sentences += [caution(study, "prediction", curves["model"]) for study, _, curves in drawn]
    # Publishers want TrueType fonts. They are slow to embed, so only the paper's figures get them.
    with matplotlib.rc_context({"pdf.fonttype": 42}):
        return finish(figure, name, paragraph(*sentences))
