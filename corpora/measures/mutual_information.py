"""Mutual information measures how much a word says about the word some places later."""

import numpy as np
from scipy.special import digamma

from corpora.dataset import Documents, Integers
from corpora.splits.sampling import generator

MAX_DISTANCE, DISTANCES = 1_000, 22
MAX_TOKENS = 2_000_000
Columns = dict[str, list]


def entropy(values: Integers) -> float:
    """Return Grassberger's estimate of the entropy, in nats."""
    counts = np.unique(values, return_counts=True)[1]
    return float(np.log(len(values)) - counts @ digamma(counts) / len(values))


def mutual_information(first: Integers, second: Integers) -> float:
    pairs = first.astype(np.int64) * (int(second.max()) + 1) + second
    return entropy(first) + entropy(second) - entropy(pairs)


def information_by_distance(documents: Documents, running_text: bool, seed: int) -> Columns:
    """Return the columns `distance`, `pairs`, `information` and `shuffled`.

    With many words the estimate lies far above zero even for independent ones, so the same
    estimate on shuffled text stands beside it. Except in running text, a pair lies within
    one document, and distances end where fewer than a tenth of the tokens have a partner.
    """
    tokens = documents.tokens[:MAX_TOKENS]
    ends = np.full(len(tokens), len(tokens))
    if not running_text:
        # Without end tokens, whose place in a pair follows from the documents' lengths alone.
        ends = np.minimum(
            np.repeat(documents.offsets[1:] - 1, documents.lengths)[:MAX_TOKENS], ends
        )
    room = ends - np.arange(len(tokens))  # [tokens], the first distance without a partner
    random = generator(seed, "mutual information")
    columns: Columns = {"distance": [], "pairs": [], "information": [], "shuffled": []}
    for distance in np.unique(
        np.geomspace(1, MAX_DISTANCE, DISTANCES).round().astype(int)
    ).tolist():
        places = np.flatnonzero(room > distance)
        if len(places) < len(tokens) / 10:
            break
        first, second = tokens[places], tokens[places + distance]
        columns["distance"].append(distance)
        columns["pairs"].append(len(places))
        columns["information"].append(mutual_information(first, second))
        columns["shuffled"].append(mutual_information(first, random.permutation(second)))
    return columns
