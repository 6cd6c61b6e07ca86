"""The paper's Figures 2 to 4: each test timestep's result, and its gap to the baseline."""

from functools import lru_cache

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from analysis.rendering.drawing import (
    FAINT,
    INK,
    PANEL_INCHES,
    Looks,
    Picture,
    finish,
    panels,
    time_axis,
)
from analysis.rendering.escaping import printable
from analysis.results.study import Results, level_of
from analysis.statistics.metrics import METRICS, Metric
from analysis.statistics.verdicts import gap_between
from study.folder import FLOORS, parent_model, variant_kind

_BANDS = (
    "Bands are 95% intervals for each timestep alone; the lower panels pair documents, so they "
    "show differences best. A timestep with a single source has no band."
)


@lru_cache(maxsize=8)
def through_time(study: Results, metric: Metric) -> pd.DataFrame:
    """Levels and gaps to the baseline (percent, or points) by model and future timestep."""
    scores, rows = study.scores("prediction", metric), []
    for timestep in range(len(study.corpus["timeline"])):
        measured = scores.measure(metric, timestep)
        for model, measurement in measured.items():
            level = level_of(measurement, metric)
            scale = 100 if metric.percent else 1
            rows.append(
                ("level", model, timestep, *(scale * np.array([level.mean, level.low, level.high])))
            )
            if study.baseline in measured and model != study.baseline:
                gap = gap_between(measured, model, study.baseline)
                scale = 100 if metric.is_score else 100 / measured[study.baseline].values.mean()
                ends = gap.value + np.array([0, -gap.margin, gap.margin])
                rows.append(("gap", model, timestep, *(scale * ends)))
    return pd.DataFrame(rows, columns=["kind", "model", "timestep", "mean", "low", "high"])


def _draw(axes: Axes, curves: pd.DataFrame, looks: Looks) -> None:
    if curves.empty:
        return
    for model, curve in curves.groupby("model", sort=False):
        style, x = looks.line(model), curve["timestep"]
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


def _figure(
    shown: list[tuple[Results, Metric, list[str]]], looks: Looks, name: str, caption: str
) -> Picture | None:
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
            _draw(axes, curves[curves["kind"] == kind], looks)
            time_axis(axes, study)
        column[0].set_title(printable(study.heading))
        score = metric.title + (" %" if metric.percent else "")
        column[0].set_ylabel(score if metric.is_score else "Perplexity")
        for axes in column[1:]:
            bottom, top = axes.get_ylim()
            axes.axhline(0, color=FAINT, linewidth=1, zorder=1)
            axes.set_ylim(min(bottom, -0.05 * top), max(top, -0.05 * bottom))
            unit = "Points" if metric.is_score else "%"
            axes.set_ylabel(f"{unit} against {printable(study.title(study.baseline))}")
    looks.legend(figure, dict.fromkeys(model for *_, curves in drawn for model in curves["model"]))
    # Publishers want TrueType fonts. They are slow to embed, so only the paper's figures get them.
    with matplotlib.rc_context({"pdf.fonttype": 42}):
        return finish(figure, name, f"{caption} {_BANDS}")


def perplexity_figure(studies: list[Results], looks: Looks) -> Picture | None:
    shown = [(s, METRICS["micro_ppl"], [*s.config["models"], s.baseline]) for s in studies]
    caption = "Figure 2. Perplexity through time on future text; lower is better."
    return _figure(shown, looks, "figure2-perplexity-through-time", caption)


def recursive_figure(studies: list[Results], looks: Looks) -> Picture | None:
    shown = []
    for study in studies:
        finished = study.levels.get(("prediction", "micro_ppl"), {})
        if recursive := [model for model in finished if parent_model(model) != model]:
            models = [study.baseline, *recursive, *map(parent_model, recursive)]
            shown.append((study, METRICS["micro_ppl"], models))
    caption = (
        "Figure 3. Perplexity with recursive inference: a -F model (dashed) learns from each "
        "timestep after being scored on it."
    )
    if any(variant_kind(model) for *_, models in shown for model in models):
        caption += " So do the cache and dynamic variants."
    return _figure(shown, looks, "figure3-recursive-inference", caption)


def classification_figure(studies: list[Results], looks: Looks) -> Picture | None:
    shown = [(study, study.main_score, study.models) for study in studies]
    caption = "Figure 4. Classification of future text; higher is better, and floors are dotted."
    return _figure(shown, looks, "figure4-classification-through-time", caption)


def unknown_words_figure(studies: list[Results]) -> Picture | None:
    if not studies:
        return None
    figure, grid = panels(1, len(studies), PANEL_INCHES - 0.5 * bool(studies[1:]), 2.4)
    for study, axes in zip(studies, grid[0], strict=True):
        for setting in study.settings:
            facts = study.corpus["settings"][setting]
            rates = 100 * np.array(facts["unknown_rate"], dtype=float)
            future = setting == "prediction"
            axes.plot(
                rates, ".-" if future else ".:", color=INK if future else FAINT, label=setting
            )
            if future:
                axes.axvspan(
                    facts["train_timesteps"] - 0.5, len(rates) - 0.5, color="#f3f3f3", zorder=0
                )
        axes.set(
            title=printable(study.heading),
            ylabel="Unknown words %",
            ylim=(0, 1.1 * axes.get_ylim()[1]),
        )
        axes.legend(loc="lower left", ncols=2)
        time_axis(axes, study)
    caption = (
        "Words outside the vocabulary, by timestep. The prediction setting's future is shaded."
    )
    return finish(figure, "unknown-words", caption)
