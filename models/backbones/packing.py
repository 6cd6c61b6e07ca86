"""A packing puts a batch's tokens in order of position, so that a recurrence meets no padding."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from models.batching.batches import Batch


class Packing:
    """This lists every document's first token, then every second token, and so on. The longest
    document comes first, so those that reach a position are the first of the position before.

    A table of states has a row for the start of each document, and then one after each token.
    """

    def __init__(self, batch: Batch) -> None:
        owners, cells = batch.host_owners, batch.cells.numpy()
        lengths = np.bincount(owners)
        ends = np.cumsum(lengths)
        positions = np.arange(len(owners)) - (ends - lengths)[owners]
        ranks = np.argsort(np.argsort(-lengths, kind="stable"))  # [documents]
        sizes = np.bincount(positions)
        starts = np.cumsum([0, sizes[0], *sizes])  # of each position's rows in a table
        before, after = starts[positions] + ranks[owners], starts[positions + 1] + ranks[owners]
        order = np.argsort(after)

        self.documents = int(sizes[0])
        self.sizes: list[int] = sizes.tolist()  # the number of tokens at each position
        self.order = torch.from_numpy(order)  # [tokens], packs the batch's tokens
        self.places = torch.from_numpy(after - self.documents)  # [tokens], unpacks them
        self.previous = torch.from_numpy(before[order])  # [tokens], each packed token's row before
        # A layer's state has the grid's rows. It enters the documents that begin a row and leaves
        # those that reach the last column. Both lists pair rows of the grid with rows of a table.
        first, last = cells[ends - lengths], cells[ends - 1] - (batch.columns - 1) * batch.rows
        self.entering = torch.from_numpy(np.stack([first, ranks])[:, first < batch.rows])
        self.leaving = torch.from_numpy(np.stack([last, after[ends - 1]])[:, last >= 0])

    def by_position(self, *packed: Tensor) -> list[Sequence[Tensor]]:
        """Cut each tensor [tokens, ...] into a view for each position."""
        return [values.split_with_sizes(self.sizes) for values in packed]

    def around(self, table: Tensor) -> tuple[Sequence[Tensor], Sequence[Tensor]]:
        """Cut a table of states into the views before each position, and those after it."""
        parts = table.split_with_sizes([self.documents, *self.sizes])
        return [part[:size] for part, size in zip(parts, self.sizes, strict=False)], parts[1:]


@lru_cache(maxsize=1)
def packing_of(batch: Batch) -> Packing:
    """Pack a batch once for all the layers of a stack."""
    return Packing(batch)
