"""Running text is lines joined end to end. It is read in windows, with the state carried over."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import torch

from corpora.dataset import END, Dataset, Documents, Integers
from models.batching.batches import Batch

DEFAULT_WINDOW = 35
# AWD-LSTM's windows: mostly about 70 tokens, sometimes about half that, and never below 5.
HALVED_SHARE, SPREAD, SHORTEST = 0.05, 5 / 70, 5 / 70


def is_running_text(data: Dataset) -> bool:
    return data.setting == "static"


def tokens_after_end(documents: Documents) -> Integers:
    """Put one `END` before the tokens, so that the first is predicted too."""
    return np.concatenate([[END], documents.tokens])


def window(words: Integers, targets: Integers, device: torch.device) -> Batch:
    """Make a batch of `words` and their `targets`, both [rows, columns]."""
    return Batch.from_rows(words, np.zeros(len(words), np.int64), device, targets)


def segments(documents: Documents, length: int, device: torch.device) -> Iterator[Batch]:
    """Yield the text in order, as one row. The targets, joined, are `documents.tokens`."""
    text = tokens_after_end(documents)[None]
    for start in range(0, len(documents.tokens), length):
        part = text[:, start : start + length + 1]
        yield window(part[:, :-1], part[:, 1:], device)


def window_count(documents: Documents, tokens_per_step: int) -> int:
    return -(-len(documents.tokens) // tokens_per_step)


class Windows:
    """This cuts the training text into parallel rows. An epoch has the same number of steps
    whatever the window's length, which sets only the number of rows."""

    def __init__(self, documents: Documents, recipe: Mapping[str, Any]) -> None:
        text, tokens = tokens_after_end(documents), len(documents.tokens)
        self._count = window_count(documents, recipe["tokens_per_step"])
        wanted = round(recipe["tokens_per_step"] / recipe.get("window", DEFAULT_WINDOW))
        rows = max(1, min(wanted, tokens // self._count))
        self._columns = tokens // rows
        self._words = text[: rows * self._columns].reshape(rows, -1)
        self._targets = text[1 : rows * self._columns + 1].reshape(rows, -1)
        self._varies = recipe.get("variable_windows", False)

    def weight(self, batch: Batch) -> float:
        """Give the factor on the learning rate by which a short window's tokens count no more."""
        return batch.columns * self._count / self._columns if self._varies else 1.0

    def batches(self, seed: int, device: torch.device, start: int = 0) -> Iterator[Batch]:
        """Yield epochs without end, from window number `start`."""
        epoch, first = divmod(start, self._count)
        while True:
            edges = self._edges(np.random.default_rng([seed, epoch]))
            for index in range(first, self._count):
                span = slice(edges[index], edges[index + 1])
                yield window(self._words[:, span], self._targets[:, span], device)
            epoch, first = epoch + 1, 0

    def _edges(self, random: np.random.Generator) -> Integers:
        """Draw the windows' lengths, and stretch them to fill the epoch exactly."""
        lengths = np.ones(self._count)
        if self._varies:
            lengths[random.random(self._count) < HALVED_SHARE] = 0.5
            lengths = np.maximum(SHORTEST, random.normal(lengths, SPREAD))
        ends = np.concatenate([[0], np.cumsum(lengths)])
        spare = np.rint(ends / ends[-1] * (self._columns - self._count)).astype(np.int64)
        return spare + np.arange(self._count + 1)
