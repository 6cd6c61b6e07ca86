"""These functions apply dropout. What is kept is scaled by 1 / (1 - rate)."""

import torch
from torch import Tensor

from models.batching.batches import Batch


def dropout_mask(rows: int, columns: int, rate: float, like: Tensor) -> Tensor:
    """Draw a mask from 16-bit random numbers, ten times faster on a CPU than `bernoulli_`."""
    size = rows * columns
    words = torch.empty((size + 3) // 4, dtype=torch.int64, device=like.device)
    draws = words.random_(-(2**63), None).view(torch.int16)[:size].view(rows, columns)
    dropped = min(round(rate * 2**16), 2**16 - 1)
    return draws.ge_(dropped - 2**15).to(like.dtype).mul_(2**16 / (2**16 - dropped))


def feature_dropout(values: Tensor, batch: Batch, rate: float, locked: bool = True) -> Tensor:
    """Drop features of `values` [tokens, features]. A locked mask lasts for a whole document."""
    if not rate:
        return values
    mask = dropout_mask(batch.documents if locked else len(values), values.shape[1], rate, values)
    return values * (mask.index_select(0, batch.owners) if locked else mask)


def word_dropout(values: Tensor, batch: Batch, words: int, rate: float) -> Tensor:
    """Zero every occurrence of a random share of the vocabulary's `words`."""
    if not rate:
        return values
    return values * dropout_mask(words, 1, rate, values).index_select(0, batch.words)


def weight_dropout(weight: Tensor, rate: float) -> Tensor:
    if not rate:
        return weight
    return weight * dropout_mask(weight.shape[0], weight.shape[1], rate, weight)
