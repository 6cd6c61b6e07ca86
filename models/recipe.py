"""A recipe holds a run's settings. These are the defaults, ranges and rules that all share."""

import math
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass
from typing import Any

from corpora.dataset import Dataset
from corpora.errors import InputError
from models.batching.batches import batch_count, scored_tokens
from models.batching.running_text import is_running_text, window_count

# Flat and JSON-ready: numbers, booleans and strings.
Recipe = Mapping[str, Any]


@dataclass(frozen=True)
class Scale:
    """A scale is what a budget fixes for all. Training ends at the sooner of `epochs` and `steps`.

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


def dropout_range(rate: float) -> Range:
    return Range(round(max(0.0, rate - 0.2), 2), round(min(rate + 0.2, 0.9), 2))


@dataclass(frozen=True)
class Rule:
    """A rule says which values a setting may take."""

    wording: str
    kinds: tuple[type, ...]
    holds: Callable[[Any], bool]

    def allows(self, value: Any) -> bool:
        finite = not isinstance(value, float) or math.isfinite(value)
        return type(value) in self.kinds and finite and self.holds(value)

    def check(self, key: str, value: Any) -> None:
        if not self.allows(value):
            raise InputError(f"{key} must be {self.wording}, not {value!r}.")


COUNT = Rule("a whole number, at least 1", (int,), lambda value: value >= 1)
LIMIT = Rule("a whole number (0 for no limit)", (int,), lambda value: value >= 0)
POSITIVE = Rule("a number above 0", (int, float), lambda value: value > 0)
WEIGHT = Rule("a number, at least 0", (int, float), lambda value: value >= 0)
DROPOUT = Rule("a number, at least 0 and below 1", (int, float), lambda value: 0 <= value < 1)
SHARE = Rule("a number from 0 to 1", (int, float), lambda value: 0 <= value <= 1)
SWITCH = Rule("true or false", (bool,), lambda value: True)
TEXT = Rule("text that is not empty", (str,), lambda value: bool(value.strip()))

PUBLISHED_DROPOUTS = {
    "word_dropout": 0.2,
    "input_dropout": 0.4,
    "layer_dropout": 0.2,
    "weight_dropout": 0.2,
    "output_dropout": 0.5,
}
PUBLISHED_UNITS, PUBLISHED_STEPS, PUBLISHED_TOKENS = 400, 47_500, 300_000
# The scale at which the small-run values were chosen, on validation text.
SMALL_UNITS, FEW_STEPS = 32, 1_000

SHARED_RULES = {
    **dict.fromkeys(("units", "layers", "tokens_per_step"), COUNT),
    **dict.fromkeys(("epochs", "steps"), LIMIT),
    **dict.fromkeys(PUBLISHED_DROPOUTS, DROPOUT),
    "learning_rate": POSITIVE,
    "weight_decay": WEIGHT,
    "decay_share": SHARE,
    "mixed_precision": SWITCH,
}


def check_settings(settings: Recipe, rules: Mapping[str, Rule]) -> None:
    for key, rule in rules.items():
        rule.check(key, settings.get(key))
    if not settings["epochs"] and not settings["steps"]:
        raise InputError("Training needs an end: set epochs or steps.")


def rounded(value: float) -> float:
    return float(f"{value:.2g}")


def width(recipe: Recipe, ratio: float) -> int:
    return max(1, round(recipe["units"] * ratio))


def output_width(recipe: Recipe) -> int:
    """Give the width that the head reads. A tied softmax has no ratio: it needs `units`."""
    return width(recipe, recipe.get("output_ratio", 1))


def epoch_steps(recipe: Recipe, data: Dataset) -> int:
    count = window_count if is_running_text(data) else batch_count
    return count(data.train, recipe["tokens_per_step"])


def total_steps(recipe: Recipe, data: Dataset) -> int:
    by_epochs = recipe["epochs"] * epoch_steps(recipe, data)
    return int(min(limit for limit in (by_epochs, recipe["steps"]) if limit))


def _sizes(scale: Scale) -> dict[str, Any]:
    sizes = {**asdict(scale), "epochs": scale.epochs or 0, "steps": scale.steps or 0}
    del sizes["parameters"]
    check_settings(sizes, {key: SHARED_RULES[key] for key in sizes})
    return sizes


def is_short(scale: Scale, data: Dataset) -> bool:
    return total_steps(_sizes(scale), data) < FEW_STEPS


def _log_position(value: float, low: float, high: float) -> float:
    """Give 0 up to `low` and 1 from `high`, and rise logarithmically between them."""
    return min(1.0, max(0.0, math.log(value / low) / math.log(high / low)))


def paper_width(scale: Scale) -> float:
    """Give 0 for a narrow network, rising to 1 at the published width."""
    return _log_position(scale.units, SMALL_UNITS, PUBLISHED_UNITS)


def nearness_to_paper(scale: Scale, data: Dataset) -> float:
    """Give 0 for a narrow network or a short run, rising to 1 at the published size."""
    length = _log_position(total_steps(_sizes(scale), data), FEW_STEPS, PUBLISHED_STEPS)
    return min(paper_width(scale), length)


def between(small: float, published: float, scale: Scale, data: Dataset) -> float:
    """Move a positive setting from what suits small, short runs towards its published value."""
    return rounded(small * (published / small) ** nearness_to_paper(scale, data))


def _dropout_share(scale: Scale, data: Dataset, steps: int) -> float:
    """Give the share of the published dropout that a run needs, by how much it could overfit."""
    weights = scale.units * (len(data.vocabulary) + 8 * scale.layers * scale.units)
    epochs = steps / epoch_steps(_sizes(scale), data)
    need = _log_position(weights * epochs / scored_tokens(data.train), 6, 300)
    bearable = 0.4 + 0.6 * paper_width(scale)
    return 1.0 if nearness_to_paper(scale, data) == 1 else min(need, bearable)


def shared_recipe(scale: Scale, data: Dataset) -> dict[str, Any]:
    """Give the published recipe, with a higher rate and less dropout below its own scale."""
    sizes = _sizes(scale)
    steps = total_steps(sizes, data)
    narrower = PUBLISHED_UNITS / max(scale.units, SMALL_UNITS)
    shorter = PUBLISHED_STEPS / max(steps, FEW_STEPS)
    # Weight decay acts as a prior, so it counts for less against more text.
    decay = 5e-5 * min(1, PUBLISHED_TOKENS / scored_tokens(data.train))
    share = _dropout_share(scale, data, steps)
    return {
        **sizes,
        "learning_rate": rounded(0.003 * narrower**0.5 * shorter**0.3),
        "decay_share": between(0.5, 10_000 / PUBLISHED_STEPS, scale, data),
        "weight_decay": between(decay, 5e-5, scale, data),
        **{key: round(rate * share, 2) for key, rate in PUBLISHED_DROPOUTS.items()},
        # Narrow multiplies leave bfloat16 little to win back its conversions with.
        "mixed_precision": scale.units >= 128,
    }


def shared_space(recipe: Recipe) -> dict[str, Range]:
    return {
        "input_dropout": dropout_range(recipe["input_dropout"]),
        "weight_decay": Range.around(recipe["weight_decay"], 3),
        "learning_rate": Range.around(recipe["learning_rate"], 2),
    }
