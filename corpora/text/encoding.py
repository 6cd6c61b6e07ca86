"""Encoding turns rows of words into a vocabulary and documents of token ids."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from corpora.dataset import END, SPECIAL_WORDS, UNKNOWN, Documents, Integers, row_blocks
from corpora.errors import InputError
from corpora.ragged import Ragged, Strings
from corpora.text.subwords import Merges, split_words
from corpora.text.tokeniser import Tokeniser


def build_vocabulary(texts: Strings, min_count: int, size: int | None) -> tuple[str, ...]:
    """List the commonest words first. Spelling breaks ties, so other text cannot affect that."""
    counts = texts.counts()
    ranked = sorted(
        (-int(counts[i]), texts.names[i]) for i in np.flatnonzero(counts >= min_count).tolist()
    )
    return (*SPECIAL_WORDS, *(word for _, word in ranked if word not in SPECIAL_WORDS))[:size]


def token_table(words: Sequence[str], vocabulary: Sequence[str]) -> Integers:
    """Return the token id of each word."""
    ids = {word: index for index, word in enumerate(vocabulary)}
    return np.array([ids.get(word, UNKNOWN) for word in words], dtype=np.int32)


def ended_tokens(words: Ragged, rows: Integers, table: Integers) -> Ragged:
    """Give the token ids of some rows of words, with `END` after each row."""
    offsets = np.append(0, np.cumsum(words.lengths[rows] + 1))
    tokens = np.empty(offsets[-1], dtype=table.dtype)
    for block in row_blocks(offsets):
        part = words.take(rows[block])
        ended = np.insert(table[part.values], part.offsets[1:], END)
        tokens[offsets[block.start] : offsets[block.stop]] = ended
    return Ragged(tokens, offsets)


def as_documents(
    tokens: Ragged, labels: Ragged, timesteps: Integers, ids: Integers, clusters: Integers
) -> Documents:
    """Make a document of each row of `ended_tokens`."""
    per_document = timesteps.astype(np.int32, copy=False), ids, clusters
    return Documents(tokens.values, tokens.offsets, *per_document, labels.values, labels.offsets)


def encode_texts(
    texts: Sequence[str],
    timesteps: ArrayLike,
    vocabulary: Sequence[str],
    description: Mapping[str, Any],
    merges: Merges | None = None,
) -> Documents:
    """Tokenise new text as the described corpus was. Each text is one document, however long."""
    if isinstance(texts, str) or not all(isinstance(text, str) for text in texts):
        raise InputError("The texts must be a list of strings.")
    words = Tokeniser(**description["tokeniser"])(list(texts))
    if len(empty := np.flatnonzero(words.rows.lengths == 0)):
        raise InputError(f"Text {empty[0] + 1} of {len(texts)} has no words.")
    if merges is not None:
        words = split_words(words, merges)
    steps = np.asarray(timesteps, dtype=np.int32)
    if steps.shape not in ((), (len(texts),)):
        raise InputError(f"There are {len(texts)} texts but {steps.size} dates.")
    rows = np.arange(len(texts))
    tokens = ended_tokens(words.rows, rows, token_table(words.names, vocabulary))
    no_labels = Ragged.empty(len(texts))
    return as_documents(tokens, no_labels, np.full(rows.shape, steps), rows, rows)


def split_long(
    words: Strings, longest: int, notes: list[str]
) -> tuple[Strings, Integers, Integers]:
    """Cut long rows into near-equal chunks. Return them with each one's row and number in it."""
    lengths = words.rows.lengths
    counts = -(-lengths // longest)
    rows = np.repeat(np.arange(len(counts)), counts)
    numbers = Ragged.from_lengths(rows, counts).positions
    starts = words.rows.offsets[rows] + numbers * lengths[rows] // counts[rows]
    if split := int((counts > 1).sum()):
        notes.append(
            f"Texts of over {longest} words ({split:,}) were split into "
            f"{counts[counts > 1].sum():,} documents."
        )
    offsets = np.append(starts, len(words.rows.values))
    return Strings(Ragged(words.rows.values, offsets), words.names), rows, numbers
