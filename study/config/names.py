"""These functions turn the names that users give models into their specifications."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from corpora.errors import InputError
from models.pretrained.spec import Pretrained
from models.registry import MODELS, find_model
from models.spec import ModelSpec
from models.updating import METHODS
from study.config.file import tidy_name
from study.config.own_code import fingerprint
from study.config.pretraining import CUTOFF, describe_pretraining
from study.records import CORPUS, FLOORS, RECURSIVE, ModelEntry, ModelName, StudyEntry
from study.records.stored import base_model, variants_of

EVERY_MODEL = "all"
BASE = "base"  # the key of a recipe table that names a new model

_OWN_NAME = re.compile(r"[a-z0-9]+(?:[-.][a-z0-9]+)*")
_IMPORT_PATH = re.compile(r"\w+(?:\.\w+)*:\w+")
_LONGEST_NAME = 80
# A configuration from before a model was built in may have given that name to one of its own.
_TAKEN = {*MODELS, *FLOORS, CORPUS, EVERY_MODEL} - {"transformer"}


def spec_of(study: StudyEntry, setting: str, model: str) -> ModelSpec:
    """Find the specification of a study's model, or of the parent of an updated one."""
    recipe = study["searches"][f"{setting}/{ModelName(model).parent}"]["recipe"]
    return find_model(base_model(study, model), recipe)


def chosen_values(recipes: Mapping[str, Mapping[str, Any]], *owners: str) -> dict[str, Any]:
    """Collect what the user's recipe tables fix. A later owner's value wins."""
    pairs = (pair for owner in owners for pair in recipes.get(owner, {}).items())
    return {key: value for key, value in pairs if key != BASE}


def named_models(study: StudyEntry) -> list[str]:
    """List a study's models as `--models` would name them."""
    trained = study["config"]["models"]
    return trained + [name for model in trained for name in variants_of(study, model)]


def describe_models(
    names: list[str], recipes: Mapping[str, Mapping[str, Any]]
) -> dict[str, ModelEntry]:
    """Make an entry of `study.json` for each model to be trained, in order."""
    models: dict[str, ModelEntry] = {}
    for name in names:
        parent, kind = ModelName(name).parent, ModelName(name).variant
        if parent not in models:
            models[parent] = _describe(parent, recipes)
            if ":" in (base := models[parent].get("base", parent)) and (code := fingerprint(base)):
                models[parent]["code"] = code
        if kind is not None and (kind not in METHODS or kind == RECURSIVE):
            choices = " or ".join(f"{parent}+{kind}" for kind in METHODS if kind != RECURSIVE)
            raise InputError(f"there is no model {name!r}; the variants are {choices}")
        if kind == "cache" and models[parent].get("own_tokeniser"):
            raise InputError(f"there is no model {name!r}: a cache needs the study's own tokens")
        if kind is not None:
            models[parent].setdefault("variants", []).append(kind)
        elif name != parent and models[parent]["adapts"]:
            raise InputError(f"{name} comes with its parent: name {parent} instead")
        elif name != parent:
            raise InputError(f"there is no model {name!r}: {parent} has no -F variant")
    if len({name.casefold() for name in models}) < len(models):
        raise InputError("two models' names differ only in letter case, as folders' names cannot")
    titles = [entry["title"] for entry in models.values()]
    for name, entry in models.items():
        if titles.count(entry["title"]) > 1:
            entry["title"] = name
    return models


def with_own_tokeniser(names: Iterable[str], recipes: Mapping[str, Mapping[str, Any]]) -> list[str]:
    """List those of these models that bring a tokeniser, and so need an open vocabulary."""
    parents = dict.fromkeys(ModelName(name).parent for name in names)
    return [name for name in parents if _describe(name, recipes).get("own_tokeniser")]


def check_tables(tables: Iterable[str], recipes: Mapping[str, Mapping[str, Any]]) -> None:
    """Check that each `[recipe.NAME]` and `[space.NAME]` is about a model, used or not."""
    for name in tables:
        if ModelName(name).variant:
            raise InputError(f"{name} has no recipe: its settings are chosen on validation text")
        if name != EVERY_MODEL or BASE in recipes.get(name, {}):
            _describe(name, recipes)


def _describe(name: str, recipes: Mapping[str, Mapping[str, Any]]) -> ModelEntry:
    spec, entry = _identify(name, recipes)
    if spec.brings_tokeniser:
        entry["own_tokeniser"] = True
    if isinstance(spec, Pretrained):
        cutoff = {**recipes.get(EVERY_MODEL, {}), **recipes.get(name, {})}.get(CUTOFF)
        entry["pretrained"] = describe_pretraining(name, spec, cutoff)
    return entry


def _identify(name: str, recipes: Mapping[str, Mapping[str, Any]]) -> tuple[ModelSpec, ModelEntry]:
    base, chosen = recipes.get(name, {}).get(BASE), chosen_values(recipes, EVERY_MODEL, name)
    if base is None:
        spec = _find(name, chosen)
        return spec, {"title": spec.title, "adapts": spec.adapts, "skip_gram": spec.skip_gram}
    if name in _TAKEN or ModelName(name).update is not None:
        raise InputError(f"recipe.{name}.{BASE}: the name {name!r} is taken; choose another")
    if not _OWN_NAME.fullmatch(name) or len(name) > _LONGEST_NAME:
        raise InputError(
            f"recipe.{name}: a model's name is up to {_LONGEST_NAME} letters (a to z), digits "
            "and hyphens"
        )
    if not isinstance(base, str) or BASE in recipes.get(tidy_name(base), {}):
        raise InputError(f"recipe.{name}.{BASE} must name a built-in model or a package:Class")
    spec = _find(base := tidy_name(base), chosen)
    # Skip-gram vectors ignore a recipe, so a variant is classified on its own embeddings.
    return spec, {"title": name, "adapts": spec.adapts, "skip_gram": False, "base": base}


def _find(name: str, chosen: Mapping[str, Any]) -> ModelSpec:
    if ":" in name and not (_IMPORT_PATH.fullmatch(name) and len(name) <= _LONGEST_NAME):
        raise InputError(
            f"{name!r} is not a model of your own: write package:Class or package.module:Class, "
            f"in at most {_LONGEST_NAME} characters"
        )
    return find_model(name, chosen)
