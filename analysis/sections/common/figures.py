"""This module draws each test timestep's result, as in the paper's Figures 2 to 4."""

from functools import lru_cache

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from analysis.rendering.drawing import FAINT, PANEL_INCHES, Plot, Styles, finish, panels, time_axis
from analysis.rendering.escaping import printable
from analysis.results import Results
from analysis.results.study import level_of
from analysis.statistics.comparisons import gap_between
from analysis.statistics.metrics import MICRO, Metric
from study.folder import FLOORS, ModelName

_BANDS = (
    "Bands are 95% intervals for each timestep alone; the lower panels pair documents, so they "
    "show differences best. A timestep with a single source has no band."
)


@lru_cache(maxsize=8)
def through_time(study: Results, metric: Metric) -> pd.DataFrame:
    """List levels and gaps to the baseline (percent, or points) by model and future timestep."""
    scores, rows = study.scores("prediction", metric), []
    for timestep in range(len(study.corpus["timeline"])):
        measured = scores.measure(metric, timestep)
        for model, measurement in measured.items():
            level = level_of(measurement, metric)
            scale = 100 if metric.scale.percent else 1
            rows.append(
                ("level", model, timestep, *(scale * np.array([level.mean, level.low, level.high])))
            )
            if study.baseline in measured and model != study.baseline:
                gap = gap_between(measured, model, study.baseline)
                scale = (
                    100 / measured[study.baseline].values.mean() if metric.scale.relative else 100
                )
                ends = gap.value + np.array([0, -gap.margin, gap.margin])
                rows.append(("gap", model, timestep, *(scale * ends)))
    return pd.DataFrame(rows, columns=["kind", "model", "timestep", "mean", "low", "high"])


def _draw(axes: Axes, curves: pd.DataFrame, styles: Styles) -> None:
    if curves.empty:
        return
    for model, curve in curves.groupby("model", sort=False):
        style, x = styles.line(model), curve["timestep"]
        axes.plot(x, curve["mean"], **style, markevery=max(1, len(curve) // 12))
        if len(curve) == 1:
            axes.vlines(x, curve["low"], curve["high"], color=style["color"], alpha=0.4)
        elif model not in FLOORS:
            axes.fill_between(
                x, curve["low"], curve["high"], color=style["color"], alpha=0.09, lw=0
            )
    # A thin timestep's band would squash every line, so it may run off the panel.
    low, high = curves["mean"].min(), curves["mean"].max()
    typical = (curves["high"] - curves["low"]).median()
    if (reach := np.nanmax([typical, 0.1 * (high - low)])) > 0:
        bottom, top = axes.get_ylim()
        axes.set_ylim(max(bottom, low - reach), min(top, high + reach))


def time_figure(
    shown: list[tuple[Results, Metric, list[ModelName]]], styles: Styles, name: str, caption: str
) -> Plot | None:
    drawn = [
        (study, metric, curves[curves["model"].isin(models)])
        for study, metric, models in shown
        if (curves := through_time(study, metric))["model"].isin(models).any()
    ]
    if not drawn:
        return None
    rows = 2 if any((curves["kind"] == "gap").any() for *_, curves in drawn) else 1
    figure, grid = panels(rows, len(drawn), PANEL_INCHES - 0.5 * bool(drawn[1:]), 2.4, sharex="col")
    for (study, metric, curves), column in zip(drawn, grid.T, strict=True):
        for axes, kind in zip(column, ("level", "gap"), strict=False):
            _draw(axes, curves[curves["kind"] == kind], styles)
            time_axis(axes, study)
        column[0].set_title(printable(study.heading))
        column[0].set_ylabel("Perplexity" if metric is MICRO else metric.heading)
        for axes in column[1:]:
            bottom, top = axes.get_ylim()
            axes.axhline(0, color=FAINT, linewidth=1, zorder=1)
            axes.set_ylim(min(bottom, -0.05 * top), max(top, -0.05 * bottom))
            unit = "%" if metric.scale.relative else "Points"
            axes.set_ylabel(f"{unit} against {printable(study.title(study.baseline))}")
    styles.legend(figure, dict.fromkeys(model for *_, curves in drawn for model in curves["model"]))
    # Publishers want TrueType fonts. They are slow to embed, so only the paper's figures get them.
    with matplotlib.rc_context({"pdf.fonttype": 42}):
        return finish(figure, name, f"{caption} {_BANDS}")
