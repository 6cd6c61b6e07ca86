"""This module reads the settings with which a study's models were really trained."""

from typing import Any

from analysis.results.study import Results
from study.view import EVERY_MODEL

_DATES = "dates"  # the label of every period, which is too long to show


def trained_recipes(study: Results, setting: str) -> dict[str, dict[str, Any]]:
    """Give the recipe of each model that has a result, as its final runs recorded it."""
    finals = {
        model: study.folder.results("finals", setting, model)
        for model in (*study.trained, *study.counting)
    }
    return {model: runs[0].record["recipe"] for model, runs in finals.items() if runs}


def overrides(study: Results, model: str) -> dict[str, Any]:
    """Give the values of a model's recipe that the study's configuration fixed."""
    tables = study.config.recipe
    recipe = next((s.recipe for key, s in study.folder.searches.items() if key.model == model), {})
    shared = tables.get(EVERY_MODEL, {}) if model in study.trained else {}
    given = shared | tables.get(model, {})
    return {key: value for key, value in given.items() if key in recipe and key != _DATES}
