"""This section asks how fast a model goes stale, and in which words."""

import math
from itertools import product

import pandas as pd

from analysis.rendering.table import BLANK, Cell, Column, Table, estimate_cell, text_columns
from analysis.results import Results
from analysis.results.staleness import Matrix, matrices
from analysis.sections.common.leaks import caution_on, scored_periods
from analysis.sections.common.staleness_figures import staleness_figures
from analysis.sections.common.wording import (
    amount,
    listing,
    paragraph,
    period_name,
    score_name,
    span,
)
from analysis.sections.section import Answer, Findings, Headline, Section, Tables
from analysis.statistics.comparisons import Comparison
from analysis.statistics.inference import Estimate
from study.metrics import MACRO_F1, MICRO, Metric
from study.view import NGRAM, STALENESS, TFIDF

COLUMNS = ["corpus", "model", "trained_until", "period", "age", "ppl"]
COLUMNS += ["excess_percent", "ci_low", "ci_high"]
_LISTED_WORDS, _NAMED_WORDS = 20, 5
_PER_YEAR = {"year": 1, "quarter": 4, "month": 12, "week": 52}
_YEARS = {1: "one year", 2: "two", 3: "three"}


def headline_matrix(study: Results, metric: Metric = MICRO) -> Matrix | None:
    """Give the matrix that says whether this text makes a model stale: the main model's, if any."""
    return next(iter(matrices(study, metric).values()), None)


def _amount(matrix: Matrix, found: Estimate) -> str:
    return amount(Comparison(matrix.metric, "", "", found, math.nan))


def _caution(study: Results, *models: str) -> str:
    return caution_on(study, scored_periods(study, STALENESS), models)


def _told_ages(study: Results, matrix: Matrix) -> dict[int, str]:
    """Name the first three whole years or, if a year is no age, the least and the greatest."""
    year = _PER_YEAR.get(period_name(study))
    if year in matrix.ages:
        return {n * year: name for n, name in _YEARS.items() if year and n * year in matrix.ages}
    return {age: span(study, age) for age in (min(matrix.ages), max(matrix.ages))}


def _by_age(study: Results, matrix: Matrix) -> str:
    """Write "After one year, accuracy is 3.5 points lower (2.6 to 4.4); after two, 9.0 (...)"."""
    is_perplexity = matrix.metric.scale.relative
    parts: list[str] = []
    for age, name in _told_ages(study, matrix).items():
        losses = [one if is_perplexity else -one for one in matrix.percents(matrix.by_age[age])]
        value, (low, high) = f"{losses[0]:z.1f}", sorted(losses[1:])
        if is_perplexity:
            value += "%"
        if not parts:
            side = "higher" if is_perplexity else "points lower"
            value = f"{score_name(matrix.metric)} is {value} {side}"
        parts.append(f"{'after' if parts else 'After'} {name}, {value} ({low:z.1f} to {high:z.1f})")
    return "; ".join(parts) + "."


def _shared_start(study: Results, metric: Metric) -> int:
    """Give the cut-off after which every model has a fresh one."""
    return max(matrix.cutoffs[0] for matrix in matrices(study, metric).values())


def _against_floor(study: Results, model: str, matrix: Matrix) -> str:
    """Say so if a fresh model is no better than Kneser-Ney, or than TF-IDF."""
    metric, floor = matrix.metric, NGRAM if matrix.metric is MICRO else TFIDF
    if model == floor or floor not in matrices(study, metric):
        return ""
    after = _shared_start(study, metric)
    ours, theirs = (matrices(study, metric)[m].fresh_level(after) for m in (model, floor))
    if (ours - theirs) * metric.direction.value > 0:
        return ""
    return (
        f"Even when fresh, {study.title(model)} is no better than {study.title(floor)} "
        f"({score_name(metric)}: {metric.show(ours)} against {metric.show(theirs)})."
    )


def _sentence(study: Results, model: str, matrix: Matrix) -> str:
    title, is_perplexity = study.title(model), matrix.metric is MICRO
    if not is_perplexity and model in study.trained:
        title = f"The classifier of {title}"
    if not matrix.has_learnt:
        return (
            f"{title} was not shown to beat a guess that ignores the text, so this study cannot "
            "tell whether it goes stale. More labels may help."
        )
    several = len(matrix.ages) > 1
    overall = (
        f"Against a fresh model with as {'much text' if is_perplexity else 'many labels'}, the "
        f"{score_name(matrix.metric)} of one that is {'up to ' if several else ''}"
        f"{span(study, max(matrix.ages))} older is {_amount(matrix, matrix.overall)}"
        f"{' on average' if several else ''}."
    )
    floor, caution = _against_floor(study, model, matrix), _caution(study, model)
    if matrix.is_stale:
        return paragraph(floor, f"{title} goes stale.", _by_age(study, matrix), overall, caution)
    opening = f"{title} was not shown to go stale."
    if why := matrix.overall.untestable:
        opening = f"Whether it goes stale cannot be tested for {title}: {why}."
    return paragraph(floor, opening, overall, _why_not_age(matrix), caution)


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


def _headlined(study: Results) -> list[tuple[str, Matrix]]:
    """List the main classifier, unless it is only a network's, and the main language model."""
    classifiers = [
        pair for pair in matrices(study, study.main_score).items() if pair[0] in study.classifiers
    ]
    return classifiers[:1] + list(matrices(study, MICRO).items())[:1]


def answer(study: Results) -> Headline:
    """Say how fast the main classifier and the main language model go stale."""
    answers: list[Answer | str] = [
        Answer("stale", m, one.is_stale, *one.percents(one.overall), _sentence(study, m, one))
        for m, one in _headlined(study)
    ] or ["No model has been trained at every cut-off yet."]
    if why := study.folder.definition.unlabelled.get(STALENESS):
        answers.append(
            f"No classifier was studied, since {why}. Choose a --train-until that leaves labels "
            "on both sides."
        )
    return answers


def _findings(study: Results) -> Findings:
    for heading, metric in (("Other models", MICRO), ("Classifiers", study.main_score)):
        others = [pair for pair in matrices(study, metric).items() if pair not in _headlined(study)]
        yield heading, [_sentence(study, *pair) for pair in others]
    for model, matrix in list(matrices(study, MICRO).items())[:1]:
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


def age_table(study: Results, metrics: list[Metric]) -> Table | None:
    """Tabulate each model's fresh level, and its excess at each age. The first metric leads."""
    main = metrics[0]
    learnt = [model for model, one in matrices(study, main).items() if one.has_learnt]
    if not (found := [(model, matrices(study, m)[model]) for model in learnt for m in metrics]):
        return None

    def cell(matrix: Matrix, age: int | None) -> Cell | str:
        if age is not None and age not in matrix.ages:
            return BLANK
        excess = matrix.overall if age is None else matrix.by_age[age]
        return estimate_cell("{:+z.1f}".format, *matrix.percents(excess))

    after = _shared_start(study, main)
    levels = [one.fresh_level(after) * (1 if main is MICRO else 100) for _, one in found]
    ages = sorted({age for _, matrix in found for age in matrix.ages})
    rows: list[list[Cell | str]] = [["(fresh level)", *(Cell(f"{level:,.1f}") for level in levels)]]
    for age in (*ages, None):
        rows.append([span(study, age) if age else "all", *(cell(one, age) for _, one in found)])
    name, what = "staleness-classifier", "A classifier's change in points"
    size = "as many labels"
    columns = [Column(score_name(one.metric), study.title(model)) for model, one in found]
    if main is MICRO:
        name, what = "staleness-by-age", "Excess perplexity in percent"
        size = f"{study.folder.definition.staleness_schedule.cutoff_tokens:,} subwords"
        columns = [Column(study.title(model)) for model, _ in found]
    note = (
        "An older model less a fresh one, on the same held-out text, with a 95% interval. Each "
        f"trained on {size}. The fresh level is that of the periods after {study.period(after)}."
    )
    caption, notes = f"{what} by age on {study.heading}", [note, _caution(study, *learnt)]
    return Table(name + study.suffix, caption, text_columns("Older by") + columns, rows, notes)


def words_table(study: Results) -> Table:
    """Tabulate the words on which the oldest cut-off loses most, for each model that goes stale."""
    rows = []
    for model, matrix in matrices(study, MICRO).items():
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
        yield age_table(study, [study.main_score, MACRO_F1])
        yield age_table(study, [MICRO])
        yield words_table(study)


def _long_table(study: Results) -> dict[str, pd.DataFrame]:
    rows = [
        (
            *(study.label, model, study.period(i), study.period(j), j - i),
            math.exp(matrix.rate(i, j)),
            *matrix.percents(matrix.excess({j: [i]})),
        )
        for model, matrix in matrices(study, MICRO).items()
        for i, j in product(matrix.cutoffs, matrix.periods)
    ]
    return {"staleness.csv": pd.DataFrame(rows, columns=COLUMNS)}


SECTION = Section(
    "staleness",
    "How fast does a model go stale?",
    "Each model is trained at several cut-offs, on the same amount of the latest text or "
    "labels, and scored on held-out text of every period. The fresh model of a period is the "
    "latest that has not seen it. A language model spells words in pieces, so none is unknown.",
    applies=lambda study: STALENESS in study.all_settings,
    answer=answer,
    findings=_findings,
    tables=_tables,
    figures=staleness_figures,
    long_tables=_long_table,
    in_brief=True,
)
