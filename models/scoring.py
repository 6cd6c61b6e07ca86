"""Per-document losses of a trained model."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from corpora.dataset import UNKNOWN, Documents
from models.batches import ordered_batches
from models.language_model import LanguageModel

Scores = dict[str, NDArray[Any]]


def score(model: LanguageModel, documents: Documents) -> Scores:
    """Each document's summed negative log-likelihood and its scored tokens, with and without
    the targets that are unknown words."""
    totals = np.zeros((4, len(documents)))
    start = 0
    for batch in ordered_batches(documents, model.device):
        losses = model.token_losses(batch).cpu().numpy()
        known = batch.host_targets != UNKNOWN
        for total, weights in zip(totals, (losses, None, losses * known, known), strict=True):
            total[start : start + batch.documents] = np.bincount(batch.host_owners, weights)
        start += batch.documents
    loss, tokens, known_loss, known_tokens = totals
    return {
        "loss": loss,
        "tokens": tokens.astype(np.int64),
        "known_loss": known_loss,
        "known_tokens": known_tokens.astype(np.int64),
    }


def mean_loss(model: LanguageModel, documents: Documents) -> float:
    """The negative log-likelihood per token: the logarithm of micro perplexity."""
    scores = score(model, documents)
    return float(scores["loss"].sum() / scores["tokens"].sum())
