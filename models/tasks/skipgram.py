"""DT's and DWE's classification features, from the skip-gram models of their own papers."""

import math
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor, nn

from corpora.dataset import END, Dataset, Documents
from corpora.errors import InputError
from models.hardware import seeded
from models.recipe import PUBLISHED_STEPS, PUBLISHED_UNITS, Scale
from models.tasks.skipgram_dt import SkipGramDiffTime
from models.tasks.skipgram_dwe import PUBLISHED_STEPS as PUBLISHED_FILTER_STEPS
from models.tasks.skipgram_dwe import SkipGramFilter

PUBLISHED_EPOCHS, SMALL_UNITS = 100, 32
# About the training text of the paper's smallest corpus. On much less, DWE's prior holds all but
# the commonest words at zero, so a smaller corpus is counted as if it were this large.
LEAST_TOKENS = 500_000


def skip_gram_features(
    name: str, data: Dataset, scale: Scale, seed: int, device: torch.device, filtering: bool
) -> tuple[Tensor, Tensor]:
    """Mean target vectors [documents, units] of the training and of the held-out documents.

    The future keeps the last training timestep's vectors, unless `filtering` (DWE-F): then each
    future timestep is described by the vectors of the one before, and only afterwards learnt from.
    """
    if name != "dwe" and (name != "dt" or filtering):
        raise InputError(f"{name}{'-f' * filtering} has no skip-gram model; dt, dwe and dwe-f do.")
    held_out = data.valid.followed_by(data.test)
    documents = data.train.followed_by(held_out)
    last = data.train_timesteps - 1
    source = np.minimum(documents.timesteps, last)  # whose vectors describe each document
    if filtering:
        source = np.maximum(source, documents.timesteps - 1)
    features = torch.empty(len(documents), scale.units)
    with seeded(device, seed):
        if name == "dt":
            tables = _dt_vectors(data, scale, device)
        else:
            tables = _dwe_vectors(data, held_out, scale, device)
        for timestep in range(source.max() + 1):
            rows = np.flatnonzero(source == timestep)
            features[rows] = _mean_vectors(documents.take(rows), next(tables).cpu())
    return features[: len(data.train)], features[len(data.train) :]


def effort(scale: Scale, small: float, published: int) -> int:
    """A number of steps: `small` an epoch at 32 units, `published` at the paper's scale."""
    by_steps = scale.steps and PUBLISHED_EPOCHS * scale.steps / PUBLISHED_STEPS
    epochs = min(limit for limit in (scale.epochs, by_steps) if limit)
    power = math.log(published / PUBLISHED_EPOCHS / small, PUBLISHED_UNITS / SMALL_UNITS)
    per_epoch = small * (scale.units / SMALL_UNITS) ** power
    return max(2, round(min(published, epochs * per_epoch)))


def _dt_vectors(data: Dataset, scale: Scale, device: torch.device) -> Iterator[Tensor]:
    model = SkipGramDiffTime(len(data.vocabulary), scale.units, data.train_timesteps).to(device)
    model.fit(data.train, effort(scale, 50, PUBLISHED_STEPS))
    words = torch.arange(len(data.vocabulary), device=device)
    for timestep in range(data.train_timesteps):
        yield model(words, timestep)[0].detach()


def _dwe_vectors(
    data: Dataset, held_out: Documents, scale: Scale, device: torch.device
) -> Iterator[Tensor]:
    steps = effort(scale, 2.3, PUBLISHED_FILTER_STEPS)
    weight = max(1.0, LEAST_TOKENS / len(data.train.tokens))
    model = SkipGramFilter(len(data.vocabulary), scale.units, steps, weight, device)
    for timestep in range(data.timesteps):
        documents = data.train if timestep < data.train_timesteps else held_out
        model.observe(documents.take(documents.timesteps == timestep))
        yield model.mean[0]


def _mean_vectors(documents: Documents, table: Tensor) -> Tensor:
    tokens, starts = torch.tensor(documents.tokens).long(), torch.tensor(documents.offsets[:-1])
    return nn.functional.embedding_bag(tokens, table, starts.long(), padding_idx=END)
