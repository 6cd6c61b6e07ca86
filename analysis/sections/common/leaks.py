"""This module words the warning that a model's pretraining may include the test text."""

from collections.abc import Iterable, Sequence

from analysis.results import Results
from analysis.results.networks import has_calendar, seen_periods
from analysis.results.pretraining import (
    cutoff_of,
    filled_periods,
    pretrained_models,
)
from analysis.sections.common.wording import listing, paragraph
from analysis.statistics.comparisons import Comparison
from study.view import STALENESS


def caution_on(study: Results, periods: Sequence[int], models: Iterable[str]) -> str:
    """Name those models that may have seen text of these periods."""
    named = set(models)
    names = {
        study.title(m): None
        for m in study.models
        if m in named and seen_periods(study.folder, m, periods)
    }
    return f"{listing(names)} may have seen this test text in pretraining." if names else ""


def caution(study: Results, setting: str, models: Iterable[str]) -> str:
    """Give the same warning about a setting's test text."""
    if not pretrained_models(study):
        return ""
    return caution_on(study, study.tested_periods(setting), models)


def sides_of(comparisons: Iterable[Comparison]) -> list[str]:
    """List the models on both sides of some comparisons."""
    return [model for c in comparisons for model in (c.model, c.baseline)]


def scored_periods(study: Results, setting: str) -> list[int]:
    """List the periods of any of a setting's results."""
    return filled_periods(study) if setting == STALENESS else study.tested_periods(setting)


def exposed_settings(study: Results, model: str) -> list[str]:
    """List the settings whose test text a model may have seen."""
    return [
        s for s in study.all_settings if seen_periods(study.folder, model, scored_periods(study, s))
    ]


def _reason(study: Results, model: str) -> str:
    if not has_calendar(study.folder):
        return "This text has no calendar dates to set against a cut-off."
    if cutoff := cutoff_of(study, model):
        return f"The pretraining text runs up to {cutoff}."
    return "The date at which the pretraining text ends is unknown."


def _table_name(model: str) -> str:
    return f'[recipe."{model}"]' if "." in model or ":" in model else f"[recipe.{model}]"


def leak_warnings(study: Results) -> list[str]:
    """Say which models may have seen test text and why, with those that agree in one warning."""
    groups: dict[tuple[str, str], list[str]] = {}
    for model in pretrained_models(study):
        if settings := exposed_settings(study, model):
            where = ""
            if settings != study.all_settings:
                where = f" of the {listing(settings)} {'settings' if settings[1:] else 'setting'}"
            groups.setdefault((where, _reason(study, model)), []).append(model)
    warnings = []
    for (where, reason), models in groups.items():
        names, advice = listing(map(study.title, models)), ""
        if has_calendar(study.folder) and not cutoff_of(study, models[0]):
            tables = listing(map(_table_name, models))
            advice = f'To state it, write for example cutoff = "2017-12" under {tables}.'
        warning = (
            f"{names} may have seen test text{where} in pretraining, so a win on that text over "
            "another kind of model does not count."
        )
        warnings.append(paragraph(warning, reason, advice))
    return warnings
