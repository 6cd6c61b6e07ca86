"""These figures show staleness by age, and for every cut-off on every period."""

from collections.abc import Iterator

import numpy as np

from analysis.rendering.drawing import FAINT, WIDTH, Plot, Styles, finish, panels, short, time_axis
from analysis.rendering.escaping import printable
from analysis.results import Results
from analysis.results.staleness import matrices
from analysis.sections.common.wording import score_name, span
from study.metrics import MICRO, Metric


def _drawn_metrics(study: Results) -> list[Metric]:
    """Leave out the classifiers if none of them has learnt anything."""
    metrics = (study.main_score, MICRO)
    return [m for m in metrics if any(one.has_learnt for one in matrices(study, m).values())]


def _label(metric: Metric) -> str:
    return "Excess perplexity %" if metric is MICRO else f"Points of {score_name(metric)}"


def age_figure(study: Results, styles: Styles) -> Plot:
    """Draw the excess against age, in a panel for the classifiers and one for perplexity."""
    metrics = _drawn_metrics(study)
    figure, grid = panels(1, len(metrics), WIDTH / len(metrics), 2.4)
    for metric, axes in zip(metrics, grid.flat, strict=True):
        for model, matrix in matrices(study, metric).items():
            value, low, high = np.transpose(
                [matrix.percents(one) for one in matrix.by_age.values()]
            )
            axes.plot(list(matrix.ages), value, **styles.line(model))
            axes.fill_between(list(matrix.ages), low, high, color=styles.colour(model), alpha=0.12)
        axes.axhline(0, color=FAINT, linewidth=1, zorder=1)
        axes.locator_params("x", integer=True, min_n_ticks=1)
        axes.set(xlabel=f"Older by, in steps of {span(study, 1)}", ylabel=_label(metric))
    grid[0, 0].set_title(short(study.heading))
    styles.legend(figure, {model: None for m in metrics for model in matrices(study, m)})
    caption = "An older model against a fresh one on the same text, with 95% intervals."
    return finish(figure, f"staleness-by-age{study.suffix}", caption)


def matrix_figure(study: Results, metric: Metric) -> Plot:
    """Draw every cut-off's excess on every period, in a panel for each model."""
    found = matrices(study, metric)
    rows = max(len(matrix.cutoffs) for matrix in found.values())
    figure, grid = panels(len(found), 1, WIDTH, max(1.9, 0.5 + 0.17 * rows))
    excesses = {
        model: matrix.excesses(len(study.corpus["timeline"])) for model, matrix in found.items()
    }
    # The earliest periods may have few texts, whose noise would make all other cells pale.
    reach = max(np.nanmax(np.abs(excesses[m][:, found[m].cutoffs[0] :])) for m in found) or 1
    colours = {"cmap": "RdBu_r" if metric is MICRO else "RdBu", "vmin": -reach, "vmax": reach}
    for (model, matrix), axes in zip(found.items(), grid.flat, strict=True):
        places = range(len(matrix.cutoffs))
        image = axes.imshow(excesses[model], aspect="auto", interpolation="none", **colours)
        axes.plot(matrix.cutoffs, places, ".", color="black")
        axes.set_yticks(places, [printable(study.period(t)) for t in matrix.cutoffs])
        axes.set(title=short(study.title(model)), ylabel="Trained until")
        axes.grid(False)
        time_axis(axes, study)
    grid[-1, 0].set_xlabel("Period of the held-out text")
    figure.colorbar(image, ax=grid, label=_label(metric), aspect=15 * len(found), extend="both")
    caption = (
        f"The staleness matrix of {study.heading}{'' if metric is MICRO else ' for classifiers'}. "
        "Red is worse than the model with the latest cut-off before the period or, in the periods "
        "that have none, than the oldest model. Dots mark the cut-offs."
    )
    name = "staleness-matrix" + ("" if metric is MICRO else "-classifier")
    return finish(figure, name + study.suffix, caption)


def staleness_figures(studies: list[Results], styles: Styles) -> Iterator[Plot]:
    for study in filter(_drawn_metrics, studies):
        yield age_figure(study, styles)
        yield from (matrix_figure(study, metric) for metric in _drawn_metrics(study))
