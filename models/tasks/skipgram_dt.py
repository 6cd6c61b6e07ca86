"""DiffTime's own skip-gram model (Rosenfeld and Erk, 2018) has vectors that are smooth in time."""

from collections.abc import Iterator
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor, nn

from corpora.dataset import Dataset, Documents, Integers
from models.optimisers.adam import Adam, scheduled
from models.optimisers.base import Group
from models.recipe import PUBLISHED_STEPS, Scale
from models.tasks.skipgram_pairs import Pairs, step_count

WINDOW = (1.0, 1.0, 1.0, 1.0)
NEGATIVES = 5.0
EMBEDDING_UNITS, CODE_UNITS = 300, 100  # published; a narrower model is that wide throughout
BATCH_TOKENS = 4096
CACHED_BATCHES = 256


def dt_vectors(data: Dataset, scale: Scale, device: torch.device) -> Iterator[Tensor]:
    """Yield each timestep's target vectors. Later text teaches them nothing, so they are held."""
    model = SkipGramDiffTime(len(data.vocabulary), scale.units, data.train_timesteps).to(device)
    model.fit(data.train, step_count(scale, 50, PUBLISHED_STEPS))
    words = torch.arange(len(data.vocabulary), device=device)
    for timestep in range(data.timesteps):
        yield model(words, min(timestep, data.train_timesteps - 1))[0].detach()


class SkipGramDiffTime(nn.Module):
    """Targets and contexts share the time code a(t) and nothing else."""

    def __init__(self, words: int, width: int, timesteps: int) -> None:
        super().__init__()
        self.timesteps, code = timesteps, min(CODE_UNITS, width)
        self.clock = nn.Sequential(nn.Linear(1, code), nn.Tanh(), nn.Linear(code, code), nn.Tanh())
        self.targets, self.contexts = _Side(words, width, code), _Side(words, width, code)

    def forward(self, words: Tensor, timestep: int) -> tuple[Tensor, Tensor]:
        """Give the target and context vectors, each [words, width]."""
        time = timestep / max(1, self.timesteps - 1)
        code = self.clock(torch.full((1,), time, device=words.device))
        return self.targets(words, code), self.contexts(words, code)

    def loss(self, pairs: Pairs, timestep: int) -> Tensor:
        """Give the loss per observed pair, with its `NEGATIVES` negative samples."""
        targets, contexts = self(pairs.words, timestep)
        return -pairs.log_likelihood(targets, contexts, NEGATIVES) / pairs.total

    def fit(self, documents: Documents, steps: int) -> None:
        """Train on batches from one timestep each, drawn in proportion to their pairs."""
        documents = documents.take(documents.lengths > 2)  # a lone word has no neighbour
        if not len(documents):
            return
        batches, tables = _batches(documents), [self.targets.table, self.contexts.table]

        @lru_cache(CACHED_BATCHES)
        def pairs_of(batch: int) -> Pairs:
            return Pairs(documents.take(batches[batch]), WINDOW, tables[0].device)

        # A step of the shared layers moves every word at once, so they must move more slowly.
        shared = [value for name, value in self.named_parameters() if not name.endswith("table")]
        optimiser = Adam([Group([*tables]), Group([*shared], rate=0.02)])
        rate = 0.15 * min(1, 300 / steps) ** 0.4  # 0.02 at the paper's number of steps
        neighbours = sum(np.maximum(0, documents.lengths - 2 - k) for k in range(len(WINDOW)))
        sizes = torch.tensor([float(np.take(neighbours, rows).sum()) for rows in batches])
        for step, batch in enumerate(torch.multinomial(sizes, steps, replacement=True).tolist()):
            self.loss(pairs_of(batch), int(documents.timesteps[batches[batch][0]])).backward()
            optimiser.step(scheduled(rate, step, steps, decay_share=1))


class _Side(nn.Module):
    """This gives u(w, t) = W_4 M_w a(t) + b_4, where M_w is W_3 E[w] + b_3 as a square matrix."""

    def __init__(self, words: int, width: int, code: int) -> None:
        super().__init__()
        units = min(EMBEDDING_UNITS, width)
        self.table = nn.Parameter(0.5 * torch.randn(words, units))
        self.to_matrix, self.to_vector = nn.Linear(units, code * code), nn.Linear(code, width)

    def forward(self, words: Tensor, code: Tensor) -> Tensor:
        # With the time code applied first, no word's matrix is ever formed.
        weight = (code @ self.to_matrix.weight.view(len(code), -1)).view(len(code), -1)
        bias = code @ self.to_matrix.bias.view(len(code), -1)
        return self.to_vector(torch.addmm(bias, self.table.index_select(0, words), weight.T))


def _batches(documents: Documents) -> list[Integers]:
    """List each batch's rows. A large timestep is interleaved, so that each batch is typical."""
    batches: list[Integers] = []
    lengths = documents.lengths
    for timestep in np.unique(documents.timesteps):
        rows = np.flatnonzero(documents.timesteps == timestep)
        count = min(len(rows), -(-lengths[rows].sum() // BATCH_TOKENS))
        batches += [rows[first::count] for first in range(count)]
    return batches
