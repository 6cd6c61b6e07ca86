"""A specification declares a model. A subclass overrides only what sets it apart from the LSTM."""

from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import torch
from torch import Tensor, nn

from corpora.dataset import Dataset
from corpora.errors import InputError
from models.backbones.stack import stack_layers
from models.batching.batches import SCORING_TOKENS, Weights
from models.batching.running_text import is_running_text
from models.conditioning import Conditioning
from models.head import LOGITS_AT_ONCE, SoftmaxHead
from models.language_model import LanguageModel
from models.optimisers.adam import LinearAdam
from models.optimisers.base import Group, Optimiser, RunLength
from models.own_tokens.model import TranslatingModel
from models.own_tokens.translation import Tokeniser, Translation
from models.recipe import (
    SHARED_RULES,
    Range,
    Recipe,
    Rule,
    Scale,
    check_settings,
    shared_recipe,
    shared_space,
)


def target_counts(data: Dataset) -> Tensor:
    """Count how often training predicts each word [words]."""
    train = data.train
    targets = train.tokens if is_running_text(data) else np.delete(train.tokens, train.offsets[:-1])
    return torch.tensor(np.bincount(targets, minlength=len(data.vocabulary)))


class ModelSpec:
    name: str
    title: str
    # Whether it needs to know when each document was written.
    needs_dates: bool = False
    # The learning rate that suits 40 steps of recursive inference; None without a -F variant.
    adaptation_rate: float | None = None
    # Whether it is classified on skip-gram vectors, and what yields each timestep's [words, units].
    skip_gram: bool = False
    skip_gram_vectors: Callable[[Dataset, Scale, torch.device], Iterator[Tensor]] | None = None
    # Whether its conditioning reads word tables of its own, whose gradients are sparse.
    has_word_tables: bool = False
    # Whether its conditioning adds columns to the embedding table that the head reads.
    extends_embedding: bool = False
    # Whether its runs get a share of the hardware of their own, apart from the small models'.
    is_large: bool = False
    # Whether a budget sets its size, and a recipe may give it the toolbox's parts.
    takes_parts: bool = True
    # The valid values of the settings that it adds to the shared ones.
    rules: ClassVar[Mapping[str, Rule]] = {}
    # Its own settings that are searched, each with a factor either way around the recipe's value.
    search_factors: ClassVar[Mapping[str, float]] = {}

    def __init_subclass__(cls) -> None:
        # A subclass of a built-in model must not pass for it.
        cls.name, cls.title = (vars(cls).get(key, cls.__name__) for key in ("name", "title"))

    @property
    def adapts(self) -> bool:
        return self.adaptation_rate is not None

    @property
    def brings_tokeniser(self) -> bool:
        return type(self).tokeniser is not ModelSpec.tokeniser

    def given(self, chosen: Recipe) -> Self:
        """Give this model as some of its recipe's values make it, if they change its traits."""
        return self

    def recipe(self, scale: Scale, data: Dataset) -> dict[str, Any]:
        """Give every setting: the published recipe, scaled to the budget and the corpus."""
        if self.needs_dates and is_running_text(data):
            raise InputError(
                f"{self.title} models change over time, and running text has no dates."
            )
        if self.brings_tokeniser and is_running_text(data):
            raise InputError(
                f"{self.title} has its own tokeniser, which needs documents and not running text."
            )
        return shared_recipe(scale, data)

    def space(self, scale: Scale, data: Dataset) -> dict[str, Range]:
        """Give the ranges that a search tries, around the recipe's values."""
        recipe = self.recipe(scale, data)
        own = {key: Range.around(recipe[key], by) for key, by in self.search_factors.items()}
        return shared_space(recipe) | own

    def tokeniser(self, recipe: Recipe) -> Tokeniser:
        """Override this to read the text in tokens of the model's own."""
        raise NotImplementedError

    def conditioning(self, recipe: Recipe, data: Dataset) -> Conditioning:
        return Conditioning()

    def document_weights(self, recipe: Recipe, data: Dataset) -> Weights | None:
        """Say how often training draws each document, relative to the others. None is evenly."""
        return None

    def backbone(self, recipe: Recipe, inputs: int, words: int) -> nn.Module:
        """Build a map from [tokens, inputs], a batch and a state to [tokens, units] and a state."""
        return stack_layers(recipe, inputs)

    def head(self, recipe: Recipe, data: Dataset) -> SoftmaxHead:
        return SoftmaxHead(target_counts(data), recipe["mixed_precision"])

    def optimiser(self, recipe: Recipe, groups: list[Group], length: RunLength) -> Optimiser:
        return LinearAdam(recipe, groups, length)

    def build(self, recipe: Recipe, data: Dataset) -> LanguageModel:
        self.check(recipe)
        return self.assemble(recipe, data)

    def assemble(self, recipe: Recipe, data: Dataset) -> LanguageModel:
        units, word_ends, kind = recipe["units"], data.word_ends, LanguageModel
        if self.brings_tokeniser:
            translation = Translation(data, self.tokeniser(recipe))
            data, kind = translation.training_data(), TranslatingModel
        embedding = torch.empty(len(data.vocabulary), units).uniform_(-0.1, 0.1)
        conditioning = self.conditioning(recipe, data)
        backbone = self.backbone(recipe, units + conditioning.context_width, len(embedding))
        head = self.head(recipe, data)
        model = kind(recipe, embedding, conditioning, backbone, head, is_running_text(data))
        model.word_ends, model.scores_ends = word_ends, data.scores_ends
        if isinstance(model, TranslatingModel):
            model.translation = translation
        return model

    def supplies(self, recipe: Recipe) -> dict[str, list[Path]]:
        """Fetch and check the files that workers need to build it, by a name for their content."""
        return {}

    def check_text(self, recipe: Recipe, data: Dataset) -> None:
        """Raise `InputError`, before a study begins, if the model could not read all its text."""

    def all_rules(self) -> dict[str, Rule]:
        return {**SHARED_RULES, **self.rules}

    def check(self, recipe: Recipe) -> None:
        rules = self.all_rules()
        if unknown := sorted(set(recipe) - set(rules)):
            raise InputError(
                f"{self.name} has no setting {unknown[0]!r}. It has: {', '.join(sorted(rules))}. "
                "A model declares a new setting in its `rules`."
            )
        check_settings(recipe, rules)

    def conditioning_memory(self, recipe: Recipe, data: Dataset) -> int:
        """Estimate the peak bytes that the conditioning adds."""
        return 0

    def memory(self, recipe: Recipe, data: Dataset) -> int:
        """Estimate the peak bytes of training, beyond the interpreter and torch themselves."""
        return lstm_memory(recipe, data) + self.conditioning_memory(recipe, data)


def lstm_memory(recipe: Recipe, data: Dataset) -> int:
    """Estimate the peak bytes of training a plain LSTM."""
    units, layers, words = recipe["units"], recipe["layers"], len(data.vocabulary)
    weights = words * units + 8 * layers * units**2
    tokens = max(recipe["tokens_per_step"], SCORING_TOKENS) + int(data.train.lengths.max())
    activations = 24 * layers * tokens * units + min(
        tokens * words, max(LOGITS_AT_ONCE, max(64, units // 2) * words)
    )
    # A weight has two moments, a best copy, a checkpoint of all four, and gradients.
    # Buffers of changing shape leave the heap about three times their size.
    return int(4 * (12 * weights + 3 * activations))
