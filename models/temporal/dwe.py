"""DWE (dynamic word embeddings) reads word vectors that diffuse through time.

Each word has a Gaussian at each timestep; the output layer does not change with time. A mean is
stored as a vector that all timesteps share plus an offset. The posterior and the objective are the
paper's, but a word's timesteps learn from each other's text at once instead of waiting for the
prior to pass it along.
"""

from typing import Any, ClassVar, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from corpora.dataset import END, Dataset, Documents, Integers
from models.batching.batches import Batch, batch_count, scored_tokens
from models.conditioning import Conditioned, Conditioning, Filtering, copy_timesteps
from models.hardware import upload
from models.optimisers.base import Group
from models.recipe import POSITIVE, WEIGHT, Recipe, Scale, between
from models.spec import ModelSpec
from models.tasks.skipgram_dwe import dwe_vectors
from models.temporal.gaussian import diffuse, kl_divergence, sample

Floats = NDArray[np.float32]


class DWE(ModelSpec):
    name, title = "dwe", "DWE"
    needs_dates = True
    adaptation_rate = 0.03
    skip_gram, skip_gram_vectors = True, staticmethod(dwe_vectors)
    has_word_tables = True
    rules: ClassVar = {
        "diffusion": POSITIVE,
        "kl_weight": WEIGHT,
        "initial_variance": POSITIVE,
        "offset_rate": POSITIVE,
    }
    search_factors: ClassVar = {"offset_rate": 4}

    def recipe(self, scale: Scale, data: Dataset) -> dict[str, Any]:
        return {
            **super().recipe(scale, data),
            "input_dropout": 0.0,
            "diffusion": 0.001,
            "kl_weight": 1.0,
            # Small networks start near the variance at which diffusion settles without text.
            "initial_variance": between(0.03, 1.0, scale, data),
            "offset_rate": between(0.15, 1.0, scale, data),
        }

    def conditioning(self, recipe: Recipe, data: Dataset) -> Conditioning:
        return DiffusingWords(recipe, data)

    def conditioning_memory(self, recipe: Recipe, data: Dataset) -> int:
        table = len(data.vocabulary) * (data.train_timesteps + 1) * recipe["units"]
        # Two tables, each with two moments, a checkpoint of those three, and a best copy.
        return int(4 * 14 * table)


class DiffusingWords(Filtering):
    def __init__(self, recipe: Recipe, data: Dataset) -> None:
        words, timesteps, units = len(data.vocabulary), data.train_timesteps, recipe["units"]
        super().__init__(timesteps, torch.empty(0, 2, words, units))
        start = float(np.log(recipe["initial_variance"]))
        self.shared = nn.Parameter(torch.zeros(words, units))
        self.offsets = nn.Parameter(torch.zeros(words * timesteps, units))
        self.log_variances = nn.Parameter(torch.full((words * timesteps, units), start))
        self.diffusion, self.kl_weight = recipe["diffusion"], recipe["kl_weight"]
        self.offset_rate = recipe["offset_rate"]
        self.links = Links(kl_scales(data.train, timesteps, words, recipe["tokens_per_step"]))

    def groups(self) -> list[Group]:
        shared = Group([self.shared], word_tables=frozenset([self.shared]))
        return [shared, Group([self.offsets, self.log_variances], self.offset_rate)]

    def forward(self, batch: Batch, embedding: Tensor) -> Conditioned:
        if not self.training:
            return Conditioned(self._means(batch))
        timesteps = self.train_timesteps
        pairs, pair_of_token = np.unique(
            batch.host_words * timesteps + batch.host_timesteps, return_inverse=True
        )
        host_rows, host_weights = self.links.rows(pairs)
        plan = host_rows, host_weights, np.searchsorted(host_rows, pairs), pair_of_token
        rows, weights, row_of_pair, pair_index = (upload(part, batch.device) for part in plan)
        means = _rows(self.offsets, rows) + self.shared.index_select(0, rows // timesteps)
        log_variances = _rows(self.log_variances, rows)  # [rows, units]
        drawn = sample(
            means.index_select(0, row_of_pair), log_variances.index_select(0, row_of_pair)
        )
        # Before a word's first timestep stands a standard normal.
        follows = (rows % timesteps > 0).to(means.dtype)[:, None]
        prior = diffuse(
            means.roll(1, 0) * follows, log_variances.roll(1, 0) * follows, self.diffusion
        )
        penalty = self.kl_weight * (kl_divergence(means, log_variances, *prior).sum(1) @ weights)
        return Conditioned(drawn.index_select(0, pair_index), None, penalty)

    @torch.no_grad()
    def carry_over(self, earlier: Self) -> None:
        self.shared.copy_(earlier.shared)
        for tables in (
            (self.offsets, earlier.offsets),
            (self.log_variances, earlier.log_variances),
        ):
            copy_timesteps(
                *(t.unflatten(0, (len(self.shared), -1)).transpose(0, 1) for t in tables)
            )

    def _means(self, batch: Batch) -> Tensor:
        """Give each token's mean at its timestep, or at the last known one."""
        trained = batch.timesteps.clamp(max=self.train_timesteps - 1)
        means = (
            self.shared[batch.words] + self.offsets[batch.words * self.train_timesteps + trained]
        )
        if not len(self.later):
            return means
        since = (batch.timesteps - self.train_timesteps).clamp(max=len(self.later) - 1)
        return torch.where(
            since[:, None] < 0, means, self.later[since.clamp(min=0), 0, batch.words]
        )

    @torch.no_grad()
    def next_prior(self) -> Tensor:
        if len(self.later):
            mean, log_variance = self.later[-1]
        else:
            last = slice(self.train_timesteps - 1, None, self.train_timesteps)
            mean, log_variance = self.shared + self.offsets[last], self.log_variances[last]
        return torch.stack(diffuse(mean, log_variance, self.diffusion))  # [2, words, units]

    def next_posterior(self, documents: Documents, tokens_per_step: int) -> Conditioning:
        scales = self.kl_weight * kl_scales(documents, 1, len(self.shared), tokens_per_step)[:, 0]
        return NextWords(self.next_prior(), upload(scales, self.shared.device))


class NextWords(Conditioning):
    """This holds the posteriors of one new timestep. Words that it lacks stay at their prior."""

    def __init__(self, prior: Tensor, scales: Tensor) -> None:
        super().__init__()
        self.means, self.log_variances = (nn.Parameter(part.clone()) for part in prior)
        self.prior, self.scales = prior, scales

    @property
    def gaussian(self) -> Tensor:
        return torch.stack([self.means, self.log_variances])

    def forward(self, batch: Batch, embedding: Tensor) -> Conditioned:
        distinct = np.unique(batch.host_words, return_inverse=True)
        words, word_of_token = (upload(part, batch.device) for part in distinct)
        means, log_variances = _rows(self.means, words), _rows(self.log_variances, words)
        kl = kl_divergence(means, log_variances, *self.prior.index_select(1, words))
        vectors = sample(means, log_variances).index_select(0, word_of_token)
        return Conditioned(vectors, None, kl.sum(1) @ self.scales[words])


def _rows(table: Tensor, rows: Tensor) -> Tensor:
    """Select rows of `table`, with a sparse gradient that names only those rows."""
    return nn.functional.embedding(rows, table, sparse=True)


def kl_scales(documents: Documents, timesteps: int, words: int, tokens_per_step: int) -> Floats:
    """Give 1 / (N π) for each [word, timestep], where π is the pair's probability of being in a
    batch, so that a batch's pairs estimate the whole KL per token. An unseen pair gets zero."""
    owners = np.repeat(np.arange(len(documents)), documents.lengths)
    owners, used = np.divmod(np.unique(owners * words + documents.tokens), words)
    pairs = used * timesteps + np.minimum(documents.timesteps, timesteps - 1)[owners]
    holders = np.bincount(pairs[used != END], minlength=words * timesteps)
    probabilities = 1 - (1 - 1 / batch_count(documents, tokens_per_step)) ** holders
    scales = np.zeros(len(holders), np.float32)
    np.divide(1 / scored_tokens(documents), probabilities, out=scales, where=holders > 0)
    return scales.reshape(words, timesteps)


class Links:
    """This shares out the KL terms of each word's chain among the timesteps where it occurs.

    An occurrence answers for the terms since the word's previous one, and its last occurrence for
    the rest. The estimate stays unbiased, and a step reads a few rows of a word instead of all.
    """

    def __init__(self, scales: Floats) -> None:
        self._timesteps = scales.shape[1]
        self._pairs = np.flatnonzero(scales)  # word * timesteps + timestep
        self._scales = scales.ravel()[self._pairs]
        chain_starts = self._pairs - self._pairs % self._timesteps
        self._starts = np.maximum(chain_starts, np.append(0, self._pairs[:-1] + 1))
        is_last = np.append(np.diff(chain_starts) > 0, True)
        self._ends = np.where(is_last, chain_starts + self._timesteps, self._pairs + 1)

    def rows(self, pairs: Integers) -> tuple[Integers, Floats]:
        """Give the sorted rows that the terms of distinct training `pairs` involve, and the weight
        of each row's KL from the row before it."""
        index = np.searchsorted(self._pairs, pairs)
        starts, counts = self._starts[index], self._ends[index] - self._starts[index]
        terms = np.arange(counts.sum()) + np.repeat(starts - np.cumsum(counts) + counts, counts)
        rows = np.union1d(terms, starts[starts % self._timesteps > 0] - 1)
        weights = np.zeros(len(rows), np.float32)
        weights[np.searchsorted(rows, terms)] = np.repeat(self._scales[index], counts)
        return rows, weights
