"""The backbones, output layers and optimisers that a recipe can choose, with their settings."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

from torch import Tensor, nn

from models.backbones.fused_lstm import Layer
from models.backbones.memories import NGramOutputs, OutputAttention, WordMemory
from models.backbones.stack import Stack
from models.batching.running_text import DEFAULT_WINDOW
from models.cells import CappedLayer, ResidualLayer, TapeLayer, VariationalLayer
from models.head import SoftmaxHead
from models.heads.adaptive import AdaptiveHead
from models.heads.other_heads import MixtureHead, UntiedHead
from models.optimisers.adam import AveragedAdam, LinearAdam, RMSProp
from models.optimisers.sgd import SGD, AveragedSGD
from models.recipe import COUNT, DROPOUT, POSITIVE, SHARE, SWITCH, WEIGHT, Range, Recipe, Rule


class Setting(NamedTuple):
    default: Any
    rule: Rule


@dataclass(frozen=True)
class Part:
    build: Callable[..., Any]
    settings: Mapping[str, Setting] = field(default_factory=dict)
    searched: Mapping[str, Callable[[float], Range]] = field(default_factory=dict)
    word_tables: int = 0  # tables with a row for each word that it adds
    extensible: bool = False  # of a head: it reads the columns that a conditioning adds
    sparse: bool = False  # of an optimiser: it suits sparse gradients


def dropout_range(rate: float) -> Range:
    return Range(round(max(0.0, rate - 0.2), 2), round(min(rate + 0.2, 0.9), 2))


RATIO = Rule("a number from 0.05 to 20", (int, float), lambda value: 0.05 <= value <= 20)
NARROWING = Rule("a number from 0.05 to 1", (int, float), lambda value: 0.05 <= value <= 1)
FRACTION = Rule("a number above 0, at most 1", (int, float), lambda value: 0 < value <= 1)
DIVISOR = Rule("a number, at least 1", (int, float), lambda value: value >= 1)
SPAN = Rule("a whole number from 1 to 1000", (int,), lambda value: 1 <= value <= 1000)
ORDER = Rule("a whole number from 2 to 20", (int,), lambda value: 2 <= value <= 20)

# What any composed model can set. The defaults change nothing.
COMMON = {
    "locked_dropout": Setting(True, SWITCH),
    "activation_penalty": Setting(0.0, WEIGHT),
    "change_penalty": Setting(0.0, WEIGHT),
    "initial_range": Setting(0.0, WEIGHT),
    "forget_bias": Setting(0.0, WEIGHT),
    "clip": Setting(0.0, WEIGHT),
    "window": Setting(DEFAULT_WINDOW, COUNT),
    "variable_windows": Setting(False, SWITCH),
    "state_reset": Setting(0.0, SHARE),
}


def scaled(recipe: Recipe, ratio: float) -> int:
    return max(1, round(recipe["units"] * ratio))


def output_width(recipe: Recipe) -> int:
    """Of what the head reads. The tied softmax has no ratio: it needs the embedding's width."""
    return scaled(recipe, recipe.get("output_ratio", 1))


def _stack(
    recipe: Recipe,
    inputs: int,
    layer: Callable[[int, int], Layer] = Layer,
    top_layer: Callable[[int, int], Layer] | None = None,
    top_parts: int = 1,
) -> Stack:
    widths = [inputs] + [scaled(recipe, recipe["hidden_ratio"])] * (recipe["layers"] - 1)
    top = top_parts * output_width(recipe)
    lower = map(layer, widths, widths[1:])
    return Stack(recipe, [*lower, (top_layer or layer)(widths[-1], top)], top)


def _lstm(recipe: Recipe, inputs: int, words: int) -> nn.Module:
    return _stack(recipe, inputs)


def _variational(recipe: Recipe, inputs: int, words: int) -> nn.Module:
    rates = {key: recipe[key] for key in ("gate_dropout", "state_dropout")}
    return _stack(recipe, inputs, partial(VariationalLayer, **rates))


def _melis(recipe: Recipe, inputs: int, words: int) -> nn.Module:
    width = scaled(recipe, 1 / recipe["embedding_ratio"])
    below = [inputs] + [width] * (recipe["layers"] - 1)
    layers: list[Layer] = [CappedLayer(n, width, recipe["state_dropout"]) for n in below]
    return Stack(recipe, layers, output_width(recipe), skip=True)


def _rit(recipe: Recipe, inputs: int, words: int) -> nn.Module:
    top = partial(ResidualLayer, weight=recipe["residual_weight"], lag=recipe["residual_lag"])
    return _stack(recipe, inputs, top_layer=top)


def _lstmn(recipe: Recipe, inputs: int, words: int) -> nn.Module:
    return _stack(recipe, inputs, partial(TapeLayer, memory=recipe["memory"]))


def _rmn(recipe: Recipe, inputs: int, words: int) -> nn.Module:
    return WordMemory(_stack(recipe, inputs), output_width(recipe), words, recipe["memory"])


def _ngram_rnn(recipe: Recipe, inputs: int, words: int) -> nn.Module:
    parts = recipe["order"] - 1
    return NGramOutputs(_stack(recipe, inputs, top_parts=parts), output_width(recipe), parts)


def _attentive(recipe: Recipe, inputs: int, words: int) -> nn.Module:
    stack, width = _stack(recipe, inputs), output_width(recipe)
    return OutputAttention(stack, width, recipe["memory"], recipe["combined_score"])


def _tied(recipe: Recipe, counts: Tensor) -> SoftmaxHead:
    return SoftmaxHead(counts, recipe["mixed_precision"])


def _untied(recipe: Recipe, counts: Tensor) -> SoftmaxHead:
    return UntiedHead(counts, recipe["mixed_precision"], output_width(recipe))


def _adaptive(recipe: Recipe, counts: Tensor) -> SoftmaxHead:
    return AdaptiveHead(counts, recipe["mixed_precision"], recipe["units"], recipe["shortlist"])


def _mos(recipe: Recipe, counts: Tensor) -> SoftmaxHead:
    sizes = output_width(recipe), recipe["units"], recipe["components"]
    return MixtureHead(counts, recipe["mixed_precision"], *sizes, recipe["mixture_dropout"])


_HIDDEN = {"hidden_ratio": Setting(1.0, RATIO)}
_OUTPUT = {"output_ratio": Setting(1.0, RATIO)}
_STATE = {"state_dropout": Setting(0.1, DROPOUT)}

BACKBONES = {
    "lstm": Part(_lstm, _HIDDEN),
    "variational": Part(
        _variational,
        {**_HIDDEN, **_STATE, "gate_dropout": Setting(0.1, DROPOUT)},
        {"gate_dropout": dropout_range},
    ),
    "melis": Part(
        _melis,
        {**_STATE, "embedding_ratio": Setting(1.0, NARROWING)},
        {
            "embedding_ratio": lambda _: Range(0.25, 1.0, log=True),
            **dict.fromkeys(("layer_dropout", "state_dropout", "output_dropout"), dropout_range),
        },
    ),
    "rit": Part(
        _rit,
        # At a weight of 1 the output could grow without bound along a stream.
        {**_HIDDEN, "residual_weight": Setting(0.5, DROPOUT), "residual_lag": Setting(1, SPAN)},
        {"residual_weight": lambda _: Range(0.0, 0.8)},
    ),
    "rmn": Part(_rmn, {**_HIDDEN, "memory": Setting(15, SPAN)}, word_tables=2),
    # Attention starts even, so a long tape blurs the latest state for much of a short run.
    "lstmn": Part(_lstmn, {**_HIDDEN, "memory": Setting(5, SPAN)}),
    "ngram-rnn": Part(_ngram_rnn, {**_HIDDEN, "order": Setting(4, ORDER)}),
    "attentive": Part(
        _attentive,
        {**_HIDDEN, "memory": Setting(35, SPAN), "combined_score": Setting(False, SWITCH)},
    ),
}

HEADS = {
    "tied": Part(_tied, extensible=True),
    "untied": Part(_untied, _OUTPUT, word_tables=1),
    "adaptive": Part(_adaptive, {"shortlist": Setting(256, COUNT)}, extensible=True),
    "mos": Part(
        _mos,
        {**_OUTPUT, "components": Setting(3, SPAN), "mixture_dropout": Setting(0.0, DROPOUT)},
    ),
}

# Rates and clipping limits are for the mean token loss.
_PLAIN_STEPS = {
    "learning_rate": Setting(10.0, POSITIVE),
    "clip": Setting(0.25, WEIGHT),
    "weight_decay": Setting(1.2e-6, WEIGHT),
}

OPTIMISERS = {
    "adam": Part(LinearAdam, sparse=True),
    "averaged-adam": Part(
        AveragedAdam,
        {
            "learning_rate": Setting(0.03, POSITIVE),
            "weight_decay": Setting(0.1, WEIGHT),
            "average_share": Setting(0.2, FRACTION),
            "least_gain": Setting(0.005, WEIGHT),
        },
        sparse=True,
    ),
    "rmsprop": Part(RMSProp, {"patience": Setting(6, COUNT), "decay_share": Setting(0.2, SHARE)}),
    "sgd": Part(
        SGD,
        {
            **_PLAIN_STEPS,
            "decay_share": Setting(0.4, SHARE),
            "decay_cuts": Setting(12, COUNT),
            "decay_factor": Setting(1.3, DIVISOR),
            "stall_factor": Setting(1.0, FRACTION),
        },
    ),
    "nt-asgd": Part(
        AveragedSGD,
        {
            **_PLAIN_STEPS,
            "patience": Setting(5, COUNT),
            "average_share": Setting(0.15, SHARE),
            "fine_tune_share": Setting(0.0, SHARE),
            "fine_tune_rate": Setting(1.0, POSITIVE),
        },
    ),
}
