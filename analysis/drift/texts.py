"""This module holds a corpus's tokens, and finds each again in the text as it was written."""

import numpy as np
from scipy import sparse

from analysis.drift.counts import Floats
from analysis.drift.sample import Sample
from corpora.corpus import Corpus
from corpora.dataset import SPECIAL_WORDS, Flags, Integers
from corpora.text.tokeniser import LINK, Tokeniser

CONTEXT = 80  # characters on each side of a quoted term
_PLAIN = str.maketrans("\n\r\t\xa0‘’‚‛′ʼ“”„‟«»‐‑–—İ", "    " + "'" * 6 + '"' * 6 + "----I")
_UNSPACED_FROM = "\u0e00"  # from Thai on, words may have no spaces between them


class Texts:
    """This holds a corpus's texts, dated by the periods that have any."""

    def __init__(self, corpus: Corpus) -> None:
        self.corpus, self.rows, self.names = corpus, corpus.words.rows, corpus.words.names
        timesteps, self.periods = np.unique(corpus.timesteps, return_inverse=True)
        self.labels = [corpus.timeline.label(t) for t in timesteps.tolist()]
        self.starts = [corpus.timeline.start(t) for t in timesteps.tolist()]
        self.text_of = np.repeat(np.arange(len(self.rows), dtype=np.int32), self.rows.lengths)
        markers = (*SPECIAL_WORDS, LINK)
        lettered = [any(map(str.isalpha, name)) and name not in markers for name in self.names]
        self.is_word: Flags = np.array(lettered)[self.rows.values]  # [tokens]
        marks = [not any(map(str.isalnum, name)) for name in self.names]
        self.is_mark: Flags = np.array(marks)[self.rows.values]  # [tokens]
        self.lengths = self.count(self.is_word)  # [texts], in words
        self.everything: Flags = np.ones(len(self.rows), dtype=bool)
        self.tokeniser = Tokeniser(**corpus.facts["tokeniser"])
        assert corpus.written is not None, "load the corpus with whole_texts"
        self.written = corpus.written
        self.originals = self.written["text"].array
        # Shuffled dates have nothing finer than their period.
        self.times = np.asarray(self.written.get("time", corpus.timesteps), dtype=np.int64)
        self.numbers = {name: number for number, name in enumerate(self.names)}
        self._open_row, self._open_text = -1, ("", "")

    def count(self, flags: Flags) -> Integers:
        """Count the flagged tokens of each text."""
        return np.bincount(self.text_of[flags], minlength=len(self.rows))

    def words_by_period(self, chosen: Flags) -> Floats:
        return np.bincount(self.periods, self.lengths * chosen).astype(float)

    def uses_by_period(self, tokens: Integers) -> Integers:
        return np.bincount(self.periods[self.text_of[tokens]], minlength=len(self.labels))

    def are_among(self, names: str | set[str]) -> Flags:
        """Flag the tokens that have one of some names, or are one of some characters."""
        wanted = set(names)
        return np.array([name in wanted for name in self.names])[self.rows.values]

    def tokens_of(self, typed: list[str]) -> list[list[str]]:
        """Split some words or phrases as the corpus was split."""
        found = self.tokeniser(typed)
        rows = np.split(found.rows.values, found.rows.offsets[1:-1])
        return [[found.names[word] for word in row] for row in rows[: len(typed)]]

    def term_of(self, typed: str) -> str:
        """Spell a word or a phrase as the terms are spelled."""
        return " ".join(self.tokens_of([typed])[0]).replace(" - ", "-")

    def find(self, tokens: list[str]) -> Integers:
        """Return every place at which these tokens follow each other in a text."""
        values, wanted = self.rows.values, [self.numbers.get(name, -1) for name in tokens] or [-1]
        places = np.flatnonzero(values[: max(len(values) - len(wanted) + 1, 0)] == wanted[0])
        for step, number in enumerate(wanted[1:], 1):
            same_text = self.text_of[places + step] == self.text_of[places]
            places = places[same_text & (values[places + step] == number)]
        return places

    def sample(
        self, matrix: sparse.csr_array, sizes: Floats, names: list[str], words: int = 0
    ) -> Sample:
        """Date some counts [texts, terms]. Their dispersion has yet to be measured."""
        corpus = self.corpus
        return Sample(
            matrix,
            sizes.astype(float),
            self.periods,
            self.times,
            corpus.clusters,
            "cluster" in corpus.facts["columns"],
            len(self.labels),
            names,
            words,
            np.ones(len(names), np.float32),
        )

    def around(self, token: int, term: str) -> tuple[str, str, str]:
        """Return what is written before a use of a term, the use, and what is written after it.

        The use is empty if the tokeniser changed its letters, as it does for an HTML entity.
        """
        row = int(self.text_of[token])
        if row != self._open_row:  # a long text is quoted many times running
            text = str(self.originals[row])
            self._open_row, self._open_text = row, (text, folded(text))
        (text, plain), (first, last) = self._open_text, self.rows.offsets[row : row + 2]
        start, end = _nearest_use(plain, term, int(len(text) * (token - first) / (last - first)))
        before, after = text[max(start - CONTEXT, 0) : start], text[end : end + CONTEXT]
        if start > CONTEXT:
            before = "… " + before.split(" ", 1)[-1]
        if end + CONTEXT < len(text):
            after = after.rsplit(" ", 1)[0] + " …"
        return before.lstrip(), text[start:end], after.rstrip()

    def quote(self, token: int, term: str) -> dict[str, str]:
        period = self.labels[self.periods[self.text_of[token]]]
        return {"period": period, "text": "".join(self.around(token, term))}


def plainly_typed(text: str) -> str:
    """Write every kind of space, quotation mark and dash in one way, each in its place."""
    return text.translate(_PLAIN)


def folded(text: str) -> str:
    """Write a text much as the tokeniser does, but with every character in its place."""
    return plainly_typed(text).lower()


def _nearest_use(plain: str, term: str, guess: int) -> tuple[int, int]:
    """Find the characters of the use of a term that is nearest to a guess."""
    for form in (term, term.replace(" ", ""), term.replace("-", " ").split(" ")[0]):
        form = form.lower()
        later, earlier = plain.find(form, guess), plain.rfind(form, 0, guess + len(form) - 1)
        while later >= 0 and not _stands_alone(plain, later, later + len(form)):
            later = plain.find(form, later + 1)
        while earlier >= 0 and not _stands_alone(plain, earlier, earlier + len(form)):
            earlier = plain.rfind(form, 0, earlier + len(form) - 1)
        if starts := [start for start in (earlier, later) if start >= 0]:
            start = min(starts, key=lambda start: abs(start - guess))
            return start, start + len(form)
    return guess, guess


def _stands_alone(text: str, start: int, end: int) -> bool:
    beside = text[max(start - 1, 0) : start] + text[end : end + 1]
    return text[start] >= _UNSPACED_FROM or not any(
        c.isalnum() and c < _UNSPACED_FROM for c in beside
    )
