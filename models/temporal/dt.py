"""DT (DiffTime) makes a word's vector a smooth function of time: u(w, t) = W_4 M_w a(t) + b_4."""

from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from corpora.dataset import Dataset, Integers
from models.batching.batches import SCORING_TOKENS, Batch
from models.conditioning import Conditioned, Conditioning
from models.hardware import upload
from models.optimisers.base import Group
from models.recipe import COUNT, POSITIVE, Range, Recipe, Scale, between, dropout_range
from models.spec import ModelSpec
from models.tasks.skipgram_dt import dt_vectors

BLOCK = 32


def _blocks(timesteps: Integers) -> tuple[Integers, Integers]:
    """Sort tokens into blocks of one timestep. Give each token's slot and each block's timestep."""
    counts = np.bincount(timesteps)
    blocks = -(-counts // BLOCK)
    gaps = blocks * BLOCK - counts
    order = np.argsort(timesteps, kind="stable")
    slots = np.empty_like(order)
    slots[order] = np.arange(len(order)) + (np.cumsum(gaps) - gaps)[timesteps[order]]
    return slots, np.repeat(np.arange(len(counts)), blocks)


class DiffTime(Conditioning):
    """This computes u(w, t) without forming any word's matrix. M_w is linear in E[w], so the time
    code is applied to that linear map first, once for each block of tokens."""

    def __init__(self, recipe: Recipe, data: Dataset) -> None:
        super().__init__()
        units, code, rank = recipe["units"], recipe["time_units"], recipe["word_rank"]
        self.time_code = nn.Sequential(
            nn.Linear(1, code), nn.Tanh(), nn.Linear(code, code), nn.Tanh()
        )
        bound = units**-0.5
        self.word_weight = nn.Parameter(torch.empty(code, units * rank).uniform_(-bound, bound))
        self.word_bias = nn.Parameter(torch.zeros(code, rank))
        self.output = nn.Linear(rank, units)
        nn.init.zeros_(self.output.bias)
        self.train_timesteps, self.rate = data.train_timesteps, recipe["time_rate"]

    def groups(self) -> list[Group]:
        return [Group(list(self.parameters()), self.rate, decays=True)]

    def forward(self, batch: Batch, embedding: Tensor) -> Conditioned:
        units = embedding.shape[1]
        host_slots, timesteps = _blocks(np.minimum(batch.host_timesteps, self.train_timesteps - 1))
        times = upload(timesteps[:, None] / self.train_timesteps, batch.device).to(embedding.dtype)
        slots, code = upload(host_slots, batch.device), self.time_code(times)  # [blocks, code]
        maps = (code @ self.word_weight).view(len(code), units, -1)  # [blocks, units, rank]
        words = embedding.new_zeros(len(code) * BLOCK, units)
        words.index_copy_(0, slots, embedding.index_select(0, batch.words))
        mixed = torch.baddbmm((code @ self.word_bias)[:, None], words.view(-1, BLOCK, units), maps)
        return Conditioned(self.output(mixed.flatten(0, 1).index_select(0, slots)))


class DT(ModelSpec):
    name, title = "dt", "DT"
    needs_dates = True
    skip_gram, skip_gram_vectors = True, staticmethod(dt_vectors)
    rules: ClassVar = {"time_units": COUNT, "word_rank": COUNT, "time_rate": POSITIVE}

    def recipe(self, scale: Scale, data: Dataset) -> dict[str, Any]:
        return {
            **super().recipe(scale, data),
            "input_dropout": 0.0,
            "time_units": min(100, max(4, scale.units // 4)),
            "word_rank": min(100, scale.units),
            "time_rate": between(0.04, 1.0, scale, data),
        }

    def space(self, scale: Scale, data: Dataset) -> dict[str, Range]:
        highest = dropout_range(super().recipe(scale, data)["input_dropout"]).high
        return {**super().space(scale, data), "input_dropout": Range(0.0, highest)}

    def conditioning(self, recipe: Recipe, data: Dataset) -> Conditioning:
        return DiffTime(recipe, data)

    def conditioning_memory(self, recipe: Recipe, data: Dataset) -> int:
        blocks = max(recipe["tokens_per_step"], SCORING_TOKENS) // BLOCK + data.train_timesteps
        one_map = recipe["units"] * recipe["word_rank"]
        return int(4 * one_map * (10 * recipe["time_units"] + 2 * blocks))
