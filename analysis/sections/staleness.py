"""This section asks how fast a model goes stale, and in which words."""

import math
from collections.abc import Iterator
from functools import lru_cache

import numpy as np
import pandas as pd

from analysis.rendering.drawing import FAINT, WIDTH, Plot, Styles, finish, panels, short, time_axis
from analysis.rendering.escaping import printable
from analysis.rendering.table import BLANK, Cell, Column, Table, estimate_cell, text_columns
from analysis.results import Results
from analysis.results.staleness import Matrix, Stale, matrices
from analysis.sections.common.leaks import caution_on, scored_periods
from analysis.sections.common.wording import counted, listing, paragraph
from analysis.sections.section import Answer, Findings, Headline, Section, Tables
from analysis.statistics.inference import ALPHA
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


def _excess(matrix: Matrix, stale: Stale) -> tuple[float, float, float]:
    """Give an excess and its interval, in percent of perplexity or in points of a score."""
    found = matrix.excess(stale)
    values = found.value + np.array([0, -found.margin, found.margin])
    value, low, high = 100 * (np.expm1(values) if matrix.metric is MICRO else values)
    return value, low, high


def _controlled(matrix: Matrix) -> Matrix | None:
    """Give the control on shuffled dates, if it has every cut-off."""
    return matrix.control if matrix.control and matrix.control.cutoffs == matrix.cutoffs else None


def _is_stale(matrix: Matrix) -> bool:
    found = matrix.excess(matrix.all_ages)
    worse = found.value * matrix.metric.direction.value < 0
    return matrix.has_learnt and found.p < ALPHA and worse


def _amount(matrix: Matrix, stale: Stale) -> str:
    value, low, high = _excess(matrix, stale)
    unit = matrix.metric.scale.gap_unit
    interval = "" if math.isnan(low) else f" (95% interval: {low:+z.1f} to {high:+z.1f})"
    return f"{value:+z.1f}{unit}{interval}"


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
    untested = math.isnan(matrix.excess(matrix.all_ages).p)
    verdict = "could not be tested for staleness" if untested else "was not shown to go stale"
    text = (
        f"{title} {'goes stale' if _is_stale(matrix) else verdict}: against a fresh one, over ages "
        f"of up to {counted(max(matrix.ages), 'period')}, its {measure} differs by "
        f"{_amount(matrix, matrix.all_ages)}."
    )
    if not _is_stale(matrix) or len(matrix.ages) == 1:
        return paragraph(text, _caution(study, model))
    ends = min(matrix.ages), max(matrix.ages)
    sizes = (f"{_amount(matrix, matrix.ages[age])} after {counted(age, 'period')}" for age in ends)
    return paragraph(text, f"That is {listing(sizes)}.", _caution(study, model))


def answer(study: Results) -> Headline:
    """Say how fast the baseline goes stale."""
    for model, matrix in _matrices(study, MICRO).items():
        excess, sentence = _excess(matrix, matrix.all_ages), _sentence(study, model, matrix)
        return [Answer("stale", model, bool(_is_stale(matrix)), *excess, sentence)]
    return "No model has been trained at every cut-off yet."


def _findings(study: Results) -> Findings:
    found = [(m, one) for metric in _metrics(study) for m, one in _matrices(study, metric).items()]
    for heading, wanted in (("Other models", True), ("Classifiers", False)):
        yield heading, [_sentence(study, *f) for f in found[1:] if (f[1].metric is MICRO) == wanted]
    for model, matrix in list(_matrices(study, MICRO).items())[:1]:
        if control := _controlled(matrix):
            text = f"With shuffled dates, {study.title(model)}'s excess over all ages is "
            text += f"{_amount(control, control.all_ages)}, where it should be zero."
            yield "Control", [text]
        if _is_stale(matrix):
            words = listing(f"“{word}”" for word in matrix.word_gaps().index[:_NAMED_WORDS])
            yield "Words", [f"The oldest {study.title(model)} loses most on {words}."]


def age_table(study: Results, metric: Metric) -> Table:
    """Tabulate the excess at each age, on true and on shuffled dates."""
    found = _matrices(study, metric)
    shown = [
        (Column(dates, study.title(model)), one)
        for model, matrix in found.items()
        for dates, one in (("true dates", matrix), ("shuffled", _controlled(matrix)))
        if one
    ]

    def cell(matrix: Matrix, age: int | None) -> Cell | str:
        stale = matrix.all_ages if age is None else matrix.ages.get(age)
        return estimate_cell("{:+z.1f}".format, *_excess(matrix, stale)) if stale else BLANK

    ages = sorted({age for matrix in found.values() for age in matrix.ages})
    rows = [[str(age or "all"), *(cell(one, age) for _, one in shown)] for age in (*ages, None)]
    what = "Excess perplexity in percent" if metric is MICRO else f"Points of {metric.title}"
    note = (
        "A model of that age less a fresh one, on the same held-out text, with a 95% interval. "
        f"Each trained on {study.folder.definition.staleness_schedule.cutoff_tokens:,} subwords."
    )
    name = "staleness-by-age" if metric is MICRO else "staleness-classifier"
    columns = [*text_columns("Age, periods"), *(column for column, _ in shown)]
    notes = [note, _caution(study, *found)]
    if weak := [study.title(model) for model, matrix in found.items() if not matrix.has_learnt]:
        notes.append(
            f"The classifier of {listing(weak)} was not shown to beat a guess that ignores the "
            "text, so its figures say nothing of staleness."
        )
    return Table(name + study.suffix, f"{what} by age on {study.heading}", columns, rows, notes)


def words_table(study: Results) -> Table:
    """Tabulate the words on which each model's oldest cut-off loses most."""
    rows = []
    for model, matrix in _matrices(study, MICRO).items():
        gaps = matrix.word_gaps()
        rest = gaps[_LISTED_WORDS:].sum().to_frame("(all other words)").T
        total = gaps["gap"].sum()
        for word, count, gap in pd.concat([gaps[:_LISTED_WORDS], rest]).itertuples():
            share = f"{100 * gap / total:z.1f}" if _is_stale(matrix) and total > 0 else BLANK
            rows.append([study.title(model), word, f"{count:,.0f}", f"{gap:+z,.1f}", share])
    columns = [*text_columns("Model", "Word"), *map(Column, ("Count", "Extra nats", "Share %"))]
    note = (
        "The oldest cut-off's summed loss less the fresh ones', on the periods of the later "
        "cut-offs. A model's rows add up to its whole gap. Single words are not tested."
    )
    caption = f"The words that make up the gap on {study.heading}"
    return Table(f"staleness-words{study.suffix}", caption, columns, rows, [note], folded=True)


def _tables(studies: list[Results]) -> Tables:
    for study in studies:
        yield from (age_table(study, metric) for metric in _metrics(study))
        yield words_table(study)


@lru_cache(maxsize=32)
def _cells(matrix: Matrix) -> dict[tuple[int, int], tuple[float, float, float]]:
    return {(i, j): _excess(matrix, {j: [i]}) for i in matrix.cutoffs for j in matrix.periods}


def _long_table(study: Results) -> dict[str, pd.DataFrame]:
    rows = [
        (study.label, model, *map(study.period, (i, j)), j - i, math.exp(matrix.rate(i, j)), *cell)
        for model, matrix in _matrices(study, MICRO).items()
        for (i, j), cell in _cells(matrix).items()
    ]
    return {"staleness.csv": pd.DataFrame(rows, columns=COLUMNS)}


def age_figure(study: Results, styles: Styles) -> Plot:
    """Draw the excess against age, in a panel for perplexity and one for the classifier."""
    metrics = _metrics(study)
    figure, grid = panels(1, len(metrics), WIDTH / len(metrics), 2.4)
    for metric, axes in zip(metrics, grid.flat, strict=True):
        for model, matrix in _matrices(study, metric).items():
            value, low, high = np.transpose([_excess(matrix, s) for s in matrix.ages.values()])
            axes.plot(list(matrix.ages), value, **styles.line(model))
            axes.fill_between(list(matrix.ages), low, high, color=styles.colour(model), alpha=0.12)
            if control := _controlled(matrix):
                values = [_excess(control, stale)[0] for stale in control.ages.values()]
                axes.plot(list(control.ages), values, ":", color=styles.colour(model))
        axes.axhline(0, color=FAINT, linewidth=1, zorder=1)
        axes.locator_params("x", integer=True, min_n_ticks=1)
        label = (
            "Excess perplexity %" if metric is MICRO else f"Classifier, points of {metric.title}"
        )
        axes.set(xlabel="Age, periods", ylabel=label)
    grid[0, 0].set_title(short(study.heading))
    styles.legend(figure, _matrices(study, MICRO))
    caption = (
        "A model of each age against a fresh one on the same text, with 95% intervals. Dotted "
        "lines are the control with shuffled dates."
    )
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
        "Red is worse than the freshest model on the same period. Dots mark the cut-offs."
    )
    name = "staleness-matrix" + ("" if metric is MICRO else "-classifier")
    return finish(figure, name + study.suffix, caption)


def _figures(studies: list[Results], styles: Styles) -> Iterator[Plot]:
    for study in (study for study in studies if _matrices(study, MICRO)):
        yield age_figure(study, styles)
        yield from (matrix_figure(study, metric) for metric in _metrics(study))


SECTION = Section(
    "staleness",
    "How fast does a model go stale?",
    "Each model is trained at several cut-offs, on the same amount of the latest text, and scored "
    "on held-out text of every period. Its age is the number of periods from its cut-off to the "
    "text. Words are spelt in pieces, so none is unknown.",
    applies=lambda study: STALENESS in study.all_settings,
    answer=answer,
    findings=_findings,
    tables=_tables,
    figures=_figures,
    long_tables=_long_table,
    in_brief=True,
)
