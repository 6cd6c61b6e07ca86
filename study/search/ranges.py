"""This module widens the ranges that all models share, for text that no recipe was made for."""

import math
from collections.abc import Collection
from dataclasses import asdict
from typing import Any

from models.recipe import PUBLISHED_DROPOUTS, Range, shared_space
from study.search.space import DROPOUT_STRENGTH, Record, recipe_params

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
    if "input_dropout" not in search["space"] or not free:  # the model searches no dropout
        return {"recipe": recipe, "space": space}
    strength = {"low": 0.0, "high": STRONGEST_DROPOUT, "log": False}
    wide = {"recipe": recipe, "space": {**space, DROPOUT_STRENGTH: strength}, "dropouts": free}
    strength["high"] = max(STRONGEST_DROPOUT, recipe_params(wide)[DROPOUT_STRENGTH])
    return wide


def _is_about(bounds: Record, shared: Range) -> bool:
    """Say whether a range is the shared one, which a model's parts may have moved and rounded."""
    ends = (bounds["low"], shared.low), (bounds["high"], shared.high)
    return all(math.isclose(*pair, rel_tol=0.15) for pair in ends)
