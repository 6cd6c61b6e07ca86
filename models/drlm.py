"""DRLM: a latent state with a learnt transition, which carries it on into the future."""

from collections.abc import Mapping
from typing import Any, ClassVar

from torch import nn

from corpora.dataset import Dataset
from models.conditioning import Conditioning
from models.drlm_id import DRLMId
from models.latent import LatentChain
from models.recipe import COUNT, POSITIVE, Recipe, Rule, Scale, between


class DRLM(DRLMId):
    name, title = "drlm", "DRLM"
    adaptation_rate: float | None = 0.06
    rules: ClassVar[Mapping[str, Rule]] = {
        **DRLMId.rules,
        "drift_units": COUNT,
        "drift_rate": POSITIVE,
    }

    def recipe(self, scale: Scale, data: Dataset) -> dict[str, Any]:
        return {
            **super().recipe(scale, data),
            "kl_weight": between(2.0, 20.0, scale, data),
            "drift_units": 32,
            "drift_rate": between(0.2, 1.0, scale, data),
        }

    def conditioning(self, recipe: Recipe, data: Dataset) -> Conditioning:
        width, hidden = recipe["latent_units"], recipe["drift_units"]
        inner, outer = nn.Linear(width, hidden), nn.Linear(hidden, width)
        for layer in (inner, outer):  # so that the transition starts near the identity
            nn.init.orthogonal_(layer.weight, gain=0.02)
            nn.init.zeros_(layer.bias)
        return LatentChain(recipe, data, nn.Sequential(inner, nn.ReLU(), outer))
