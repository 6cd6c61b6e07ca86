"""This section asks how, and how often, a model should be updated."""

import math
from collections.abc import Iterator
from functools import lru_cache
from itertools import groupby

import pandas as pd
import seaborn as sns
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator

from analysis.rendering.drawing import FAINT, WIDTH, Plot, finish, panels, plain_numbers, short
from analysis.rendering.table import BLANK, Cell, Column, Table, estimate_cell, text_columns
from analysis.results import Results
from analysis.results.policies import Policies, Refits, policies_of
from analysis.sections.common.leaks import caution
from analysis.sections.common.tables import marked
from analysis.sections.common.wording import (
    amount,
    amount_than,
    counted,
    paragraph,
    period_name,
    span,
    verdict,
)
from analysis.sections.section import Answer, Findings, Headline, Section, Tables
from analysis.sections.staleness import headline_matrix
from analysis.statistics.comparisons import BETTER, Comparison
from study.metrics import MICRO, Metric
from study.view import NEVER, RETRAIN, STALENESS, TOLERANCE, TUNED_POLICIES, Course

COLUMNS = ["corpus", "model", "policy", "every", "ppl", "ci_low", "ci_high", "seconds"]
# How a policy is named after "by", if not by its own name
_WAYS = {
    "bias": "fine-tuning its output bias",
    "fine-tune": "fine-tuning",
    "replay": "fine-tuning with replay",
    "window": "fine-tuning on a sliding window",
    "retrain": "retraining",
}
_POLICIES = (
    "Fine-tuning trains on the new text; with replay, also on a sample of the old; with a window, "
    "also on the latest periods. Bias fine-tunes only how common each word is. Keep-current goes "
    "on training briefly on all the past, favouring recent text, and retrain starts from nothing."
)
_MARKERS, _COLOURS = "D^sovPX*<>", (0, 9, 2, 3, 4, 1, 5, 6, 7, 8)
_MARKS_NOTE = "* better, † worse after Holm's correction. Brackets hold 95% intervals."

_policies = lru_cache(maxsize=32)(policies_of)
_refits = lru_cache(maxsize=32)(Refits)


def _interval(study: Results, every: int) -> str:
    return f"every {period_name(study) if every == 1 else span(study, every)}"


def _named(study: Results, course: Course) -> str:
    """Name a course in a phrase that can follow a verb such as "update"."""
    title = study.title(course.model)
    if course.policy == NEVER:
        return f"{title} left as it is"
    return f"{title} {_interval(study, course.every)} by {_WAYS.get(course.policy, course.policy)}"


def _is_stale(study: Results, metric: Metric = MICRO) -> bool:
    matrix = headline_matrix(study, metric)
    return matrix is not None and matrix.is_stale


def answer(study: Results) -> Headline:
    """Give the course that validation text chose as advice, if the test periods confirm its gain
    and the model was shown to go stale."""
    if not (found := _policies(study)):
        return (
            "No advice yet: the policies have not been followed through the test periods from one "
            "start. `driftstudy tune`, with the study's folder as --out, adds those runs."
        )
    advised, gain = found.advised, found.gain
    if not gain:
        sentence = (
            f"No update is advised: on the validation periods, {_named(study, advised)} was "
            f"within {TOLERANCE:.0%} of the best."
        )
        return [Answer("advice", advised.model, False, math.nan, math.nan, math.nan, sentence)]
    shown = gain.outcome == BETTER and _is_stale(study)
    text = _advice(study, found, gain) if shown else _no_advice(study, advised, gain)
    sentence = paragraph(text, caution(study, STALENESS, [advised.model, found.best.model]))
    return [Answer("advice", advised.model, shown, *gain.percents, sentence)]


def _advice(study: Results, found: Policies, gain: Comparison) -> str:
    advised, best = found.advised, found.best
    checks = [f"{amount_than(gain)} with no update from the same start"]
    if advised is not best:
        gap = found.comparisons[advised, best]
        missed = ", which misses that margin" if gap.percents[0] > 100 * TOLERANCE else ""
        checks.append(f"{amount_than(gap)} with the best ({_named(study, best)}){missed}")
    return paragraph(
        f"Update {_named(study, advised)}.",
        f"On the validation periods that was the cheapest way to stay within {TOLERANCE:.0%} of "
        "the best.",
        f"On the test periods its perplexity is {', and '.join(checks)}.",
        "That gain includes more text and training; the excess by age is what recency alone gives.",
    )


def _no_advice(study: Results, chosen: Course, gain: Comparison) -> str:
    opening = (
        f"No update is advised. The validation periods chose to update {_named(study, chosen)}, "
        f"and on the test periods its perplexity is {amount_than(gain)} with no update"
    )
    if len(study.tested_periods(STALENESS)) < 2:
        return "No advice can be given: in a single test period, no policy has anything to learn."
    if gain.outcome != BETTER:
        return f"{opening}: {verdict(gain)}."
    return (
        f"{opening}. But recent text was not shown to be worth more than old text, so more text "
        "or training of any date may gain as much."
    )


def _findings(study: Results) -> Findings:
    if not (found := _policies(study)):
        return
    yield "Policies", [_POLICIES] if study.trained else []
    sentences = []
    for ours, rival in found.rivals():
        gap = found.comparisons[ours, rival]
        sentences.append(
            f"Updating {_named(study, ours)} has a perplexity {amount_than(gap)} updating "
            f"{_named(study, rival)}, at {ours.seconds / rival.seconds:,.2f} times the cost: "
            f"{verdict(gap)}."
        )
    warning = caution(study, STALENESS, (ours.model for ours, _ in found.rivals()))
    yield "Keep-current", [*sentences, warning]
    every, metric = study.folder.definition.staleness_schedule.intervals[0], study.main_score
    refits = [
        f"Refitting the classifier of {study.title(model)} {_interval(study, every)} makes its "
        f"{metric.title} {amount(gap)}: {verdict(gap)}."
        for ((model, interval), _), gap in _refits(study).comparisons.items()
        if interval == every
    ]
    gains = any(gap.outcome == BETTER for gap in _refits(study).comparisons.values())
    if refits and gains and not _is_stale(study, metric):
        refits.append("Age was not shown to matter, so more labels of any date may gain as much.")
    warning = caution(study, STALENESS, (model for model, _ in _refits(study).levels))
    yield "Classifiers", [*refits, warning]


def _gap_cell(gap: Comparison | None) -> Cell | str:
    return marked(estimate_cell("{:+z.1f}".format, *gap.percents), gap) if gap else BLANK


def policy_table(study: Results, brief: bool) -> Table | None:
    """Tabulate every course, or if `brief` only those at the advised interval."""
    if not (found := _policies(study)):
        return None
    every = found.advised.every or study.folder.definition.staleness_schedule.intervals[0]
    rows = [
        [
            study.title(course.model),
            course.policy,
            str(course.every or BLANK),
            estimate_cell(MICRO.show, level.mean, level.low, level.high),
            _gap_cell(found.comparisons.get((course, found.never(course)))),
            f"{course.seconds:,.1f}",
        ]
        for course, level in found.levels.items()
        if not brief or course.every in (0, every)
    ]
    numbers = ("Every", "Perplexity", "% against never", "Seconds")
    columns = [*text_columns("Model", "Policy"), *map(Column, numbers)]
    note = (
        "Every policy starts from the model of never, which was trained up to the test periods, "
        "and scores each period before learning from it. A gain includes that of more text. Every: "
        "periods between updates. Seconds: one worker's time for all of one seed's updates."
    )
    warning = caution(study, STALENESS, (course.model for course in found.courses))
    name = ("update-policies" if brief else "intervals-of-policies") + study.suffix
    caption = f"Update policies{'' if brief else ' at every interval'} on {study.heading}"
    return Table(name, caption, columns, rows, [note, warning, _MARKS_NOTE], folded=not brief)


def classifier_table(study: Results) -> Table:
    """Tabulate each classifier when it is kept, and when it is refitted at each interval."""
    found, metric = _refits(study), study.main_score
    rows = [
        [
            study.title(model),
            "refit" if every else "keep",
            str(every or BLANK),
            estimate_cell(metric.show, level.mean, level.low, level.high),
            _gap_cell(found.comparisons.get(((model, every), (model, 0)))),
        ]
        for (model, every), level in found.levels.items()
    ]
    numbers = ("Every", metric.heading, "Points against keep")
    columns = [*text_columns("Model", "Policy"), *map(Column, numbers)]
    note = "A refit uses all the labels so far, with the features of the model left as it was."
    warning = caution(study, STALENESS, (model for model, _ in found.levels))
    caption = f"Keeping a classifier current on {study.heading}"
    return Table(
        f"classifier-policies{study.suffix}", caption, columns, rows, [note, warning, _MARKS_NOTE]
    )


def _tables(studies: list[Results]) -> Tables:
    for study in studies:
        yield from (policy_table(study, brief) for brief in (True, False))
        yield classifier_table(study)


def _long_table(study: Results) -> dict[str, pd.DataFrame]:
    found = _policies(study)
    rows = [
        (study.label, c.model, c.policy, c.every, level.mean, level.low, level.high, c.seconds)
        for c, level in (found.levels.items() if found else ())
    ]
    return {"policies.csv": pd.DataFrame(rows, columns=COLUMNS)}


def cost_figure(study: Results) -> Plot | None:
    """Draw test perplexity against the time spent on updates, in a panel for each network."""
    if not study.trained or not (found := _policies(study)):
        return None
    models = [m for m in study.trained if any(c.every for c in found.courses if c.model == m)]
    across = min(len(models), 2)
    down = -(-len(models) // across)
    figure, grid = panels(down, across, WIDTH / across, 2.7, sharex=True, sharey=True)
    looks = zip((sns.color_palette("colorblind")[n] for n in _COLOURS), _MARKERS, strict=True)
    styles, lines = dict(zip((*TUNED_POLICIES, RETRAIN), looks, strict=False)), {}
    heights = [level.mean for course, level in found.levels.items() if course.model in models]
    wide = max(heights) > 6 * min(heights)  # a narrower range holds too few of 1, 2, 5, 10
    for model, axes in zip(models, grid.flat, strict=False):
        own = (course for course in found.courses if course.model == model)
        for policy, group in groupby(own, lambda course: course.policy):
            points = [(course.seconds, found.levels[course].mean) for course in group]
            if policy == NEVER:
                lines[policy] = axes.axhline(points[0][1], color=FAINT, linestyle="--")
                continue
            style = dict(zip(("color", "marker"), styles[policy], strict=True), markersize=4.5)
            [lines[policy]] = axes.plot(*zip(*points, strict=True), **style)
        if found.advised.model == model and found.advised.every:
            place = found.advised.seconds, found.levels[found.advised].mean
            axes.plot(*place, "o", color="black", markerfacecolor="none", markersize=12)
        axes.set(title=short(study.title(model)), xlabel="Seconds of updating")
        axes.set(xscale="log", yscale="log")
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 3)))
        axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)) if wide else MaxNLocator(5))
        axes.yaxis.set_minor_locator(NullLocator())
        plain_numbers(axes)
    for axes in grid.flat[len(models) :]:
        axes.set_visible(False)
    grid[0, 0].set_ylabel("Test perplexity")
    figure.legend(lines.values(), lines, loc="outside lower left", ncols=4)
    caption = (
        f"Perplexity against compute on {study.heading}; down and to the left is better. A "
        f"policy's marks are its {counted(len({c.every for c in found.courses}) - 1, 'interval')}, "
        "the shortest on the right. A ring marks the choice of the validation periods."
    )
    return finish(figure, f"policies{study.suffix}", caption)


def _figures(studies: list[Results], _: object) -> Iterator[Plot | None]:
    return map(cost_figure, studies)


SECTION = Section(
    "policies",
    "How do I keep a language model current?",
    "A policy says how, and how often, a model learns from new text.",
    applies=lambda study: STALENESS in study.all_settings,
    answer=answer,
    findings=_findings,
    tables=_tables,
    figures=_figures,
    long_tables=_long_table,
    in_brief=True,
)
