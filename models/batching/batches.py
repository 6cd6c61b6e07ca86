"""This module makes batches of whole documents, which hold no padding tokens.

A recurrent kernel wants a rectangle, so a batch also says where each token lies on a grid whose
rows hold several documents end to end, with an empty cell between them.
"""

import heapq
from collections.abc import Iterator
from itertools import pairwise
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray

from corpora.dataset import Documents, Integers
from models.hardware import upload

# Fewer documents in a row leave its end emptier; more make the kernel's multiplies too thin.
# A GPU's time goes by the columns, so there a row is only as long as the longest document.
DOCUMENTS_PER_ROW = 3
SCORING_TOKENS, GPU_SCORING_TOKENS = 1024, 8192

Weights = NDArray[np.float64]  # [documents]


class Batch:
    """A batch holds tokens in document order, with an entry for each token in every array.

    `owners` gives a token's document, numbered within the batch, and `cells` its place on the
    flattened [columns, rows] grid. The `host_` arrays let a model index without a device sync.
    """

    def __init__(
        self, host: Integers, documents: int, rows: int, columns: int, device: torch.device
    ) -> None:
        self.host, self.device = host, device  # [5, tokens]
        self.documents, self.rows, self.columns = documents, rows, columns
        self.host_words, self.host_targets, self.host_timesteps, self.host_owners, _ = host
        self.words, self.targets, self.timesteps, self.owners, self.cells = upload(host, device)

    @classmethod
    def from_rows(
        cls, words: Integers, timesteps: Integers, device: torch.device, targets: Any = None
    ) -> Self:
        """Make each row of `words` [rows, columns] a document. Without `targets` of the same
        shape, each is the next word, and those of the last column are arbitrary."""
        rows, columns = words.shape
        targets = np.roll(words, -1, axis=1) if targets is None else targets
        row, column = np.divmod(np.arange(words.size), columns)
        host = np.stack([words.ravel(), targets.ravel(), timesteps[row], row, column * rows + row])
        return cls(host, rows, rows, columns, device)

    def __len__(self) -> int:
        return self.host.shape[1]


def scored_tokens(documents: Documents) -> int:
    return len(documents.tokens) - len(documents)


def batch_count(documents: Documents, tokens_per_batch: int) -> int:
    return min(len(documents), -(-scored_tokens(documents) // tokens_per_batch))


class Epoch:
    """An epoch passes over `documents` in the given order, in batches of about equal size."""

    def __init__(
        self, documents: Documents, order: Integers, tokens_per_batch: int, device: torch.device
    ) -> None:
        self._documents, self._order, self._device = documents, order, device
        self._scored = documents.lengths[order].astype(np.int64) - 1
        self._edges = _even_edges(self._scored, batch_count(documents, tokens_per_batch))
        per_row = DOCUMENTS_PER_ROW if device.type == "cpu" else 1
        self._rows, self._columns, self._first_cells = _pack(self._scored + 1, self._edges, per_row)

    def __len__(self) -> int:
        return len(self._edges) - 1

    def __iter__(self) -> Iterator[Batch]:
        return (self[index] for index in range(len(self)))

    def __getitem__(self, index: int) -> Batch:
        span = slice(self._edges[index], self._edges[index + 1])
        members, scored = self._order[span], self._scored[span]
        rows = int(self._rows[index])
        owners = np.repeat(np.arange(len(members)), scored)
        positions = np.arange(len(owners)) - (np.cumsum(scored) - scored)[owners]
        places = self._documents.offsets[members][owners] + positions
        host = np.stack(
            [
                self._documents.tokens[places],
                self._documents.tokens[places + 1],
                self._documents.timesteps[members][owners],
                owners,
                self._first_cells[span][owners] + positions * rows,
            ]
        )
        return Batch(host, len(members), rows, int(self._columns[index]), self._device)


def shuffled_batches(
    documents: Documents,
    tokens_per_batch: int,
    seed: int,
    device: torch.device,
    start: int = 0,
    weights: Weights | None = None,
) -> Iterator[Batch]:
    """Yield shuffled epochs without end, from batch number `start`. The seed decides the order.

    With `weights`, an epoch holds as many documents, each in proportion to its weight.
    """
    number, first = divmod(start, batch_count(documents, tokens_per_batch))
    while True:
        generator = np.random.default_rng([seed, number])
        order: Integers = generator.permutation(len(documents))
        if weights is not None:
            order = _systematic_sample(weights, generator)[order]
        epoch = Epoch(documents, order, tokens_per_batch, device)
        for index in range(first, len(epoch)):
            yield epoch[index]
        number, first = number + 1, 0


def _systematic_sample(weights: Weights, generator: np.random.Generator) -> Integers:
    """Draw as many indices as weights. Each gets its expected count, rounded up or down."""
    order = generator.permutation(len(weights))
    ends = np.cumsum(weights[order])
    marks = (np.arange(len(ends)) + generator.random()) * ends[-1] / len(ends)
    return order[np.searchsorted(ends[:-1], marks, side="right")]


def ordered_batches(documents: Documents, device: torch.device) -> Iterator[Batch]:
    """Yield every document once, in order, in memory that does not grow with their number."""
    documents_per_plan = 20_000
    tokens = SCORING_TOKENS if device.type == "cpu" else GPU_SCORING_TOKENS
    for start in range(0, len(documents), documents_per_plan):
        part = documents.take(np.arange(start, min(start + documents_per_plan, len(documents))))
        yield from Epoch(part, np.arange(len(part)), tokens, device)


def _even_edges(sizes: Integers, parts: int) -> Integers:
    """Cut `sizes` into `parts` runs of about equal sum, none of them empty."""
    ends = np.concatenate([[0], np.cumsum(sizes)])
    rank = np.arange(parts + 1)
    edges = np.searchsorted(ends, rank * ends[-1] // parts)
    return np.minimum(np.maximum.accumulate(edges - rank), len(sizes) - parts) + rank


def _pack(lengths: Integers, edges: Integers, per_row: int) -> tuple[Integers, Integers, Integers]:
    """Give each batch's rows and columns, and each document's first cell.

    Longest first, a document joins its batch's emptiest row.
    """
    starts, sizes = edges[:-1], np.diff(edges)
    cells = np.add.reduceat(lengths, starts)
    width = np.maximum(np.maximum.reduceat(lengths, starts), per_row * cells // sizes)
    rows = np.maximum(1, cells // width)
    longest_first = np.lexsort((-lengths, np.repeat(np.arange(len(sizes)), sizes)))
    ordered, placed, ends = lengths[longest_first].tolist(), [], []
    for (start, end), count in zip(pairwise(edges.tolist()), rows.tolist(), strict=True):
        # This heap holds each row's next free cell, and the emptiest row's is the lowest.
        free = list(range(count))
        placed += [heapq.heapreplace(free, free[0] + size * count) for size in ordered[start:end]]
        ends.append(max(free))
    first_cells = np.empty_like(lengths)
    first_cells[longest_first] = placed
    columns = np.array(ends) // rows - 1  # a row's last document needs no cell after it
    # Each new shape costs a compiled kernel and its memory, so keep five binary digits.
    grain = 2 ** np.maximum(0, np.log2(columns).astype(np.int64) - 4)
    return rows, -(-columns // grain) * grain, first_cells
