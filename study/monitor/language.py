"""This module holds the words of new text against those of a study, and names the causes."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from corpora.copies import find_originals
from corpora.dataset import SPECIAL_WORDS, UNKNOWN, Integers
from corpora.fingerprint import row_hashes
from corpora.new_text import NewText
from corpora.presets import BUILTINS, Preset
from corpora.ragged import Ragged, Strings
from corpora.splits.staleness import all_text
from corpora.text.encoding import split_long
from corpora.text.subwords import whole_words
from study.monitor import Verdict
from study.monitor.surges import History, count_words, find_surges
from study.plan.study import Study

# With less text than this, a real change could hide: too few of its new words would recur.
FEWEST_WORDS, FEWEST_CLUSTERS = 5_000, 20
LEEWAY = 2  # percent above the tolerance, which the interval must rule out for an all-clear
MOST_CAUSES = 20
KNOWN = "copy of a text of the study"
UNSEEN_COUNT = 0.5  # of a word that a study's text lacks


@dataclass(frozen=True)
class KnownText:
    """This is a study's text in whole words. Every array has one entry for each document."""

    words: Strings
    clusters: Integers
    timesteps: Integers
    has_threads: bool  # whether a column gave the clusters
    longest: int = Preset.max_length  # words; longer texts were cut into documents
    # A vocabulary of words leaves the rarer ones out. It may also leave out the latest periods'.
    is_closed: bool = False
    lacks_latest_words: bool = False

    @classmethod
    def read(cls, study: Study, setting: str) -> Self:
        data = study.dataset(setting)
        text, is_closed = all_text(data), data.merges is None
        preset = BUILTINS.get(study.corpus["builtin"] or "", Preset)
        return cls(
            whole_words(data, text),
            text.clusters,
            text.timesteps,
            "cluster" in study.corpus["columns"],
            study.config.corpus.max_length or preset.max_length,
            is_closed,
            is_closed and data.train_timesteps <= text.timesteps.max(),
        )

    def numbered(self, words: Strings, as_unknown: bool) -> Strings:
        """Number other words as these are. New ones come last, or all become the unknown word."""
        names = pd.Index(words.names, dtype=object)
        table = pd.Index(self.words.names, dtype=object).get_indexer(names).astype(np.int32)
        new = [] if as_unknown else names[table < 0].tolist()
        table[table < 0] = UNKNOWN if as_unknown else len(self.words.names) + np.arange(len(new))
        return Strings(words.rows.renumbered(table), [*self.words.names, *new])

    def without_copies(self, new: NewText) -> NewText:
        """Leave out the texts that are mostly copies, or near copies, of these."""
        parts, owners, _ = split_long(self.numbered(new.words, self.is_closed), self.longest, [])
        both = Strings(Ragged.joined([self.words.rows, parts.rows]), parts.names)
        count = len(self.timesteps)
        is_copy = find_originals(both, row_hashes(both), count)[count:] < count
        return new.without(2 * np.bincount(owners, is_copy) > np.bincount(owners), KNOWN)


@dataclass(frozen=True)
class Cause:
    word: str
    count: int  # in the new text
    latest_count: int | None  # in the latest period; None if the study's vocabulary lacks it


@dataclass(frozen=True)
class Language:
    """The estimate is the percentage that surges add to the perplexity, beyond the usual."""

    verdict: Verdict
    estimate: float
    ci_low: float
    ci_high: float
    tolerance: float
    words: int
    clusters: int
    latest_words: int
    causes: list[Cause]

    @property
    def is_too_little(self) -> bool:
        return _is_too_little(self.words, self.clusters)


def _is_too_little(words: int, clusters: int) -> bool:
    return words < FEWEST_WORDS or clusters < FEWEST_CLUSTERS


def check_language(known: KnownText, new: NewText, tolerance: float) -> Language:
    """Judge new text that holds no copies. The tolerance is in percent."""
    words = known.numbered(new.words, known.lacks_latest_words)
    size, unseen = len(words.names), UNSEEN_COUNT
    if known.is_closed:  # then a missing word may be as common as the rarest that is there
        unseen = max(unseen, known.words.counts()[len(SPECIAL_WORDS) :].min())
    clusters = known.clusters
    if (
        known.has_threads and not new.cluster_column
    ):  # hide them here too, to compare like with like
        clusters = np.arange(len(clusters))
    history = History.count(known.words.rows, clusters, known.timesteps, size, unseen)
    counts = count_words(words.rows, new.clusters, size)
    surges = find_surges(history, counts)

    estimate, low, high = (_percent(surges.excess + sign * surges.margin) for sign in (0, -1, 1))
    amount = len(words.rows.values), counts.shape[0]
    if estimate > tolerance:
        verdict = Verdict.BEHIND if low > 0 else Verdict.UNKNOWN
    elif _is_too_little(*amount) or known.lacks_latest_words or high > tolerance + LEEWAY:
        verdict = Verdict.UNKNOWN
    else:
        verdict = Verdict.CURRENT

    latest = (history.periods == history.periods.max()) @ history.counts
    uses, causes = words.counts(), []
    if verdict is Verdict.BEHIND:  # some words surge by chance in any text
        for word in surges.risen[:MOST_CAUSES]:
            is_counted = word < len(known.words.names) or not known.is_closed
            before = int(latest[word]) if is_counted else None
            causes.append(Cause(words.names[word], int(uses[word]), before))
    return Language(verdict, estimate, low, high, tolerance, *amount, int(latest.sum()), causes)


def _percent(loss: float) -> float:
    return 100 * math.expm1(loss)
