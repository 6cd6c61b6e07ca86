"""The slow part of loading reads a corpus, then dates, tokenises and splits its rows."""

from dataclasses import asdict, dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from corpora.cache import Arrays, Entry
from corpora.dataset import TRAIN, Integers, Split
from corpora.fingerprint import corpus_fingerprint
from corpora.options import CorpusOptions
from corpora.packed import release_memory
from corpora.presets import Preset
from corpora.ragged import Ragged, Strings
from corpora.readers.labels import check_label_count, join_label_file, read_labels
from corpora.readers.source import Source
from corpora.splits.assignment import choose_splits
from corpora.splits.sampling import equal_rows, shuffled_timesteps
from corpora.text.tokeniser import Tokeniser
from corpora.time.dating import date_rows
from corpora.time.periods import Period
from corpora.time.timeline import Timeline

# These options act after the rows are read, so commands that differ in them share an entry.
_LATER = ("name", "min_count", "max_vocabulary", "max_tokens", "max_length", "subwords")


@dataclass(frozen=True)
class Rows:
    """These are a corpus's whole texts in order of time. Every array has one entry for each."""

    words: Strings
    labels: Strings
    timesteps: Integers
    clusters: Integers
    splits: dict[str, Split]
    timeline: Timeline
    facts: dict[str, Any]
    no_labels_reason: str  # in case fewer than two labels are left in a sample

    def to_plain(self) -> tuple[dict[str, Any], Arrays]:
        """Return JSON-ready values and named arrays."""
        values: dict[str, Any] = {
            "splits": {name: split.train_timesteps for name, split in self.splits.items()},
            "timeline": asdict(self.timeline),
            "facts": self.facts,
            "no_labels_reason": self.no_labels_reason,
        }
        arrays = {"timesteps": self.timesteps, "clusters": self.clusters}
        arrays |= {name: split.codes for name, split in self.splits.items()}
        for name, strings in (("words", self.words), ("labels", self.labels)):
            values[name] = strings.names
            arrays |= {name: strings.rows.values, f"{name}.offsets": strings.rows.offsets}
        return values, arrays

    @classmethod
    def from_plain(cls, values: dict[str, Any], arrays: Arrays) -> Self:
        words, labels = (
            Strings(Ragged(arrays[name], arrays[f"{name}.offsets"]), values[name])
            for name in ("words", "labels")
        )
        return cls(
            words,
            labels,
            arrays["timesteps"],
            arrays["clusters"],
            {name: Split(arrays[name], cut) for name, cut in values["splits"].items()},
            Timeline(**values["timeline"] | {"period": Period(**values["timeline"]["period"])}),
            values["facts"],
            values["no_labels_reason"],
        )


def cached_rows(preset: Preset, options: CorpusOptions) -> tuple[Rows, Entry]:
    """Take a corpus's rows from the cache or read them, and return them with their entry."""
    unset: dict[str, Any] = dict.fromkeys(_LATER)
    options = replace(options, **unset)
    paths = preset.inputs(options)
    entry = Entry.of_files(paths, asdict(options))
    if stored := entry.read():
        return Rows.from_plain(*stored), entry
    rows = read_rows(preset, options)
    if entry.key and Entry.of_files(paths, asdict(options)) != entry:
        entry = Entry()  # the files changed while they were read
    entry.write(*rows.to_plain())
    return rows, entry


def read_rows(preset: Preset, options: CorpusOptions) -> Rows:
    """Read a corpus's files."""
    source = preset.read(options)
    if options.label_file and not options.declines_labels:
        join_label_file(source, options)
    if options.declines_clusters:
        source.rows = source.rows.drop(columns="cluster", errors="ignore")
    timeline = date_rows(source, options, preset.period)
    labels, no_labels_reason = read_labels(source, options), _no_labels_reason(source, options)
    if not preset.max_labels:
        check_label_count(labels)

    tokeniser = Tokeniser(
        bool(options.pretokenised),
        numbers_as_n=source.authors_format,
        digit_words_as_n=source.authors_format and not source.pretokenised,
        links=not source.authors_format and options.reader_version > 1,
    )
    stored = Tokeniser(pretokenised=True) if source.pretokenised else tokeniser
    source.rows = source.rows.drop(columns=["time", "label", "surplus"], errors="ignore")
    release_memory()
    words = stored(source.rows.pop("text"))
    release_memory()
    source.rows["position"] = np.arange(len(source.rows))
    source.drop(words.rows.lengths == 0, "no text")

    timeline = _arrange(source, timeline, options)
    positions, timesteps = source.rows["position"].to_numpy(), source.rows["timestep"].to_numpy()
    words, labels, clusters = words.take(positions), labels.take(positions), _clusters(source)
    fingerprint = corpus_fingerprint(words, timesteps, labels)
    splits = choose_splits(source, timesteps, clusters, timeline, options)
    splits = {name: replace(s, codes=s.codes.astype(np.int8)) for name, s in splits.items()}
    if preset.max_labels:
        labels = _commonest_labels(labels, trained_rows(splits), preset.max_labels, source.notes)
    facts = preset.facts(source, tokeniser, options) | {"fingerprint": fingerprint}
    return Rows(words, labels, timesteps, clusters, splits, timeline, facts, no_labels_reason)


def trained_rows(splits: dict[str, Split]) -> Integers:
    """List the rows that every setting trains on. Whatever is estimated from text uses these."""
    return np.flatnonzero(np.all([split.codes == TRAIN for split in splits.values()], axis=0))


def _no_labels_reason(source: Source, options: CorpusOptions) -> str:
    if options.declines_labels:
        return "Labels were turned off with --label-column none."
    if "label" in source.rows:
        return "The documents have fewer than two different labels."
    if source.authors_format:
        return "The authors' files have no labels; label_file can join some by id."
    return "No label column was found; --label-column names one."


def _clusters(source: Source) -> Integers:
    """Number the clusters by first appearance. A row without a cluster is its own."""
    own = np.arange(len(source.rows))
    if "cluster" not in source.rows:
        return own
    names = np.array([name.strip() for name in source.rows["cluster"]], dtype=object)
    return pd.factorize(np.where(names == "", -1 - own, pd.factorize(names)[0]))[0]


def _arrange(source: Source, timeline: Timeline, options: CorpusOptions) -> Timeline:
    """Apply the controls, put the rows in order of time, and trim empty ends off the timeline."""
    source.rows = source.rows.sort_values("timestep", kind="stable")
    if options.equal_timesteps:
        kept = equal_rows(source.rows["timestep"].to_numpy(), _clusters(source), options.seed)
        source.drop(~kept, "to make timesteps equal")
    timesteps = source.rows["timestep"].to_numpy()
    if options.shuffle_dates:
        timesteps = shuffled_timesteps(timesteps, _clusters(source), options.seed)
    first, last = int(timesteps.min()), int(timesteps.max())
    source.rows = source.rows.assign(timestep=timesteps - first)
    source.rows = source.rows.sort_values("timestep", kind="stable")
    return replace(timeline, first=timeline.first + first, length=last - first + 1)


def _commonest_labels(labels: Strings, trained: Integers, most: int, notes: list[str]) -> Strings:
    if len(labels.names) <= most:
        return labels
    notes.append(f"Of {len(labels.names):,} labels, the {most} commonest in training are kept.")
    counts = labels.take(trained).counts()
    best = np.argsort(-counts, kind="stable")[:most]
    wanted = np.isin(labels.rows.values, best[counts[best] > 0])
    return Strings(labels.rows.keep_values(wanted), labels.names)
