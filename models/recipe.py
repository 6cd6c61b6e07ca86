"""The settings that every model shares: their defaults, search ranges and valid values."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from corpora.dataset import Dataset
from corpora.errors import InputError
from models.batches import batch_count
from models.streams import is_stream, window_count

# Flat and JSON-ready: numbers, booleans and strings.
Recipe = Mapping[str, Any]


@dataclass(frozen=True)
class Scale:
    """What a budget fixes for every model. Training ends at `epochs` or `steps`, the sooner.

    With `parameters`, each model gets the width that brings it nearest to that many.
    """

    units: int
    layers: int
    tokens_per_step: int
    epochs: int | None = None
    steps: int | None = None
    parameters: int | None = None


@dataclass(frozen=True)
class Range:
    low: float
    high: float
    log: bool = False

    @classmethod
    def around(cls, value: float, factor: float) -> "Range":
        return cls(rounded(value / factor), rounded(value * factor), log=True)


@dataclass(frozen=True)
class Rule:
    """The values that a setting may take."""

    wording: str
    kinds: tuple[type, ...]
    holds: Callable[[Any], bool]

    def check(self, key: str, value: Any) -> None:
        finite = not isinstance(value, float) or math.isfinite(value)
        if type(value) not in self.kinds or not finite or not self.holds(value):
            raise InputError(f"{key} must be {self.wording}, not {value!r}.")


COUNT = Rule("a whole number, at least 1", (int,), lambda value: value >= 1)
LIMIT = Rule("a whole number (0 for no limit)", (int,), lambda value: value >= 0)
POSITIVE = Rule("a number above 0", (int, float), lambda value: value > 0)
WEIGHT = Rule("a number, at least 0", (int, float), lambda value: value >= 0)
DROPOUT = Rule("a number, at least 0 and below 1", (int, float), lambda value: 0 <= value < 1)
SHARE = Rule("a number from 0 to 1", (int, float), lambda value: 0 <= value <= 1)
SWITCH = Rule("true or false", (bool,), lambda value: True)

PUBLISHED_DROPOUTS = {
    "word_dropout": 0.2,
    "input_dropout": 0.4,
    "layer_dropout": 0.2,
    "weight_dropout": 0.2,
    "output_dropout": 0.5,
}
PUBLISHED_UNITS, PUBLISHED_STEPS, PUBLISHED_DECAY_STEPS = 400, 47_500, 10_000

SHARED_RULES = {
    **dict.fromkeys(("units", "layers", "tokens_per_step"), COUNT),
    **dict.fromkeys(("epochs", "steps"), LIMIT),
    **dict.fromkeys(PUBLISHED_DROPOUTS, DROPOUT),
    "learning_rate": POSITIVE,
    "weight_decay": WEIGHT,
    "decay_share": SHARE,
    "mixed_precision": SWITCH,
}


def rounded(value: float) -> float:
    return float(f"{value:.2g}")


def epoch_steps(recipe: Recipe, data: Dataset) -> int:
    return (window_count if is_stream(data) else batch_count)(data.train, recipe["tokens_per_step"])


def total_steps(recipe: Recipe, data: Dataset) -> int:
    by_epochs = recipe["epochs"] * epoch_steps(recipe, data)
    return int(min(limit for limit in (by_epochs, recipe["steps"]) if limit))


def network(scale: Scale) -> dict[str, Any]:
    if not scale.epochs and not scale.steps:
        raise InputError("Training needs an end: set epochs or steps.")
    sizes = {"units": scale.units, "layers": scale.layers, "tokens_per_step": scale.tokens_per_step}
    settings = {**sizes, "epochs": scale.epochs or 0, "steps": scale.steps or 0}
    for key, value in settings.items():
        SHARED_RULES[key].check(key, value)
    return settings


def towards_paper(scale: Scale) -> float:
    """0 for a network of up to 32 units, 1 from the published 400, logarithmic between."""
    return min(1.0, max(0.0, math.log(scale.units / 32) / math.log(PUBLISHED_UNITS / 32)))


def between(small: float, published: float, scale: Scale) -> float:
    """A positive setting, moved from its best value in small networks to the published one."""
    return rounded(small * (published / small) ** towards_paper(scale))


def shared_recipe(scale: Scale, data: Dataset) -> dict[str, Any]:
    """The published recipe at its own size; a higher rate and less dropout below it."""
    settings = network(scale)
    size = towards_paper(scale)
    return {
        **settings,
        "learning_rate": between(0.02, 0.003, scale),
        "decay_share": between(0.6, PUBLISHED_DECAY_STEPS / PUBLISHED_STEPS, scale),
        "weight_decay": 5e-5,
        **{key: round(rate * size, 2) for key, rate in PUBLISHED_DROPOUTS.items()},
        # Narrow multiplies gain less from bfloat16 than its conversions cost.
        "mixed_precision": scale.units >= 128,
    }


def shared_space(recipe: Recipe) -> dict[str, Range]:
    dropout = recipe["input_dropout"]
    return {
        "input_dropout": Range(round(max(0, dropout - 0.25), 2), round(dropout + 0.25, 2)),
        "weight_decay": Range.around(recipe["weight_decay"], 5),
        "learning_rate": Range.around(recipe["learning_rate"], 2.5),
    }
