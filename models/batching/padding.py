"""This module pads batches to a few fixed shapes, each of which one CUDA graph can serve."""

from typing import NamedTuple

import numpy as np
import torch

from corpora.dataset import END, Integers
from models.batching.batches import Batch

SPARE_TOKENS = 0.05  # of a step's, which holds nearly every batch


class Shape(NamedTuple):
    tokens: int
    rows: int
    columns: int


def _rounded_up(size: int, least_grain: int) -> int:
    """Keep three binary digits, so that a size grows by a quarter at most."""
    grain = max(least_grain, 1 << max(0, size.bit_length() - 3))
    return -(-size // grain) * grain


def padded_shape(batch: Batch, tokens_per_step: int) -> Shape:
    """Choose a shape from the batch alone, since a resumed run must draw the same noise."""
    usual = -(-round(tokens_per_step * (1 + SPARE_TOKENS)) // 16) * 16
    tokens = usual if len(batch) <= usual else _rounded_up(len(batch), 16)
    return Shape(tokens, _rounded_up(batch.rows + 1, 16), _rounded_up(batch.columns, 2))


def padded_arrays(batch: Batch, shape: Shape) -> Integers:
    """Give the batch's arrays [5, tokens]. The padding is a last document, in the last cell."""
    host = np.empty((5, shape.tokens), np.int64)
    host[:, : len(batch)] = batch.host
    columns, rows = np.divmod(batch.host[4], batch.rows)
    host[4, : len(batch)] = columns * shape.rows + rows
    host[:, len(batch) :] = [[END], [END], [0], [shape.tokens], [shape.rows * shape.columns - 1]]
    return host


class PaddedBatch(Batch):
    """This keeps its tensors at one place on the device, and `hold` changes what is in them."""

    def __init__(self, batch: Batch, shape: Shape) -> None:
        host, self._shape = padded_arrays(batch, shape), shape
        super().__init__(host, shape.tokens + 1, shape.rows, shape.columns, batch.device)

    @property
    def counted(self) -> torch.Tensor:
        return self.owners < len(self)

    def hold(self, batch: Batch) -> None:
        arrays = torch.from_numpy(padded_arrays(batch, self._shape))
        self.tensors.copy_(arrays.pin_memory() if self.tensors.is_cuda else arrays, True)
