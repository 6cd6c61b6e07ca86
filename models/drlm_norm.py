"""DRLM-Norm lets DRLM's state set the scale and shift of normalised word vectors, instead of
appending it to them. The paper suggests this without trying it."""

from typing import Any, ClassVar

from torch import Tensor, nn

from corpora.dataset import Dataset
from models.batching.batches import Batch
from models.conditioning import Conditioned, Conditioning
from models.drlm import DRLM
from models.optimisers.base import Group
from models.recipe import WEIGHT, Recipe, Scale

# About the size of a trained embedding's entries, so that the shared rates suit this model too.
SIZE = 0.3


class AdaptiveNorm(Conditioning):
    """This gives SIZE · norm(E[w]) · (1 + m A z_t) + m B z_t, where m is the `modulation`."""

    def __init__(self, recipe: Recipe, chain: Conditioning) -> None:
        super().__init__()
        self.chain, self.modulation = chain, recipe["modulation"]
        self.affine = nn.Linear(chain.context_width, 2 * recipe["units"], bias=False)

    def groups(self) -> list[Group]:
        return [*self.chain.groups(), Group([self.affine.weight], decays=True)]

    def forward(self, batch: Batch, embedding: Tensor) -> Conditioned:
        vectors, states, penalty = self.chain(batch, embedding)
        scale, shift = (self.modulation * self.affine(states)).chunk(2, dim=1)
        normalised = SIZE * nn.functional.layer_norm(vectors, vectors.shape[1:])
        return Conditioned(normalised * (1 + scale) + shift, None, penalty)

    def trajectory(self, timesteps: int) -> tuple[Tensor, Tensor] | None:
        return self.chain.trajectory(timesteps)


class DRLMNorm(DRLM):
    name, title = "drlm-norm", "DRLM-Norm"
    adaptation_rate = None
    rules: ClassVar = {**DRLM.rules, "modulation": WEIGHT}

    def recipe(self, scale: Scale, data: Dataset) -> dict[str, Any]:
        return {**super().recipe(scale, data), "modulation": 0.3}

    def conditioning(self, recipe: Recipe, data: Dataset) -> Conditioning:
        return AdaptiveNorm(recipe, super().conditioning(recipe, data))
