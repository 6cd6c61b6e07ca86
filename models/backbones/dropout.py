"""Dropout masks. Survivors are scaled by 1 / (1 - rate)."""

import torch
from torch import Tensor

from models.batching.batches import Batch


def dropout_mask(rows: int, columns: int, rate: float, like: Tensor) -> Tensor:
    """Cuts four 16-bit draws from each random word, ten times faster on a CPU than `bernoulli_`."""
    size = rows * columns
    words = torch.empty((size + 3) // 4, dtype=torch.int64, device=like.device)
    draws = words.random_(-(2**63), None).view(torch.int16)[:size].view(rows, columns)
    dropped = min(round(rate * 2**16), 2**16 - 1)
    return draws.ge_(dropped - 2**15).to(like.dtype).mul_(2**16 / (2**16 - dropped))


def locked_dropout(values: Tensor, batch: Batch, rate: float) -> Tensor:
    """One mask per document and feature of `values` [tokens, features], at every position."""
    if not rate:
        return values
    mask = dropout_mask(batch.documents, values.shape[1], rate, values)
    return values * mask.index_select(0, batch.owners)


def feature_dropout(values: Tensor, batch: Batch, rate: float, locked: bool) -> Tensor:
    """Locked, or with a fresh mask at every position."""
    if locked or not rate:
        return locked_dropout(values, batch, rate)
    return values * dropout_mask(len(values), values.shape[1], rate, values)


def word_dropout(values: Tensor, batch: Batch, words: int, rate: float) -> Tensor:
    """Zero every occurrence of a random share of the vocabulary's `words`."""
    if not rate:
        return values
    return values * dropout_mask(words, 1, rate, values).index_select(0, batch.words)


def weight_dropout(weight: Tensor, rate: float) -> Tensor:
    if not rate:
        return weight
    return weight * dropout_mask(weight.shape[0], weight.shape[1], rate, weight)
