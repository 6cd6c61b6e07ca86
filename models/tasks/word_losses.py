"""This module splits a model's loss on some text among the words that the text holds."""

from collections import Counter, defaultdict
from typing import Any

import numpy as np
import torch

from corpora.dataset import END, Dataset, Documents
from corpora.text.subwords import spell
from models.scoring import Scorer, token_losses

END_OF_TEXT = "(end of text)"


def word_losses(model: Scorer, data: Dataset, documents: Documents) -> dict[str, list[Any]]:
    """Tabulate each word's `count` and summed `loss`. Together they are the documents' scores."""
    assert data.word_ends is not None, "a word is spelt from its subwords"
    losses = np.zeros(len(documents.tokens))
    predicted = np.delete(np.arange(len(losses)), documents.offsets[:-1])
    losses[predicted] = torch.cat(list(token_losses(model, documents))).cpu().numpy()
    scored, ends_word = documents.by_word(data.word_ends)
    pieces, starts = documents.tokens[scored], np.flatnonzero(np.roll(ends_word[scored], 1))
    counts: Counter[tuple[int, ...]] = Counter()
    totals: dict[tuple[int, ...], float] = defaultdict(float)
    sums = np.add.reduceat(losses[scored], starts).tolist()
    for word, loss in zip(np.split(pieces, starts[1:]), sums, strict=True):
        counts[key := tuple(word.tolist())] += 1
        totals[key] += loss
    return {
        "word": [END_OF_TEXT if key == (END,) else spell(data, key) for key in counts],
        "count": list(counts.values()),
        "loss": list(totals.values()),
    }
