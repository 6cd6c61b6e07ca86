"""This module words the warning that a model's pretraining may include the test text."""

from collections.abc import Iterable, Sequence

from analysis.results import Results
from analysis.results.pretraining import (
    cutoff_of,
    filled_periods,
    has_calendar,
    pretrained_models,
    seen_periods,
    tested_periods,
)
from analysis.sections.common.wording import listing
from analysis.statistics.comparisons import Comparison
from study.view import STALENESS


def caution_on(study: Results, periods: Sequence[int], models: Iterable[str]) -> str:
    """Name those models that may have seen text of these periods, in a sentence after a space."""
    named = set(models)
    names = {
        study.title(m): None for m in study.models if m in named and seen_periods(study, m, periods)
    }
    return f" {listing(names)} may have seen this test text in pretraining." if names else ""


def caution(study: Results, setting: str, models: Iterable[str]) -> str:
    """Give the same warning about a setting's test text."""
    if not pretrained_models(study):
        return ""
    return caution_on(study, tested_periods(study, setting), models)


def sides_of(comparisons: Iterable[Comparison]) -> list[str]:
    """List the models on both sides of some comparisons."""
    return [model for c in comparisons for model in (c.model, c.baseline)]


def as_sentences(*cautions: str) -> list[str]:
    """Turn cautions into entries for a list of sentences or notes, each once."""
    return [text.strip() for text in dict.fromkeys(cautions) if text]


def scored_periods(study: Results, setting: str) -> list[int]:
    """List the periods of any of a setting's results."""
    return filled_periods(study) if setting == STALENESS else tested_periods(study, setting)


def exposed_settings(study: Results, model: str) -> list[str]:
    """List the settings whose test text a model may have seen."""
    return [s for s in study.all_settings if seen_periods(study, model, scored_periods(study, s))]


def _reason(study: Results, model: str) -> str:
    if not has_calendar(study):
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
            where = f" of the {listing(settings)} setting{'s' * (len(settings) > 1)}"
            where *= settings != study.all_settings
            groups.setdefault((where, _reason(study, model)), []).append(model)
    warnings = []
    for (where, reason), models in groups.items():
        text = (
            f"{listing(map(study.title, models))} may have seen test text{where} in pretraining, "
            f"which would flatter {'them' if models[1:] else 'it'} and any model updated from "
            f"{'them' if models[1:] else 'it'}. {reason}"
        )
        if has_calendar(study) and not cutoff_of(study, models[0]):
            tables = listing(map(_table_name, models))
            text += f' To state it, write for example cutoff = "2017-12" under {tables}.'
        warnings.append(text)
    return warnings
