"""This module computes the figures that describe a dataset."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from corpora.dataset import SPLITS, UNKNOWN, Dataset, Documents, Integers
from corpora.fingerprint import Hashes, dataset_fingerprint
from corpora.splits.assignment import RUNNING_TEXT


def summarise(data: Dataset, hashes: Sequence[Hashes]) -> dict[str, Any]:
    """Describe a dataset. `hashes` identify each split's texts, with their unknown words intact."""
    splits = {name: getattr(data, name) for name in SPLITS}
    train, *held_out = hashes
    return {
        "train_timesteps": data.train_timesteps,
        "vocabulary": len(data.vocabulary),
        "documents": {name: len(part) for name, part in splits.items()},
        "tokens": {name: len(part.tokens) for name, part in splits.items()},
        "repeated": {
            name: int(np.isin(part, train).sum())
            for name, part in zip(SPLITS[1:], held_out, strict=True)
        },
        "unknown_rate": _unknown_rates(data),
        "unknown_share": unknown_share(data),
        "unigram_perplexity": _unigram_perplexity(data),
        "labels": list(data.label_names),
        "fingerprint": dataset_fingerprint(data),
    }


def unknown_share(data: Dataset) -> dict[str, float]:
    """Return the share of each split's scored tokens that are outside the vocabulary."""
    targets = {name: _targets(data, getattr(data, name)) for name in SPLITS}
    return {name: float((ids == UNKNOWN).sum() / max(len(ids), 1)) for name, ids in targets.items()}


def _scored(data: Dataset, documents: Documents) -> Integers:
    """Locate the scored tokens: all of running text, or all but each document's first."""
    places = np.arange(len(documents.tokens))
    return places if data.setting == RUNNING_TEXT else np.delete(places, documents.offsets[:-1])


def _targets(data: Dataset, documents: Documents) -> Integers:
    return documents.tokens[_scored(data, documents)]


def _unknown_rates(data: Dataset) -> list[float | None]:
    rates: list[float | None] = [None] * data.timesteps
    for documents in (data.train, data.valid.followed_by(data.test)):  # held-out text prevails
        timesteps = np.repeat(documents.timesteps, documents.lengths)[_scored(data, documents)]
        totals = np.bincount(timesteps)
        unknown = np.bincount(timesteps, weights=_targets(data, documents) == UNKNOWN)
        for timestep in np.flatnonzero(totals):
            rates[timestep] = float(unknown[timestep] / totals[timestep])
    return rates


def _unigram_perplexity(data: Dataset) -> float:
    counts = np.bincount(_targets(data, data.train), minlength=len(data.vocabulary)) + 1
    losses = -np.log(counts / counts.sum())
    if (word_ends := data.word_ends) is None:
        return float(np.exp(losses[_targets(data, data.test)].mean()))
    scored, counted = data.test.by_word(word_ends)
    return float(np.exp(losses[data.test.tokens[scored]].sum() / counted.sum()))
