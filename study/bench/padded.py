"""These are a Transformer and a pretrained model as a plain loop runs them, for us to measure
ourselves against: each document is a row, padded to the longest, with logits at every position."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from corpora.dataset import Dataset, Documents
from models.backbones.transformer import ROTARY_BASE
from models.batching.batches import scored_tokens
from models.hardware import fast_precision
from models.language_model import LanguageModel
from models.own_tokens.translation import Translation
from models.pretrained.loading import load_network, load_tokeniser
from models.pretrained.model import add_lora
from models.recipe import Recipe
from models.registry import find_model
from study.bench.plain import PADDING, padded


class PaddedTransformer(nn.Module):
    """This borrows the weights of one of our Transformers, and none of its code."""

    def __init__(self, model: LanguageModel) -> None:
        super().__init__()
        self.ours: Any = model

    def prepared(self, documents: Documents) -> Documents:
        return documents

    def _dropped(self, values: Tensor, key: str) -> Tensor:
        return functional.dropout(values, self.ours.recipe[key], self.training)

    def _attended(self, block: Any, values: Tensor) -> Tensor:
        rows, length, half = *values.shape[:2], block.size // 2
        parts = block.project(values).view(rows, length, 3, block.heads, -1).permute(2, 0, 3, 1, 4)
        places, pairs = (torch.arange(size, device=values.device) for size in (length, half))
        angles = torch.outer(places, ROTARY_BASE ** (-pairs / half))
        cos, sin, (first, second) = angles.cos(), angles.sin(), parts[:2].chunk(2, dim=-1)
        turned = torch.cat([first * cos - second * sin, first * sin + second * cos], dim=-1)
        rate = self.ours.recipe["weight_dropout"] * self.training
        queries, keys = turned.to(parts.dtype)
        attended = functional.scaled_dot_product_attention(
            queries, keys, parts[2], None, rate, True
        )
        return block.join(attended.transpose(1, 2).flatten(2))

    def forward(self, words: Tensor) -> Tensor:
        """Give the logits [rows, length, words] after `words` [rows, length]."""
        table, backbone = self.ours.embedding, self.ours.backbone
        kept = self._dropped(table.new_ones(len(table), 1), "word_dropout")
        vectors = functional.embedding(words, table) * kept[words]

        def norm(values: Tensor) -> Tensor:
            return functional.rms_norm(values, values.shape[-1:], eps=1e-6)

        values = backbone.entry(norm(self._dropped(vectors, "input_dropout"))).float()
        for block in backbone.blocks:
            values = values + self._dropped(self._attended(block, norm(values)), "layer_dropout")
            fed = block.narrow(functional.gelu(block.widen(norm(values))))
            values = values + self._dropped(fed, "layer_dropout")
        hidden = self._dropped(norm(values) * backbone.gain, "output_dropout")
        return functional.linear(hidden, table, self.ours.head.bias)


class PaddedPretrained(nn.Module):
    """This is the whole `transformers` model, with the same LoRA adapters as ours."""

    def __init__(self, recipe: Recipe, data: Dataset) -> None:
        super().__init__()
        self.network = load_network(recipe["snapshot"], recipe["dropout"]).requires_grad_(False)
        add_lora(self.network.base_model, recipe["rank"])
        self._translation = Translation(data, load_tokeniser(recipe["snapshot"]))

    def prepared(self, documents: Documents) -> Documents:
        return self._translation.documents(documents)

    def forward(self, words: Tensor) -> Tensor:
        return self.network(words, use_cache=False).logits


class PaddedLoop:
    """This has as many documents in a step as we have, and multiplies in the same precision."""

    def __init__(self, name: str, recipe: Recipe, data: Dataset, device: torch.device) -> None:
        self.model: PaddedTransformer | PaddedPretrained = (
            PaddedPretrained(recipe, data)
            if name == "pretrained"
            else PaddedTransformer(find_model(name).build(recipe, data))
        ).to(device)
        self._mixed = recipe["mixed_precision"] and fast_precision(device) == torch.bfloat16
        learnt = [weight for weight in self.model.parameters() if weight.requires_grad]
        self._optimiser, self._device = torch.optim.Adam(learnt, recipe["learning_rate"]), device
        mean_length = scored_tokens(data.train) / len(data.train)
        self._train, self._size = data.train, max(1, round(recipe["tokens_per_step"] / mean_length))

    def loss(self, documents: Documents) -> Tensor:
        """Give the mean token loss."""
        words, targets, _ = padded(self.model.prepared(documents), self._device)
        with torch.autocast(self._device.type, torch.bfloat16, self._mixed and self.model.training):
            logits = self.model(words.T).flatten(0, 1)
            return functional.cross_entropy(logits, targets.T.flatten(), ignore_index=PADDING)

    def steps(self) -> Iterator[int]:
        """Train without end, and yield the number of the study's tokens in each step."""
        random = np.random.default_rng(0)
        while True:
            documents = self._train.take(random.integers(len(self._train), size=self._size))
            self.model.train()
            self._optimiser.zero_grad()
            self.loss(documents).backward()
            self._optimiser.step()
            yield scored_tokens(documents)

    @torch.no_grad()
    def score(self, documents: Documents) -> None:
        """Score some documents, a batch at a time."""
        self.model.eval()
        rows = np.arange(len(documents))
        for part in np.split(rows, rows[self._size :: self._size]):
            self.loss(documents.take(part)).item()
