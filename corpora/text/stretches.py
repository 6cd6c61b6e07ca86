"""These tools find the stretches of words that texts have in common, by hashing and sorting."""

from collections.abc import Iterable
from functools import cache

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from corpora.dataset import BLOCK, Flags, Integers
from corpora.fingerprint import Hashes, scramble
from corpora.ragged import Ragged

_BASE = 0x9E3779B97F4A7C15  # any odd number has an inverse modulo 2 ** 64


@cache
def _powers(base: int, count: int) -> Hashes:
    return np.full(count, base, dtype=np.uint64).cumprod()


class Stretches:
    """This hashes any stretch of some words in constant time, alike wherever it stands.

    A hash is a polynomial in the words' own hashes, modulo 2 ** 64.
    """

    def __init__(self, word_hashes: Hashes) -> None:
        size = len(word_hashes)
        count = 2 ** size.bit_length()  # so that few tables of powers are kept
        self._inverses = _powers(pow(_BASE, -1, 2**64), count)
        self._sums = np.zeros(size + 1, dtype=np.uint64)
        np.cumsum(word_hashes * _powers(_BASE, count)[:size], out=self._sums[1:])

    def between(self, starts: Integers | slice, ends: Integers | slice) -> Hashes:
        return (self._sums[ends] - self._sums[starts]) * self._inverses[starts]

    def shingles(self, rows: Ragged, width: int, shares: ArrayLike) -> tuple[Hashes, Integers]:
        """Return the hashes of a share of each row's stretches of one width, and the row of each.

        The hash decides which stretches are kept, so two copies keep the same ones.
        """
        size = max(len(rows.values) - width + 1, 0)
        hashes = self.between(slice(size), slice(width, None))
        limits = (np.minimum(shares, np.ones(len(rows))) * (2**32 - 1)).astype(np.uint32)
        starts = np.flatnonzero(hashes.astype(np.uint32) <= np.repeat(limits, rows.lengths)[:size])
        owners = np.repeat(np.arange(len(rows), dtype=np.int32), rows.lengths)
        starts = starts[owners[starts] == owners[starts + width - 1]]
        return hashes[starts], owners[starts]


def sorted_repeats(
    parts: Iterable[tuple[Hashes, Integers]], owners: int
) -> tuple[Integers, Integers, Integers]:
    """Find the hashes that have occurred before, in the order of their owners' numbers.

    Return each one's owner, its previous owner and its first owner. Two hashes are taken for one
    about once in 2 ** 64 / `owners` pairs.
    """
    # With the owner in a hash's low bits a plain sort does, which is ten times as fast as argsort.
    low = np.uint64(2 ** owners.bit_length() - 1)
    buffer = bytearray()
    for hashes, numbers in parts:
        buffer += ((hashes & ~low) | numbers.astype(np.uint64)).tobytes()
    keys = np.frombuffer(buffer, np.uint64)
    keys.sort()
    is_repeat = np.zeros(len(keys), dtype=bool)
    for start in range(1, len(keys), BLOCK):
        block = keys[start - 1 : start + BLOCK]
        is_repeat[start : start + BLOCK] = (block[1:] ^ block[:-1]) <= low
    repeats = np.flatnonzero(is_repeat)
    firsts = np.maximum.accumulate(np.where(is_repeat[repeats - 1], 0, repeats - 1))
    numbers = keys.astype(np.uint32).view(np.int32)
    del keys, buffer
    numbers &= np.int32(low)
    return numbers[repeats], numbers[repeats - 1], numbers[firsts]


def shared_words(texts: Ragged, widths: Integers, word_hashes: Hashes) -> Flags:
    """Flag the words that lie in a stretch which both texts of a pair have.

    The second half of `texts` holds the partners of the first, and each pair has its own width.
    """
    size = len(texts.values)
    owners = np.repeat(np.arange(len(texts)), texts.lengths)
    ends = np.arange(size) + np.tile(widths, 2)[owners]
    starts = np.flatnonzero(ends <= texts.offsets[1:][owners])
    ends, (sides, pairs) = ends[starts], np.divmod(owners[starts], max(len(widths), 1))
    hashes = Stretches(word_hashes[texts.values]).between(starts, ends)
    kinds = pd.factorize(hashes + scramble(pairs.astype(np.uint64)))[0]
    occurs = np.zeros((2, len(kinds)), dtype=bool)
    occurs[sides, kinds] = True
    in_both = (occurs[0] & occurs[1])[kinds]
    opened = np.zeros(size + 1, dtype=np.int32)
    opened[starts[in_both]] += 1
    opened[ends[in_both]] -= 1
    return np.cumsum(opened)[:-1] > 0
