"""A search space is seen as a unit cube, each of whose points stands for a recipe."""

import math
from collections.abc import Iterator, Sequence
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from study.store.definition import Bounds, Choices, Params, Range, Recipe, Search, Space

Floats = NDArray[np.float64]

# This searched key is in no recipe. It moves all the rates in a search's `dropouts` together.
DROPOUT_STRENGTH = "dropout_strength"
MOST_DROPOUT = 0.9
# Where searched parts bring different values of a key, such as two optimisers' rates, the search
# varies a factor on each part's own value. That searched key's name ends like this.
FACTOR = "_factor"


def dropout_strength(search: Search) -> float:
    """Give the recipe's dropout as a multiple of the published rates."""
    rates = search.dropouts
    return round(sum(search.recipe[key] for key in rates) / sum(rates.values()), 2)


def recipe_params(search: Search) -> Params:
    """Return the searched values that a search starts from, or the nearest that are in range."""
    values = search.recipe | {key + FACTOR: 1.0 for key in search.scaled}
    if search.dropouts:
        values[DROPOUT_STRENGTH] = dropout_strength(search)
    values |= search.start or {}
    return {key: bounds.nearest(values[key]) for key, bounds in search.space.items()}


def first_recipe(search: Search) -> Recipe:
    """Return the recipe that a model trains with if it has no search."""
    return search.recipe if search.start is None else trial_recipe(search, recipe_params(search))


def trial_recipe(search: Search, params: Params) -> Recipe:
    """Return the recipe that a trial with these searched values trains."""
    start = search.recipe
    if search.parts:
        start = search.recipes["/".join(params[key] for key in search.parts)]
    recipe = {key: params.get(key, value) for key, value in start.items()}
    for key in search.scaled:
        recipe[key] = float(f"{recipe[key] * params[key + FACTOR]:.3g}")
    if search.dropouts and (change := params[DROPOUT_STRENGTH] - dropout_strength(search)):
        for key, rate in search.dropouts.items():
            recipe[key] = round(min(max(0.0, recipe[key] + change * rate), MOST_DROPOUT), 4)
    return recipe


def extreme_recipes(search: Search) -> Iterator[Recipe]:
    """Yield the recipes at the low and the high ends of all ranges, with each of the choices."""
    listed = {key: b.choices for key, b in search.space.items() if isinstance(b, Choices)}
    ends = listed | {k: [b.low, b.high] for k, b in search.space.items() if isinstance(b, Range)}
    for extreme in (min, max):
        for parts in product(*(listed[key] for key in search.parts)):
            corner = {key: extreme(values) for key, values in ends.items()}
            corner |= zip(search.parts, parts, strict=True)
            yield trial_recipe(search, corner)
            for key, values in listed.items():
                if key not in search.parts:
                    yield from (trial_recipe(search, corner | {key: value}) for value in values)


class Cube:
    """This maps each searched key to an axis from 0 to 1, on the scale that it is searched on.

    Every whole number and every choice owns a stretch of its axis.
    """

    def __init__(self, space: Space) -> None:
        self.space = space
        ranges = space.values()
        self._log = np.array([isinstance(b, Range) and b.log for b in ranges], dtype=bool)
        self.discrete = np.array([bounds.is_discrete for bounds in ranges], dtype=bool)
        self._low, high = self._scaled(np.array([_ends(b) for b in ranges]).reshape(-1, 2).T)
        self._width = high - self._low

    def _scaled(self, values: Floats) -> Floats:
        return np.log(values, out=values.astype(np.float64), where=self._log)

    def _values(self, points: Floats) -> Floats:
        scaled = self._low + self._width * points.clip(1e-9, 1 - 1e-9)
        values = np.exp(scaled, out=scaled, where=self._log)
        return np.where(self.discrete, values.round(), values)

    def points(self, trials: Sequence[Params]) -> Floats:
        """Locate trials' searched values in the cube [trials, keys]."""
        values = [
            [_number_of(bounds, params[key]) for params in trials]
            for key, bounds in self.space.items()
        ]
        table = np.array(values, dtype=np.float64).reshape(len(self.space), len(trials)).T
        return (self._scaled(table) - self._low) / self._width

    def snapped(self, points: Floats) -> Floats:
        """Move points to the nearest that can be tried."""
        if not self.discrete.any():
            return points.clip(0, 1)
        return (self._scaled(self._values(points)) - self._low) / self._width

    def params(self, point: Floats) -> Params:
        """Return the searched values at a point."""
        values = zip(self.space.items(), self._values(point).tolist(), strict=True)
        return {key: _value_of(bounds, number) for (key, bounds), number in values}

    def unfolded(self, points: Floats) -> tuple[Floats, list[int]]:
        """Give each choice an axis of its own, so that no two are nearer than any other two.

        Return the points [points, axes], and the index of the key that each axis belongs to.
        """
        axes, owners = [], []
        for index, bounds in enumerate(self.space.values()):
            along = points[:, index, None]
            if isinstance(bounds, Choices):
                count = len(bounds.choices)
                along = 0.3 * (np.floor(along * count) == np.arange(count))
            axes.append(along)
            owners += [index] * along.shape[1]
        return np.hstack(axes), owners


def _ends(bounds: Bounds) -> tuple[float, float]:
    if isinstance(bounds, Choices):
        return -0.5, len(bounds.choices) - 0.5
    margin = 0.5 if bounds.whole else 0.0
    return bounds.low - margin, bounds.high + margin


def _number_of(bounds: Bounds, value: Any) -> float:
    return bounds.choices.index(value) if isinstance(bounds, Choices) else value


def _value_of(bounds: Bounds, number: float) -> Any:
    """Turn a number into a value of the range. A real one keeps three digits that matter."""
    if isinstance(bounds, Choices):
        return bounds.choices[int(number)]
    if bounds.whole:
        return int(number)
    width = bounds.high - bounds.low
    digits = 2 - math.floor(math.log10(min(number, width) if bounds.log else width))
    return bounds.nearest(round(number, digits))
