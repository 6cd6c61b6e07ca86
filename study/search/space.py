"""A search space is seen as a unit cube, each of whose points stands for a recipe."""

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Record = Mapping[str, Any]  # a trial's record, or a search as study.json holds it
Params = dict[str, Any]

# This searched key is in no recipe. It moves all the rates in a search's `dropouts` together.
DROPOUT_STRENGTH = "dropout_strength"
MOST_DROPOUT = 0.9
# Where searched parts bring different values of a key, such as two optimisers' rates, the search
# varies a factor on each part's own value. That searched key's name ends like this.
FACTOR = "_factor"


def dropout_strength(search: Record) -> float:
    """Give the recipe's dropout as a multiple of the published rates."""
    rates = search["dropouts"]
    return round(sum(search["recipe"][key] for key in rates) / sum(rates.values()), 2)


def recipe_params(search: Record) -> Params:
    """Return the searched values that a search starts from, or the nearest that are in range."""
    values = {**search["recipe"], **{key + FACTOR: 1.0 for key in search.get("scaled", ())}}
    if "dropouts" in search:
        values[DROPOUT_STRENGTH] = dropout_strength(search)
    values |= search.get("start", {})
    return {key: nearest(bounds, values[key]) for key, bounds in search["space"].items()}


def first_recipe(search: Record) -> dict[str, Any]:
    """Return the recipe that a model trains with if it has no search."""
    return trial_recipe(search, recipe_params(search)) if "start" in search else search["recipe"]


def nearest(bounds: Record, value: Any) -> Any:
    """Return a value if its range holds it, or else the nearest end or the first choice."""
    if "choices" in bounds:
        return value if value in bounds["choices"] else bounds["choices"][0]
    return min(max(value, bounds["low"]), bounds["high"])


def trial_recipe(search: Record, params: Mapping[str, Any]) -> dict[str, Any]:
    """Return the recipe that a trial with these searched values trains."""
    start = search["recipe"]
    if "parts" in search:
        start = search["recipes"]["/".join(params[key] for key in search["parts"])]
    recipe = {key: params.get(key, value) for key, value in start.items()}
    for key in search.get("scaled", ()):
        recipe[key] = float(f"{recipe[key] * params[key + FACTOR]:.3g}")
    if "dropouts" in search and (change := params[DROPOUT_STRENGTH] - dropout_strength(search)):
        for key, rate in search["dropouts"].items():
            recipe[key] = round(min(max(0.0, recipe[key] + change * rate), MOST_DROPOUT), 4)
    return recipe


def extreme_recipes(search: Record) -> Iterator[dict[str, Any]]:
    """Yield the recipes at the low and the high ends of all ranges, with each of the choices."""
    space, parts = search["space"], search.get("parts", [])
    listed = {key: bounds["choices"] for key, bounds in space.items() if "choices" in bounds}
    variations = [{key: value} for key in listed if key not in parts for value in listed[key]]
    for end, extreme in (("low", min), ("high", max)):
        ends = {key: extreme(listed[key]) if key in listed else space[key][end] for key in space}
        for chosen in product(*(listed[key] for key in parts)):
            corner = ends | dict(zip(parts, chosen, strict=True))
            yield from (trial_recipe(search, corner | change) for change in [{}, *variations])


def is_discrete(bounds: Record) -> bool:
    """Say whether a range holds whole numbers or choices."""
    return "choices" in bounds or bounds.get("whole", False)


def holds(bounds: Record, value: Any) -> bool:
    """Say whether a range holds a value."""
    if "choices" in bounds:
        return value in bounds["choices"]
    kinds = (int,) if is_discrete(bounds) else (int, float)
    return type(value) in kinds and bounds["low"] <= value <= bounds["high"]


class Cube:
    """This maps each searched key to an axis from 0 to 1, on the scale that it is searched on.

    Every whole number and every choice owns a stretch of its axis.
    """

    def __init__(self, space: Mapping[str, Record]) -> None:
        self.space = space
        ranges = space.values()
        self._log = np.array([bounds.get("log", False) for bounds in ranges], dtype=bool)
        self.discrete = np.array([is_discrete(bounds) for bounds in ranges], dtype=bool)
        self._low, high = self._scaled(np.array([_ends(b) for b in ranges]).reshape(-1, 2).T)
        self._width = high - self._low

    def _scaled(self, values: Floats) -> Floats:
        return np.log(values, out=values.astype(np.float64), where=self._log)

    def _values(self, points: Floats) -> Floats:
        scaled = self._low + self._width * points.clip(1e-9, 1 - 1e-9)
        values = np.exp(scaled, out=scaled, where=self._log)
        return np.where(self.discrete, values.round(), values)

    def points(self, trials: Sequence[Mapping[str, Any]]) -> Floats:
        """Locate trials' searched values in the cube [trials, keys]."""
        values = [
            [b["choices"].index(p[key]) if "choices" in b else p[key] for p in trials]
            for key, b in self.space.items()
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
        return {key: _value_in(bounds, value) for (key, bounds), value in values}

    def unfolded(self, points: Floats) -> tuple[Floats, list[int]]:
        """Give each choice an axis of its own, so that no two are nearer than any other two.

        Return the points [points, axes], and the index of the key that each axis belongs to.
        """
        axes, owners = [], []
        for index, bounds in enumerate(self.space.values()):
            along = points[:, index, None]
            if count := len(bounds.get("choices", ())):
                along = 0.3 * (np.floor(along * count) == np.arange(count))
            axes.append(along)
            owners += [index] * along.shape[1]
        return np.hstack(axes), owners


def _ends(bounds: Record) -> tuple[float, float]:
    if "choices" in bounds:
        return -0.5, len(bounds["choices"]) - 0.5
    half = 0.5 * is_discrete(bounds)
    return bounds["low"] - half, bounds["high"] + half


def _value_in(bounds: Record, value: float) -> Any:
    """Turn a number into a value of the range. A real one keeps three digits that matter."""
    if "choices" in bounds:
        return bounds["choices"][int(value)]
    if is_discrete(bounds):
        return int(value)
    width = bounds["high"] - bounds["low"]
    digits = 2 - math.floor(math.log10(min(value, width) if bounds["log"] else width))
    return min(max(round(value, digits), bounds["low"]), bounds["high"])
