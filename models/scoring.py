"""These functions give a trained model's loss on each document."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from corpora.dataset import END, UNKNOWN, Documents
from models.batching.batches import GPU_SCORING_TOKENS, Batch, ordered_batches
from models.batching.running_text import segments, tokens_after_end, window
from models.estimators.ngram import Ngram
from models.language_model import LanguageModel

Scores = dict[str, NDArray[Any]]
Scorer = LanguageModel | Ngram

SEGMENT_TOKENS = 2048
ROW_TOKENS, MOST_ROWS = 4096, 32  # of running text that is read in rows side by side


def score(model: Scorer, documents: Documents) -> Scores:
    """Sum each document's negative log-likelihood and count its scored tokens, with and without the
    targets that are unknown words. A model of running text reads the documents as one text, and is
    scored on their first words too. With subwords, `tokens` counts words."""
    return sum_by_document(model, documents, token_losses(model, documents))


def token_losses(model: Scorer, documents: Documents) -> Iterator[Tensor]:
    """Yield the losses of the predicted tokens in order, some at a time."""
    if not isinstance(model, Ngram):
        yield from (losses for _, losses, _ in readings(model, documents))
    elif len(documents):
        yield torch.from_numpy(model.losses(documents))


def readings(model: LanguageModel, documents: Documents) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
    """Yield, batch by batch, the top outputs [tokens, width], losses and targets [tokens]."""
    batches: Iterator[Batch] = (
        segments(documents, SEGMENT_TOKENS, model.device)
        if model.reads_running_text
        else ordered_batches(documents, model.device)
    )
    state = None
    for batch in batches:
        with model.evaluating():
            outputs, losses, carried = model.read(batch, state)
        state = carried if model.reads_running_text else None
        yield outputs, losses, batch.targets


def sum_by_document(model: Scorer, documents: Documents, runs: Iterable[Tensor]) -> Scores:
    """Add up the losses of consecutive scored tokens into each document's scores."""
    totals, start = np.zeros((4, len(documents))), 0
    given = int(not model.reads_running_text)  # tokens at the start of each document
    ends = np.cumsum(documents.lengths - given)  # [documents], in scored tokens
    by_word = None if model.word_ends is None else documents.by_word(model.word_ends)
    for run in runs:
        losses, places = run.cpu().numpy(), start + np.arange(len(run))
        owners = np.searchsorted(ends, places, side="right")
        places += given * (owners + 1)
        known, counted = documents.tokens[places] != UNKNOWN, np.ones(len(run), dtype=bool)
        if by_word:
            losses, counted = losses * by_word[0][places], by_word[1][places]
        if not model.scores_ends:
            counted = documents.tokens[places] != END
            losses = losses * counted
        columns = losses, counted, losses * known, counted * known
        for total, weights in zip(totals, columns, strict=True):
            total[owners[0] : owners[-1] + 1] += np.bincount(owners - owners[0], weights)
        start += len(run)
    loss, tokens, known_loss, known_tokens = totals
    return {
        "loss": loss,
        "tokens": tokens.astype(np.int64),
        "known_loss": known_loss,
        "known_tokens": known_tokens.astype(np.int64),
    }


def joined(parts: list[Scores]) -> Scores:
    return {key: np.concatenate([part[key] for part in parts]) for key in parts[0]}


def loss_per_token(scores: Scores) -> float:
    """Return the mean negative log-likelihood, which is the logarithm of micro perplexity."""
    return float(scores["loss"].sum() / scores["tokens"].sum())


def mean_loss(model: Scorer, documents: Documents) -> float:
    return loss_per_token(score(model, documents))


def mean_loss_in_rows(model: LanguageModel, documents: Documents) -> float:
    """Approximate `mean_loss` on running text by reading long parts of it side by side.

    One row leaves a GPU idle. Each row starts without context, which raises the loss a little.
    """
    if (rows := min(MOST_ROWS, len(documents.tokens) // ROW_TOKENS)) < 2:
        return mean_loss(model, documents)
    text, columns = tokens_after_end(documents), len(documents.tokens) // rows
    words, targets = (text[first:][: rows * columns].reshape(rows, -1) for first in (0, 1))
    totals, state, length = [], None, GPU_SCORING_TOKENS // rows
    with model.evaluating():
        for start in range(0, columns, length):
            part = slice(start, start + length)
            _, losses, state = model.read(
                window(words[:, part], targets[:, part], model.device), state
            )
            totals.append(losses.sum())
    counted = targets.size if model.word_ends is None else model.word_ends[targets].sum()
    return float(sum(totals) / counted)
