"""DRLM-Id: a latent state that takes a random walk, so the future keeps the last one."""

from collections.abc import Mapping
from typing import Any, ClassVar

from corpora.dataset import Dataset
from models.conditioning import Conditioning
from models.latent import LatentChain
from models.recipe import COUNT, POSITIVE, WEIGHT, Range, Recipe, Rule, Scale, between
from models.spec import ModelSpec


class DRLMId(ModelSpec):
    name, title = "drlm-id", "DRLM-Id"
    needs_dates = True
    rules: ClassVar[Mapping[str, Rule]] = {
        "latent_units": COUNT,
        "kl_weight": WEIGHT,
        "initial_variance": POSITIVE,
    }

    def recipe(self, scale: Scale, data: Dataset) -> dict[str, Any]:
        return {
            **super().recipe(scale, data),
            "latent_units": 10,
            "kl_weight": 1.0,
            # A short run ends before a posterior that starts as wide as 1 carries any signal.
            "initial_variance": between(0.01, 1.0, scale, data),
        }

    def space(self, scale: Scale, data: Dataset) -> dict[str, Range]:
        kl_weight = Range.around(self.recipe(scale, data)["kl_weight"], 10)
        return {**super().space(scale, data), "kl_weight": kl_weight}

    def conditioning(self, recipe: Recipe, data: Dataset) -> Conditioning:
        return LatentChain(recipe, data, drift=None)
