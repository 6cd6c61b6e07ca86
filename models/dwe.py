"""DWE (dynamic word embeddings): input vectors that diffuse through time; a static output layer."""

from collections.abc import Mapping
from typing import Any, ClassVar

from corpora.dataset import Dataset
from models.conditioning import Conditioning
from models.diffusion import DiffusingWords
from models.recipe import POSITIVE, WEIGHT, Range, Recipe, Rule, Scale, between
from models.spec import ModelSpec


class DWE(ModelSpec):
    name, title = "dwe", "DWE"
    needs_dates = True
    adaptation_rate = 0.03
    skip_gram = True
    rules: ClassVar[Mapping[str, Rule]] = {
        "diffusion": POSITIVE,
        "kl_weight": WEIGHT,
        "initial_variance": POSITIVE,
        "offset_rate": POSITIVE,
    }

    def recipe(self, scale: Scale, data: Dataset) -> dict[str, Any]:
        return {
            **super().recipe(scale, data),
            "input_dropout": 0.0,
            "diffusion": 0.001,
            "kl_weight": 1.0,
            # Small networks start near the variance at which diffusion settles without text.
            "initial_variance": between(0.03, 1.0, scale, data),
            "offset_rate": between(0.15, 1.0, scale, data),
        }

    def space(self, scale: Scale, data: Dataset) -> dict[str, Range]:
        offset_rate = Range.around(self.recipe(scale, data)["offset_rate"], 4)
        return {**super().space(scale, data), "offset_rate": offset_rate}

    def conditioning(self, recipe: Recipe, data: Dataset) -> Conditioning:
        return DiffusingWords(recipe, data)

    def conditioning_memory(self, recipe: Recipe, data: Dataset) -> int:
        table = len(data.vocabulary) * (data.train_timesteps + 1) * recipe["units"]
        # Two tables, each with two moments, a checkpoint of those three, and a best copy.
        return int(4 * 14 * table)
