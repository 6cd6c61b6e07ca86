"""This module finds the texts that repeat one another, exactly or nearly.

1. A text is reduced to its wording: its words, without case, punctuation, links, handles and
   hashtags. Texts of one wording are copies.
2. Sorting hashes pairs each wording with a few others that share a stretch of its words. No step
   compares all pairs, so the time grows in proportion to the text.
3. Each pair is judged by what its texts share against what they do not. Rare words count most, so
   that a stock heading or footer does not make copies of texts that differ.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from corpora.dataset import Flags, Integers, count_values, row_blocks
from corpora.fingerprint import Hashes, name_hashes
from corpora.ragged import Ragged, Strings
from corpora.text.stretches import Stretches, shared_words, sorted_repeats

Floats = NDArray[np.float64]

# The reasons under which they are dropped
COPIES, PASSAGES = "copy of another text", "copy of a passage of another text"

# Pairing
SHINGLE = 4  # words in a stretch that pairs two texts
SHINGLES_KEPT = 32  # about this many of a long text's
FEWEST_VOTES = 0.2  # of the kept shingles must lead to the same other text
LONGEST_RATIO = 4  # of the lengths of a pair
SHORT = 16  # words, up to which a text is also paired without its prefix or ending

# Judging. A word's bits are its surprisal in the corpus less `FREE_BITS`, so that the commonest
# words count for nothing. The shared bits must single one text out from all, with a margin.
FREE_BITS = 4
MARGIN = 10  # bits
BITS_PER_DOUBLING, MOST_PARTNERS = 3, 16  # by which a much repeated text's margin is smaller
SET_OFF_MARGIN = -4  # where punctuation marks the difference as an addition
# What each bit that is not shared costs, if one text only adds to the other, or both differ.
ADDED_COST, CHANGED_COST = 0.5, 2.5
# So many words cost nothing, in a text that has the given number of words for each.
FEW_WORDS, WORDS_PER_ADDED, WORDS_PER_CHANGED = 3, 3, 6

# Passages of long texts
PASSAGE_SHINGLE, PASSAGE_SHINGLES_KEPT, FEWEST_PASSAGE_SHINGLES = 12, 0.5, 8
REPEATED_OF_PART, REPEATED_OF_WHOLE = 0.5, 0.95  # shares of a document's shingles

_LINK_OR_HANDLE = r"^(<url>$|https?://|www\.|@.)"  # pretokenised text leaves them whole
_BREAKS = list('-:|/()[]#~•·*"!?')  # these set a prefix or an ending off
_BEFORE_HANDLE = ["rt", "via", "cc", "by", "from"]


@dataclass(frozen=True)
class _Wordings:
    """These are texts reduced to the words that tell them apart."""

    rows: Ragged
    word_hashes: Hashes  # [distinct words]
    prefixes: Integers  # [texts], the number of words before the first break, or 0
    endings: Integers  # [texts], the number of words after the last break, or 0

    def take(self, rows: Integers) -> Self:
        taken = self.rows.take(rows)
        return type(self)(taken, self.word_hashes, self.prefixes[rows], self.endings[rows])

    def blocks(self) -> Iterator[tuple[slice, Ragged, Stretches]]:
        for place, rows in self.rows.blocks():
            yield place, rows, Stretches(self.word_hashes[rows.values])


def find_originals(words: Strings, exact: Hashes, untested: int) -> Integers:
    """Give each text the index of the first of its copies, which may be its own.

    `exact` are the texts' `row_hashes`. The first `untested` texts are judged without a look at
    the others, so that test text never decides what is trained on.
    """
    wordings = _wordings(words)
    hashes = exact.copy()  # which stand for a text of nothing but marks, links and handles
    for place, rows, stretches in wordings.blocks():
        whole = stretches.between(rows.offsets[:-1], rows.offsets[1:])
        hashes[place] = np.where(rows.lengths > 0, whole, exact[place])
    kinds = pd.factorize(hashes)[0]
    firsts = np.flatnonzero(np.diff(np.maximum.accumulate(kinds), prepend=-1))
    if len(firsts) < len(kinds):
        wordings = wordings.take(firsts)
    return firsts[_near_originals(wordings, int(np.searchsorted(firsts, untested)))][kinds]


def _wordings(words: Strings) -> _Wordings:
    names = pc.utf8_lower(pa.array(words.names, pa.large_string()))

    def matching(pattern: str) -> Flags:
        return pc.match_substring_regex(names, pattern).to_numpy(zero_copy_only=False)

    def among(chosen: Sequence[str]) -> Flags:
        return pc.is_in(names, pa.array(chosen, names.type)).to_numpy(zero_copy_only=False)

    is_link = matching(_LINK_OR_HANDLE)
    is_word, is_break = matching(r"[\pL\pN]") & ~is_link, among(_BREAKS) | is_link
    signs = among(["@"]), among(["#"]), among(["_"]), among(_BEFORE_HANDLE)
    prefixes, endings = np.zeros((2, len(words.rows)), dtype=np.int32)

    def reduced() -> Iterator[Ragged]:
        for place, rows in words.rows.blocks():
            kept, breaks = is_word[rows.values], is_break[rows.values]
            handles = _handles(rows, *signs)
            kept[handles], breaks[handles] = False, True
            before = np.append(0, np.cumsum(kept))  # [tokens + 1], the kept words before each
            wording = Ragged(rows.values[kept], before[rows.offsets])
            prefixes[place], endings[place] = _outer_parts(wording.offsets, before[:-1][breaks])
            yield wording

    bare = pc.utf8_trim(names, ".,;:!?\"'()[]")  # pretokenised words may keep their punctuation
    word_hashes = pd.util.hash_array(bare.to_numpy(zero_copy_only=False), categorize=False)
    return _Wordings(Ragged.joined(reduced()), word_hashes, prefixes, endings)


def _handles(
    rows: Ragged, is_at: Flags, is_hash: Flags, is_joint: Flags, is_lead: Flags
) -> Integers:
    """Return the places of the tokens of each handle, such as `via @ ada _ vell`, and hashtag."""
    is_sign = is_at | is_hash
    places = np.flatnonzero(is_sign[rows.values])
    owners = np.searchsorted(rows.offsets, places, side="right") - 1
    # Among a text's first few words, a hashtag is what the text is about.
    wanted = is_at[rows.values[places]] | (places - rows.offsets[owners] >= SHINGLE)
    places, owners = places[wanted], owners[wanted]
    leads = places[places > rows.offsets[owners]] - 1
    found = [places, leads[is_lead[rows.values[leads]]]]
    ends = rows.offsets[owners + 1]
    for _ in range(7):  # tokens after the sign, at most
        inside = places + 1 < ends
        places, ends = places[inside] + 1, ends[inside]
        last = rows.values[places - 1]
        goes_on = is_sign[last] | is_joint[last] | is_joint[rows.values[places]]
        places, ends = places[goes_on], ends[goes_on]
        found.append(places)
    return np.concatenate(found)


def _outer_parts(offsets: Integers, cuts: Integers) -> tuple[Integers, Integers]:
    """Count each row's words before its first cut and after its last. `cuts` are sorted places."""
    prefixes, endings = np.zeros((2, len(offsets) - 1), dtype=np.int32)
    owners = np.searchsorted(offsets, cuts, side="right") - 1
    is_inner = cuts > offsets[owners]
    cuts, owners = cuts[is_inner], owners[is_inner]
    is_first, is_last = np.diff(owners, prepend=-1) != 0, np.diff(owners, append=-1) != 0
    prefixes[owners[is_first]] = (cuts - offsets[owners])[is_first]
    endings[owners[is_last]] = (offsets[owners + 1] - cuts)[is_last]
    return prefixes, endings


def _near_originals(wordings: _Wordings, untested: int) -> Integers:
    """Do as `find_originals` does, for wordings that all differ."""
    lengths = wordings.rows.lengths
    # Reposts resemble their original more than one another, and it is the shortest of them. So the
    # shortest text that has a stretch is paired with all the others.
    is_tested = np.arange(len(lengths)) >= untested
    keys = np.minimum(lengths, 2**15 - 1).astype(np.uint16) + is_tested * np.uint16(2**15)
    order = np.argsort(keys, kind="stable")
    by_shingles, by_core = _pairs_by_shingles(wordings, order), _pairs_by_core(wordings, order)
    originals = np.arange(len(lengths))
    linked: Integers = originals.copy()  # in which test text may link two earlier families
    for start, stop in ((0, untested), (untested, len(lengths))):
        known = wordings.rows.values[: wordings.rows.offsets[stop]]
        counts = count_values(known, len(wordings.word_hashes))
        bits = np.maximum(np.log2((len(known) + 1) / (counts + 1)) - FREE_BITS, 0)
        rounds = _rounds(*(_ending_within(pairs, start, stop) for pairs in (by_shingles, by_core)))
        for pairs, margins in rounds:
            is_open = linked[pairs[0]] != linked[pairs[1]]
            pairs, needed = pairs[:, is_open], np.log2(stop + 1) + margins[is_open]
            blocks = row_blocks(np.append(0, np.cumsum(lengths[pairs].sum(axis=0))))
            evidence = np.concatenate([_evidence(wordings, pairs[:, b], bits) for b in blocks])
            linked = _first_linked(linked[pairs[:, evidence >= needed]], len(linked))[linked]
        originals[start:stop] = linked[start:stop]
    return originals[originals]


def _rounds(by_shingles: Integers, by_core: Integers) -> Iterator[tuple[Integers, Floats]]:
    """Yield the pairs with their margins. The likeliest come first, and settle most of the rest."""
    # Reposting has made a text's words look common, and the number of its partners shows it.
    partners = np.bincount(by_shingles.ravel())[by_shingles].max(axis=0)
    margins = MARGIN - BITS_PER_DOUBLING * np.log2(np.minimum(partners, MOST_PARTNERS))
    is_first = np.diff(by_shingles[0], prepend=-1) != 0  # each text with its shortest partner
    yield by_shingles[:, is_first], margins[is_first]
    yield by_core, np.full(by_core.shape[1], SET_OFF_MARGIN, dtype=float)
    yield by_shingles[:, ~is_first], margins[~is_first]


def _ending_within(pairs: Integers, start: int, stop: int) -> Integers:
    later = pairs.max(axis=0)
    return pairs[:, (later >= start) & (later < stop)]


def _pairs_by_shingles(wordings: _Wordings, order: Integers) -> Integers:
    """Pair the texts that have a good share of their shingles in common."""

    def shingles() -> Iterator[tuple[Hashes, Integers]]:
        for place, rows, stretches in wordings.blocks():
            shares = SHINGLES_KEPT / np.maximum(rows.lengths, 1)
            hashes, owners = stretches.shingles(rows, SHINGLE, shares)
            yield hashes, owners + place.start

    pairs, votes = _meetings(shingles(), order)
    shorter, longer = np.sort(wordings.rows.lengths[pairs], axis=0)
    kept = np.minimum(shorter - SHINGLE + 1, SHINGLES_KEPT * shorter / longer)
    return pairs[:, (votes >= FEWEST_VOTES * kept) & (longer <= LONGEST_RATIO * shorter)]


def _pairs_by_core(wordings: _Wordings, order: Integers) -> Integers:
    """Pair the short texts that are the same without a prefix or an ending that is set off."""

    def cores() -> Iterator[tuple[Hashes, Integers]]:
        for place, rows, stretches in wordings.blocks():
            short = np.flatnonzero(rows.lengths <= SHORT)
            starts, ends = rows.offsets[short], rows.offsets[short + 1]
            left = starts + wordings.prefixes[place][short]
            right = ends - wordings.endings[place][short]
            for first, last, is_new in (
                (starts, ends, True),
                (left, ends, left > starts),
                (starts, right, right < ends),
                (left, right, (left > starts) & (right < ends)),
            ):
                usable = is_new & (last - first >= 2)
                yield stretches.between(first[usable], last[usable]), short[usable] + place.start

    return _meetings(cores(), order)[0]


def _meetings(
    parts: Iterator[tuple[Hashes, Integers]], order: Integers
) -> tuple[Integers, Integers]:
    """Pair the owner of each hash with its first and its previous owner in some order of the texts.

    Return the distinct pairs [2, pairs], sorted in that order, and how many hashes gave each.
    """
    size, ranks = len(order), np.empty_like(order)
    ranks[order] = np.arange(size)
    own, previous, first = sorted_repeats(((hashes, ranks[rows]) for hashes, rows in parts), size)
    is_other = own != previous
    is_third = is_other & (first != previous)
    pairs = np.concatenate([own[is_other], own[is_third]], dtype=np.int64)
    pairs *= size
    pairs += np.concatenate([previous[is_other], first[is_third]])
    del own, previous, first
    distinct, votes = np.unique(pairs, return_counts=True)
    return order[np.array(np.divmod(distinct, size))], votes


def _evidence(wordings: _Wordings, pairs: Integers, bits: Floats) -> Floats:
    """Return the bits that the texts of each pair share, less the cost of their other bits."""
    texts = wordings.rows.take(pairs.ravel())
    lengths = texts.lengths.reshape(2, -1)  # [2, pairs], as are the sums below
    # The longer two texts are, the longer the stretches that they share by chance.
    longer = lengths.max(axis=0)
    widths = np.select([longer <= SHORT, longer <= 3 * SHORT], [2, 3], 6)
    is_shared = shared_words(texts, widths, wordings.word_hashes)

    def sums(values: Floats | Flags) -> Floats:
        return np.diff(np.append(0, np.cumsum(values))[texts.offsets]).reshape(2, -1)

    word_bits = bits[texts.values]
    own_words, own_bits = sums(~is_shared), sums(word_bits * ~is_shared)
    only_adds = (own_words <= 0.05 * lengths).any(axis=0)
    free_words = np.minimum(
        lengths / np.where(only_adds, WORDS_PER_ADDED, WORDS_PER_CHANGED), FEW_WORDS
    )
    costs = np.where(only_adds, ADDED_COST, CHANGED_COST) * own_bits * (own_words > free_words)
    return sums(word_bits * is_shared).min(axis=0) - costs.max(axis=0)


def _first_linked(pairs: Integers, size: int) -> Integers:
    """Give each of so many texts the first that a chain of pairs links it to."""
    linked, ends = np.unique(pairs.ravel(), return_inverse=True)
    links = coo_array((np.ones(pairs.shape[1]), ends.reshape(2, -1)), (len(linked),) * 2)
    families = connected_components(links, directed=False)[1]
    firsts = np.arange(size)
    firsts[linked] = linked[np.unique(families, return_index=True)[1]][families]
    return firsts


def repeated_passages(documents: Strings, texts: Integers) -> Flags:
    """Flag the documents that mostly repeat passages of earlier texts, as a quoted letter does.

    Long texts have been cut into these documents, and `texts` numbers the one that each is from.
    """
    word_hashes = name_hashes(documents.names)
    kept = np.zeros(len(texts), dtype=np.int64)

    def shingles() -> Iterator[tuple[Hashes, Integers]]:
        for place, rows in documents.rows.blocks():
            stretches = Stretches(word_hashes[rows.values])
            hashes, owners = stretches.shingles(rows, PASSAGE_SHINGLE, PASSAGE_SHINGLES_KEPT)
            kept[place] = np.bincount(owners, minlength=len(rows))
            yield hashes, owners + place.start

    own, _, first = sorted_repeats(shingles(), len(texts))
    repeated = np.bincount(own[texts[own] != texts[first]], minlength=len(texts))
    # A whole text is lost with its only document, so that needs more than a long footer.
    needed = np.where(np.bincount(texts)[texts] > 1, REPEATED_OF_PART, REPEATED_OF_WHOLE)
    return (kept >= FEWEST_PASSAGE_SHINGLES) & (repeated >= needed * kept)
