"""What a model makes of each token of some documents, and the sum over each document."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from corpora.dataset import UNKNOWN, Documents
from models.batches import Batch, ordered_batches
from models.language_model import LanguageModel
from models.scoring import SEGMENT_TOKENS, Scores
from models.streams import segments


def readings(model: LanguageModel, documents: Documents) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
    """Runs of scored tokens, in order: top outputs [tokens, width], losses and targets [tokens]."""
    batches: Iterator[Batch] = (
        segments(documents, SEGMENT_TOKENS, model.device)
        if model.reads_stream
        else ordered_batches(documents, model.device)
    )
    state = None
    for batch in batches:
        with model.evaluating():
            outputs, losses, carried = model.read(batch, state)
        state = carried if model.reads_stream else None
        yield outputs, losses, batch.targets


def tally(model: LanguageModel, documents: Documents, parts: list[Tensor]) -> Scores:
    """As `scoring.score`, from runs of the scored tokens' losses."""
    losses = torch.cat(parts).cpu().numpy() if parts else np.zeros(0)
    owners, known = (
        np.repeat(np.arange(len(documents)), documents.lengths),
        documents.tokens != UNKNOWN,
    )
    if not model.reads_stream:
        owners, known = (np.delete(column, documents.offsets[:-1]) for column in (owners, known))
    return {
        "loss": np.bincount(owners, losses, len(documents)),
        "tokens": np.bincount(owners, minlength=len(documents)),
        "known_loss": np.bincount(owners, losses * known, len(documents)),
        "known_tokens": np.bincount(owners[known], minlength=len(documents)),
    }
