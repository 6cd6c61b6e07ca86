"""A date prefix tells a pretrained model the time in words, as in "2009: neural networks"."""

from typing import Any, ClassVar

from corpora.dataset import Dataset
from models.conditioning import Conditioning
from models.recipe import TEXT, Recipe, Scale
from models.spec import ModelSpec


class DatePrefix(Conditioning):
    """This names each document's period before it, and after training the last that it learnt."""

    def __init__(self, labels: list[str]) -> None:
        super().__init__()
        self.labels = labels

    def prefix(self, timestep: int) -> str:
        return f"{self.labels[min(timestep, len(self.labels) - 1)]}:"


class Dated(ModelSpec):
    needs_dates = True
    adaptation_rate = 0.002
    rules: ClassVar = {"dates": TEXT}

    def recipe(self, scale: Scale, data: Dataset) -> dict[str, Any]:
        labels = data.periods or map(str, range(data.timesteps))
        return {**super().recipe(scale, data), "dates": ",".join(labels)}

    def conditioning(self, recipe: Recipe, data: Dataset) -> Conditioning:
        return DatePrefix(recipe["dates"].split(",")[: data.train_timesteps])
