"""Forecast is the LSTM with an output bias that drifts through training time and is then held.

A word's bias is b_w + Σ_k c_wk φ_k(t), where each φ_k fades into the past at its own pace. All
text trains the network at full weight, while the c take up which words are in fashion.
"""

from typing import Any, ClassVar, Self

import torch
from torch import Tensor, nn

from corpora.dataset import Dataset
from models.batching.batches import Batch, scored_tokens
from models.conditioning import Conditioned, Conditioning, copy_timesteps
from models.optimisers.base import Group
from models.recipe import POSITIVE, Recipe, Scale
from models.spec import ModelSpec, target_counts

# The time in which a term fades by a factor of e, as a share of the training timesteps.
FADING_TIMES = (0.08, 0.25, 0.8)
# `drift_sd` is the prior's deviation for a word of this count. Rarer words come and go more.
USUAL_COUNT, RARITY_POWER = 50, 0.2
DRIFT_RATE = 0.5
REFIT_HALF_LIFE = 4  # timesteps, since a longer timeline should first keep the latest biases


class DriftingBias(Conditioning):
    """This appends φ to the outputs and c to the word vectors, so one product adds the bias."""

    terms: Tensor
    precisions: Tensor

    def __init__(self, recipe: Recipe, data: Dataset) -> None:
        super().__init__()
        ages = torch.arange(data.train_timesteps).flip(0) / data.train_timesteps
        terms = (-ages[:, None] / torch.tensor(FADING_TIMES)).exp()  # [train timesteps, terms]
        # Centred, so that the prior pulls a word towards its usual level and not its oldest.
        centre = terms[torch.tensor(data.train.timesteps).long()].mean(0)
        deviations = recipe["drift_sd"] * (USUAL_COUNT / (target_counts(data) + 1)) ** RARITY_POWER
        self.register_buffer("terms", terms - centre, persistent=False)
        self.register_buffer("precisions", deviations**-2, persistent=False)
        self.drifts = nn.Parameter(torch.zeros(len(data.vocabulary), len(FADING_TIMES)))
        self.train_tokens = scored_tokens(data.train)

    def groups(self) -> list[Group]:
        return [Group([self.drifts], DRIFT_RATE)]

    @torch.no_grad()
    def carry_over(self, earlier: Self) -> None:
        """Refit each word's earlier curve, held at its end, with the longer timeline's terms."""
        curves = torch.empty_like(self.terms)
        copy_timesteps(curves, earlier.terms)
        ages = torch.arange(len(curves), device=curves.device).flip(0)[:, None]
        scales = (0.5 ** (ages / REFIT_HALF_LIFE)).sqrt()
        change = torch.linalg.pinv(self.terms * scales) @ (curves * scales)  # [terms, terms]
        self.drifts.copy_(earlier.drifts @ change.T)

    def forward(self, batch: Batch, embedding: Tensor) -> Conditioned:
        vectors = embedding.index_select(0, batch.words)
        if not self.training:
            return Conditioned(vectors)
        prior = self.drifts.square().sum(1) @ self.precisions / 2
        return Conditioned(vectors, None, prior / self.train_tokens)

    def extend_outputs(self, outputs: Tensor, batch: Batch) -> Tensor:
        held = batch.timesteps.clamp(max=len(self.terms) - 1)
        return torch.cat([outputs, self.terms.index_select(0, held)], dim=1)

    def extend_table(self, embedding: Tensor) -> Tensor:
        return torch.cat([embedding, self.drifts], dim=1)


class Forecast(ModelSpec):
    name, title = "forecast", "Forecast"
    needs_dates = True
    extends_embedding = True
    rules: ClassVar = {"drift_sd": POSITIVE}
    search_factors: ClassVar = {"drift_sd": 4}

    def recipe(self, scale: Scale, data: Dataset) -> dict[str, Any]:
        return {**super().recipe(scale, data), "drift_sd": 0.35}

    def conditioning(self, recipe: Recipe, data: Dataset) -> Conditioning:
        return DriftingBias(recipe, data)
