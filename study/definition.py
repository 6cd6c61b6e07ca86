"""From a configuration to all that defines a study: its data, recipes and search spaces."""

from dataclasses import asdict, dataclass
from typing import Any

from pydantic import TypeAdapter, ValidationError

from corpora.dataset import Dataset
from corpora.errors import InputError
from corpora.loading import load_corpus
from models.recipe import Scale
from models.registry import find_model
from study.config import SETTINGS, Config, unknown_key
from study.folder import parent_model

EVERY_MODEL = "all"


@dataclass(frozen=True)
class Definition:
    study: dict[str, Any]  # study.json: name, config, models, searches
    corpus: dict[str, Any]  # corpus.json
    datasets: dict[str, Dataset]


def check_model_names(config: Config) -> None:
    for name in config.models:
        if name != parent_model(name) and find_model(parent_model(name)).adapts:
            raise InputError(f"{name} comes with its parent: name {parent_model(name)} instead")
    for name in {*config.models, *config.recipe, *config.space} - {EVERY_MODEL}:
        find_model(name)


def define(config: Config) -> Definition:
    check_model_names(config)
    corpus = load_corpus(config.corpus)
    settings: list[str] = [setting for setting in SETTINGS if setting in config.settings]
    datasets = {setting: corpus.dataset(setting) for setting in settings}
    description = corpus.describe(settings)
    specs = {name: find_model(name) for name in config.models}
    searches = {
        f"{setting}/{name}": _search_of(name, config, data.without_test())
        for setting, data in datasets.items()
        for name in specs
    }
    _check_shared_keys(config, datasets[settings[0]].without_test())
    study = {
        "name": f"{description['name']}-{config.budget}",
        "config": {**config.model_dump(mode="json", exclude={"resources"}), "settings": settings},
        "models": {
            name: {"title": spec.title, "adapts": spec.adapts, "skip_gram": spec.skip_gram}
            for name, spec in specs.items()
        },
        "searches": searches,
    }
    return Definition(study, description, datasets)


def _search_of(name: str, config: Config, data: Dataset) -> dict[str, Any]:
    """A value that the user fixes is not searched, unless they also give it a range."""
    spec, scale = find_model(name), Scale(**config.network.model_dump())
    recipe = dict(spec.recipe(scale, data))
    space = {key: asdict(bounds) for key, bounds in spec.space(scale, data).items()}
    for owner in (EVERY_MODEL, name):
        for key, value in _own_keys("recipe", owner, config.recipe, recipe).items():
            recipe[key] = _like(recipe[key], value, f"recipe.{owner}.{key}")
            space.pop(key, None)
        for key, bounds in _own_keys("space", owner, config.space, recipe).items():
            if not isinstance(recipe[key], float):
                raise InputError(f"space.{owner}.{key}: only real-valued keys can be searched")
            space[key] = bounds.model_dump()
            recipe[key] = min(max(recipe[key], bounds.low), bounds.high)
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


def _check_shared_keys(config: Config, data: Dataset) -> None:
    """A key for all models must belong to at least one of them."""
    scale = Scale(**config.network.model_dump())
    recipes = (find_model(name).recipe(scale, data) for name in config.models)
    known = sorted({key for recipe in recipes for key in recipe})
    for table in ("recipe", "space"):
        for key in getattr(config, table).get(EVERY_MODEL, {}):
            if key not in known:
                raise InputError(unknown_key(f"{table}.{EVERY_MODEL}", key, known))


def _like(default: Any, value: Any, place: str) -> Any:
    try:
        return TypeAdapter(type(default)).validate_python(value)
    except ValidationError as error:
        raise InputError(f"{place} is {value!r}: {error.errors()[0]['msg'].lower()}") from None
