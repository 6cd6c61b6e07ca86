"""This module gives each model its recipe and its ranges, under what the user has configured."""

from collections.abc import Iterable, Mapping
from itertools import product
from math import prod
from typing import Any, NamedTuple

from pydantic import TypeAdapter, ValidationError

from corpora.dataset import Dataset
from corpora.errors import InputError
from models.recipe import Scale
from models.registry import find_model
from models.toolbox.composition import CHOICES, CONDITIONINGS
from models.toolbox.sizing import configure
from study.define.config_file import tidy_name
from study.define.configuration import unknown_key
from study.define.models import BASE, chosen_values, counts
from study.define.ranges import as_searched, widened, with_parts
from study.search.space import DROPOUT_STRENGTH, extreme_recipes
from study.store.definition import Bounds, Choices, Config, Range, Search, Space
from study.store.ids import EVERY_MODEL, ModelName

MOST_COMBINATIONS = 50  # of parts, each of which has a recipe of its own
_LENGTHS = {"epochs", "steps"}  # training ends at the sooner of these that is not 0


class Given(NamedTuple):
    """This is what the user gave for one key: a value, a range or a list of choices."""

    place: str  # in the configuration, such as `space.lstm.layers`
    value: Any


def search_of(name: str, base: str, config: Config, data: Dataset) -> Search:
    """Define a model's search. A value that the user fixes is searched only if given a range."""
    ranges = _given("space", config, name)
    for key in config.recipe.get(name, {}).keys() - config.space.get(name, {}).keys():
        ranges.pop(key, None)  # a model's own value beats a range for all models
    parts = {key: _parts(key, ranges.pop(key)) for key in CHOICES if key in ranges}
    if prod(map(len, parts.values())) > MOST_COMBINATIONS:
        raise InputError(f"space.{name}: over {MOST_COMBINATIONS} combinations of parts are listed")
    searches = {}
    for chosen in product(*parts.values()):
        combination = dict(zip(parts, chosen, strict=True))
        searches[chosen] = _search_with(combination, ranges, name, base, config, data)
    search = with_parts(parts, searches, ranges) if parts else searches[()]
    known = _known_keys(search)
    _check_keys(config, name, known)
    for key, given in ranges.items():
        if key in known and key not in search.space:
            raise InputError(f"{given.place}: only some of the listed parts have that key")
    for recipe in extreme_recipes(search):
        find_model(base, recipe).check(recipe)
    return search


def check_shared_keys(config: Config, searches: Iterable[Search]) -> None:
    """Check that a key for all models belongs to at least one of them."""
    _check_keys(config, EVERY_MODEL, set().union(*map(_known_keys, searches)))


def _check_keys(config: Config, owner: str, known: set[str]) -> None:
    for table in ("recipe", "space"):
        for key in chosen_values(getattr(config, table), owner):
            if key not in known:
                raise InputError(unknown_key(f"{table}.{owner}", key, sorted(known)))


def _known_keys(search: Search) -> set[str]:
    strength = search.space.keys() & {DROPOUT_STRENGTH}
    return strength.union(search.recipe, *search.recipes.values())


def _given(table: str, config: Config, name: str) -> dict[str, Given]:
    """Collect what one kind of table says of a model. Its own table beats that for all models."""
    return {
        key: Given(f"{table}.{owner}.{key}", value)
        for owner in (EVERY_MODEL, name)
        for key, value in chosen_values(getattr(config, table), owner).items()
    }


def _search_with(
    parts: Mapping[str, str],
    ranges: Mapping[str, Given],
    name: str,
    base: str,
    config: Config,
    data: Dataset,
) -> Search:
    """Define the search of a model that has one combination of the listed parts."""
    fixed = {k: given for k, given in _given("recipe", config, name).items() if k not in parts}
    if DROPOUT_STRENGTH in fixed:
        raise InputError(
            f"{fixed[DROPOUT_STRENGTH].place} cannot be fixed: fix each dropout's rate"
        )
    chosen = {key: given.value for key, given in fixed.items()} | dict(parts)
    if config.softmax != "tied" and _has_free_head(name, config):
        chosen["head"] = config.softmax
    # A length that the user gives replaces the budget's, which would otherwise cut it short.
    if any(key in ranges or chosen.get(key) for key in _LENGTHS):
        chosen |= dict.fromkeys(_LENGTHS - {*fixed, *ranges}, 0)
    scale = Scale(**config.network.model_dump())
    recipe, declared = configure(find_model(base), scale, data, chosen, ranges, config.optimiser)
    recipe |= {key: value_like(recipe[key], *fixed[key]) for key in fixed if key in recipe}

    space: Space = {key: as_searched(bounds) for key, bounds in declared.items()}
    for key in filter(recipe.__contains__, ranges):
        if key in fixed:  # the order of the keys decides what a sampler draws for each
            space.pop(key, None)
        space[key] = bounds_like(recipe[key], ranges[key])
        recipe[key] = space[key].nearest(recipe[key])
    search = widened(Search(recipe=recipe, space=space), given=[*fixed, *ranges])
    space = {key: b for key, b in search.space.items() if key in ranges or key not in fixed}
    if DROPOUT_STRENGTH in ranges and DROPOUT_STRENGTH in space:
        space[DROPOUT_STRENGTH] = bounds_like(1.0, ranges[DROPOUT_STRENGTH])
    return search.replace(space=space)


def _parts(key: str, given: Given) -> list[str]:
    """Read a list of the toolbox's parts for one of a model's slots."""
    if key == "conditioning":
        raise InputError(f"{given.place} cannot be searched: name each as a model of the study")
    if not isinstance(given.value, list):
        raise _not_a_number(given.place)
    return _choices("", given.place, [tidy_name(str(part)) for part in given.value])


def bounds_like(default: Any, given: Given) -> Bounds:
    """Read a range or choices for a key whose values are like `default`."""
    place, value = given
    if isinstance(value, list):
        return Choices(choices=_choices(default, place, value))
    if isinstance(default, bool | str):
        raise _not_a_number(place)
    return Range(
        low=value_like(default, f"{place}.low", value.low),
        high=value_like(default, f"{place}.high", value.high),
        log=value.log,
        whole=isinstance(default, int),
    )


def _not_a_number(place: str) -> InputError:
    return InputError(f"{place} is not a number: list its choices in square brackets")


def _choices(default: Any, place: str, values: list[Any]) -> list[Any]:
    choices = list(dict.fromkeys(value_like(default, place, value) for value in values))
    if len(choices) < 2:
        raise InputError(f"{place}: list at least two choices, or fix the value in [recipe]")
    return choices


def value_like(default: Any, place: str, value: Any) -> Any:
    """Convert a value to the type of a key's default."""
    try:
        return TypeAdapter(type(default)).validate_python(value)
    except ValidationError as error:
        raise InputError(f"{place} is {value!r}: {error.errors()[0]['msg'].lower()}") from None


def has_free_heads(config: Config) -> bool:
    """Say whether all models can be given one output layer without becoming other models."""
    owners = {*config.recipe, *config.space}
    return not _is_head_chosen(config, owners) and not with_own_heads(config)


def with_own_heads(config: Config) -> list[str]:
    """List the published systems and the user's own models, which their output layer defines."""
    parents = (ModelName(name).parent for name in config.models)
    return [
        name for name in parents if not counts(name, config.recipe) and _has_own_head(name, config)
    ]


def _has_free_head(name: str, config: Config) -> bool:
    return not _has_own_head(name, config) and not _is_head_chosen(config, (EVERY_MODEL, name))


def _has_own_head(name: str, config: Config) -> bool:
    plain = [spec.name for spec in CONDITIONINGS.values()]
    return config.recipe.get(name, {}).get(BASE, name) not in plain


def _is_head_chosen(config: Config, owners: Iterable[str]) -> bool:
    tables = (kind.get(owner, {}) for owner in owners for kind in (config.recipe, config.space))
    return any({"head", "output_ratio"} & table.keys() for table in tables)
