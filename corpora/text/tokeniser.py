"""The tokeniser normalises texts and splits them into words."""

import html
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from corpora.dataset import END, SPECIAL_WORDS
from corpora.ragged import Ragged, Strings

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
_TOKEN = rf"\d+(?:[.,]\d+)+|{_WORD}(?:'{_WORD})*|\.\.+|\S\p{{M}}*"
LINK = "<url>"
# Brackets belong to a link only in pairs, and punctuation at its end belongs to the sentence.
_LINK_PART = r"""(?:[^\s()\[\]<>"\p{Han}\p{Hiragana}\p{Katakana}、。]|\([^\s()]*\))"""
_LINK_START = r"(?:https?|ftp)://|\bwww\.|\b(?:[a-z0-9-]+\.)+(?:com|org|net|edu|gov|co|ly)/"
_LINK = rf"(?:{_LINK_START}){_LINK_PART}*(?:[\p{{L}}\p{{N}}/=_#-]|\([^\s()]*\))"
_NUMBER, _HAS_DIGIT = r"^\d+(?:[.,]\d+)*$", r"^.*\d.*$"
_ENTITY = re.compile(r"&#?\w+;")


@dataclass(frozen=True)
class Tokeniser:
    """A tokeniser is called on texts and returns their words."""

    pretokenised: bool = False  # split at spaces and change nothing
    numbers_as_n: bool = False  # as the paper's authors write them
    digit_words_as_n: bool = False  # also words such as 3rd, as they do in headlines
    links: bool = False  # each web address becomes the one word LINK

    def __call__(self, texts: Sequence[str]) -> Strings:
        # Only distinct runs between spaces are tokenised: they are far fewer than the words.
        runs, distinct = _split(pa.array(texts, pa.large_string()))
        if self.pretokenised:
            names = distinct.to_pylist()
            wanted = np.array([name != SPECIAL_WORDS[END] for name in names], dtype=bool)
            return Strings(runs.keep_values(wanted[runs.values]), names)
        spaced = pa.array(map(_normalise, distinct.to_pylist()), pa.large_string())
        links = [(_LINK, f" {LINK} ")] if self.links else []
        token = f"{LINK}|{_TOKEN}" if self.links else _TOKEN
        for pattern, replacement in (*_REWRITES, *links, (token, r"\0 ")):
            spaced = pc.replace_substring_regex(spaced, pattern, replacement)
        words_of_run, words = _split(spaced)
        if self.numbers_as_n:
            number = _HAS_DIGIT if self.digit_words_as_n else _NUMBER
            merged = pc.replace_substring_regex(words, number, "N").dictionary_encode()
            words_of_run = words_of_run.renumbered(merged.indices.to_numpy())
            words = merged.dictionary
        expanded = words_of_run.take(runs.values)
        return Strings(Ragged(expanded.values, expanded.offsets[runs.offsets]), words.to_pylist())


def _normalise(run: str) -> str:
    if "&" in run:
        run = _ENTITY.sub(lambda entity: html.unescape(entity[0]), run)
    return unicodedata.normalize("NFKC", run).lower()


def _split(texts: pa.Array) -> tuple[Ragged, pa.Array]:
    """Return each text's parts between spaces, as indices into the distinct parts."""
    lists = pc.utf8_split_whitespace(texts)
    parts = lists.flatten().dictionary_encode()
    rows = Ragged(parts.indices.to_numpy(), lists.offsets.to_numpy().astype(np.int64))
    filled = pc.binary_length(parts.dictionary).to_numpy() > 0
    return rows.keep_values(filled[rows.values]), parts.dictionary
