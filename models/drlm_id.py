"""DRLM-Id is DRLM without a transition: its state takes a random walk, and is then held."""

from collections.abc import Mapping
from typing import Any, ClassVar

from corpora.dataset import Dataset
from models.conditioning import Conditioning
from models.drlm import DRLM, LatentChain
from models.recipe import Recipe, Scale


def _without_drift(settings: Mapping[str, Any]) -> dict[str, Any]:
    return {k: v for k, v in settings.items() if k not in ("drift_units", "drift_rate")}


class DRLMId(DRLM):
    name, title = "drlm-id", "DRLM-Id"
    adaptation_rate = None
    rules: ClassVar = _without_drift(DRLM.rules)

    def recipe(self, scale: Scale, data: Dataset) -> dict[str, Any]:
        return {**_without_drift(super().recipe(scale, data)), "kl_weight": 1.0}

    def conditioning(self, recipe: Recipe, data: Dataset) -> Conditioning:
        return LatentChain(recipe, data, drift=None)
