"""The baseline is a weight-dropped, tied LSTM that is not told the time."""

from typing import Any, ClassVar

from corpora.dataset import Dataset
from models.batching.batches import Weights
from models.recipe import POSITIVE, Recipe, Scale, rounded
from models.spec import ModelSpec


class LSTM(ModelSpec):
    name, title = "lstm", "LSTM"
    adaptation_rate = 0.002


class LSTMRecent(ModelSpec):
    """This is the same LSTM, trained more often on newer text."""

    name, title = "lstm-recent", "LSTM-Recent"
    needs_dates = True
    rules: ClassVar = {"half_life": POSITIVE}
    search_factors: ClassVar = {"half_life": 4}

    def recipe(self, scale: Scale, data: Dataset) -> dict[str, Any]:
        return {**super().recipe(scale, data), "half_life": rounded(data.train_timesteps / 3)}

    def document_weights(self, recipe: Recipe, data: Dataset) -> Weights:
        ages = data.train.timesteps.max() - data.train.timesteps
        return 0.5 ** (ages / float(recipe["half_life"]))
