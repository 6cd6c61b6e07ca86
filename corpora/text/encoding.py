"""From words to a vocabulary and its token ids."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from corpora.dataset import END, SPECIAL_WORDS, UNKNOWN, Documents, Integers
from corpora.errors import InputError
from corpora.ragged import Coded, Ragged
from corpora.text.subwords import Merges, split_words
from corpora.text.tokeniser import Tokeniser


def build_vocabulary(texts: Coded, min_count: int, size: int | None) -> tuple[str, ...]:
    """The commonest words first. Spelling breaks ties, so other text cannot affect the order."""
    counts = texts.counts()
    ranked = sorted(
        (-int(counts[i]), texts.names[i]) for i in np.flatnonzero(counts >= min_count).tolist()
    )
    return (*SPECIAL_WORDS, *(word for _, word in ranked if word not in SPECIAL_WORDS))[:size]


def token_table(words: Sequence[str], vocabulary: Sequence[str]) -> Integers:
    """The token id of each word."""
    ids = {word: index for index, word in enumerate(vocabulary)}
    return np.array([ids.get(word, UNKNOWN) for word in words], dtype=np.int32)


def with_end(tokens: Ragged) -> tuple[Integers, Integers]:
    """Tokens and offsets, with `END` after each row."""
    ended = np.insert(tokens.values, tokens.offsets[1:], END)
    return ended, tokens.offsets + np.arange(len(tokens) + 1)


def encode_texts(
    texts: Sequence[str],
    timesteps: ArrayLike,
    vocabulary: Sequence[str],
    description: Mapping[str, Any],
    merges: Merges | None = None,
) -> Documents:
    """New text, tokenised as the described corpus was: one document per text, none split."""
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
    return Documents(
        *with_end(words.rows.renumbered(token_table(words.names, vocabulary))),
        timesteps=np.broadcast_to(steps, rows.shape).copy(),
        ids=rows,
        clusters=rows,
        labels=np.zeros(0, dtype=np.int32),
        label_offsets=np.zeros(len(texts) + 1, dtype=np.int64),
    )
