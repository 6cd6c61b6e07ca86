"""DWE's word vectors: a Gaussian for each word and timestep, tied together by diffusion.

A mean is stored as a vector that all timesteps share plus an offset. The posterior and the
objective are the paper's, but a word's timesteps learn from each other's text at once instead of
waiting for the prior to pass it along.
"""

import numpy as np
import torch
from torch import Tensor, nn

from corpora.dataset import Dataset, Documents
from models.batching.batches import Batch
from models.conditioning import Conditioned, Conditioning, Filtering
from models.gaussian import kl_divergence, sample
from models.hardware import upload
from models.links import Links, kl_scales
from models.optimisers.adam import Group
from models.recipe import Recipe


def diffuse(mean: Tensor, log_variance: Tensor, diffusion: float) -> tuple[Tensor, Tensor]:
    """The next timestep's prior: this posterior, widened, times a standard normal."""
    spread = log_variance.exp() + diffusion
    shrink = (spread + 1).reciprocal()
    return mean * shrink, (spread * shrink).log()


def _rows(table: Tensor, rows: Tensor) -> Tensor:
    """Rows of `table`, whose gradient names only those rows."""
    return nn.functional.embedding(rows, table, sparse=True)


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
        return [Group([self.shared]), Group([self.offsets, self.log_variances], self.offset_rate)]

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

    def _means(self, batch: Batch) -> Tensor:
        """Each token's mean at its timestep, or at the last known one."""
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
    def _next_prior(self) -> Tensor:
        if len(self.later):
            mean, log_variance = self.later[-1]
        else:
            last = slice(self.train_timesteps - 1, None, self.train_timesteps)
            mean, log_variance = self.shared + self.offsets[last], self.log_variances[last]
        return torch.stack(diffuse(mean, log_variance, self.diffusion))  # [2, words, units]

    def next_posterior(self, documents: Documents, tokens_per_step: int) -> Conditioning:
        scales = self.kl_weight * kl_scales(documents, 1, len(self.shared), tokens_per_step)[:, 0]
        return NextWords(self._next_prior(), upload(scales, self.shared.device))

    def append(self, posterior: Conditioning | None) -> None:
        if isinstance(posterior, NextWords):
            fitted = torch.stack([posterior.means, posterior.log_variances]).detach()
        else:
            fitted = self._next_prior()
        self.later = torch.cat([self.later, fitted[None]])


class NextWords(Conditioning):
    """The posteriors of one new timestep. Words that it lacks stay at their prior."""

    def __init__(self, prior: Tensor, scales: Tensor) -> None:
        super().__init__()
        self.means, self.log_variances = (nn.Parameter(part.clone()) for part in prior)
        self.prior, self.scales = prior, scales

    def forward(self, batch: Batch, embedding: Tensor) -> Conditioned:
        distinct = np.unique(batch.host_words, return_inverse=True)
        words, word_of_token = (upload(part, batch.device) for part in distinct)
        means, log_variances = _rows(self.means, words), _rows(self.log_variances, words)
        kl = kl_divergence(means, log_variances, *self.prior.index_select(1, words))
        vectors = sample(means, log_variances).index_select(0, word_of_token)
        return Conditioned(vectors, None, kl.sum(1) @ self.scales[words])
