"""A model put together from a backbone, an output layer, a conditioning and an optimiser."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import torch
from torch import nn

from corpora.dataset import Dataset
from corpora.errors import InputError
from models.backbones.fused_lstm import Layer
from models.batching.batches import Weights
from models.conditioning import Conditioning
from models.descent import Descent, Pace
from models.drlm import DRLM
from models.drlm_id import DRLMId
from models.drlm_norm import DRLMNorm
from models.dt import DT
from models.dwe import DWE
from models.forecast import Forecast
from models.head import SoftmaxHead
from models.language_model import LanguageModel
from models.lstm import LSTM
from models.lstm_recent import LSTMRecent
from models.lstm_time import LSTMTime
from models.optimisers.adam import Group
from models.recipe import Range, Recipe, Rule, Scale
from models.spec import ModelSpec, target_counts
from models.toolbox.counting import count_parameters, nearest_size
from models.toolbox.parts import (
    BACKBONES,
    COMMON,
    HEADS,
    OPTIMISERS,
    Part,
    dropout_range,
    output_width,
)
from models.toolbox.published import Published

_OF_TIME = DT(), DWE(), DRLMId(), DRLM(), DRLMNorm(), LSTMRecent(), LSTMTime(), Forecast()
CONDITIONINGS: dict[str, ModelSpec] = {"none": LSTM(), **{spec.name: spec for spec in _OF_TIME}}
CHOICES: dict[str, Mapping[str, Any]] = {
    "backbone": BACKBONES,
    "head": HEADS,
    "conditioning": CONDITIONINGS,
    "optimiser": OPTIMISERS,
}
USUAL = {"backbone": "lstm", "head": "tied", "conditioning": "none", "optimiser": "adam"}
OWN = "own"  # a part that a user's model defines itself

# Any of these among a model's settings makes it a composed one.
KEYS = {*CHOICES, *COMMON, "hidden_ratio"}


def compose(spec: ModelSpec, chosen: Recipe) -> ModelSpec:
    """`spec` with the parts that `chosen`, a whole recipe or some of its keys, names."""
    if KEYS.isdisjoint(chosen):
        return spec
    wanted = {slot: _tidy(chosen[slot]) for slot in CHOICES if slot in chosen}
    if isinstance(spec, Composed):
        return Composed(spec.name, spec.title, spec.choices | wanted, spec.published, spec.own)
    for name, conditioned in CONDITIONINGS.items():
        if type(spec) is type(conditioned):
            return Composed(spec.name, spec.title, {"conditioning": name} | wanted)
    own = {slot: OWN for slot in CHOICES if getattr(type(spec), slot) is not getattr(LSTM, slot)}
    return Composed(spec.name, spec.title, own | wanted, own=spec)


def _tidy(name: Any) -> str:
    return str(name).strip().lower().replace("_", "-")


class Composed(ModelSpec):
    def __init__(
        self,
        name: str,
        title: str,
        choices: Mapping[str, str],
        published: Published | None = None,
        own: ModelSpec | None = None,
    ) -> None:
        self.name, self.title, self.published, self.own = name, title, published, own
        self.choices = {**USUAL, **choices}
        for slot, choice in self.choices.items():
            if choice not in CHOICES[slot] and not (choice == OWN and own):
                names = ", ".join(CHOICES[slot])
                raise InputError(f"There is no {slot} {choice!r}. Choose from: {names}.")
        self._time = CONDITIONINGS.get(self.choices["conditioning"]) or own or LSTM()
        self._specs = [self._time, *([own] if own else [])]
        self._parts: dict[str, Part] = {
            slot: CHOICES[slot][choice]
            for slot, choice in self.choices.items()
            if slot != "conditioning" and choice != OWN
        }
        self._settings = dict(COMMON)
        for part in self._parts.values():
            self._settings |= part.settings
        self.adaptation_rate = self._time.adaptation_rate
        self.needs_dates = any(spec.needs_dates for spec in self._specs)

    def recipe(self, scale: Scale, data: Dataset) -> dict[str, Any]:
        recipe = {k: v for spec in self._specs for k, v in spec.recipe(scale, data).items()}
        recipe |= {key: setting.default for key, setting in self._settings.items()} | self.choices
        return self.published.scaled(recipe, scale, data) if self.published else recipe

    def space(self, scale: Scale, data: Dataset) -> dict[str, Range]:
        recipe, space = self.recipe(scale, data), {}
        for spec in self._specs:
            usual = spec.recipe(scale, data)
            for key, span in spec.space(scale, data).items():
                if moved := _moved(key, span, usual[key], recipe[key]):
                    space[key] = moved
        for part in self._parts.values():
            space |= {key: around(recipe[key]) for key, around in part.searched.items()}
        return space

    def all_rules(self) -> dict[str, Rule]:
        rules = {key: rule for spec in self._specs for key, rule in spec.all_rules().items()}
        rules |= {key: setting.rule for key, setting in self._settings.items()}
        for slot, choice in self.choices.items():
            rules[slot] = Rule(repr(choice), (str,), _is(choice))
        return rules

    def check(self, recipe: Recipe) -> None:
        super().check(recipe)
        if reason := self._conflict(recipe):
            raise InputError(f"These parts cannot be combined: {reason}.")

    def _conflict(self, recipe: Recipe) -> str | None:
        if self.choices["conditioning"] == "dwe":
            if self.choices["head"] == "untied":
                return "DWE has its own input vectors, so its output layer is untied already"
            if self.choices["optimiser"] not in ("adam", "averaged-adam") or recipe["clip"]:
                return (
                    "DWE updates only the rows that a batch uses, each at its own rate, "
                    'so it needs optimiser = "adam" or "averaged-adam", and no clip'
                )
        tied = self.choices["head"] in ("tied", "adaptive")
        if self.choices["conditioning"] == "forecast" and not tied:
            return 'Forecast extends the embeddings, so it needs head = "tied" or "adaptive"'
        if self.choices["backbone"] == OWN and recipe.get("output_ratio", 1) != 1:
            return "a backbone of your own gives `units` features, so output_ratio must be 1"
        if self.choices["backbone"] == "melis" and recipe["embedding_ratio"] > 1:
            return "Melis's embeddings are at most as wide as the layers (embedding_ratio up to 1)"
        return None

    def conditioning(self, recipe: Recipe, data: Dataset) -> Conditioning:
        return self._time.conditioning(recipe, data)

    def document_weights(self, recipe: Recipe, data: Dataset) -> Weights | None:
        found = (spec.document_weights(recipe, data) for spec in self._specs)
        return next((weights for weights in found if weights is not None), None)

    def head(self, recipe: Recipe, data: Dataset) -> SoftmaxHead:
        if self.own and "head" not in self._parts:
            return self.own.head(recipe, data)
        head: SoftmaxHead = self._parts["head"].build(recipe, target_counts(data))
        return head

    def backbone(self, recipe: Recipe, inputs: int, words: int) -> nn.Module:
        if self.own and "backbone" not in self._parts:
            return self.own.backbone(recipe, inputs, words)
        backbone: nn.Module = self._parts["backbone"].build(recipe, inputs, words)
        return backbone

    def optimiser(self, recipe: Recipe, groups: list[Group], pace: Pace) -> Descent:
        if self.own and "optimiser" not in self._parts:
            return self.own.optimiser(recipe, groups, pace)
        descent: Descent = self._parts["optimiser"].build(recipe, groups, pace)
        return descent

    def build(self, recipe: Recipe, data: Dataset) -> LanguageModel:
        self.check(recipe)
        model = self.assemble(self._traded(recipe, data), data)
        model.recipe = dict(recipe)
        _initialise(model, recipe)
        return model

    def _traded(self, recipe: Recipe, data: Dataset) -> Recipe:
        """Narrower embeddings pay for wider layers: `units` fixes the size, as at a ratio of 1."""
        if recipe.get("embedding_ratio", 1) == 1:
            return recipe

        def count(**changes: Any) -> int:
            return count_parameters(self.assemble, {**recipe, **changes}, data)

        wanted = count(embedding_ratio=1.0)
        return {**recipe, "units": nearest_size(lambda units: count(units=units), wanted)}

    def memory(self, recipe: Recipe, data: Dataset) -> int:
        """The plain LSTM's estimate at this model's widest layer, and what its parts add."""
        ratios = recipe.get("hidden_ratio", 1), 1 / recipe.get("embedding_ratio", 1), 1
        top = output_width(recipe) * (recipe.get("order", 2) - 1)
        widest = max(top, round(recipe["units"] * max(ratios)))
        tables = (self.choices["head"] == "untied") + 2 * (self.choices["backbone"] == "rmn")
        per_token = 8 * recipe.get("memory", 0) + 6 * recipe.get("components", 0)
        tokens = max(recipe["tokens_per_step"], 2048)
        added = 4 * top * (12 * tables * len(data.vocabulary) + per_token * tokens)
        plain = super().memory({**recipe, "units": widest}, data)
        return int(plain + added + self._time.conditioning_memory(recipe, data))


def _is(choice: str) -> Callable[[str], bool]:
    return lambda value: _tidy(value) == choice


def _moved(key: str, span: Range, old: float, new: float) -> Range | None:
    """A range that was drawn around `old`, for `new`. A factor of nothing is not searched."""
    if new == old:
        return span
    if key.endswith("_dropout"):
        return dropout_range(new) if new else None
    if not span.log:
        return replace(span, low=min(span.low, new), high=max(span.high, new))
    return Range.around(new, span.high / old) if new else None


@torch.no_grad()
def _initialise(model: LanguageModel, recipe: Recipe) -> None:
    """The output bias keeps its start at the words' frequencies."""
    if bound := recipe["initial_range"]:
        for parameter in model.groups()[0].parameters:
            if parameter is not model.head.bias:
                parameter.uniform_(-bound, bound)
    if recipe["forget_bias"]:
        for layer in model.backbone.modules():
            if isinstance(layer, Layer):
                layer.bias.chunk(4)[1].fill_(recipe["forget_bias"])
