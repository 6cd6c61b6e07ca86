"""This module computes the figures that describe a dataset."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from corpora.dataset import END, SPLITS, UNKNOWN, Dataset, Documents, Integers, count_values
from corpora.fingerprint import Hashes, dataset_fingerprint
from corpora.ragged import Ragged
from corpora.splits.assignment import RUNNING_TEXT


def summarise(data: Dataset, hashes: Sequence[Hashes]) -> dict[str, Any]:
    """Describe a dataset. `hashes` identify each split's texts, with their unknown words intact."""
    splits = {name: getattr(data, name) for name in SPLITS}
    train, held_out = np.sort(hashes[0]), hashes[1:]
    counts = {name: _by_timestep(data, part) for name, part in splits.items()}
    return {
        "train_timesteps": data.train_timesteps,
        "vocabulary": len(data.vocabulary),
        "documents": {name: len(part) for name, part in splits.items()},
        "tokens": {name: len(part.tokens) for name, part in splits.items()},
        "repeated": {
            name: _repeated(part, train) for name, part in zip(SPLITS[1:], held_out, strict=True)
        },
        "unknown_rate": _unknown_rates(counts),
        "unknown_share": {
            name: float(n[0].sum() / max(n[1].sum(), 1)) for name, n in counts.items()
        },
        "unigram_perplexity": _unigram_perplexity(data),
        "labels": list(data.label_names),
        "fingerprint": dataset_fingerprint(data),
    }


def _repeated(hashes: Hashes, train: Hashes) -> int:
    """Count the hashes that are among the sorted ones of training."""
    ordered = np.sort(hashes)
    return int((train.take(np.searchsorted(train, ordered), mode="clip") == ordered).sum())


def _given(data: Dataset, documents: Documents) -> Integers:
    """Return the tokens that are not scored: each document's first, except in running text."""
    return documents.tokens[documents.offsets[: 0 if data.setting == RUNNING_TEXT else -1]]


def _by_timestep(data: Dataset, documents: Documents) -> Integers:
    """Count the unknown and then all scored tokens of each timestep, as [2, timesteps]."""
    counts = np.zeros((2, data.timesteps), dtype=np.int64)
    given = int(data.setting != RUNNING_TEXT)
    for place, rows in Ragged(documents.tokens, documents.offsets).blocks():
        before = np.append(0, np.cumsum(rows.values == UNKNOWN))
        unknown = before[rows.offsets[1:]] - before[rows.offsets[:-1] + given]
        np.add.at(counts[0], documents.timesteps[place], unknown)
        np.add.at(
            counts[1], documents.timesteps[place], rows.lengths - given - (not data.scores_ends)
        )
    return counts


def _unknown_rates(counts: Mapping[str, Integers]) -> list[float | None]:
    held_out = counts["valid"] + counts["test"]
    unknown, totals = np.where(held_out[1] > 0, held_out, counts["train"]).tolist()
    return [n / total if total else None for n, total in zip(unknown, totals, strict=True)]


def _target_counts(data: Dataset, documents: Documents) -> Integers:
    size = len(data.vocabulary)
    counts = count_values(documents.tokens, size) - count_values(_given(data, documents), size)
    if not data.scores_ends:
        counts[END] = 0
    return counts


def _unigram_perplexity(data: Dataset) -> float:
    counts = _target_counts(data, data.train) + 1
    losses = -np.log(counts / counts.sum())
    if (word_ends := data.word_ends) is None:
        return float(np.exp(np.average(losses, weights=_target_counts(data, data.test))))
    scored, counted = data.test.by_word(word_ends)
    return float(np.exp(losses[data.test.tokens[scored]].sum() / counted.sum()))
