"""This section says where pretrained models come from, and whether they may know the test text."""

import math
from collections.abc import Sequence
from functools import lru_cache

import pandas as pd

from analysis.rendering.table import BLANK, Cell, Column, Table, estimate_cell, text_columns
from analysis.results import Results
from analysis.results.networks import has_calendar, seen_periods
from analysis.results.pretraining import (
    Side,
    cutoff_of,
    pretrained_models,
    sides,
)
from analysis.sections.common.leaks import exposed_settings, leak_warnings, scored_periods
from analysis.sections.common.names import TEST_TEXT
from analysis.sections.common.tables import level_cell
from analysis.sections.common.wording import amount, leader, listing, paragraph
from analysis.sections.section import Findings, Section, Tables
from study.metrics import MICRO
from study.view import STALENESS

COLUMNS = ["corpus", "setting", "cutoff", "side", "first_period", "last_period", "model"]
COLUMNS += ["ppl", "ci_low", "ci_high", "baseline", "gap_percent", "gap_ci_low", "gap_ci_high"]


@lru_cache(maxsize=32)
def _splits(study: Results) -> list[tuple[Side, Side]]:
    return list(sides(study))


def _span(study: Results, periods: Sequence[int]) -> str:
    return " to ".join(dict.fromkeys(map(study.period, (periods[0], periods[-1]))))


def _best_after(study: Results) -> list[str]:
    """Set the best trained model's gap after the first cut-off beside its gap before it."""
    for before, after in _splits(study):
        if gaps := [after.gaps[model] for model in study.trained if model in after.gaps]:
            best = leader(gaps)
            return [
                f"On {TEST_TEXT[after.setting]} after {after.cutoff} "
                f"({_span(study, after.periods)}), the perplexity of {study.title(best.model)} "
                f"against {study.title(best.baseline)} is {amount(best)}; before "
                f"({_span(study, before.periods)}) it is {amount(before.gaps[best.model])}."
            ]
    return []


def _answer(study: Results) -> str:
    models = pretrained_models(study)
    if not any(scored_periods(study, setting) for setting in study.all_settings):
        return "No test text has been scored yet."
    if not (exposed := [model for model in models if exposed_settings(study, model)]):
        return f"Yes. All of it is later than the cut-off of {listing(map(study.title, models))}."
    known = [model for model in exposed if cutoff_of(study, model) and has_calendar(study.folder)]
    unknown = [model for model in exposed if model not in known]
    sentences = [
        f"{opening} for {listing(map(study.title, group))}."
        for opening, group in (("Not all of it is,", known), ("That is unknown", unknown))
        if group
    ]
    return paragraph(*sentences, *_best_after(study))


def _findings(study: Results) -> Findings:
    if any(STALENESS in exposed_settings(study, model) for model in pretrained_models(study)):
        text = (
            "The staleness matrix is scored on every period. A model that is trained up to an "
            "early period still holds all its pretraining, so it may seem to age less than it does."
        )
        yield "Staleness", [text]


def sources_table(study: Results) -> Table:
    """Tabulate each model's source, revision and cut-off, and the periods that it may have seen."""
    rows = []
    for model in pretrained_models(study):
        entry = study.folder.definition.pretraining(model)
        row = [study.title(model), entry.source, entry.revision or BLANK]
        row.append(entry.cutoff or "unknown")
        for setting in study.all_settings:
            periods = scored_periods(study, setting)
            seen = seen_periods(study.folder, model, periods)
            row.append(_span(study, seen) if seen else "none" if periods else BLANK)
        rows.append(row)
    columns = text_columns("Model", "Source", "Revision", "Cut-off")
    columns += [Column(s, "Test periods it may cover", numeric=False) for s in study.all_settings]
    note = "A cut-off is the last day that the pretraining text may come from."
    caption = f"The pretraining of the models on {study.heading}"
    return Table(f"pretrained-models{study.suffix}", caption, columns, rows, [note])


def split_table(study: Results, before: Side, after: Side) -> Table:
    """Tabulate every model's perplexity on each side of a cut-off, and the gaps to the baseline."""
    rows = []
    for model in before.levels:
        row: list[Cell | str] = [study.title(model)]
        for side in (before, after):
            gap = side.gaps.get(model)
            row.append(level_cell(side.levels[model], MICRO))
            row.append(estimate_cell("{:+z.1f}".format, *gap.percents) if gap else BLANK)
        rows.append(row)
    columns = text_columns("Model") + [
        Column(title, f"{side.name.capitalize()}: {_span(study, side.periods)}")
        for side in (before, after)
        for title in ("perplexity", f"% against {study.title(study.baseline)}")
    ]
    note = (
        "The period that holds the cut-off counts as before it. Brackets hold 95% intervals for "
        f"{listing(study.noise(of_gaps=True))}, which are not corrected. A gap that changes at "
        "the cut-off suggests a leak, but drift can change it too."
    )
    name = f"pretraining-{after.setting}-{after.cutoff}{study.suffix}"
    caption = f"Before and after the cut-off {after.cutoff} on {study.heading}: {after.setting}"
    return Table(name, caption, columns, rows, [note])


def _tables(studies: list[Results]) -> Tables:
    for study in studies:
        yield sources_table(study)
        yield from (split_table(study, *split) for split in _splits(study))


def _long_table(study: Results) -> dict[str, pd.DataFrame]:
    rows = []
    for side in (side for split in _splits(study) for side in split):
        ends = map(study.period, (side.periods[0], side.periods[-1]))
        place = study.label, side.setting, side.cutoff, side.name, *ends
        for model, level in side.levels.items():
            gap = side.gaps.get(model)
            against = (gap.baseline, *gap.percents) if gap else (math.nan,) * 4
            rows.append((*place, model, level.mean, level.low, level.high, *against))
    return {"pretraining.csv": pd.DataFrame(rows, columns=COLUMNS)} if rows else {}


SECTION = Section(
    "pretraining",
    "Is the test text newer than the pretraining?",
    "A model can recall the text that it was pretrained on, and knows the words of its time. Only "
    "text from after its cut-off shows how it predicts the future.",
    applies=lambda study: bool(pretrained_models(study)),
    answer=_answer,
    warnings=leak_warnings,
    findings=_findings,
    tables=_tables,
    long_tables=_long_table,
    in_brief=True,
)
