"""This module chooses the passages to encode, and the uses of words in them."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from analysis.drift.boilerplate import stretches
from analysis.drift.terms import Terms
from analysis.drift.texts import Texts, folded, plainly_typed
from corpora.dataset import Flags, Integers

MOST_USES = 200  # of one word
_FEWEST_USES, _MOST_WORDS = 40, 1_500
# These many tokens bound the time. Named words need only enough others to be compared with.
_TOKENS, _TOKENS_WITH_NAMED = 400_000, 150_000
_PASSAGE, _LONGEST_WORD = 200, 30  # characters
_PIECE = 5  # tokens
_UNSPACED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff"
_LETTERS = rf"[^\s!-/:-@\[-`{{-\xbf\u2000-\u206f\u3000-\u303f\uff00-\uff20{_UNSPACED}]+"
WORD = re.compile(rf"[{_UNSPACED}]|{_LETTERS}(?:'{_LETTERS})*")


@dataclass(frozen=True)
class Uses:
    passages: list[str]  # as they were written
    cleaned: list[str]  # as the encoder reads them, with every word in the same place
    table: pd.DataFrame  # each use's `word`, `text`, `passage`, and `start` and `end` in that


def choose_uses(
    terms: Terms, boilerplate: Flags, named: Sequence[str], random: np.random.Generator
) -> Uses:
    """Choose uses of the named words and of the frequent ones, evenly over the periods."""
    texts, own = terms.texts, []
    passages: list[tuple[int, str]] = []  # each with its text
    for name in named:
        places = texts.find(texts.tokens_of([name])[0])
        places = places[~terms.left_out[places]]
        order = _in_turn(texts.periods[texts.text_of[places]], random.random(len(places)))
        for token in np.sort(places[order[:MOST_USES]]).tolist():
            before, use, after = texts.around(token, name)
            if use:
                start, row = len(before), int(texts.text_of[token])
                own.append((name, row, len(passages), start, start + len(use)))
                passages.append((row, before + use + after))
    spent = sum(len(passage.split()) for _, passage in passages)
    quoted = {row for row, _ in passages}
    for row, passage in _passages(
        texts, (_TOKENS_WITH_NAMED if named else _TOKENS) - spent, random
    ):
        if row not in quoted or len(passage) < len(texts.originals[row]):
            passages.append((row, passage))

    columns = ["word", "text", "passage", "start", "end"]
    cleaned = list(_cleaned(texts, boilerplate, passages))
    others = pd.DataFrame(
        _words_in(cleaned, set(terms.names[: terms.words]) - set(named)), columns=columns
    )
    frequent = _frequent(terms, others, random.random(len(passages)))
    table = pd.concat([pd.DataFrame(own, columns=columns), frequent], ignore_index=True)
    table = table.astype(dict.fromkeys(columns[1:], np.int64))
    # Two named words in one short text share its passage.
    wanted = pd.Series([passage for _, passage in passages], dtype=object)[table["passage"]]
    numbers, distinct = pd.factorize(wanted)
    clean_of = {written: clean for (_, written), (_, clean) in zip(passages, cleaned, strict=True)}
    return Uses(list(distinct), [clean_of[p] for p in distinct], table.assign(passage=numbers))


def _in_turn(groups: Integers, priorities: np.ndarray) -> Integers:
    """Order some items so that each group gives one in turn."""
    turns = pd.Series(priorities).groupby(groups).rank().to_numpy()
    return np.lexsort((priorities, turns))


def _passages(texts: Texts, tokens: int, random: np.random.Generator) -> Iterator[tuple[int, str]]:
    """Cut the texts into passages, and yield about so many tokens' worth, each with its text."""
    characters = texts.written["text"].str.len().to_numpy(np.int64)
    pieces = np.maximum(np.rint(characters / _PASSAGE).astype(np.int64), 1)
    rows = np.repeat(np.arange(len(pieces)), pieces)
    order = _in_turn(texts.periods[rows], random.random(len(rows)))
    chosen = np.sort(order[np.cumsum((texts.rows.lengths / pieces)[rows[order]]) <= tokens])
    numbers = chosen - (np.cumsum(pieces) - pieces)[rows[chosen]]
    for row, number in zip(rows[chosen].tolist(), numbers.tolist(), strict=True):
        text = str(texts.originals[row])
        start, end = (len(text) * edge // int(pieces[row]) for edge in (number, number + 1))
        if start:
            start = max(text.find(" ", start, start + _LONGEST_WORD) + 1, start)
        end = max(text.find(" ", end, end + _LONGEST_WORD), end)
        yield row, "… " * (start > 0) + text[start:end] + " …" * (end < len(text))


def _cleaned(
    texts: Texts, boilerplate: Flags, passages: list[tuple[int, str]]
) -> Iterator[tuple[int, str]]:
    """Put spaces over each passage's boilerplate, and make its typography plain.

    Otherwise a new heading, or a switch to curly apostrophes, would move the words beside it.
    """
    starts, ends = stretches(texts, boilerplate)
    rows = texts.text_of[starts]
    # A lone word could not be told from its ordinary uses in the same text.
    wanted = np.isin(rows, [row for row, _ in passages]) & (ends - starts > 1)
    patterns: defaultdict[int, set[str]] = defaultdict(set)
    for row, start, end in np.column_stack([rows, starts, ends])[wanted].tolist():
        tokens = [re.escape(texts.names[token]) for token in texts.rows.values[start:end]]
        # A passage may hold only a part of a long stretch, so that is sought piece by piece.
        pieces = [tokens[stop - _PIECE : stop] for stop in range(len(tokens), _PIECE, -_PIECE)]
        patterns[row].update(map(r"\s*".join, [tokens[:_PIECE], *pieces]))
    for row, passage in passages:
        clean, searched = plainly_typed(passage), folded(passage)
        for pattern in patterns[row]:
            for match in re.finditer(pattern, searched):
                clean = clean[: match.start()] + " " * len(match[0]) + clean[match.end() :]
        yield row, clean


def _words_in(
    passages: list[tuple[int, str]], wanted: set[str]
) -> Iterator[tuple[str, int, int, int, int]]:
    for number, (row, passage) in enumerate(passages):
        for match in WORD.finditer(folded(passage)):
            if match[0] in wanted:
                yield match[0], row, number, *match.span()


def _frequent(terms: Terms, uses: pd.DataFrame, priorities: np.ndarray) -> pd.DataFrame:
    """Keep some uses of each frequent word, but none in a text that has it only as boilerplate."""
    uses = uses.drop_duplicates(["word", "passage"])
    if uses.empty:
        return uses
    words = uses["word"].map(terms.numbers).to_numpy(np.int64)
    is_counted = terms.everything.matrix[uses["text"].to_numpy(), words] > 0
    uses, words = uses[is_counted], words[is_counted]
    counts = uses["word"].value_counts()
    frequent = counts.index[counts >= _FEWEST_USES][:_MOST_WORDS]
    periods = terms.texts.periods[uses["text"]]
    uses = uses.iloc[
        _in_turn(words * len(terms.texts.labels) + periods, priorities[uses["passage"]])
    ]
    return uses[uses["word"].isin(frequent)].groupby("word").head(MOST_USES)
