"""This module turns the ranges that models declare into those that a search covers."""

import math
from collections.abc import Collection, Mapping

from models import recipe as declared
from models.recipe import PUBLISHED_DROPOUTS, rounded, shared_space
from study.search.space import DROPOUT_STRENGTH, FACTOR, dropout_strength
from study.store.definition import Bounds, Choices, Range, Search, Space

WIDE_FACTOR = 30  # either way from the recipe
STRONGEST_DROPOUT = 1.5  # times the published rates


def as_searched(bounds: declared.Range) -> Range:
    """Turn a range that a model declares into one of a search."""
    return Range(low=bounds.low, high=bounds.high, log=bounds.log)


def widened(search: Search, given: Collection[str] = ()) -> Search:
    """Widen the rate and the weight decay, and search all the dropouts by one strength.

    The keys that the user has `given` a value or a range keep it. So does a range that a model
    declares in place of the shared one.
    """
    recipe, space = search.recipe, dict(search.space)
    for key, shared in shared_space(recipe).items():
        if key in given or key not in space or not _is_about(space[key], shared):
            continue
        if key in PUBLISHED_DROPOUTS:
            del space[key]
        else:
            space[key] = as_searched(declared.Range.around(recipe[key], WIDE_FACTOR))
    free = {k: rate for k, rate in PUBLISHED_DROPOUTS.items() if k not in space and k not in given}
    if recipe["layers"] == 1 and "layers" not in space:
        free.pop("layer_dropout", None)  # it acts between layers
    if not free or "input_dropout" not in search.space:  # the model searches no dropout
        return search.replace(space=space)
    search = search.replace(dropouts=free)
    space[DROPOUT_STRENGTH] = Range(low=0.0, high=max(STRONGEST_DROPOUT, dropout_strength(search)))
    return search.replace(space=space)


def with_parts(
    parts: Mapping[str, list[str]],
    searches: Mapping[tuple[str, ...], Search],
    given: Collection[str],
) -> Search:
    """Join the searches of each combination of `parts` into one, which starts from the first.

    It varies the keys that all of them search, on the first one's ranges.
    """
    first, *others = searches.values()
    space: Space = {key: Choices(choices=choices) for key, choices in parts.items()}
    scaled = []
    for key, bounds in first.space.items():
        if not all(key in other.space for other in others):
            continue
        differs = any(other.space[key] != bounds for other in others)
        if differs and isinstance(bounds, Range) and bounds.log and key not in given:
            low, high = (rounded(end / first.recipe[key]) for end in (bounds.low, bounds.high))
            space[key + FACTOR] = Range(low=low, high=high, log=True)
            scaled.append(key)
        else:
            space[key] = bounds
    return Search(
        recipe=first.recipe,
        space=space,
        dropouts=first.dropouts if DROPOUT_STRENGTH in space else {},
        parts=list(parts),
        recipes={"/".join(chosen): search.recipe for chosen, search in searches.items()},
        scaled=scaled,
    )


def _is_about(bounds: Bounds, shared: declared.Range) -> bool:
    """Say whether a range is the shared one, which a model's parts may have moved and rounded."""
    if isinstance(bounds, Choices):
        return False
    ends = (bounds.low, shared.low), (bounds.high, shared.high)
    return all(math.isclose(*pair, rel_tol=0.15) for pair in ends)
