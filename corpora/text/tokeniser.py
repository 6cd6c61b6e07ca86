"""The tokeniser normalises texts and splits them into words.

`portable.py` takes the same steps with the same patterns, in another library.
"""

import html
import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from corpora.dataset import END, SPECIAL_WORDS, Integers
from corpora.packed import release_memory
from corpora.ragged import Ragged, Strings

BLOCK_BYTES = 2**23  # of text that is split at one time
# Scripts written without spaces give one word per character.
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_WORD = rf"(?:(?:[^\P{{L}}{_UNSPACED}]|\p{{N}})\p{{M}}*)+"
_REWRITES = (
    (r"\x1b\[[0-9;]*[a-z]|[\x{ad}\x{200c}-\x{200f}\x{fe0e}\x{fe0f}]", ""),
    (r"[\p{Cc}\p{Cf}]", " "),
    (r"[‘’‚‛′ʼ]", "'"),
    (r"[“”„‟«»]", '"'),
    (r"[\p{Pd}−]+", "-"),
)
ELIDED = "[cdjlmnst]|(?:jus|lors|puis|quoi)?qu|(?:d?a|[dn]e|su)ll|un|quest"  # French and Italian
VOWEL = "[aeiouyhàâéèêîìòôœùû]"
DOTTED_I = r"i\x{307}", "i"  # as Python lower-cases the Turkish İ
_RESPELLINGS = [DOTTED_I, (rf"(^| )({ELIDED})'({VOWEL})", r"\1\2' \3")]
_TOKEN = rf"\d+(?:[.,]\d+)+|{_WORD}(?:'{_WORD})*|\.\.+|\S\p{{M}}*"
LINK = "<url>"
# Brackets belong to a link only in pairs, and punctuation at its end belongs to the sentence.
_LINK_PART = r"""(?:[^\s()\[\]<>"\p{Han}\p{Hiragana}\p{Katakana}、。]|\([^\s()]*\))"""
_LINK_START = r"(?:https?|ftp)://|\bwww\.|\b(?:[a-z0-9-]+\.)+(?:com|org|net|edu|gov|co|ly)/"
_LINK = rf"(?:{_LINK_START}){_LINK_PART}*(?:[\p{{L}}\p{{N}}/=_#-]|\([^\s()]*\))"
_TAGS = (
    "a|abbr|b|blockquote|body|br|center|code|del|div|em|figure|font|h[1-6]|hr|html|i|img|li|meta"
    "|ol|p|pre|s|section|small|span|strong|sub|sup|table|tbody|td|th|thead|tr|u|ul"
)
MARKUP = (
    r"(?is)<!--.*?-->|<!doctype[^<>]*>|<head\b.*?</head>|<script\b.*?</script>|<style\b.*?</style>"
    rf"|</?(?:{_TAGS})(?:\s[^<>]*)?/?>"
)
_NUMBER, _HAS_DIGIT = r"\d+(?:[.,]\d+)*", r"\S*\d\S*"
_ENTITY = re.compile(r"&#?\w+;")


@dataclass(frozen=True)
class Tokeniser:
    """A tokeniser is called on texts and returns their words."""

    pretokenised: bool = False  # split at spaces and change nothing
    numbers_as_n: bool = False  # as the paper's authors write them
    digit_words_as_n: bool = False  # also words such as 3rd, as they do in headlines
    links: bool = False  # each web address becomes the one word LINK
    html: bool = False  # tags are no words
    one_spelling: bool = False  # İlk is ilk, and the homme of l'homme is that of un homme

    @property
    def rewrites(self) -> list[tuple[str, str]]:
        """List the patterns that are replaced before a text is split, each with its replacement."""
        return [*_REWRITES, *([(_LINK, f" {LINK} ")] if self.links else [])]

    @property
    def token(self) -> str:
        """Give the pattern of one word or mark."""
        return f"{LINK}|{_TOKEN}" if self.links else _TOKEN

    @property
    def number(self) -> str:
        """Give the pattern of the words that `numbers_as_n` replaces."""
        return _HAS_DIGIT if self.digit_words_as_n else _NUMBER

    def __call__(self, texts: Sequence[str] | pd.Series) -> Strings:
        """Number the words in order of first appearance."""
        words = _Numbering()
        rows = Ragged.joined(self._numbered(texts, words))
        release_memory()
        return Strings(rows, words.known.to_pylist())

    def _numbered(self, texts: Sequence[str] | pd.Series, words: "_Numbering") -> Iterator[Ragged]:
        # Only distinct runs between spaces are tokenised: they are far fewer than the words.
        runs, words_of_run = _Numbering(), Ragged.empty(0)
        for block in _blocks(texts):
            if self.html:
                block = pc.replace_substring_regex(block, MARKUP, " ")
            rows, distinct = _split(block)
            run_ids, new_runs = runs.add(distinct)
            found, names = self._words_of(new_runs)
            words_of_run = Ragged.joined([words_of_run, found.renumbered(words.add(names)[0])])
            for _, part in rows.blocks():
                yield part.renumbered(run_ids).expanded(words_of_run)

    def _words_of(self, runs: pa.Array) -> tuple[Ragged, pa.Array]:
        """Return each run's words, as indices into the distinct words."""
        if self.pretokenised:
            wanted = pc.not_equal(runs, SPECIAL_WORDS[END]).to_numpy(zero_copy_only=False)
            return Ragged.from_lengths(np.flatnonzero(wanted).astype(np.int32), wanted), runs
        spaced = pa.array(map(_normalise, runs.to_pylist()), pa.large_string())
        spaced = _spaced_out(_rewritten(spaced, self.rewrites), self.token)
        if self.one_spelling:
            spaced = _rewritten(spaced, _RESPELLINGS)
        words_of_run, words = _split(spaced)
        if not self.numbers_as_n:
            return words_of_run, words
        merged = pc.replace_substring_regex(words, f"^{self.number}$", "N").dictionary_encode()
        return words_of_run.renumbered(merged.indices.to_numpy()), merged.dictionary


class _Numbering:
    """This numbers strings in the order in which they are first added."""

    def __init__(self) -> None:
        self.known = pa.array([], pa.large_string())

    def add(self, distinct: pa.Array) -> tuple[Integers, pa.Array]:
        """Return the number of each of some distinct strings, and those of them that are new."""
        # The lookup goes this way round because the strings that are sought get a hash table.
        places = pc.index_in(self.known, distinct).fill_null(-1).to_numpy()
        ids = np.full(len(distinct), -1, dtype=np.int32)
        ids[places[places >= 0]] = np.flatnonzero(places >= 0)
        new = distinct.filter(ids < 0)
        ids[ids < 0] = len(self.known) + np.arange(len(new))
        self.known = pa.concat_arrays([self.known, new])
        return ids, new


def _blocks(texts: Sequence[str] | pd.Series) -> Iterator[pa.Array]:
    """Yield runs of texts that have about `BLOCK_BYTES`, and one run if there are no texts."""
    column = pa.table({"text": pa.array(texts, pa.large_string())})["text"]
    ends = np.cumsum(pc.binary_length(column).to_numpy())
    edges = np.flatnonzero(np.diff(ends // BLOCK_BYTES)) + 1
    for start, stop in pairwise([0, *edges.tolist(), len(column)]):
        yield column[start:stop].combine_chunks()


def _normalise(run: str) -> str:
    if "&" in run:
        run = _ENTITY.sub(lambda entity: html.unescape(entity[0]), run)
    return unicodedata.normalize("NFKC", run).lower()


def _rewritten(texts: pa.Array, rewrites: Sequence[tuple[str, str]]) -> pa.Array:
    for pattern, replacement in rewrites:
        texts = pc.replace_substring_regex(texts, pattern, replacement)
    return texts


def _spaced_out(texts: pa.Array, token: str) -> pa.Array:
    """Put a space after each token.

    Compiling a pattern for all of Unicode's letters takes far longer than splitting a few texts.
    So ASCII is matched as bytes, for which the pattern has only the letters of Latin-1.
    """
    is_ascii = pc.all(pc.string_is_ascii(texts), min_count=0).as_py()
    matched = texts.cast(pa.large_binary()) if is_ascii else texts
    return pc.replace_substring_regex(matched, token, r"\0 ").cast(texts.type)


def _split(texts: pa.Array) -> tuple[Ragged, pa.Array]:
    """Return each text's parts between spaces, as indices into the distinct parts."""
    lists = pc.utf8_split_whitespace(texts)
    parts = lists.flatten().dictionary_encode()
    rows = Ragged(parts.indices.to_numpy(), lists.offsets.to_numpy().astype(np.int64))
    empty = pc.index(parts.dictionary, "").as_py()  # what a space at either end leaves, or -1
    return rows.keep_values(rows.values != empty) if empty >= 0 else rows, parts.dictionary
