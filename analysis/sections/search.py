"""This section shows what each search tried and chose."""

import math
from collections import Counter
from typing import Any

from analysis.rendering.table import BLANK, Column, Table, text_columns
from analysis.results import Results
from analysis.results.pretraining import pretrained_models
from analysis.results.searches import STILL_FALLING, TRIALS_FOR_IMPORTANCE, searches
from analysis.sections.common.search_figure import search_figure
from analysis.sections.common.tables import choice_notes, parameter_count
from analysis.sections.common.wording import counted, paragraph
from analysis.sections.section import Section, Tables
from study.view import Choices, Range


def search_warnings(study: Results, setting: str) -> list[str]:
    """Warn of winners at the edge of a range, and of training that had not converged."""
    found = searches(study, setting)
    warnings = []
    for search in found:
        if edges := [f"{key} ({search.edge(key)} end)" for key in search.space if search.edge(key)]:
            warnings.append(
                f"{study.title(search.model)}, {setting}: the best value lies at the edge of its "
                f"range for {', '.join(edges)}. A wider range might do better."
            )
    falling = [
        f"{study.title(search.model)} ({search.late_gain:.1%})"
        for search in found
        if search.late_gain > STILL_FALLING
    ]
    if falling:
        warnings.append(
            f"Training had not converged in the {setting} setting: validation perplexity still "
            f"fell over the last fifth of the steps for {', '.join(falling)}."
        )
    return warnings


def _shown(value: Any) -> str:
    return f"{value:.3g}" if isinstance(value, float) else str(value)


def _ends(bounds: Range | Choices) -> tuple[str, str]:
    if isinstance(bounds, Choices):
        return ", ".join(map(_shown, bounds.choices)), BLANK
    return _shown(bounds.low), _shown(bounds.high)


def configurations_table(study: Results, setting: str) -> Table:
    """List each search's winner, with the search's luck."""
    found = searches(study, setting)
    keys = list(dict.fromkeys(key for search in found for key in search.space))
    rows = []
    for search in found:
        record, states = search.winner.record, Counter(t.record["state"] for t in search.trials)
        values = [_shown(record["params"][key]) if key in search.space else BLANK for key in keys]
        trials = ", ".join(f"{count} {state}" for state, count in sorted(states.items()))
        size = f"{record['parameters']:,}"
        rows.append([study.title(search.model), size, str(search.winner.id.trial), *values, trials])
    titles = ["Parameters", "Best trial", *(key.replace("_", " ") for key in keys)]
    columns = [*text_columns("Model"), *map(Column, titles), *text_columns("Trials")]
    notes = ["Trial 0 is the recipe: the published one, scaled to the budget and as configured."]
    if any((luck := study.luck[setting]).values()):
        columns.append(Column("Luck %"))
        for row, search in zip(rows, found, strict=True):
            row.append(f"{100 * luck.get(search.model, 0):.1f}")
        notes.append(
            "Luck estimates how far another search would move the model's perplexity, as a "
            "standard deviation. Intervals include it, and more trials shrink it."
        )
    if not study.config.trials:
        columns, notes = columns[:2], ["There was no search: each model used its recipe."]
        rows = [[study.title(m), parameter_count(study, setting, m)] for m in study.trained]
    if pretrained_models(study):
        notes.append("A pretrained model's parameters include those that stay frozen.")
    notes += choice_notes(study, setting) if setting == "prediction" else []
    caption = f"Chosen configurations on {study.heading}: {setting}"
    return Table(f"configurations-{setting}{study.suffix}", caption, columns, rows, notes)


def importance_table(study: Results, setting: str) -> Table:
    """List each searched key with its range, its chosen value and its importance."""
    rows = [
        [
            *(study.title(search.model), key.replace("_", " ")),
            *_ends(bounds),
            _shown(search.winner.record["params"][key]),
            BLANK if math.isnan(share := search.importance(key)) else f"{share:.2f}",
        ]
        for search in searches(study, setting)
        for key, bounds in search.space.items()
    ]
    numbers = map(Column, ["From", "To", "Chosen", "Importance"])
    note = (
        "Importance is a hyperparameter's share in what sets the better half of the trials apart "
        f"(Optuna's PED-ANOVA). It needs {TRIALS_FOR_IMPORTANCE} trials, and is only a hint below "
        "about 40."
    )
    caption = f"Search ranges and importance on {study.heading}: {setting}"
    columns = [*text_columns("Model", "Hyperparameter"), *numbers]
    return Table(f"search-{setting}{study.suffix}", caption, columns, rows, [note], folded=True)


def _answer(study: Results) -> str:
    if not (trials := study.config.trials):
        return "There was no search: each model used its recipe."
    text = f"Each model had {counted(trials, 'trial')} in each setting."
    luck = max((n for by_model in study.luck.values() for n in by_model.values()), default=0)
    if not luck:
        return text
    return paragraph(
        text,
        f"Another search could move a perplexity by about {luck:.1%}, which the intervals cover.",
        "To tell closer models apart, raise --trials.",
    )


def _tables(studies: list[Results]) -> Tables:
    for make in (configurations_table, importance_table):
        yield from (make(study, setting) for study in studies for setting in study.all_settings)


SECTION = Section(
    "search",
    "How were the models tuned?",
    "A trial trains a model with one choice of hyperparameters, and is judged on validation text "
    "alone. Results come from retraining each winner on fresh seeds.",
    answer=_answer,
    warnings=lambda study: [text for s in study.all_settings for text in search_warnings(study, s)],
    tables=_tables,
    figures=lambda studies, styles: (
        search_figure(study, setting, styles) for study in studies for setting in study.all_settings
    ),
)
