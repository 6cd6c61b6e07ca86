"""These functions turn the names that users give models into entries of a study's definition."""

import re
from collections.abc import Collection, Iterable, Mapping
from typing import Any

import numpy as np

from corpora.errors import InputError
from corpora.time.dates import read_day
from models.estimators.encoder import Encoder
from models.estimators.ngram import NgramSpec
from models.estimators.registry import CLASSIFIERS, find_classifier
from models.estimators.spec import EstimatorSpec
from models.pretrained.source import CUTOFFS
from models.pretrained.spec import Pretrained
from models.registry import MODELS, OPTIONAL_MODELS, find_model
from models.spec import ModelSpec
from models.updating import METHODS
from study.define.config_file import tidy_name
from study.define.own_code import fingerprint
from study.store.definition import Definition, Kind, ModelEntry, Pretraining, Recipe
from study.store.ids import CORPUS, EVERY_MODEL, FLOORS, NGRAM, RECURSIVE, ModelName, SearchId

BASE = "base"  # the key of a recipe table that names a new model
CUTOFF = "cutoff"  # this key of a recipe table changes no run, so it may be stated at any time

_OWN_NAME = re.compile(r"[a-z0-9]+(?:[-.][a-z0-9]+)*")
_IMPORT_PATH = re.compile(r"\w+(?:\.\w+)*:\w+")
_LONGEST_NAME = 80
_TAKEN = {*MODELS, *OPTIONAL_MODELS, *CLASSIFIERS, NGRAM, *FLOORS, CORPUS, EVERY_MODEL}

Recipes = Mapping[str, Recipe]  # the configuration's `[recipe.NAME]` tables


def spec_of(
    definition: Definition, search: SearchId, recipe: Recipe | None = None
) -> ModelSpec | EstimatorSpec:
    """Find the specification of a search's model, by default as its first recipe makes it."""
    base, entry = definition.base_model(search.model), definition.models[search.model]
    recipe = recipe or definition.searches[search].recipe
    return (
        find_model(base, recipe) if entry.is_network else find_estimator(base, entry.kind, recipe)
    )


def find_estimator(base: str, kind: Kind, recipe: Recipe) -> EstimatorSpec:
    return find_classifier(base, recipe) if kind == "classifier" else NgramSpec()


def counts(name: str, recipes: Recipes) -> bool:
    """Say whether a name in `--models` is that of the n-gram model, or of a variant of it."""
    base = recipes.get(name, {}).get(BASE, name)
    return isinstance(base, str) and tidy_name(base) == NGRAM


def chosen_values(tables: Recipes, *owners: str) -> dict[str, Any]:
    """Collect what the user's tables say of some models. A later owner's value wins."""
    pairs = (pair for owner in owners for pair in tables.get(owner, {}).items())
    return {key: value for key, value in pairs if key != BASE}


def describe_models(
    names: list[str],
    recipes: Recipes,
    kept: Mapping[str, ModelEntry] | None = None,
    classifiers: Iterable[str] = (),
) -> dict[str, ModelEntry]:
    """Make an entry for each model to be trained, in order. Those in `kept` have theirs."""
    models: dict[str, ModelEntry] = {}
    for name in map(ModelName, names):
        parent = str(name.parent)
        if parent not in models:
            entry = kept[parent] if kept and parent in kept else describe(parent, recipes)
            models[parent] = _brought_up_to_date(parent, entry, recipes)
        if name != parent:
            models[parent] = _with_variant(name, models[parent])
    for classifier in classifiers:
        entry = (kept or {}).get(classifier) or describe_classifier(classifier, recipes)
        if classifier in models or not entry.is_classifier:
            raise InputError(f"{classifier} is a language model, and cannot be a classifier too")
        models[classifier] = _brought_up_to_date(classifier, entry, recipes)
    if len({name.casefold() for name in models}) < len(models):
        raise InputError("two models' names differ only in letter case, as folders' names cannot")
    titles = [entry.title for entry in models.values()]
    return {
        name: entry.replace(title=name) if titles.count(entry.title) > 1 else entry
        for name, entry in models.items()
    }


def _brought_up_to_date(name: str, entry: ModelEntry, recipes: Recipes) -> ModelEntry:
    """Record what may change while a study goes on: a user's code, and a stated cut-off."""
    if ":" in (base := entry.base or name):
        entry = entry.replace(code=fingerprint(base) or None)
    owners = (EVERY_MODEL, name) if entry.is_network else (name,)
    cutoff = chosen_values(recipes, *owners).get(CUTOFF)
    if entry.pretrained and cutoff is not None:
        day = _last_day(f"recipe.{name}.{CUTOFF}", str(cutoff))
        entry = entry.replace(pretrained=entry.pretrained.replace(cutoff=day))
    return entry


def _with_variant(name: ModelName, entry: ModelEntry) -> ModelEntry:
    """Add an updated model, such as `lstm+cache`, to its parent's entry."""
    parent, method = name.parent, name.variant
    if not entry.is_network:
        raise InputError(f"there is no model {name!r}: only a network can be updated in that way")
    if method is None and entry.adapts:
        raise InputError(f"{name} comes with its parent: name {parent} instead")
    if method is None:
        raise InputError(f"there is no model {name!r}: {parent} has no -F variant")
    if method not in METHODS or method == RECURSIVE:
        choices = " or ".join(f"{parent}+{other}" for other in METHODS if other != RECURSIVE)
        raise InputError(f"there is no model {name!r}; the variants are {choices}")
    if method == "cache" and entry.own_tokeniser:
        raise InputError(f"there is no model {name!r}: a cache needs the study's own tokens")
    return entry.replace(variants=list(dict.fromkeys([*entry.variants, method])))


def check_tables(
    owners: Iterable[str], recipes: Recipes, classifiers: Collection[str] = ()
) -> None:
    """Check that each `[recipe.NAME]` and `[space.NAME]` is about a model, used or not."""
    for name in owners:
        if ModelName(name).variant:
            raise InputError(f"{name} has no recipe: its settings are chosen on validation text")
        if name in classifiers or (_base_of(name, recipes) or name) in CLASSIFIERS:
            describe_classifier(name, recipes)
        elif name != EVERY_MODEL or BASE in recipes.get(name, {}):
            describe(name, recipes)


def describe(name: str, recipes: Recipes) -> ModelEntry:
    """Give the traits of a built-in model, a `package:Class` or a named variant of either."""
    base, chosen = _base_of(name, recipes), chosen_values(recipes, EVERY_MODEL, name)
    if (base or name) == NGRAM:
        return _estimator(name if base else NgramSpec.title, base, "counts").replace(
            is_random=False
        )
    if (base or name) in CLASSIFIERS:
        raise InputError(f"{name} is a classifier: name it in --classifiers, and not in --models")
    _check_import_path(base or name, "model", "Class")
    spec = find_model(base or name, chosen)
    return ModelEntry(
        title=name if base else spec.title,
        adapts=spec.adapts,
        # Skip-gram vectors ignore a recipe, so a variant is classified on its own embeddings.
        skip_gram=spec.skip_gram and not base,
        base=base,
        own_tokeniser=spec.brings_tokeniser,
        pretrained=_pretraining(spec),
    )


def describe_classifier(name: str, recipes: Recipes) -> ModelEntry:
    """Give the traits of a built-in classifier, a `package:factory` or a named variant."""
    base = _base_of(name, recipes)
    _check_import_path(base or name, "classifier", "factory")
    spec = find_classifier(base or name, chosen_values(recipes, name))
    return _estimator(name if base else spec.title, base, "classifier").replace(
        embeds=spec.embeds, is_random=spec.is_random is not False, pretrained=_pretraining(spec)
    )


def _pretraining(spec: ModelSpec | EstimatorSpec) -> Pretraining | None:
    """Say where a model's weights come from. Its revision is known once it has a recipe."""
    if not isinstance(spec, Pretrained | Encoder):
        return None
    source = spec.choices["source"]
    return Pretraining(source=source, revision="", cutoff=CUTOFFS.get(source.lower()))


def _estimator(title: str, base: str | None, kind: Kind) -> ModelEntry:
    return ModelEntry(title=title, adapts=False, skip_gram=False, base=base, kind=kind)


def _base_of(name: str, recipes: Recipes) -> str | None:
    """Name the model that a recipe table makes this one from, if it does."""
    if (base := recipes.get(name, {}).get(BASE)) is None:
        return None
    if name in _TAKEN or ModelName(name).update is not None:
        raise InputError(f"recipe.{name}.{BASE}: the name {name!r} is taken; choose another")
    if not _OWN_NAME.fullmatch(name) or len(name) > _LONGEST_NAME:
        raise InputError(
            f"recipe.{name}: a model's name is up to {_LONGEST_NAME} letters (a to z), digits "
            "and hyphens"
        )
    if not isinstance(base, str) or BASE in recipes.get(tidy_name(base), {}):
        raise InputError(f"recipe.{name}.{BASE} must name a built-in model or a package:Class")
    return tidy_name(base)


def _check_import_path(name: str, noun: str, attribute: str) -> None:
    if ":" in name and not (_IMPORT_PATH.fullmatch(name) and len(name) <= _LONGEST_NAME):
        raise InputError(
            f"{name!r} is not a {noun} of your own: write package:{attribute} or "
            f"package.module:{attribute}, in at most {_LONGEST_NAME} characters"
        )


def _last_day(place: str, date: str) -> str:
    days = {read_day(date, order, last=True) for order in ("dmy", "mdy")}
    days = {day for day in days if not np.isnan(day)}
    if len(days) != 1:
        problem = "could be read in several ways" if days else "is not a date"
        raise InputError(f'{place} is {date!r}, which {problem}: write it as "2017-12-31"')
    return str(np.datetime64(int(days.pop()), "D"))


def without_cutoffs(recipes: Recipes, models: Mapping[str, ModelEntry]) -> dict[str, Recipe]:
    """Take the cut-offs out of the recipe tables. Another model may have a setting of that name."""
    owners = {name for name, entry in models.items() if entry.pretrained}
    if any(models[name].is_network for name in owners):
        owners.add(EVERY_MODEL)
    return {
        name: {key: value for key, value in table.items() if key != CUTOFF or name not in owners}
        for name, table in recipes.items()
    }
