"""LSTM-Time takes the date as one more input, which is held after the last training timestep."""

from torch import Tensor

from corpora.dataset import Dataset
from models.batching.batches import Batch
from models.conditioning import Conditioned, Conditioning
from models.recipe import Recipe
from models.spec import ModelSpec


class TimeInput(Conditioning):
    """This adds an input that runs from -1 to 1 over the training timesteps."""

    context_width = 1

    def __init__(self, train_timesteps: int) -> None:
        super().__init__()
        self.last = train_timesteps - 1

    def forward(self, batch: Batch, embedding: Tensor) -> Conditioned:
        held = batch.timesteps.clamp(max=self.last).to(embedding.dtype)[:, None]
        return Conditioned(embedding.index_select(0, batch.words), 2 * held / max(1, self.last) - 1)


class LSTMTime(ModelSpec):
    name, title = "lstm-time", "LSTM-Time"
    needs_dates = True

    def conditioning(self, recipe: Recipe, data: Dataset) -> Conditioning:
        return TimeInput(data.train_timesteps)
