"""A recipe can replace a model's backbone, head, conditioning and optimiser with other parts."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import torch
from torch import nn

from corpora.dataset import Dataset
from corpora.errors import InputError
from models.backbones.fused_lstm import Layer
from models.batching.batches import Weights
from models.conditioning import Conditioning
from models.head import SoftmaxHead
from models.language_model import LanguageModel
from models.lstm import LSTM, LSTMRecent
from models.lstm_time import LSTMTime
from models.optimisers.base import Group, Optimiser, RunLength
from models.recipe import SHARED_RULES, Range, Recipe, Rule, Scale, dropout_range, output_width
from models.spec import ModelSpec, lstm_memory, target_counts
from models.temporal.drlm import DRLM, DRLMId, DRLMNorm
from models.temporal.dt import DT
from models.temporal.dwe import DWE
from models.temporal.forecast import Forecast
from models.toolbox.counting import count_parameters, nearest_size
from models.toolbox.parts import COMMON, PARTS, USUAL, Part
from models.toolbox.published import Published

_OF_TIME = DT(), DWE(), DRLMId(), DRLM(), DRLMNorm(), LSTMRecent(), LSTMTime(), Forecast()
CONDITIONINGS: dict[str, ModelSpec] = {"none": LSTM(), **{spec.name: spec for spec in _OF_TIME}}
CHOICES: dict[str, Mapping[str, Any]] = {**PARTS, "conditioning": CONDITIONINGS}
OWN = "own"  # a part that a user's model defines itself

# Any of these among a model's settings makes it a composed one.
KEYS = {*CHOICES, *COMMON, "hidden_ratio"}


def compose(spec: ModelSpec, chosen: Recipe) -> ModelSpec:
    """Give `spec` the parts that `chosen`, a whole recipe or some of its keys, names."""
    spec = spec.given(chosen)
    if KEYS.isdisjoint(chosen) or not spec.takes_parts:
        return spec
    wanted = {slot: _tidy(chosen[slot]) for slot in CHOICES if slot in chosen}
    if isinstance(spec, Composed):
        return _composed(spec, spec.base, spec.choices | wanted, spec.published)
    return _composed(spec, spec, parts_of(spec) | wanted, None)


def published_system(name: str, system: Published) -> ModelSpec:
    """Make one of the toolbox's named systems."""
    lstm = LSTM()
    lstm.name, lstm.title = name, system.title
    return _composed(lstm, lstm, USUAL | dict(system.choices), system)


def transformer() -> ModelSpec:
    """Make the plain LSTM's counterpart, which has a Transformer for its backbone."""
    plain = LSTM()
    plain.name, plain.title = "transformer", "Transformer"
    return compose(plain, {"backbone": "transformer"})


def _built_in(spec: ModelSpec) -> str | None:
    return next((name for name, other in CONDITIONINGS.items() if type(other) is type(spec)), None)


def parts_of(spec: ModelSpec) -> dict[str, str]:
    """Name the parts that a model's class gives it."""
    if conditioning := _built_in(spec):
        return USUAL | {"conditioning": conditioning}
    own = (slot for slot in CHOICES if getattr(type(spec), slot) is not getattr(ModelSpec, slot))
    return USUAL | dict.fromkeys(own, OWN)


def _composed(
    named: ModelSpec, base: ModelSpec, choices: dict[str, str], published: Published | None
) -> ModelSpec:
    for slot, choice in choices.items():
        if choice not in CHOICES[slot] and choice != parts_of(base)[slot]:
            names = ", ".join(CHOICES[slot])
            raise InputError(f"There is no {slot} {choice!r}. Choose from: {names}.")
    if _built_in(base):  # all that sets a built-in model apart is its conditioning
        base = CONDITIONINGS[choices["conditioning"]]
    spec: ModelSpec = type(named.title, (Composed, type(base)), {})(base, choices, published)
    spec.name, spec.title = named.name, named.title
    return spec


def _tidy(name: Any) -> str:
    return str(name).strip().lower().replace("_", "-")


class Composed(ModelSpec):
    """This is mixed in ahead of a model's class, so whatever no part replaces is inherited."""

    def __init__(
        self, base: ModelSpec, choices: dict[str, str], published: Published | None
    ) -> None:
        vars(self).update(vars(base))
        self.base, self.choices, self.published = base, choices, published
        is_kept = choices["conditioning"] == parts_of(base)["conditioning"]
        self._time = time = base if is_kept else CONDITIONINGS[choices["conditioning"]]
        self._parts: dict[str, Part] = {
            slot: parts[choices[slot]] for slot, parts in PARTS.items() if choices[slot] != OWN
        }
        self._settings = dict(COMMON)
        for part in self._parts.values():
            self._settings |= part.settings
        self.needs_dates = base.needs_dates or time.needs_dates
        self.adaptation_rate = time.adaptation_rate
        self.has_word_tables, self.extends_embedding = time.has_word_tables, time.extends_embedding
        self.skip_gram = False  # skip-gram vectors would ignore the chosen parts

    def recipe(self, scale: Scale, data: Dataset) -> dict[str, Any]:
        recipe = self._time.recipe(scale, data) | self.base.recipe(scale, data)
        for key, setting in self._settings.items():
            if key in SHARED_RULES or key not in recipe:  # an optimiser brings its own rates
                recipe[key] = setting.default
        for part in self._parts.values():
            recipe |= part.adjusted(recipe)
        recipe |= self.choices
        return self.published.scaled(recipe, scale, data) if self.published else recipe

    def space(self, scale: Scale, data: Dataset) -> dict[str, Range]:
        recipe, own = self.recipe(scale, data), self.base.space(scale, data)
        usual = self._time.recipe(scale, data) | self.base.recipe(scale, data)
        space = {
            key: moved
            for key, span in (self._time.space(scale, data) | own).items()
            if (key in own or key in self._time.rules)
            and (moved := _moved(key, span, usual[key], recipe[key]))
        }
        for part in self._parts.values():
            space |= {key: around(recipe[key]) for key, around in part.searched.items()}
        return space

    def all_rules(self) -> dict[str, Rule]:
        rules = {key: setting.rule for key, setting in self._settings.items()}
        chosen = {slot: _only(choice) for slot, choice in self.choices.items()}
        return rules | self._time.all_rules() | self.base.all_rules() | chosen

    def check(self, recipe: Recipe) -> None:
        super().check(recipe)
        if reason := self._conflict(recipe):
            raise InputError(f"These parts cannot be combined: {reason}.")

    def _conflict(self, recipe: Recipe) -> str | None:
        """Say why the parts do not fit together. A user's own parts are taken on trust."""
        title, head = self._time.title, self._parts.get("head")
        optimiser = self._parts.get("optimiser")
        if self.has_word_tables and head and head.added_tables:
            return f"{title} has its own input vectors, so its output layer is untied already"
        if self.has_word_tables and (recipe["clip"] or (optimiser and not optimiser.sparse)):
            return (
                f"{title} updates only the rows that a batch uses, each at its own rate, "
                'so it needs optimiser = "adam", "adamw" or "averaged-adam", and no clip'
            )
        if self.extends_embedding and head and not head.extensible:
            return f'{title} extends the embeddings, so it needs head = "tied" or "adaptive"'
        if "backbone" not in self._parts and recipe.get("output_ratio", 1) != 1:
            return "a backbone of your own gives `units` features, so output_ratio must be 1"
        return None

    def conditioning(self, recipe: Recipe, data: Dataset) -> Conditioning:
        return self._time.conditioning(recipe, data)

    def conditioning_memory(self, recipe: Recipe, data: Dataset) -> int:
        return self._time.conditioning_memory(recipe, data)

    def document_weights(self, recipe: Recipe, data: Dataset) -> Weights | None:
        weights = self._time.document_weights(recipe, data)
        return super().document_weights(recipe, data) if weights is None else weights

    def head(self, recipe: Recipe, data: Dataset) -> SoftmaxHead:
        part = self._parts.get("head")
        return part.build(recipe, target_counts(data)) if part else super().head(recipe, data)

    def backbone(self, recipe: Recipe, inputs: int, words: int) -> nn.Module:
        part = self._parts.get("backbone")
        return (part.build if part else super().backbone)(recipe, inputs, words)

    def optimiser(self, recipe: Recipe, groups: list[Group], length: RunLength) -> Optimiser:
        part = self._parts.get("optimiser")
        return (part.build if part else super().optimiser)(recipe, groups, length)

    def assemble(self, recipe: Recipe, data: Dataset) -> LanguageModel:
        model = super().assemble(self._traded(recipe, data), data)
        model.recipe = dict(recipe)
        _initialise(model, recipe)
        return model

    def _traded(self, recipe: Recipe, data: Dataset) -> Recipe:
        """Let narrower embeddings pay for wider layers, at the size that a ratio of 1 gives."""
        if "embedding_ratio" not in self._settings or recipe["embedding_ratio"] == 1:
            return recipe
        assemble = super().assemble

        def count(**changes: Any) -> int:
            return count_parameters(assemble, {**recipe, **changes}, data)

        wanted = count(embedding_ratio=1.0)
        return {**recipe, "units": nearest_size(lambda units: count(units=units), wanted)}

    def memory(self, recipe: Recipe, data: Dataset) -> int:
        """Add what wider layers and the chosen parts need to the model's own estimate."""
        sizes = {key: recipe[key] for key in ("units", *self._settings)}
        ratios = sizes.get("hidden_ratio", 1), 1 / sizes.get("embedding_ratio", 1), 1
        top = output_width(sizes) * (sizes.get("order", 2) - 1)
        widest = max(top, round(recipe["units"] * max(ratios)))
        wider = lstm_memory({**recipe, "units": widest}, data) - lstm_memory(recipe, data)
        tables = sum(part.added_tables for part in self._parts.values())
        per_token = 8 * sizes.get("memory", 0) + 6 * sizes.get("components", 0)
        tokens = max(recipe["tokens_per_step"], 2048)
        added = 4 * top * (12 * tables * len(data.vocabulary) + per_token * tokens)
        return int(super().memory(recipe, data) + wider + added)


def _only(choice: str) -> Rule:
    return Rule(repr(choice), (str,), lambda value: _tidy(value) == choice)


def _moved(key: str, span: Range, old: float, new: float) -> Range | None:
    """Move a range that was drawn around `old` to `new`. A setting at zero is not searched."""
    if new == old:
        return span
    if key.endswith("_dropout"):
        return dropout_range(new) if new else None
    if not span.log:
        return replace(span, low=min(span.low, new), high=max(span.high, new))
    return Range.around(new, span.high / old) if new else None


@torch.no_grad()
def _initialise(model: LanguageModel, recipe: Recipe) -> None:
    """Redraw the random weights within `initial_range`, and set the forget gates' bias.

    What starts at a chosen value keeps it: the head's biases, which hold the words' frequencies,
    and any constant tensor, such as a LayerNorm's gain.
    """
    if bound := recipe["initial_range"]:
        biases = {weight for weight in model.head.parameters(recurse=False) if weight.dim() == 1}
        for weight in model.groups()[0].parameters:
            if weight not in biases and weight.numel():
                drawn = torch.empty_like(weight).uniform_(-bound, bound)
                weight.copy_(torch.where(weight.amin() == weight.amax(), weight, drawn))
    if recipe["forget_bias"]:
        for layer in model.backbone.modules():
            if isinstance(layer, Layer):
                layer.bias.chunk(4)[1].fill_(recipe["forget_bias"])
