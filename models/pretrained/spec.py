"""This declares the `pretrained` model: its settings, its ranges and how time may enter it."""

import copy
from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np

from corpora.dataset import Dataset
from models.batching.batches import SCORING_TOKENS
from models.conditioning import Conditioning
from models.language_model import LanguageModel
from models.lstm import LSTM
from models.optimisers.base import Group, Optimiser, RunLength
from models.own_tokens.translation import Tokeniser, Translation
from models.pretrained.checking import check_lengths, check_snapshot
from models.pretrained.date_prefix import Dated, DatePrefix
from models.pretrained.loading import load_tokeniser, sizes_of
from models.pretrained.model import RATE_SHARES, SMALL_RATE, AdaptingAdam, PretrainedModel
from models.pretrained.source import files_of, find_snapshot
from models.recipe import (
    COUNT,
    DROPOUT,
    SHARE,
    SHARED_RULES,
    SMALL_UNITS,
    SWITCH,
    TEXT,
    Range,
    Recipe,
    Rule,
    Scale,
)
from models.spec import ModelSpec
from models.temporal.drlm import DRLM, DRLMId
from models.temporal.forecast import Forecast

CONDITIONINGS: dict[str, ModelSpec] = {
    "none": LSTM(),
    "date": Dated(),
    **{spec.name: spec for spec in (DRLMId(), DRLM(), Forecast())},
}
# The rest of a recipe depends on these. GPT-2 is small and openly licensed, and its cut-off is both
# published and early, so that much of today's text comes after it.
USUAL = {
    "source": "openai-community/gpt2",
    "revision": "main",
    "adaptation": "lora",
    "conditioning": "none",
}
_OPTIONS: dict[str, Mapping[str, Any]] = {"adaptation": RATE_SHARES, "conditioning": CONDITIONINGS}


def among(options: Collection[str]) -> Rule:
    return Rule(f"one of {', '.join(options)}", (str,), lambda value: tidy(value) in options)


def tidy(name: str) -> str:
    return name.strip().lower().replace("_", "-")


class Pretrained(ModelSpec):
    name, title = "pretrained", "Pretrained"
    adaptation_rate: float | None = LSTM.adaptation_rate
    is_large, takes_parts = True, False
    choices: Recipe = USUAL
    rules: ClassVar = {
        **dict.fromkeys(("source", "revision", "snapshot"), TEXT),
        **{key: among(options) for key, options in _OPTIONS.items()},
        "rank": COUNT,
        "dropout": DROPOUT,
        "warm_up_share": SHARE,
        "whole_first_word": SWITCH,
    }

    def given(self, chosen: Recipe) -> Self:
        spec = copy.copy(self)
        spec.choices = {key: chosen.get(key, value) for key, value in self.choices.items()}
        for key, value in spec.choices.items():
            self.rules[key].check(key, value)
        spec.choices = {k: tidy(v) if k in _OPTIONS else v for k, v in spec.choices.items()}
        spec.needs_dates, spec.adaptation_rate = spec._time.needs_dates, spec._time.adaptation_rate
        return spec

    @property
    def _time(self) -> ModelSpec:
        return CONDITIONINGS[self.choices["conditioning"]]

    def recipe(self, scale: Scale, data: Dataset) -> dict[str, Any]:
        shared = super().recipe(scale, data)
        # A state of time must start as quietly as in a short run, or its noise drowns the words.
        of_time = self._time.recipe(replace(scale, units=SMALL_UNITS), data)
        snapshot = find_snapshot(self.choices["source"], self.choices["revision"])
        sizes, adaptation = sizes_of(snapshot), self.choices["adaptation"]
        recipe = {
            **{key: 0.0 if key.endswith("_dropout") else value for key, value in shared.items()},
            **{key: of_time[key] for key in self._time.rules},
            **self.choices,
            "snapshot": snapshot,
            "units": sizes.units,
            "layers": sizes.layers,
            "rank": 16,
            "learning_rate": SMALL_RATE * RATE_SHARES[adaptation],
            "weight_decay": 0.1,
            "dropout": 0.0 if adaptation == "none" else 0.05,
            "warm_up_share": 0.05,
            "decay_share": 0.9,
            "mixed_precision": True,
            "whole_first_word": True,
        }
        return recipe | ({"epochs": 0, "steps": 1} if self._learns_nothing else {})

    @property
    def _learns_nothing(self) -> bool:
        return self.choices["adaptation"] == "none" and not self._time.search_factors

    def space(self, scale: Scale, data: Dataset) -> dict[str, Range]:
        recipe = self.recipe(scale, data)
        factors = {"learning_rate": 10, **self._time.search_factors}
        space = {key: Range.around(recipe[key], by) for key, by in factors.items()}
        if self.choices["adaptation"] == "none":
            return {} if self._learns_nothing else space
        decay = Range.around(recipe["weight_decay"], 10)
        return space | {"weight_decay": decay, "dropout": Range(0.0, 0.3)}

    def all_rules(self) -> dict[str, Rule]:
        return {**SHARED_RULES, **self._time.rules, **self.rules}

    def check(self, recipe: Recipe) -> None:
        super().check({"whole_first_word": False, **recipe})  # a stored recipe may lack it

    def tokeniser(self, recipe: Recipe) -> Tokeniser:
        return load_tokeniser(recipe["snapshot"])

    def conditioning(self, recipe: Recipe, data: Dataset) -> Conditioning:
        return self._time.conditioning(recipe, data)

    def optimiser(self, recipe: Recipe, groups: list[Group], length: RunLength) -> Optimiser:
        return AdaptingAdam({**recipe, **self.choices}, groups, length)

    def assemble(self, recipe: Recipe, data: Dataset) -> LanguageModel:
        translation = Translation(data, self.tokeniser(recipe))
        conditioning = self.conditioning(recipe, translation.training_data())
        model = PretrainedModel({**recipe, **self.choices}, conditioning)
        model.translation, model.word_ends = translation, data.word_ends
        if recipe.get("whole_first_word"):
            model.word_starts = np.array(load_tokeniser(recipe["snapshot"]).word_starts)
        return model

    def supplies(self, recipe: Recipe) -> dict[str, list[Path]]:
        check_snapshot(snapshot := recipe["snapshot"], self.choices["adaptation"] == "lora")
        return {snapshot: files_of(snapshot)}

    def check_text(self, recipe: Recipe, data: Dataset) -> None:
        dates = recipe["dates"].split(",") if self.choices["conditioning"] == "date" else []
        prefixes = [DatePrefix(dates).prefix(timestep) for timestep in range(len(dates))]
        check_lengths(recipe["snapshot"], data, prefixes or [""])

    def memory(self, recipe: Recipe, data: Dataset) -> int:
        units, layers, words, weights, _ = sizes_of(recipe["snapshot"])
        adapters = {"none": 0, "lora": 20 * layers * units * recipe["rank"], "full": weights}
        tokens = max(recipe["tokens_per_step"], SCORING_TOKENS) + int(data.train.lengths.max())
        activations = 50 * layers * tokens * units + 2 * words * units
        # An update method copies the model. What learns also has moments, copies and gradients.
        return int(4 * (2 * weights + 10 * adapters[self.choices["adaptation"]] + activations))
