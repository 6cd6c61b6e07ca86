"""Byte-pair encoding gives an open vocabulary of pieces, in which every word can be spelt.

A word is its UTF-8 bytes and a closing space, so a piece shows whether it ends one, and the
probability of a word's pieces is that of the word.
"""

import json
from collections.abc import Iterable

import numpy as np
import pandas as pd
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

from corpora.dataset import END, SPECIAL_WORDS, Dataset, Documents, value_blocks
from corpora.fingerprint import row_hashes
from corpora.ragged import Ragged, Strings

# A merge is two pieces with a space between; a piece writes its own space as another letter.
Merges = tuple[str, ...]


def _tokenizer(model: models.BPE) -> Tokenizer:
    tokenizer = Tokenizer(model)
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    return tokenizer


def learn_merges(words: Strings, size: int) -> Merges:
    """Learn merges for a vocabulary of `size`, or as many as join a pair that occurs twice."""
    trainer = trainers.BpeTrainer(
        vocab_size=size - len(SPECIAL_WORDS),
        min_frequency=2,
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    tokenizer = _tokenizer(models.BPE())
    closed = [f"{name} " for name in words.names]
    text = (closed[word] for block in value_blocks(words.rows.values) for word in block.tolist())
    tokenizer.train_from_iterator(text, trainer)
    return tuple(" ".join(pair) for pair in json.loads(tokenizer.to_str())["model"]["merges"])


def merged_pairs(merges: Merges) -> list[tuple[str, str]]:
    """List the two pieces that each merge joins."""
    return [(left, right) for left, right in (merge.split(" ") for merge in merges)]


def split_words(words: Strings, merges: Merges) -> Strings:
    """Spell the same texts in pieces. Their names are all possible pieces, used or not."""
    pairs = merged_pairs(merges)
    names = sorted({*pre_tokenizers.ByteLevel.alphabet(), *map("".join, pairs)})
    tokenizer = _tokenizer(models.BPE({name: index for index, name in enumerate(names)}, pairs))
    used = zip(words.names, words.counts().tolist(), strict=True)
    of_word = Ragged.from_lists([tokenizer.encode(f"{name} ").ids if n else [] for name, n in used])
    return Strings(Ragged.joined(rows.expanded(of_word) for _, rows in words.rows.blocks()), names)


def spell(data: Dataset, tokens: Iterable[int]) -> str:
    """Return the text of some words or pieces."""
    names = [data.vocabulary[token] for token in tokens]
    return " ".join(names) if data.merges is None else decoders.ByteLevel().decode(names).strip()


def whole_words(data: Dataset, documents: Documents) -> Strings:
    """Give the words of some of a dataset's documents, without their end tokens."""
    tokens = Ragged(documents.tokens, documents.offsets).keep_values(documents.tokens != END)
    if data.word_ends is None:
        return Strings(tokens, data.vocabulary)
    ends = np.append(0, np.flatnonzero(data.word_ends[tokens.values]) + 1)
    pieces = Ragged(tokens.values, ends)
    words = pd.factorize(row_hashes(Strings(pieces, data.vocabulary)))[0]
    firsts = np.flatnonzero(np.diff(np.maximum.accumulate(words), prepend=-1))
    names = [spell(data, tokens.values[ends[first] : ends[first + 1]]) for first in firsts]
    return Strings(Ragged(words.astype(np.int32), np.searchsorted(ends, tokens.offsets)), names)
