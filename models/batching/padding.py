"""This module pads batches to a few shapes, so that one CUDA graph serves many of them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from models.batching.batches import Batch, Plan

SPARE_TOKENS = 0.1  # of a step's, which is room for nearly every batch
ROW_GRAIN = 16


def _rounded_up(size: int, binary_digits: int, least_grain: int = 1) -> int:
    grain = max(least_grain, 1 << max(0, size.bit_length() - binary_digits))
    return -(-size // grain) * grain


def padded(batch: Batch, tokens_per_step: int) -> Batch:
    """Give the batch, on the CPU, with a last document of padding in a row of its own.

    The shape depends on the batch alone, because a resumed run must draw the same noise. A GPU's
    time goes by the columns, so they are rounded least.
    """
    tokens = _rounded_up(max(len(batch), round(tokens_per_step * (1 + SPARE_TOKENS))), 3, 8)
    rows, columns = _rounded_up(batch.rows + 1, 2, ROW_GRAIN), _rounded_up(batch.columns, 4, 2)
    host = np.empty((5, tokens), np.int64)
    real, padding = host[:, : len(batch)], host[:, len(batch) :]
    real[:] = batch.host
    real[4] += real[4] // batch.rows * (rows - batch.rows)
    padding[:3] = real[:3, -1:]  # so that a plan meets no other word or timestep
    padding[3], padding[4] = tokens, rows * columns - 1
    return Batch(host, tokens + 1, rows, columns, torch.device("cpu"))


def padded_plan(plan: Plan, tokens: int) -> Plan:
    """Add zeros to each array up to a power of two, unless it has a row for each token."""

    def longer(array: NDArray[Any]) -> NDArray[Any]:
        result = np.zeros((_rounded_up(len(array), 1), *array.shape[1:]), array.dtype)
        result[: len(array)] = array
        return result

    return [array if len(array) == tokens else longer(array) for array in plan]


class FixedBatch(Batch):
    """This keeps a batch and its plan at one place on the device, where a graph reads them."""

    def __init__(self, batch: Batch, plan: Plan, device: torch.device, is_padded: bool) -> None:
        super().__init__(batch.host.copy(), batch.documents, batch.rows, batch.columns, device)
        self._plan, self._is_padded = super().uploaded(lambda _: plan), is_padded

    @property
    def counted(self) -> Tensor | None:
        return self.owners < self.documents - 1 if self._is_padded else None

    def uploaded(self, planner: Any) -> Sequence[Tensor]:
        return self._plan

    def hold(self, batch: Batch, plan: Plan) -> None:
        """Put another batch of the same shape in its place, without waiting for the device."""
        for place, array in zip([self.tensors, *self._plan], [batch.host, *plan], strict=True):
            place.copy_(torch.from_numpy(array).pin_memory(), non_blocking=True)
