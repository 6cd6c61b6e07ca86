"""This module applies a user's choices to a recipe, at the width for a wanted parameter count."""

from collections.abc import Collection, Iterable
from dataclasses import replace
from typing import Any

from corpora.dataset import Dataset
from corpora.errors import InputError
from models.recipe import Range, Recipe, Scale, is_short
from models.spec import ModelSpec
from models.toolbox.composition import CHOICES, Composed, compose, parts_of
from models.toolbox.counting import count_parameters, nearest_size
from models.toolbox.parts import USUAL

# A model that cannot come this near to the wanted count is not compared as if it did.
TOLERANCE = 0.1


def configure(
    spec: ModelSpec,
    scale: Scale,
    data: Dataset,
    chosen: Recipe,
    searched: Iterable[str] = (),
    optimiser: str = USUAL["optimiser"],
) -> tuple[dict[str, Any], dict[str, Range]]:
    """Return the recipe and search space of `spec` under the parts and values `chosen`.

    Chosen values that the model has and that are valid as they stand are applied; it is for the
    caller to convert or refuse the others. Choosing `units` overrides `scale.parameters`.
    `searched` names the keys that the user gives ranges for, so that the recipe holds them.
    `optimiser` is the one that the models of the study share.
    """
    ranged = dict.fromkeys(key for key in searched if key not in CHOICES)
    spec = spec.given(chosen)
    if _switches_to(optimiser, spec, scale, data, [*chosen, *ranged]):
        chosen = {**chosen, "optimiser": optimiser}
    spec = compose(spec, {**ranged, **spec.recipe(scale, data), **chosen})
    rules = spec.all_rules()
    given = {k: v for k, v in chosen.items() if k in rules and rules[k].allows(v)}

    def recipe_at(units: int) -> dict[str, Any]:
        recipe = spec.recipe(replace(scale, units=units), data)
        return recipe | {key: type(recipe[key])(value) for key, value in given.items()}

    def count(recipe: Recipe) -> int:
        return count_parameters(spec.build, recipe, data)

    wanted = scale.parameters
    if not wanted or "units" in chosen or not spec.takes_parts:
        return recipe_at(scale.units), spec.space(scale, data)
    # The budget's width sets depth and dropout too, in steps; then the width alone is refined.
    width = nearest_size(lambda units: count(recipe_at(units)), wanted)
    recipe = recipe_at(width)
    recipe["units"] = nearest_size(lambda units: count({**recipe, "units": units}), wanted)
    if abs((found := count(recipe)) - wanted) > TOLERANCE * wanted:
        raise InputError(
            f"{spec.title} cannot have about {wanted:,} parameters with {len(data.vocabulary):,} "
            f"words: the nearest is {found:,}. Change network.parameters."
        )
    return recipe, spec.space(replace(scale, units=width), data)


def _switches_to(
    optimiser: str, spec: ModelSpec, scale: Scale, data: Dataset, given: Collection[str]
) -> bool:
    """Say whether a model gives up its optimiser for the study's, if the user gave these keys."""
    if "optimiser" in given or not spec.takes_parts:
        return False
    if isinstance(spec, Composed) and (system := spec.published):
        # The papers' optimisers barely learn in so few steps, and a study would rank them instead
        # of the networks.
        return is_short(scale, data) and not system.is_optimiser_meant(given)
    declared = spec.recipe(scale, data).get("optimiser", parts_of(spec)["optimiser"])
    return declared == USUAL["optimiser"] != optimiser
