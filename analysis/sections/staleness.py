"""This section asks how fast a model goes stale, and in which words."""

import math
from collections.abc import Iterator
from functools import lru_cache
from itertools import product

import numpy as np
import pandas as pd

from analysis.rendering.drawing import FAINT, WIDTH, Plot, Styles, finish, panels, short, time_axis
from analysis.rendering.escaping import printable
from analysis.rendering.table import BLANK, Cell, Column, Table, estimate_cell, text_columns
from analysis.results import Results
from analysis.results.staleness import Matrix, matrices
from analysis.sections.common.leaks import caution_on, scored_periods
from analysis.sections.common.wording import amount, listing, paragraph, period_name, span
from analysis.sections.section import Answer, Findings, Headline, Section, Tables
from analysis.statistics.comparisons import Comparison
from analysis.statistics.inference import Estimate
from study.metrics import MICRO, Metric
from study.view import STALENESS

COLUMNS = ["corpus", "model", "trained_until", "period", "age", "ppl"]
COLUMNS += ["excess_percent", "ci_low", "ci_high"]
_LISTED_WORDS, _NAMED_WORDS = 20, 5


@lru_cache(maxsize=32)
def _matrices(study: Results, metric: Metric) -> dict[str, Matrix]:
    """Give the models' matrices, the baseline's first."""
    found = matrices(study.folder, metric)
    return {model: found[model] for model in sorted(found, key=lambda m: m != study.baseline)}


def _metrics(study: Results) -> list[Metric]:
    return [metric for metric in (MICRO, study.main_score) if _matrices(study, metric)]


def headline_matrix(study: Results, metric: Metric = MICRO) -> Matrix | None:
    """Give the matrix that says whether this text makes a model stale: the baseline's, if any."""
    return next(iter(_matrices(study, metric).values()), None)


def _percents(matrix: Matrix, found: Estimate) -> tuple[float, float, float]:
    """Give an excess and its interval, in percent of perplexity or in points of a score."""
    values = found.value + np.array([0, -found.margin, found.margin])
    value, low, high = 100 * (np.expm1(values) if matrix.metric is MICRO else values)
    return value, low, high


def _amount(matrix: Matrix, found: Estimate) -> str:
    return amount(Comparison(matrix.metric, "", "", found, math.nan))


def _caution(study: Results, *models: str) -> str:
    return caution_on(study, scored_periods(study, STALENESS), models)


def _sentence(study: Results, model: str, matrix: Matrix) -> str:
    title, measure = study.title(model), "perplexity"
    if matrix.metric is not MICRO:
        title, measure = f"The classifier of {title}", matrix.metric.title
    if not matrix.has_learnt:
        return (
            f"{title} was not shown to beat a guess that ignores the text, so this study cannot "
            "tell whether a classifier goes stale. More text or a larger budget may help."
        )
    ages = sorted({min(matrix.ages), max(matrix.ages)})
    overall = (
        f"Against a fresh model with as much text, the {measure} of one that is "
        f"{'up to ' if ages[1:] else ''}{span(study, ages[-1])} older is "
        f"{_amount(matrix, matrix.overall)}{' on average' if ages[1:] else ''}."
    )
    if not matrix.is_stale:
        opening = f"{title} was not shown to go stale."
        if why := matrix.overall.untestable:
            opening = f"Whether it goes stale cannot be tested for {title}: {why}."
        return paragraph(opening, overall, _why_not_age(matrix), _caution(study, model))
    sizes = (
        f"{_amount(matrix, matrix.excess(matrix.ages[age]))} after {span(study, age)}"
        for age in ages
    )
    by_age = f"It is {listing(sizes)}." if ages[1:] else ""
    return paragraph(f"{title} goes stale.", overall, by_age, _caution(study, model))


def _why_not_age(matrix: Matrix) -> str:
    """Say why a significant excess is not put down to age."""
    if not matrix.has_excess:
        return ""
    if matrix.control is None or matrix.control.untestable:
        return (
            "But these periods are too few to tell that from the luck of each model's text. "
            "A shorter --period would give more."
        )
    return (
        "But an older model was not shown to lag more on later text than on the earliest, so that "
        "may be the luck of its text."
    )


def answer(study: Results) -> Headline:
    """Say how fast the baseline goes stale."""
    for model, matrix in _matrices(study, MICRO).items():
        excess, sentence = _percents(matrix, matrix.overall), _sentence(study, model, matrix)
        return [Answer("stale", model, matrix.is_stale, *excess, sentence)]
    return "No model has been trained at every cut-off yet."


def _findings(study: Results) -> Findings:
    found = [(m, one) for metric in _metrics(study) for m, one in _matrices(study, metric).items()]
    for heading, wanted in (("Other models", True), ("Classifiers", False)):
        yield heading, [_sentence(study, *f) for f in found[1:] if (f[1].metric is MICRO) == wanted]
    for model, matrix in list(_matrices(study, MICRO).items())[:1]:
        if (slope := matrix.control) and not slope.untestable:
            low, high = slope.value - slope.margin, slope.value + slope.margin
            text = (
                f"On text that neither has seen, the oldest {study.title(model)} falls behind a "
                f"later one by {slope.value:+z.1f}% for each {period_name(study)} by which the "
                f"text is later (95% interval: {low:+z.1f} to {high:+z.1f}). If one were merely "
                "the better model, that would be zero."
            )
            yield "Control", [text]
        if matrix.is_stale and (gaps := matrix.word_gaps()) is not None:
            words = listing(f"“{word}”" for word in gaps.index[:_NAMED_WORDS])
            yield "Words", [f"The oldest {study.title(model)} loses most on {words}."]


def age_table(study: Results, metric: Metric) -> Table:
    """Tabulate the excess at each age."""
    found = {model: one for model, one in _matrices(study, metric).items() if one.has_learnt}

    def cell(matrix: Matrix, age: int | None) -> Cell | str:
        if age is not None and age not in matrix.ages:
            return BLANK
        excess = matrix.overall if age is None else matrix.excess(matrix.ages[age])
        return estimate_cell("{:+z.1f}".format, *_percents(matrix, excess))

    ages = sorted({age for matrix in found.values() for age in matrix.ages})
    rows = [
        [span(study, age) if age else "all", *(cell(one, age) for one in found.values())]
        for age in (*ages, None)
        if found
    ]
    what = "Excess perplexity in percent" if metric is MICRO else f"Points of {metric.title}"
    note = (
        "An older model less a fresh one, on the same held-out text, with a 95% interval. Each "
        f"trained on {study.folder.definition.staleness_schedule.cutoff_tokens:,} subwords."
    )
    name = "staleness-by-age" if metric is MICRO else "staleness-classifier"
    columns = [*text_columns("Older by"), *(Column(study.title(model)) for model in found)]
    notes = [note, _caution(study, *found)]
    return Table(name + study.suffix, f"{what} by age on {study.heading}", columns, rows, notes)


def words_table(study: Results) -> Table:
    """Tabulate the words on which the oldest cut-off loses most, for each model that goes stale."""
    rows = []
    for model, matrix in _matrices(study, MICRO).items():
        if not matrix.is_stale or (gaps := matrix.word_gaps()) is None:
            continue
        rest = gaps[_LISTED_WORDS:].sum().to_frame("(all other words)").T
        total = gaps["gap"].sum()
        for word, count, gap in pd.concat([gaps[:_LISTED_WORDS], rest]).itertuples():
            share = f"{100 * gap / total:z.1f}" if total > 0 else BLANK
            rows.append([study.title(model), word, f"{count:,.0f}", f"{gap:+z,.1f}", share])
    columns = [*text_columns("Model", "Word"), *map(Column, ("Count", "Extra nats", "Share %"))]
    note = (
        "The oldest cut-off's summed loss less the fresh ones', on the periods that follow the "
        "later cut-offs. A model's rows add up to its whole gap. Single words are not tested."
    )
    caption = f"The words that make up the gap on {study.heading}"
    return Table(f"staleness-words{study.suffix}", caption, columns, rows, [note], folded=True)


def _tables(studies: list[Results]) -> Tables:
    for study in studies:
        yield from (age_table(study, metric) for metric in _metrics(study))
        yield words_table(study)


@lru_cache(maxsize=32)
def _cells(matrix: Matrix) -> dict[tuple[int, int], tuple[float, float, float]]:
    cells = product(matrix.cutoffs, matrix.periods)
    return {(i, j): _percents(matrix, matrix.excess({j: [i]})) for i, j in cells}


def _long_table(study: Results) -> dict[str, pd.DataFrame]:
    rows = [
        (study.label, model, *map(study.period, (i, j)), j - i, math.exp(matrix.rate(i, j)), *cell)
        for model, matrix in _matrices(study, MICRO).items()
        for (i, j), cell in _cells(matrix).items()
    ]
    return {"staleness.csv": pd.DataFrame(rows, columns=COLUMNS)}


def _drawn_metrics(study: Results) -> list[Metric]:
    """Leave out the classifiers if none of them has learnt anything."""
    return [m for m in _metrics(study) if any(x.has_learnt for x in _matrices(study, m).values())]


def age_figure(study: Results, styles: Styles) -> Plot:
    """Draw the excess against age, in a panel for perplexity and one for the classifier."""
    metrics = _drawn_metrics(study)
    figure, grid = panels(1, len(metrics), WIDTH / len(metrics), 2.4)
    for metric, axes in zip(metrics, grid.flat, strict=True):
        for model, matrix in _matrices(study, metric).items():
            excesses = map(matrix.excess, matrix.ages.values())
            value, low, high = np.transpose([_percents(matrix, one) for one in excesses])
            axes.plot(list(matrix.ages), value, **styles.line(model))
            axes.fill_between(list(matrix.ages), low, high, color=styles.colour(model), alpha=0.12)
        axes.axhline(0, color=FAINT, linewidth=1, zorder=1)
        axes.locator_params("x", integer=True, min_n_ticks=1)
        label = (
            "Excess perplexity %" if metric is MICRO else f"Classifier, points of {metric.title}"
        )
        axes.set(xlabel=f"Older by, in steps of {span(study, 1)}", ylabel=label)
    grid[0, 0].set_title(short(study.heading))
    styles.legend(figure, _matrices(study, MICRO))
    caption = "An older model against a fresh one on the same text, with 95% intervals."
    return finish(figure, f"staleness-by-age{study.suffix}", caption)


def matrix_figure(study: Results, metric: Metric) -> Plot:
    """Draw every cut-off's excess on every period, in a panel for each model."""
    found = _matrices(study, metric)
    figure, grid = panels(len(found), 1, WIDTH, 1.9)
    reach = max(abs(cell[0]) for matrix in found.values() for cell in _cells(matrix).values()) or 1
    colours = {"cmap": "RdBu_r" if metric is MICRO else "RdBu", "vmin": -reach, "vmax": reach}
    for (model, matrix), axes in zip(found.items(), grid.flat, strict=True):
        values = np.full((len(matrix.cutoffs), len(study.corpus["timeline"])), np.nan)
        for (cutoff, period), (value, *_) in _cells(matrix).items():
            values[matrix.cutoffs.index(cutoff), period] = value
        image = axes.imshow(values, aspect="auto", interpolation="none", **colours)
        axes.plot(matrix.cutoffs, range(len(values)), ".", color="black")
        axes.set_yticks(range(len(values)), [printable(study.period(t)) for t in matrix.cutoffs])
        axes.set(title=short(study.title(model)), ylabel="Trained until")
        axes.grid(False)
        time_axis(axes, study)
    grid[-1, 0].set_xlabel("Period of the held-out text")
    label = "Excess perplexity %" if metric is MICRO else f"Points of {metric.title}"
    figure.colorbar(image, ax=grid, label=label, aspect=15 * len(found))
    caption = (
        f"The staleness matrix of {study.heading}{'' if metric is MICRO else ' for classifiers'}. "
        "Red is worse than the model with the latest cut-off before the period or, in the periods "
        "that have none, than the oldest model. Dots mark the cut-offs."
    )
    name = "staleness-matrix" + ("" if metric is MICRO else "-classifier")
    return finish(figure, name + study.suffix, caption)


def _figures(studies: list[Results], styles: Styles) -> Iterator[Plot]:
    for study in (study for study in studies if _matrices(study, MICRO)):
        yield age_figure(study, styles)
        yield from (matrix_figure(study, metric) for metric in _drawn_metrics(study))


SECTION = Section(
    "staleness",
    "How fast does a model go stale?",
    "Each model is trained at several cut-offs, on the same amount of the latest text, and scored "
    "on held-out text of every period. The fresh model of a period is the latest that has not seen "
    "it. Words are spelt in pieces, so none is unknown.",
    applies=lambda study: STALENESS in study.all_settings,
    answer=answer,
    findings=_findings,
    tables=_tables,
    figures=_figures,
    long_tables=_long_table,
    in_brief=True,
)
