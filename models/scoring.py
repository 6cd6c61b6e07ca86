"""Per-document losses of a trained model."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from corpora.dataset import UNKNOWN, Documents
from models.batches import ordered_batches
from models.language_model import LanguageModel
from models.streams import segments

Scores = dict[str, NDArray[Any]]

SEGMENT_TOKENS = 2048


def score(model: LanguageModel, documents: Documents) -> Scores:
    """Each document's summed negative log-likelihood and its scored tokens, with and without
    the targets that are unknown words. A model of running text reads the documents as one
    stream, and is scored on their first words too."""
    totals = np.zeros((4, len(documents)))
    for losses, targets, owners in (_streamed if model.reads_stream else _apart)(model, documents):
        known, span = targets != UNKNOWN, slice(owners[0], owners[-1] + 1)
        for total, weights in zip(totals, (losses, None, losses * known, known), strict=True):
            total[span] += np.bincount(owners - owners[0], weights)
    loss, tokens, known_loss, known_tokens = totals
    return {
        "loss": loss,
        "tokens": tokens.astype(np.int64),
        "known_loss": known_loss,
        "known_tokens": known_tokens.astype(np.int64),
    }


def _apart(model: LanguageModel, documents: Documents) -> Iterator[tuple[NDArray[Any], ...]]:
    """Runs of tokens: their losses, targets and documents."""
    start = 0
    for batch in ordered_batches(documents, model.device):
        yield model.token_losses(batch).cpu().numpy(), batch.host_targets, start + batch.host_owners
        start += batch.documents


def _streamed(model: LanguageModel, documents: Documents) -> Iterator[tuple[NDArray[Any], ...]]:
    start, state = 0, None
    for batch in segments(documents, SEGMENT_TOKENS, model.device):
        with model.evaluating():
            _, losses, state = model.read(batch, state)
        lines = np.searchsorted(documents.offsets, start + np.arange(len(batch)), side="right") - 1
        yield losses.cpu().numpy(), batch.host_targets, lines
        start += len(batch)


def mean_loss(model: LanguageModel, documents: Documents) -> float:
    """The negative log-likelihood per token: the logarithm of micro perplexity."""
    scores = score(model, documents)
    return float(scores["loss"].sum() / scores["tokens"].sum())
