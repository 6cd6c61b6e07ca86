"""These tables list the backbones, heads and optimisers that a recipe can choose."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from torch import Tensor, nn

from models.backbones.fused_lstm import Layer
from models.backbones.memories import NGramOutputs, OutputAttention, WordMemory
from models.backbones.stack import Stack, stack_layers
from models.backbones.transformer import Transformer
from models.batching.running_text import DEFAULT_WINDOW
from models.cells import CappedLayer, ResidualLayer, TapeLayer, VariationalLayer
from models.head import SoftmaxHead, UntiedHead
from models.heads.adaptive import AdaptiveHead
from models.heads.mixture import MixtureHead
from models.optimisers.adam import AdamW, AveragedAdam, LinearAdam, RMSProp
from models.optimisers.sgd import SGD, AveragedSGD
from models.recipe import (
    COUNT,
    DROPOUT,
    POSITIVE,
    SHARE,
    SWITCH,
    WEIGHT,
    Range,
    Recipe,
    Rule,
    dropout_range,
    output_width,
    rounded,
    width,
)


class Setting(NamedTuple):
    default: Any
    rule: Rule


@dataclass(frozen=True)
class Part:
    build: Callable[..., Any]
    settings: Mapping[str, Setting] = field(default_factory=dict)
    searched: Mapping[str, Callable[[float], Range]] = field(default_factory=dict)
    adjusted: Callable[[Recipe], Recipe] = lambda _: {}  # the shared settings that it changes
    added_tables: int = 0  # matrices with a row for each word, which count for its memory
    extensible: bool = False  # of a head: it reads the columns that a conditioning adds
    sparse: bool = False  # of an optimiser: it suits sparse gradients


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


def _stacked(layer: type[Layer], top_layer: type[Layer] | None = None) -> Callable[..., nn.Module]:
    return lambda recipe, inputs, words: stack_layers(recipe, inputs, layer, top_layer)


def _melis(recipe: Recipe, inputs: int, words: int) -> nn.Module:
    units = width(recipe, 1 / recipe["embedding_ratio"])
    below = [inputs] + [units] * (recipe["layers"] - 1)
    layers: list[Layer] = [CappedLayer(n, units, recipe) for n in below]
    return Stack(recipe, layers, output_width(recipe), skip=True)


def _transformer_recipe(recipe: Recipe) -> Recipe:
    return {"learning_rate": rounded(recipe["learning_rate"] / 2)}


def _adamw_recipe(recipe: Recipe) -> Recipe:
    """Turn Adam's weight decay into one at which a word's vector forgets in about an epoch."""
    return {"weight_decay": rounded(recipe["weight_decay"] * 2000)}


def _tied(recipe: Recipe, counts: Tensor) -> SoftmaxHead:
    return SoftmaxHead(counts, recipe["mixed_precision"])


_HIDDEN = {"hidden_ratio": Setting(1.0, RATIO)}
_OUTPUT = {"output_ratio": Setting(1.0, RATIO)}
_STATE = {"state_dropout": Setting(0.1, DROPOUT)}

BACKBONES = {
    "lstm": Part(_stacked(Layer), _HIDDEN),
    "variational": Part(
        _stacked(VariationalLayer),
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
        _stacked(Layer, ResidualLayer),
        # At a weight of 1 the output could grow without bound along running text.
        {**_HIDDEN, "residual_weight": Setting(0.5, DROPOUT), "residual_lag": Setting(1, SPAN)},
        {"residual_weight": lambda _: Range(0.0, 0.8)},
    ),
    "rmn": Part(WordMemory, {**_HIDDEN, "memory": Setting(15, SPAN)}, added_tables=2),
    # Attention starts even, so a long tape blurs the latest state for much of a short run.
    "lstmn": Part(_stacked(TapeLayer), {**_HIDDEN, "memory": Setting(5, SPAN)}),
    "ngram-rnn": Part(NGramOutputs, {**_HIDDEN, "order": Setting(4, ORDER)}),
    "attentive": Part(
        OutputAttention,
        {**_HIDDEN, "memory": Setting(35, SPAN), "combined_score": Setting(False, SWITCH)},
    ),
    "transformer": Part(
        Transformer,
        {
            "heads": Setting(4, SPAN),
            # A block then has as many weights as an LSTM layer.
            "feed_forward_ratio": Setting(2.0, RATIO),
            "span": Setting(128, COUNT),
            "warm_up_share": Setting(0.05, SHARE),
        },
        adjusted=_transformer_recipe,
    ),
}

HEADS = {
    "tied": Part(_tied, extensible=True),
    "untied": Part(UntiedHead, _OUTPUT, added_tables=1),
    "adaptive": Part(AdaptiveHead, {"shortlist": Setting(256, COUNT)}, extensible=True),
    "mos": Part(
        MixtureHead,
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
    "adamw": Part(
        AdamW,
        {
            "embedding_rate": Setting(3.0, POSITIVE),
            "backbone_rate": Setting(0.25, POSITIVE),
            "beta1": Setting(0.5, DROPOUT),
        },
        adjusted=_adamw_recipe,
        sparse=True,
    ),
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

PARTS = {"backbone": BACKBONES, "head": HEADS, "optimiser": OPTIMISERS}
USUAL = {"backbone": "lstm", "head": "tied", "conditioning": "none", "optimiser": "adam"}
