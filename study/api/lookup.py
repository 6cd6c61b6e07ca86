"""These functions find the runs of the model that a user names, or say what the study has."""

from collections.abc import Iterable
from typing import Any

from corpora.errors import InputError
from study.plan.study import Study
from study.store.definition import Kind
from study.store.ids import RECURSIVE, ModelName
from study.store.runs import Run

LANGUAGE_MODELS: tuple[Kind, ...] = ("network", "counts")


def model_names(folder: Study, setting: str, kinds: Iterable[Kind] = LANGUAGE_MODELS) -> list[str]:
    """List a setting's trained models of some kinds, and then its updated ones."""
    followers = folder.definition.followers
    names = [
        name for name in folder.definition.of_kind(*kinds) if (setting, name) in folder.searches
    ]
    return [*names, *(follower for name in names for follower in followers(setting, name))]


def results_of(folder: Study, setting: str, name: str) -> list[Run]:
    """List the complete runs that have scored a model on test text, by seed."""
    return folder.results("recursive" if ModelName(name).update else "finals", setting, name)


def scored_runs(
    folder: Study, name: str, setting: str | None, kinds: Iterable[Kind] = LANGUAGE_MODELS
) -> list[Run]:
    """Give `results_of` a model, or say why it has none. The default setting is prediction."""
    settings = folder.config.settings
    if setting is None:
        setting = "prediction" if "prediction" in settings else settings[0]
    if setting not in settings:
        raise InputError(f"This study has no setting {setting!r}. It has: {_listed(settings)}.")
    if name not in (names := model_names(folder, setting, kinds)):
        noun = "language model" if (setting, name) in folder.searches else "model"
        raise InputError(f"The {setting} setting has no {noun} {name!r}. It has: {_listed(names)}.")
    if not (runs := results_of(folder, setting, name)):
        raise InputError(
            f"No final run of {name} is complete in the {setting} setting. "
            f"`driftstudy status {folder.path}` shows what is missing."
        )
    return runs


def final_run(folder: Study, name: str, setting: str | None, seed: int | None = None) -> Run:
    """Find the run that trained a model on one seed, by default the first complete."""
    first = scored_runs(folder, name, setting, (*LANGUAGE_MODELS, "classifier"))[0]
    parent = ModelName(name).parent
    if ModelName(name).update == RECURSIVE:
        raise InputError(f"{name} has no weights of its own: load {parent} and call update().")
    # A model without randomness has one run, which counts as seed 0.
    runs = {run.id.seed or 0: run for run in results_of(folder, first.id.setting, parent)}
    if seed is not None and seed not in runs:
        raise InputError(f"{name} has no finished seed {seed!r}. It has: {_listed(runs)}.")
    return runs[min(runs) if seed is None else seed]


def _listed(names: Iterable[Any]) -> str:
    return ", ".join(map(str, names))
