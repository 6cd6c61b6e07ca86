"""Boilerplate is an opening or ending that many texts share, such as a column's name."""

from collections import Counter
from typing import Any

import numpy as np

from analysis.drift.terms import Texts
from corpora.dataset import Flags, Integers

_MOST_TOKENS, _MIN_TEXTS, _NAMED = 40, 10, 8
# Ordinary sentences share openings too, so one that no mark sets off must be longer and commoner.
_SHARE_WITH_MARK, _SHARE_WITHOUT, _WORDS_WITHOUT = 0.001, 0.02, 3
_MARKS = {"opening": set(":;|])"), "ending": set(":;|[(-")}


def find_boilerplate(texts: Texts) -> tuple[Flags, list[dict[str, Any]]]:
    """Flag the tokens that are boilerplate, and list the commonest openings and endings."""
    flags = np.zeros(len(texts.text_of), dtype=bool)
    listed: list[dict[str, Any]] = []
    for place in _MARKS:
        starts, ends = _longest_shared(texts, place)
        edges = np.bincount(starts, minlength=len(flags) + 1)
        flags |= (edges - np.bincount(ends, minlength=len(flags) + 1)).cumsum()[:-1] > 0
        spelled = Counter(map(texts.spell, starts.tolist(), ends.tolist()))
        listed += [{"text": text, "place": place, "count": n} for text, n in spelled.items()]
    return flags, sorted(listed, key=lambda record: record["count"], reverse=True)[:_NAMED]


def _longest_shared(texts: Texts, place: str) -> tuple[Integers, Integers]:
    """Return the token at which each text's boilerplate starts, and the one after its end."""
    total, offsets, lengths = len(texts.rows), texts.rows.offsets, texts.rows.lengths
    origins, step = (offsets[:-1], 1) if place == "opening" else (offsets[1:] - 1, -1)
    sets_off = np.array([name in _MARKS[place] for name in texts.names])
    longest, kinds, words = (np.zeros(total, dtype=np.int64) for _ in range(3))
    rows = np.arange(total)  # the texts whose edge so far is shared by enough others
    for depth in range(_MOST_TOKENS):
        rows = rows[lengths[rows] > depth + 1]  # a whole text that repeats is a duplicate
        tokens = origins[rows] + step * depth
        values = texts.rows.values[tokens]
        keys = kinds[rows] * len(texts.names) + values
        _, kinds[rows], counts = np.unique(keys, return_inverse=True, return_counts=True)
        words[rows] += texts.is_word[tokens]
        sharing = counts[kinds[rows]]
        # What follows a column's name, such as a region's, may be rarer.
        share = _SHARE_WITH_MARK * (longest[rows] == 0)
        common = (sharing >= _MIN_TEXTS) & (sharing >= share * total)
        marked = sets_off[values] & (words[rows] > 0)
        long = (words[rows] >= _WORDS_WITHOUT) & (sharing >= _SHARE_WITHOUT * total)
        longest[rows[common & (marked | long)]] = depth + 1
        rows = rows[common]
    starts = (origins if step > 0 else origins + 1 - longest)[longest > 0]
    return starts, starts + longest[longest > 0]
