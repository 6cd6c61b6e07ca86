"""This module gives each model its recipe and its ranges, under what the user has configured."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict
from itertools import product
from math import prod
from typing import Any, cast

from pydantic import TypeAdapter, ValidationError

from corpora.dataset import Dataset
from corpora.errors import InputError
from models.recipe import Scale
from models.registry import find_model
from models.toolbox.composition import CHOICES
from models.toolbox.sizing import configure
from study.config.file import tidy_name
from study.config.names import EVERY_MODEL, chosen_values
from study.config.schema import Bounds, Config, unknown_key
from study.config.softmax import given_head
from study.records import SearchEntry
from study.search.ranges import widened, with_parts
from study.search.space import DROPOUT_STRENGTH, Record, extreme_recipes, nearest

MOST_COMBINATIONS = 50  # of parts, each of which has a recipe of its own

Given = dict[str, tuple[str, Any]]  # for each key, its place in the configuration and its value


def search_of(name: str, base: str, config: Config, data: Dataset) -> SearchEntry:
    """Define a model's search. A value that the user fixes is searched only if given a range."""
    ranges = _given("space", config, name)
    for key in config.recipe.get(name, {}).keys() - config.space.get(name, {}).keys():
        ranges.pop(key, None)  # a model's own value beats a range for all models
    parts = {key: _parts(key, *ranges[key], config) for key in CHOICES if key in ranges}
    if prod(map(len, parts.values())) > MOST_COMBINATIONS:
        raise InputError(f"space.{name}: over {MOST_COMBINATIONS} combinations of parts are listed")
    ranges = {key: entry for key, entry in ranges.items() if key not in parts}
    searches = {
        chosen: _search_with(
            dict(zip(parts, chosen, strict=True)), ranges, name, base, config, data
        )
        for chosen in product(*parts.values())
    }
    search = with_parts(parts, searches, ranges) if parts else searches[()]
    known = _known_keys(search)
    for table in ("recipe", "space"):
        _check_keys(f"{table}.{name}", chosen_values(getattr(config, table), name), known)
    for key, (place, _) in ranges.items():
        if key in known and key not in search["space"]:
            raise InputError(f"{place}: only some of the listed parts have that key")
    for recipe in extreme_recipes(search):
        find_model(base, recipe).check(recipe)
    return cast(SearchEntry, search)


def check_shared_keys(config: Config, searches: Iterable[Record]) -> None:
    """Check that a key for all models belongs to at least one of them."""
    known = set().union(*map(_known_keys, searches))
    for table in ("recipe", "space"):
        _check_keys(f"{table}.{EVERY_MODEL}", getattr(config, table).get(EVERY_MODEL, {}), known)


def _check_keys(place: str, keys: Iterable[str], known: set[str]) -> None:
    for key in keys:
        if key not in known:
            raise InputError(unknown_key(place, key, sorted(known)))


def _known_keys(search: Record) -> set[str]:
    strength = search["space"].keys() & {DROPOUT_STRENGTH}
    return strength.union(search["recipe"], *search.get("recipes", {}).values())


def _given(table: str, config: Config, name: str) -> Given:
    """Collect what one kind of table says of a model. Its own table beats that for all models."""
    return {
        key: (f"{table}.{owner}.{key}", value)
        for owner in (EVERY_MODEL, name)
        for key, value in chosen_values(getattr(config, table), owner).items()
    }


def _search_with(
    parts: Mapping[str, str], ranges: Given, name: str, base: str, config: Config, data: Dataset
) -> dict[str, Any]:
    """Define the search of a model that has one combination of the listed parts."""
    fixed = {
        key: entry for key, entry in _given("recipe", config, name).items() if key not in parts
    }
    chosen = {key: value for key, (_, value) in fixed.items()} | dict(parts)
    chosen |= given_head(name, config)
    scale = Scale(**config.network.model_dump())
    recipe, declared = configure(find_model(base), scale, data, chosen, ranges)
    space = {key: asdict(bounds) for key, bounds in declared.items()}
    recipe |= {key: _like(recipe[key], *fixed[key]) for key in fixed if key in recipe}
    for key in filter(recipe.__contains__, ranges):
        if key in fixed:  # the order of the keys decides what a sampler draws for each
            space.pop(key, None)
        space[key] = _range(recipe[key], *ranges[key], config)
        recipe[key] = nearest(space[key], recipe[key])
    search = {"recipe": recipe, "space": space}
    if config.search.version > 1:
        search = widened(search, given=[*fixed, *ranges])
    if DROPOUT_STRENGTH in fixed:
        raise InputError(f"{fixed[DROPOUT_STRENGTH][0]} cannot be fixed: fix each dropout's rate")
    if DROPOUT_STRENGTH in ranges and DROPOUT_STRENGTH in search["space"]:
        search["space"][DROPOUT_STRENGTH] = _range(1.0, *ranges[DROPOUT_STRENGTH], config)
    for key in fixed.keys() - ranges.keys():
        search["space"].pop(key, None)
    return search


def _parts(key: str, place: str, given: Bounds | list[Any], config: Config) -> list[str]:
    """Read a list of the toolbox's parts for one of a model's slots."""
    if key == "conditioning":
        raise InputError(f"{place} cannot be searched: name each as a model of the study")
    names = list(map(tidy_name, map(str, given))) if isinstance(given, list) else given
    return _range("", place, names, config)["choices"]


def _range(default: Any, place: str, given: Bounds | list[Any], config: Config) -> dict[str, Any]:
    """Read a range or choices for a key whose values are like `default`."""
    if config.search.version == 1 and (isinstance(given, list) or not isinstance(default, float)):
        raise InputError(f"{place}: version 1 of the search takes only ranges of real numbers")
    if isinstance(given, list):
        choices = list(dict.fromkeys(_like(default, place, value) for value in given))
        if len(choices) < 2:
            raise InputError(f"{place}: list at least two choices, or fix the value in [recipe]")
        return {"choices": choices}
    if isinstance(default, bool | str):
        raise InputError(f"{place} is not a number: list its choices in square brackets")
    ends = {end: _like(default, f"{place}.{end}", getattr(given, end)) for end in ("low", "high")}
    return {**ends, "log": given.log} | ({"whole": True} if isinstance(default, int) else {})


def _like(default: Any, place: str, value: Any) -> Any:
    try:
        return TypeAdapter(type(default)).validate_python(value)
    except ValidationError as error:
        raise InputError(f"{place} is {value!r}: {error.errors()[0]['msg'].lower()}") from None
