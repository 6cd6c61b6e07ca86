"""Boilerplate is what many texts share word for word: a heading, a page header, a signature.

It is left out of the counts of words, and is dated by itself. Numbers in it may vary.
"""

import re

import numpy as np

from analysis.drift.texts import Texts
from corpora.dataset import Flags, Integers

_MIN_TEXTS, _RARE_SHARE, _COMMON_SHARE = 10, 0.0003, 0.01
# Ordinary sentences share openings too, so one that no mark sets off must be longer and commoner.
_MOST_TOKENS, _SHARE_WITHOUT_MARK, _WORDS_WITHOUT_MARK = 40, 0.02, 3
_MARKS = {"opening": ":;|])", "ending": ":;|[(-"}
# The same goes for a run of words in the middle of a sentence.
_SHORT_RUN, _SHORT_RUN_RATE, _LONG_RUN = 5, 1 / 2_000, 12
_ABBREVIATION = 2  # letters, after which a full stop ends no sentence
_LINE_BREAK = re.compile(r"[\r\n]+")
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


def find_boilerplate(texts: Texts) -> Flags:
    """Flag the tokens that are boilerplate."""
    values, lines = blurred_tokens(texts), _line_offsets(texts)
    flags = _addresses(texts)
    for place in _MARKS:
        flags |= _flagged(*_shared_edges(texts, values, lines, place), len(values))
    flags |= _flagged(*_shared_sentences(texts, values, lines), len(values))
    for length, among, least in (
        (_SHORT_RUN, ~texts.is_mark, _SHORT_RUN_RATE * len(values)),
        (_LONG_RUN, np.ones(len(values), bool), _COMMON_SHARE * len(texts.rows)),
    ):
        starts = _shared_runs(texts, values, among, length, max(int(least), _MIN_TEXTS))
        flags |= _flagged(starts, starts + length, len(values))
    return flags


def blurred_tokens(texts: Texts) -> Integers:
    """Return the tokens, with one number for all that are numerals."""
    numerals = ~texts.is_word & ~texts.is_mark
    return np.where(numerals, len(texts.names), texts.rows.values)


def stretches(texts: Texts, flags: Flags) -> tuple[Integers, Integers]:
    """Return where each unbroken stretch of flagged tokens starts and ends, within its text."""
    goes_on = flags[1:] & flags[:-1] & (texts.text_of[1:] == texts.text_of[:-1])
    starts = np.flatnonzero(flags & ~np.append(False, goes_on))
    return starts, np.flatnonzero(flags & ~np.append(goes_on, False)) + 1


def stretch_keys(values: Integers, starts: Integers, ends: Integers) -> Integers:
    """Number stretches of tokens, so that those with the same tokens share a number."""
    mixed = (values.astype(np.uint64) + np.uint64(1)) * _MULTIPLIER
    mixed ^= mixed >> np.uint64(29)
    running = np.append(np.uint64(0), np.cumsum(mixed * _MULTIPLIER))
    return np.unique(running[ends] - running[starts], return_inverse=True)[1]


def _flagged(starts: Integers, ends: Integers, size: int) -> Flags:
    depths = np.zeros(size + 1, dtype=np.int8)
    depths[starts] += 1  # no two stretches start, or end, at the same token
    depths[ends] -= 1
    return depths.cumsum(dtype=np.int8)[:-1] > 0


def _line_offsets(texts: Texts) -> Integers:
    """Return the token at which each line starts, and the number of tokens."""
    broken = {
        row: lines
        for row, text in enumerate(texts.originals)
        if len(lines := _LINE_BREAK.split(str(text))) > 1
    }
    if not broken:
        return texts.rows.offsets
    split = texts.tokeniser([line for lines in broken.values() for line in lines]).rows
    counts = np.array([len(lines) for lines in broken.values()])
    rows = np.repeat(list(broken), counts)
    within = split.offsets[:-1] - np.repeat(split.offsets[np.cumsum(counts) - counts], counts)
    starts = texts.rows.offsets[rows] + np.minimum(within, texts.rows.lengths[rows])
    return np.union1d(texts.rows.offsets, starts)


def _texts_sharing(texts: Texts, keys: Integers, tokens: Integers) -> Integers:
    """Count, for each of some places, the texts that have a place with the same key."""
    pairs = np.unique(keys.astype(np.int64) * len(texts.rows) + texts.text_of[tokens])
    return np.bincount(pairs // len(texts.rows))[keys]


def _addresses(texts: Texts) -> Flags:
    """Flag the parts of mail addresses, such as first.last@example.org."""
    joiners, flags = texts.are_among("._-@"), np.zeros(len(texts.text_of), dtype=bool)
    signs, last = np.flatnonzero(texts.are_among("@")), len(flags) - 1
    signs = signs[texts.are_among(".-")[np.minimum(signs + 2, last)]]
    for step in (-1, 1):
        places = signs
        while len(places := places[(places + step >= 0) & (places + step <= last)]):
            places = places[texts.text_of[places + step] == texts.text_of[places]]
            flags[places] = flags[places + step] = True
            places = places[(places + 2 * step >= 0) & (places + 2 * step <= last)] + 2 * step
            places = places[joiners[places] & ~flags[places]]
    return flags


def _shared_edges(
    texts: Texts, values: Integers, lines: Integers, place: str
) -> tuple[Integers, Integers]:
    """Return where the shared opening or ending of each line starts and ends."""
    total, lengths = len(lines) - 1, np.diff(lines)
    origins, step = (lines[:-1], 1) if place == "opening" else (lines[1:] - 1, -1)
    sets_off = texts.are_among(_MARKS[place])
    longest, kinds, words = (np.zeros(total, dtype=np.int64) for _ in range(3))
    rows = np.arange(total)  # the lines whose edge so far is shared by enough others
    for depth in range(_MOST_TOKENS):
        rows = rows[lengths[rows] > depth + 1]
        tokens = origins[rows] + step * depth
        keys = kinds[rows] * (len(texts.names) + 1) + values[tokens]
        _, kinds[rows], counts = np.unique(keys, return_inverse=True, return_counts=True)
        words[rows] += texts.is_word[tokens]
        sharing = counts[kinds[rows]]
        # What follows a column's name, such as a region's, may be rarer.
        share = _RARE_SHARE * (longest[rows] == 0)
        common = (sharing >= _MIN_TEXTS) & (sharing >= share * total)
        marked = sets_off[tokens] & (words[rows] > 0)
        if place == "ending":  # a hyphen or a colon before one last word is ordinary writing
            marked &= (words[rows] > 1) | (sharing >= _COMMON_SHARE * total)
        long = (words[rows] >= _WORDS_WITHOUT_MARK) & (sharing >= _SHARE_WITHOUT_MARK * total)
        longest[rows[common & (marked | long)]] = depth + 1
        rows = rows[common]
    starts = (origins if step > 0 else origins + 1 - longest)[longest > 0]
    return starts, starts + longest[longest > 0]


def _shared_sentences(texts: Texts, values: Integers, lines: Integers) -> tuple[Integers, Integers]:
    """Return where the sentences, lines and bracketed remarks that texts share start and end."""
    short = texts.are_among({name for name in texts.names if len(name) <= _ABBREVIATION})
    stops = texts.are_among(".") & ~np.roll(short & texts.is_word, 1)
    closing = np.flatnonzero(stops | texts.are_among("!?|)]")) + 1
    edges = np.unique(np.concatenate([lines, closing, np.flatnonzero(texts.are_among("(["))]))
    starts, ends = edges[:-1], edges[1:]
    sharing = _texts_sharing(texts, stretch_keys(values, starts, ends), starts)
    words = np.add.reduceat(texts.is_word, starts, dtype=np.int32)
    least = np.where(words > 1, _RARE_SHARE, _COMMON_SHARE) * len(texts.rows)
    is_part = ends - starts < texts.rows.lengths[texts.text_of[starts]]
    shared = (words > 0) & is_part & (sharing >= np.maximum(least, _MIN_TEXTS))
    return starts[shared], ends[shared]


def _shared_runs(texts: Texts, values: Integers, among: Flags, length: int, least: int) -> Integers:
    """Return the starts of the runs of so many tokens that have `least` uses, in enough texts."""
    count = max(len(values) - length + 1, 0)
    keys = np.zeros(count, dtype=np.uint64)
    whole = texts.text_of[:count] == texts.text_of[length - 1 :][:count]
    for step in range(length):
        keys *= _MULTIPLIER
        np.add(keys, values[step : step + count], out=keys, casting="unsafe", dtype=np.uint64)
        whole &= among[step : step + count]
    ordered = np.sort(keys[whole])
    common = np.unique(ordered[least - 1 :][ordered[least - 1 :] == ordered[: -least + 1]])
    if not len(common):
        return np.zeros(0, dtype=np.int64)
    kinds = np.minimum(np.searchsorted(common, keys), len(common) - 1)
    starts = np.flatnonzero(whole & (common[kinds] == keys))
    return starts[_texts_sharing(texts, kinds[starts], starts) >= _MIN_TEXTS]
