"""This module turns the ranges that models declare into those that a search covers."""

import math
from collections.abc import Collection, Mapping
from dataclasses import asdict
from typing import Any

from models.recipe import PUBLISHED_DROPOUTS, Range, rounded, shared_space
from study.search.space import DROPOUT_STRENGTH, FACTOR, Record, dropout_strength

WIDE_FACTOR = 30  # either way from the recipe
STRONGEST_DROPOUT = 1.5  # times the published rates


def widened(search: Record, given: Collection[str] = ()) -> dict[str, Any]:
    """Widen the rate and the weight decay, and search all the dropouts by one strength.

    The keys that the user has `given` a value or a range keep it. So does a range that a model
    declares in place of the shared one.
    """
    recipe, space = search["recipe"], dict(search["space"])
    usual = [
        key
        for key, shared in shared_space(recipe).items()
        if key in space and key not in given and _is_about(space[key], shared)
    ]
    for key in usual:
        if key in PUBLISHED_DROPOUTS:
            del space[key]
        else:
            space[key] = asdict(Range.around(recipe[key], WIDE_FACTOR))
    free = {k: rate for k, rate in PUBLISHED_DROPOUTS.items() if k not in space and k not in given}
    if recipe["layers"] == 1 and "layers" not in space:
        free.pop("layer_dropout", None)  # it acts between layers
    wide = {"recipe": recipe, "space": space}
    if free and "input_dropout" in search["space"]:  # or else the model searches no dropout
        wide["dropouts"] = free
        highest = max(STRONGEST_DROPOUT, dropout_strength(wide))
        space[DROPOUT_STRENGTH] = asdict(Range(0.0, highest))
    return wide


def with_parts(
    parts: Mapping[str, list[str]],
    searches: Mapping[tuple[str, ...], Record],
    given: Collection[str],
) -> dict[str, Any]:
    """Join the searches of each combination of `parts` into one, which starts from the first.

    It varies the keys that all of them search, on the first one's ranges.
    """
    first, *others = searches.values()
    space: dict[str, Any] = {key: {"choices": choices} for key, choices in parts.items()}
    scaled = []
    for key, bounds in first["space"].items():
        if not all(key in other["space"] for other in others):
            continue
        differs = any(other["space"][key] != bounds for other in others)
        if differs and bounds.get("log") and key not in given:
            start = first["recipe"][key]
            low, high = (rounded(bounds[end] / start) for end in ("low", "high"))
            space[key + FACTOR] = asdict(Range(low, high, log=True))
            scaled.append(key)
        else:
            space[key] = bounds
    recipes = {"/".join(chosen): search["recipe"] for chosen, search in searches.items()}
    joined = {**first, "space": space, "parts": list(parts), "recipes": recipes, "scaled": scaled}
    if DROPOUT_STRENGTH not in space:
        joined.pop("dropouts", None)
    return joined


def _is_about(bounds: Record, shared: Range) -> bool:
    """Say whether a range is the shared one, which a model's parts may have moved and rounded."""
    ends = (bounds["low"], shared.low), (bounds["high"], shared.high)
    return all(math.isclose(*pair, rel_tol=0.15) for pair in ends)
