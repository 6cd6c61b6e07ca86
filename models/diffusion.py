"""DWE's word vectors: a Gaussian for each word and timestep, tied together by diffusion.

A mean is stored as a vector that all timesteps share plus an offset. The posterior and the
objective are the paper's, but a word's timesteps learn from each other's text at once instead of
waiting for the prior to pass it along.
"""

import numpy as np
import torch
from torch import Tensor, nn

from corpora.dataset import END, Dataset, Documents
from models.batches import Batch, batch_count, scored_tokens
from models.conditioning import Conditioned, Conditioning, Filtering
from models.gaussian import kl_divergence, sample
from models.hardware import upload
from models.optimiser import Group
from models.recipe import Recipe


def diffuse(mean: Tensor, log_variance: Tensor, diffusion: float) -> tuple[Tensor, Tensor]:
    """The next timestep's prior: this posterior, widened, times a standard normal."""
    spread = log_variance.exp() + diffusion
    shrink = (spread + 1).reciprocal()
    return mean * shrink, (spread * shrink).log()


def kl_scales(documents: Documents, words: int, tokens_per_step: int) -> Tensor:
    """1 / (N π_w) for each word, π_w being its chance of occurring in a batch, so that the KL of
    a batch's words estimates the whole vocabulary's KL per token."""
    tokens = scored_tokens(documents)
    counts = np.bincount(documents.tokens, minlength=words)
    counts[END] = 0  # never an input
    batches = batch_count(documents, tokens_per_step)
    chances = 1 - (1 - counts / tokens) ** (tokens / batches) if batches > 1 else counts > 0
    scales = np.divide(1 / tokens, chances, out=np.zeros(words), where=counts > 0)
    return torch.tensor(scales, dtype=torch.float32)


def _rows(table: Tensor, words: Tensor) -> Tensor:
    """Rows of `table`, whose gradient names only those rows."""
    return nn.functional.embedding(words, table, sparse=True)


class DiffusingWords(Filtering):
    kl_scales: Tensor

    def __init__(self, recipe: Recipe, data: Dataset) -> None:
        words, timesteps, units = len(data.vocabulary), data.train_timesteps, recipe["units"]
        super().__init__(timesteps, torch.empty(0, 2, words, units))
        start = float(np.log(recipe["initial_variance"]))
        self.shared = nn.Parameter(torch.zeros(words, units))
        self.offsets = nn.Parameter(torch.zeros(words, timesteps * units))
        self.log_variances = nn.Parameter(torch.full((words, timesteps * units), start))
        self.diffusion, self.kl_weight = recipe["diffusion"], recipe["kl_weight"]
        self.offset_rate = recipe["offset_rate"]
        scales = self.kl_weight * kl_scales(data.train, words, recipe["tokens_per_step"])
        self.register_buffer("kl_scales", scales, persistent=False)

    def groups(self) -> list[Group]:
        return [Group([self.shared, self.log_variances]), Group([self.offsets], self.offset_rate)]

    def forward(self, batch: Batch, embedding: Tensor) -> Conditioned:
        if not self.training:
            return Conditioned(self._means(batch))
        timesteps, units = self.train_timesteps, self.shared.shape[1]
        host_words, word_of_token = np.unique(batch.host_words, return_inverse=True)
        host_pairs, pair_of_token = np.unique(
            word_of_token * timesteps + batch.host_timesteps, return_inverse=True
        )
        words, pairs = upload(host_words, batch.device), upload(host_pairs, batch.device)
        shape = (len(words), timesteps, units)
        means = _rows(self.offsets, words).view(shape) + _rows(self.shared, words)[:, None]
        log_variances = _rows(self.log_variances, words).view(shape)
        drawn = sample(
            *(part.flatten(0, 1).index_select(0, pairs) for part in (means, log_variances))
        )
        # Before the first timestep stands a standard normal.
        before = (nn.functional.pad(part[:, :-1], (0, 0, 1, 0)) for part in (means, log_variances))
        kl = kl_divergence(means, log_variances, *diffuse(*before, self.diffusion))
        penalty = kl.sum((1, 2)) @ self.kl_scales[words]
        return Conditioned(
            drawn.index_select(0, upload(pair_of_token, batch.device)), None, penalty
        )

    def _means(self, batch: Batch) -> Tensor:
        """Each token's mean at its timestep, or at the last known one."""
        trained = batch.timesteps.clamp(max=self.train_timesteps - 1)
        offsets = self.offsets.view(len(self.shared), self.train_timesteps, -1)
        means = self.shared[batch.words] + offsets[batch.words, trained]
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
            last = slice(-self.shared.shape[1], None)
            mean, log_variance = self.shared + self.offsets[:, last], self.log_variances[:, last]
        return torch.stack(diffuse(mean, log_variance, self.diffusion))  # [2, words, units]

    def next_posterior(self, documents: Documents, tokens_per_step: int) -> Conditioning:
        scales = self.kl_weight * kl_scales(documents, len(self.shared), tokens_per_step)
        return NextWords(self._next_prior(), scales.to(self.shared.device))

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
