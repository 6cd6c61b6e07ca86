"""This section shows what each search tried and chose."""

import math
from collections import Counter
from typing import Any

from analysis.rendering.table import BLANK, Column, Table, text_columns
from analysis.results import Results
from analysis.results.learning import unconverged
from analysis.results.pretraining import pretrained_networks
from analysis.results.searches import TRIALS_FOR_IMPORTANCE, searches
from analysis.sections.common.search_figure import learning_figure, search_figure
from analysis.sections.common.tables import choice_notes, parameter_count
from analysis.sections.common.wording import counted, paragraph
from analysis.sections.section import Section, Tables
from study.view import Choices, Range, Run


def search_warnings(study: Results, setting: str) -> list[str]:
    """Warn of winners at the edge of a range, and of training that had not converged."""
    warnings = []
    for search in searches(study, setting, study.folder.models):
        if edges := [f"{key} ({search.edge(key)} end)" for key in search.space if search.edge(key)]:
            warnings.append(
                f"{study.title(search.model)}, {setting}: the best value lies at the edge of its "
                f"range for {', '.join(edges)}. A wider range might do better."
            )
    falling = [
        f"{study.title(curve.model)} ({curve.late_gain:.1%})"
        for curve in unconverged(study, setting)
    ]
    if falling:
        warnings.append(
            f"Training had not converged in the {setting} setting: a late fifth of the steps still "
            f"lowered the validation perplexity for {', '.join(falling)}."
        )
    return warnings


def _shown(value: Any) -> str:
    return f"{value:.3g}" if isinstance(value, float) else str(value)


def _ends(bounds: Range | Choices) -> tuple[str, str]:
    if isinstance(bounds, Choices):
        return ", ".join(map(_shown, bounds.choices)), BLANK
    return _shown(bounds.low), _shown(bounds.high)


def _states(trials: list[Run]) -> str:
    states = Counter(trial.record["state"] for trial in trials)
    return ", ".join(f"{count} {state}" for state, count in sorted(states.items()))


def configurations_table(study: Results, setting: str) -> Table:
    """List each search's winner, with the search's luck."""
    found = searches(study, setting)
    keys = list(dict.fromkeys(key for search in found for key in search.space))
    luck, rows = study.luck[setting], []
    for search in found:
        record = search.winner.record
        row = [study.title(search.model), f"{record['parameters']:,}", str(search.winner.id.trial)]
        row += [_shown(record["params"][key]) if key in search.space else BLANK for key in keys]
        rows.append([*row, _states(search.trials), f"{100 * luck.get(search.model, 0):.1f}"])
    titles = ["Parameters", "Best trial", *(key.replace("_", " ") for key in keys)]
    columns = [*text_columns("Model"), *map(Column, titles)]
    # The page sums the trials' states up in a note, so that the table fits it in one piece.
    columns += [Column("Trials", numeric=False, shown=False), Column("Luck %")]
    notes = [
        "Trial 0 is the recipe: the published one, scaled to the budget and as configured.",
        f"Trials in all: {_states([trial for search in found for trial in search.trials])}.",
        "Luck estimates how far another search would move the model's perplexity, as a standard "
        "deviation. Intervals include it, and more trials shrink it.",
    ]
    if not study.config.trials:
        columns, notes = columns[:2], ["There was no search: each model used its recipe."]
        rows = [[study.title(m), parameter_count(study, setting, m)] for m in study.trained]
    if pretrained_networks(study):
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
        for search in searches(study, setting, study.folder.models)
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
    if not (trials := max(map(study.folder.definition.trial_count, study.folder.searches))):
        return "There was no search: each model used its recipe."
    text = f"Each search had {counted(trials, 'trial')}."
    luck = max((n for by_model in study.luck.values() for n in by_model.values()), default=0)
    if not luck:
        return text
    return paragraph(
        text,
        f"Another search could move a perplexity by about {luck:.1%}, which the intervals cover.",
        "Much of that cancels between two models whose trials fared alike.",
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
        (search_figure if study.config.trials else learning_figure)(study, setting, styles)
        for study in studies
        for setting in study.all_settings
    ),
)
