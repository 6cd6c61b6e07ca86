"""A prepared corpus builds its dataset in each setting, and describes itself."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Any, cast

import numpy as np
import pandas as pd

from corpora.cache import Entry
from corpora.copies import COPIES
from corpora.dataset import (
    SPECIAL_WORDS,
    SPLITS,
    TRAIN,
    VALID,
    Dataset,
    Documents,
    Integers,
    Split,
    Written,
)
from corpora.description import Description
from corpora.errors import InputError
from corpora.fingerprint import row_hashes
from corpora.measures.summary import summarise
from corpora.ragged import Ragged, Strings
from corpora.splits.assignment import RUNNING_TEXT, SETTINGS, SPLIT_NAMES, STALENESS
from corpora.splits.staleness import staleness_split, vocabulary_rows
from corpora.text.encoding import as_documents, build_vocabulary, ended_tokens, token_table
from corpora.text.subwords import Merges, learn_merges, split_words
from corpora.time.timeline import Timeline

_MIN_TIMESTEPS = {"prediction": 3, "modeling": 2, STALENESS: 5, RUNNING_TEXT: 1}
# The staleness setting's vocabulary is always open. Its size is `max_vocabulary`, within these.
_FEWEST_SUBWORDS, _MOST_SUBWORDS = 300, 8_000


_Lexicon = tuple[tuple[str, ...], Merges | None]  # a vocabulary, and the merges of its subwords


@dataclass(frozen=True)
class Corpus:
    """A corpus holds its documents in order of time. Every array has one entry per document."""

    words: Strings
    labels: Strings
    timesteps: Integers
    ids: Integers
    clusters: Integers
    splits: dict[str, Split]
    timeline: Timeline
    min_count: int
    max_vocabulary: int | None
    facts: dict[str, Any]  # the part of the description that is known on loading
    entry: Entry = field(default_factory=Entry)  # the cache's place for what all of these decide
    # With `whole_texts`: each `text` as it was written, its `file`, how many dropped `copies` it
    # stands for and, unless the dates are shuffled, its `time` in days since 1970 or in steps.
    written: pd.DataFrame | None = None
    # A few rows as they were read. They are no part of the description, which gets passed on.
    examples: Sequence[Mapping[str, str]] = ()
    # This gathers the labelled texts as they were written, which only a dataset needs.
    labelled_texts: Callable[[], Written | None] = lambda: None
    _datasets: dict[str, Dataset] = field(default_factory=dict, repr=False)
    _lexicons: dict[str, _Lexicon] = field(default_factory=dict, repr=False)

    @property
    def settings(self) -> tuple[str, ...]:
        if RUNNING_TEXT in self.splits:
            return (RUNNING_TEXT,)
        return ("prediction",) if "rewind" in self.facts else SETTINGS

    @property
    def multi_label(self) -> bool:
        return bool((self.labels.rows.lengths > 1).any())

    def dataset(self, setting: str) -> Dataset:
        """Return the token arrays of one setting, which are built on first use."""
        if setting not in self._datasets:
            self._datasets[setting] = self._build(setting)
        return self._datasets[setting]

    def vocabulary(self, setting: str) -> tuple[str, ...]:
        """Return the vocabulary of a setting's dataset, without building that."""
        return self._lexicon(setting)[0]

    def describe(self, settings: Iterable[str] | None = None) -> Description:
        """Return what was read and how it was prepared, ready for JSON."""
        counts = np.bincount(self.timesteps, minlength=self.timeline.length).tolist()
        timeline = [
            {"label": self.timeline.label(t), "start": self.timeline.start(t), "documents": count}
            for t, count in enumerate(counts)
        ]
        hashes = cache(partial(row_hashes, self.words))

        def summary(name: str) -> dict[str, Any]:
            return summarise(self.dataset(name), [hashes()[rows] for rows in self._members(name)])

        description = {
            **self.facts,
            "documents": len(self.timesteps),
            "period": str(self.timeline.period),
            "timeline": timeline,
            "timesteps": counts,
            "multi_label": self.multi_label,
            "labels": list(self.labels.names),
            "settings": {
                name: self.entry.below(["summary", name]).remember(partial(summary, name))
                for name in (self.settings if settings is None else settings)
            },
        }
        return cast(Description, description)

    def _split(self, setting: str) -> Split:
        if setting == STALENESS:
            return staleness_split(self.splits["prediction"], self.timesteps)
        return self.splits[setting]

    def _members(self, setting: str) -> list[Integers]:
        codes = self._split(setting).codes
        return [np.flatnonzero(codes == code) for code in range(len(SPLITS))]

    def _lexicon(self, setting: str) -> _Lexicon:
        if setting not in self._lexicons:
            entry = self.entry.below(["vocabulary", setting])
            vocabulary, merges = entry.remember(partial(self._learn_lexicon, setting))
            self._lexicons[setting] = tuple(vocabulary), None if merges is None else tuple(merges)
        return self._lexicons[setting]

    def _learn_lexicon(self, setting: str) -> _Lexicon:
        self._check(setting)
        size, learnt_from = self.facts.get("subwords"), self._members(setting)[TRAIN]
        if setting == STALENESS:
            size = size or np.clip(self.max_vocabulary or np.inf, _FEWEST_SUBWORDS, _MOST_SUBWORDS)
            learnt_from = vocabulary_rows(learnt_from, self.clusters)
        words, merges = self.words.take(learnt_from), None
        limits = self.min_count, self.max_vocabulary
        if size:
            merges = learn_merges(words, int(size))
            words, limits = split_words(words, merges), (0, None)
        vocabulary = build_vocabulary(words, *limits)
        if vocabulary == SPECIAL_WORDS:
            raise InputError(
                f"No word occurs {self.min_count} times in the {setting} setting's training text. "
                "The corpus is too small, or min_count too high."
            )
        return vocabulary, merges

    def _build(self, setting: str) -> Dataset:
        (vocabulary, merges), members = self._lexicon(setting), self._members(setting)
        words = self.words if merges is None else split_words(self.words, merges)
        table = token_table(words.names, vocabulary)
        # Labels that only test documents have come last, so they renumber no others.
        seen = self.labels.take(np.append(members[TRAIN], members[VALID])).counts() > 0
        label_order = np.argsort(~seen, kind="stable")
        label_ids = np.argsort(label_order).astype(np.int32)
        train, valid, test = (
            self._documents(rows, ended_tokens(words.rows, rows, table), label_ids)
            for rows in members
        )
        return Dataset(
            setting,
            vocabulary,
            self.timeline.length,
            self._split(setting).train_timesteps,
            tuple(self.labels.names[index] for index in label_order),
            self.multi_label,
            train,
            valid,
            test,
            merges,
            tuple(map(self.timeline.label, range(self.timeline.length))),
            # Subwords give no figure that could be held against a published one.
            scores_ends=self.facts["scores_ends"] or merges is not None,
            tests_within_valid=setting == STALENESS,
            written=self.labelled_texts(),
        )

    def _documents(self, rows: Integers, tokens: Ragged, label_ids: Integers) -> Documents:
        labels = self.labels.rows.take(rows).renumbered(label_ids)
        # A split by date is one stretch of the corpus, whose arrays it can share.
        part = slice(rows[0], rows[-1] + 1) if rows[-1] - rows[0] + 1 == len(rows) else rows
        per_document = self.timesteps[part], self.ids[part], self.clusters[part]
        return as_documents(tokens, labels, *per_document)

    def _check(self, setting: str) -> None:
        if ("prediction" if setting == STALENESS else setting) not in self.settings:
            why = "is unknown"
            if setting in SETTINGS and "rewind" in self.facts:
                why = "has no cut for --rewind to move"
            elif setting in (*SETTINGS, STALENESS):
                why = "needs dates, and this corpus is running text"
            elif setting == RUNNING_TEXT:
                why = "is for running text (ptb, or a folder of train.txt, valid.txt and test.txt)"
            raise InputError(f"The setting {setting!r} {why}. Use {' or '.join(self.settings)}.")
        filled = [
            self.timeline.label(int(t)) for t in np.flatnonzero(np.bincount(self.timesteps))[:5]
        ]
        if len(filled) < _MIN_TIMESTEPS[setting]:
            raise InputError(
                f"Too few timesteps: the {setting} setting needs text in at least "
                f"{_MIN_TIMESTEPS[setting]}, and this corpus has it only in "
                f"{' and '.join(filled)}. Choose a shorter --period, or check --time-column."
                + self._copies_hint()
            )
        for name, rows in zip(SPLIT_NAMES, self._members(setting), strict=True):
            if not len(rows):
                raise InputError(
                    f"The {setting} setting has no {name} documents: the corpus has too few "
                    "documents or clusters, or its given split leaves that part out."
                    + self._copies_hint()
                )

    def _copies_hint(self) -> str:
        if (copies := self.facts["dropped"].get(COPIES, 0)) < len(self.timesteps):
            return ""
        return f" Most of its texts ({copies:,}) were dropped as copies; check --text-column."
