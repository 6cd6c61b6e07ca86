"""These sections ask which labels go stale, and how many new ones keep a classifier current."""

from functools import lru_cache

from analysis.rendering.table import BLANK, Cell, Column, Table, estimate_cell, text_columns
from analysis.results import Results
from analysis.results.labelling import NO_LABELS, TOLERANCE, LabelPlan, LabelPlans, label_plans
from analysis.results.labels import LabelDecay, label_decays, new_labels
from analysis.results.staleness import Matrix, matrices
from analysis.sections.common.leaks import caution
from analysis.sections.common.tables import marked
from analysis.sections.common.wording import (
    amount_than,
    counted,
    listing,
    months,
    paragraph,
    period_name,
    score_name,
    verdict,
)
from analysis.sections.section import Answer, Findings, Headline, Section, Tables, each, text_of
from analysis.statistics.comparisons import BETTER
from corpora.splits.schedule import EVERY_LABEL
from study.view import STALENESS, FolderError, ModelName

_NAMED_LABELS = 5

_plans = lru_cache(maxsize=32)(label_plans)


def _applies(study: Results) -> bool:
    return STALENESS in study.all_settings and bool(study.classifiers_in(STALENESS))


def _matrix(study: Results, model: str) -> Matrix | None:
    return matrices(study, study.main_score).get(model)


@lru_cache(maxsize=32)
def _decays(study: Results) -> list[LabelDecay]:
    """Only a classifier that goes stale has its labels tested."""
    matrix = _matrix(study, study.classifiers[0])
    return label_decays(study.folder, matrix) if matrix and matrix.is_stale else []


def _some(names: list[str]) -> str:
    more = [f"{len(names) - _NAMED_LABELS} more"] if len(names) > _NAMED_LABELS else []
    return listing([*names[:_NAMED_LABELS], *more])


def _new_labels(study: Results) -> str:
    oldest = study.folder.definition.staleness_schedule.cutoffs[0]
    try:
        found = new_labels(study.folder, oldest)
    except FolderError as error:
        return f"Whether any label is new was not checked: {error}."
    if not found:
        return f"No label is new since {study.period(oldest)}."
    names = [
        f"“{label}” (from {study.period(first)}, {counted(count, 'document')})"
        for label, (first, count) in found.items()
    ]
    return f"New since {study.period(oldest)}: {_some(names)}."


def _labels_answer(study: Results) -> str:
    decays = _decays(study)
    losing = [f"“{one.label}” ({one.change.size})" for one in decays if one.decays]
    text = "No single label was shown to decay." if decays else ""
    if losing:
        text = f"With age, {study.title(study.classifiers[0])} recalls less of {_some(losing)}."
    return paragraph(text, _new_labels(study))


def decay_table(study: Results) -> Table:
    """Tabulate each label's recall when the classifier is fresh, and its change with age."""
    rows: list[list[Cell | str]] = [
        [
            one.label,
            f"{one.texts:,}",
            f"{100 * one.change.reference:.1f}",
            marked(estimate_cell("{:+z.1f}".format, *one.change.percents), one.change),
        ]
        for one in _decays(study)
    ]
    columns = [*text_columns("Label"), *map(Column, ("Texts", "Fresh recall %", "Older, points"))]
    note = (
        "Recall is the share of a label's texts that are given it. Older: the mean over all ages, "
        "less the fresh recall, with a 95% interval. † lower, * higher after Holm's correction."
    )
    caption = f"Recall by label of {study.title(study.classifiers[0])} on {study.heading}"
    return Table(f"staleness-labels{study.suffix}", caption, columns, rows, [note], folded=True)


DECAY = Section(
    "labels",
    "Which labels decay, and which are new?",
    applies=_applies,
    answer=_labels_answer,
    tables=each(decay_table),
    in_brief=True,
)


def _named(study: Results, plan: LabelPlan) -> str:
    return f"{counted(plan.batch, 'text')} every {months(study, plan.every)}"


def advice(study: Results, model: str) -> str:
    """Give the plan in a sentence, if the test confirms its gain and the classifier goes stale."""
    found, matrix = _plans(study, model), _matrix(study, model)
    if not found or found.gain.outcome != BETTER or not matrix or not matrix.is_stale:
        return ""
    return f"Label {_named(study, found.chosen)} to stay within {found.margin:.1f} points."


def _plan_answer(study: Results, model: str) -> Headline:
    if not study.folder.definition.staleness_schedule.label_counts:
        return "No plan can be made: the validation periods have too few labels."
    if not (found := _plans(study, model)):
        return f"No plan yet: {study.title(model)} has not been followed through the test periods."
    plan, gain, shown = _named(study, found.chosen), found.gain, bool(advice(study, model))
    tested = (
        f"On the test periods, the {score_name(gain.metric)} of {study.title(model)} is then "
        f"{amount_than(gain)} with no new labels"
    )
    opening = f"No plan is advised. The validation periods chose to label {plan}."
    if shown:
        shortfall = amount_than(found.shortfalls[found.chosen])
        sentences = [
            f"The validation periods chose to label {plan}.",
            f"{tested}, and {shortfall} with every text labelled.",
            caution(study, STALENESS, [model]),
            advice(study, model),
        ]
    elif len(study.tested_periods(STALENESS)) < 2:
        sentences = [
            "No plan can be tested: in a single test period, no new label can be used.",
            "An earlier --train-until would leave more.",
        ]
    elif gain.outcome != BETTER:
        sentences = [opening, f"{tested}: {verdict(gain)}."]
    else:
        why = "But age was not shown to matter, so more labels of any date may gain as much."
        sentences = [opening, f"{tested}.", why]
    return [Answer("advice", model, shown, *gain.percents, paragraph(*sentences))]


def _other_plans(study: Results) -> Findings:
    for model in study.classifiers[1:]:
        yield study.title(model), [text_of(_plan_answer(study, model))]


def plan_table(study: Results, found: LabelPlans) -> Table:
    """Tabulate the plans, so that those with equal totals of labels stand together."""

    def row(plan: LabelPlan) -> list[Cell | str]:
        level, counts = found.levels[plan], [f"{plan.per_period:,}", f"{plan.batch:,}"]
        if plan.per_period == EVERY_LABEL:
            counts = ["all", "all"]
        gap = estimate_cell("{:+z.1f}".format, *found.shortfalls[plan].percents)
        return [
            counts[0],
            months(study, plan.every) if plan.every else "never",
            counts[1] if plan.every else BLANK,
            estimate_cell(study.main_score.show, level.mean, level.low, level.high),
            BLANK if plan == found.full else gap,
            "chosen" if plan == found.chosen else "",
        ]

    columns = [
        Column(f"Labels per {period_name(study)}"),
        *text_columns("Refit every"),
        *map(Column, ("Labels per refit", study.main_score.heading, "Points against all")),
        *text_columns("Validation"),
    ]
    note = (
        "Scores on the test periods, with 95% intervals. Every plan starts from all earlier labels "
        "and keeps them. The validation periods chose the fewest labels, and then the fewest "
        f"refits, within {100 * TOLERANCE:g} point of labelling everything, or else the best plan."
    )
    number = study.classifiers.index(ModelName(found.model))
    name = f"label-plans{f'-{number + 1}' if number else ''}{study.suffix}"
    caption = f"Plans for labels for {study.title(found.model)} on {study.heading}"
    return Table(name, caption, columns, list(map(row, (NO_LABELS, *found.plans))), [note])


def _plan_tables(studies: list[Results]) -> Tables:
    for study in studies:
        found = (_plans(study, model) for model in study.classifiers)
        yield from (plan_table(study, plans) for plans in found if plans)


PLAN = Section(
    "label-plan",
    "How many new labels keep a classifier current?",
    "A plan has some of the new texts labelled, drawn at random, and refits the classifier at an "
    "interval. Plans with as many labels a period cost the same, and differ only in how long a new "
    "label waits to be used.",
    applies=_applies,
    answer=lambda study: _plan_answer(study, study.classifiers[0]),
    findings=_other_plans,
    tables=_plan_tables,
    in_brief=True,
)
