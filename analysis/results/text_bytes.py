"""This module counts the bytes of the scored text, from the dataset that a study stores."""

import numpy as np
import pandas as pd

from corpora.dataset import END, Dataset


def scored_bytes(data: Dataset) -> pd.Series:
    """Count the UTF-8 bytes of each held-out document's scored words, each with one space.

    The result is indexed by document. A document's first word is given, and its end has no bytes.
    """
    assert data.word_ends is not None, "an unknown word has no length"
    documents = data.valid.followed_by(data.test)
    sizes = np.array([len(piece) for piece in data.vocabulary])  # a piece has a letter for a byte
    sizes[END] = 0
    scored, _ = documents.by_word(data.word_ends)
    counts = np.add.reduceat(sizes[documents.tokens] * scored, documents.offsets[:-1])
    return pd.Series(counts, index=documents.ids)
