"""This module turns a configuration into a study's data, recipes and search spaces."""

from dataclasses import asdict, dataclass
from typing import Any

from pydantic import TypeAdapter, ValidationError

from corpora.dataset import Dataset
from corpora.errors import InputError
from corpora.loading import load_corpus
from models.recipe import Scale
from models.registry import find_model
from models.toolbox.sizing import configure
from study.config.names import EVERY_MODEL, check_tables, chosen_values, describe_models
from study.config.schema import Config, unknown_key
from study.records import SETTINGS, ModelName, SearchEntry, StudyEntry
from study.records.stored import base_model


@dataclass(frozen=True)
class Definition:
    """A definition holds all that decides a study's results."""

    study: StudyEntry  # study.json
    corpus: dict[str, Any]  # corpus.json
    datasets: dict[str, Dataset]


def define(config: Config) -> Definition:
    """Read and split the corpus, and give each model its recipe and ranges."""
    models = describe_models(config.models, config.recipe)
    check_tables([*config.recipe, *config.space], config.recipe)
    settings: list[str] = [setting for setting in SETTINGS if setting in config.settings]
    variants = [name for name in config.models if ModelName(name).variant]
    if settings == ["modeling"] and variants:
        raise InputError(
            f"{variants[0]} learns from the text before what it scores, and the modeling "
            "setting's held-out text has no order: add the prediction setting"
        )
    corpus = load_corpus(config.corpus)
    datasets = {setting: corpus.dataset(setting) for setting in settings}
    description = corpus.describe(settings)
    study: StudyEntry = {
        "name": config.study_name(description["name"]),
        "config": _stored(config) | {"models": list(models), "settings": settings},
        "models": models,
        "searches": {},
    }
    reasons = {setting: _unlabelled(data) for setting, data in datasets.items() if data.label_names}
    if unlabelled := {setting: reason for setting, reason in reasons.items() if reason}:
        study["unlabelled"] = unlabelled
    study["searches"] = searches = {
        f"{setting}/{name}": _search_of(name, base_model(study, name), config, data.without_test())
        for setting, data in datasets.items()
        for name in models
    }
    _check_shared_keys(config, {key for search in searches.values() for key in search["recipe"]})
    return Definition(study, description, datasets)


def _unlabelled(data: Dataset) -> str | None:
    """Say why labelled text cannot be classified, if it cannot."""
    splits = {"training": data.train, "test": data.test}
    bare = [name for name, documents in splits.items() if not len(documents.labels)]
    return f"no {' or '.join(bare)} document has a label" if bare else None


def _stored(config: Config) -> dict[str, Any]:
    values = config.model_dump(mode="json", exclude={"resources", "tracking"})
    for table, key in ((values, "probes"), (values["network"], "parameters")):
        if table[key] is None:
            del table[key]
    return values


def _search_of(name: str, base: str, config: Config, data: Dataset) -> SearchEntry:
    """Define a model's search. A value that the user fixes is searched only if given a range."""
    scale = Scale(**config.network.model_dump())
    chosen = chosen_values(config.recipe, EVERY_MODEL, name)
    searched = [*config.space.get(EVERY_MODEL, {}), *config.space.get(name, {})]
    recipe, ranges = configure(find_model(base), scale, data, chosen, searched)
    space = {key: asdict(bounds) for key, bounds in ranges.items()}
    fixed = {owner: chosen_values(config.recipe, owner) for owner in (EVERY_MODEL, name)}
    for owner in (EVERY_MODEL, name):
        for key, value in _own_keys("recipe", owner, fixed, recipe).items():
            recipe[key] = _like(recipe[key], value, f"recipe.{owner}.{key}")
            space.pop(key, None)
        for key, bounds in _own_keys("space", owner, config.space, recipe).items():
            if not isinstance(recipe[key], float):
                raise InputError(f"space.{owner}.{key}: only real-valued keys can be searched")
            space[key] = bounds.model_dump()
            recipe[key] = min(max(recipe[key], bounds.low), bounds.high)
    spec = find_model(base, recipe)
    for end in ("low", "high"):
        spec.check(recipe | {key: bounds[end] for key, bounds in space.items()})
    return {"recipe": recipe, "space": space}


def _own_keys(
    table: str, owner: str, given: dict[str, dict[str, Any]], recipe: dict[str, Any]
) -> dict[str, Any]:
    values = given.get(owner, {})
    for key in values:
        if key not in recipe and owner != EVERY_MODEL:
            raise InputError(unknown_key(f"{table}.{owner}", key, list(recipe)))
    return {key: value for key, value in values.items() if key in recipe}


def _check_shared_keys(config: Config, known: set[str]) -> None:
    """Check that a key for all models belongs to at least one of them."""
    for table in ("recipe", "space"):
        for key in getattr(config, table).get(EVERY_MODEL, {}):
            if key not in known:
                raise InputError(unknown_key(f"{table}.{EVERY_MODEL}", key, sorted(known)))


def _like(default: Any, value: Any, place: str) -> Any:
    try:
        return TypeAdapter(type(default)).validate_python(value)
    except ValidationError as error:
        raise InputError(f"{place} is {value!r}: {error.errors()[0]['msg'].lower()}") from None
