"""A model with the `skip_gram` trait is classified on the skip-gram vectors of its own paper."""

import numpy as np
import torch
from torch import Tensor, nn

from corpora.dataset import END, Dataset, Documents
from corpora.errors import InputError
from models.hardware import seeded
from models.recipe import Scale
from models.registry import find_model
from models.spec import ModelSpec


def skip_gram_features(
    model: ModelSpec | str,
    data: Dataset,
    scale: Scale,
    seed: int,
    device: torch.device,
    filtering: bool,
) -> tuple[Tensor, Tensor]:
    """Return the mean vectors [documents, units] of the training and of the held-out documents.

    The future keeps the last training timestep's vectors, unless `filtering` (DWE-F): then each
    future timestep is described by the vectors of the one before, and only afterwards learnt from.
    """
    spec = find_model(model) if isinstance(model, str) else model
    if spec.skip_gram_vectors is None:
        raise InputError(f"{spec.title} has no skip-gram model.")
    documents = data.train.followed_by(data.valid.followed_by(data.test))
    last = data.train_timesteps - 1
    source = np.minimum(documents.timesteps, last)  # whose vectors describe each document
    if filtering:
        source = np.maximum(source, documents.timesteps - 1)
    features = torch.empty(len(documents), scale.units)
    with seeded(device, seed):
        tables = spec.skip_gram_vectors(data, scale, device)
        for timestep in range(source.max() + 1):
            rows = np.flatnonzero(source == timestep)
            features[rows] = _mean_vectors(documents.take(rows), next(tables).cpu())
    return features[: len(data.train)], features[len(data.train) :]


def _mean_vectors(documents: Documents, table: Tensor) -> Tensor:
    tokens, starts = torch.tensor(documents.tokens).long(), torch.tensor(documents.offsets[:-1])
    return nn.functional.embedding_bag(tokens, table, starts.long(), padding_idx=END)
