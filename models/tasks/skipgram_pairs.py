"""This module counts one timestep's co-occurrences, and gives their skip-gram likelihood."""

import math
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from corpora.dataset import END, Documents
from models.recipe import PUBLISHED_STEPS, PUBLISHED_UNITS, SMALL_UNITS, Scale

NOISE_POWER = 0.75
NOISE_SAMPLES = 48
PUBLISHED_EPOCHS = 100


def step_count(scale: Scale, small: float, published: int) -> int:
    """Choose a number of steps: `small` an epoch at 32 units, `published` at the paper's scale."""
    by_steps = scale.steps and PUBLISHED_EPOCHS * scale.steps / PUBLISHED_STEPS
    epochs = min(limit for limit in (scale.epochs, by_steps) if limit)
    power = math.log(published / PUBLISHED_EPOCHS / small, PUBLISHED_UNITS / SMALL_UNITS)
    per_epoch = small * (scale.units / SMALL_UNITS) ** power
    return max(2, round(min(published, epochs * per_epoch)))


class Pairs:
    """This holds the positive counts n+ of Bamler and Mandt, for words that have a neighbour.

    `window[k]` is the weight of two words that stand k + 1 apart in one document. Each pair counts
    in both directions, so n+ is symmetric.
    """

    def __init__(self, documents: Documents, window: Sequence[float], device: torch.device) -> None:
        tokens = documents.tokens.astype(np.int64)
        owner = np.repeat(np.arange(len(documents)), documents.lengths)
        base = int(tokens.max(initial=END)) + 1
        keys, weights = [], []
        for distance, weight in enumerate(window, 1):
            inside = (owner[distance:] == owner[:-distance]) & (tokens[distance:] != END)
            left, right = tokens[:-distance][inside], tokens[distance:][inside]
            keys += [left * base + right, right * base + left]
            weights.append(np.full(2 * len(left), weight))
        distinct, position = np.unique(np.concatenate(keys), return_inverse=True)
        counts = np.bincount(position, np.concatenate(weights), len(distinct))
        words, rows = np.unique(distinct // base, return_inverse=True)
        columns = np.searchsorted(words, distinct % base)
        frequency = np.bincount(rows, counts) / counts.sum()
        noise = frequency**NOISE_POWER / (frequency**NOISE_POWER).sum()

        def tensor(values: np.ndarray, dtype: torch.dtype = torch.int64) -> Tensor:
            return torch.as_tensor(values, dtype=dtype, device=device)

        self.total = float(counts.sum())
        self.words = tensor(words)  # [words], ids in the vocabulary
        self.frequency = tensor(frequency, torch.float32)  # [words], P
        self.noise = tensor(noise, torch.float32)  # [words], P'
        self.mirror = tensor(np.argsort(columns, kind="stable"))  # [pairs], where (j, i) is
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sparse CSR tensor support is in beta")
            self.counts = torch.sparse_csr_tensor(  # [words, words]
                tensor(np.searchsorted(rows, np.arange(len(words) + 1))),
                tensor(columns),
                tensor(counts, torch.float32),
                (len(words), len(words)),
                check_invariants=False,
            )

    def log_likelihood(self, targets: Tensor, contexts: Tensor, negatives: float) -> Tensor:
        """Estimate, without bias in value or gradient, the sum over all word pairs (i, j) of

            n+_ij log sigmoid(u_i . c_j) + negatives * total * P_i P'_j log sigmoid(-u_i . c_j).

        `targets` are u and `contexts` are c, both [words, width]. The first term is exact.
        """
        observed = self.counts.values() @ F.logsigmoid(_PairDots.apply(targets, contexts, self))
        # Each side meets its own sample of the other, so that rare words are pushed at every step.
        for_targets = _noise_term(targets, self.frequency, contexts, self.noise)
        for_contexts = _noise_term(contexts, self.noise, targets, self.frequency)
        unobserved = for_targets + (for_contexts - for_contexts.detach())
        return observed + negatives * self.total * unobserved


def _noise_term(vectors: Tensor, weights: Tensor, others: Tensor, probabilities: Tensor) -> Tensor:
    # Evenly spaced quantiles with one random offset: unbiased, and steadier than free draws.
    offset = torch.rand(1, device=others.device)
    quantiles = (torch.arange(NOISE_SAMPLES, device=others.device) + offset) / NOISE_SAMPLES
    drawn = torch.searchsorted(probabilities.cumsum(0)[:-1], quantiles)
    return (weights @ F.logsigmoid(vectors @ -others.detach()[drawn].T)).mean()


class _PairDots(torch.autograd.Function):
    """This is `(targets[i] * contexts[j]).sum(1)` over observed pairs, without gathering rows."""

    @staticmethod
    def forward(ctx: Any, targets: Tensor, contexts: Tensor, pairs: Pairs) -> Tensor:
        ctx.save_for_backward(targets, contexts)
        ctx.pairs = pairs
        return torch.sparse.sampled_addmm(pairs.counts, targets, contexts.T, beta=0).values()

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor, None]:
        targets, contexts = ctx.saved_tensors
        columns, starts = ctx.pairs.counts.col_indices(), ctx.pairs.counts.crow_indices()[:-1]

        def gather(vectors: Tensor, weights: Tensor) -> Tensor:
            return F.embedding_bag(
                columns, vectors.detach(), starts, mode="sum", per_sample_weights=weights
            )

        return gather(contexts, gradient), gather(targets, gradient[ctx.pairs.mirror]), None
