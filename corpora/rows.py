"""The slow part of loading reads a corpus, then dates, tokenises and splits its rows."""

import io
from dataclasses import asdict, dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from corpora.cache import Arrays, Entry
from corpora.clusters import ALONE, cluster_keys, number_clusters
from corpora.copies import COPIES, find_originals
from corpora.dataset import TEST, TRAIN, Integers, Split
from corpora.fingerprint import Hashes, corpus_fingerprint, row_hashes
from corpora.options import CorpusOptions
from corpora.packed import release_memory
from corpora.presets import Preset
from corpora.ragged import Ragged, Strings
from corpora.readers.labels import check_label_count, join_label_file, read_labels
from corpora.readers.source import Source
from corpora.readers.texts import choose_tokeniser, example_rows
from corpora.splits.assignment import (
    choose_splits,
    has_published_splits,
    parted_clusters,
    prediction_split,
    take_given_splits,
)
from corpora.splits.sampling import equal_rows, generator, shuffled_timesteps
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
    ids: Integers  # places in that order as read, so dropping a copy renumbers no other text
    clusters: Integers
    splits: dict[str, Split]
    timeline: Timeline
    facts: dict[str, Any]
    no_labels_reason: str  # in case fewer than two labels are left in a sample
    written: pd.DataFrame | None  # see `Corpus.written`; also kept if there are labels
    examples: list[dict[str, str]]

    def to_plain(self) -> tuple[dict[str, Any], Arrays]:
        """Return JSON-ready values and named arrays."""
        values: dict[str, Any] = {
            "splits": {name: split.train_timesteps for name, split in self.splits.items()},
            "timeline": asdict(self.timeline),
            "facts": self.facts,
            "examples": self.examples,
            "no_labels_reason": self.no_labels_reason,
        }
        arrays = {"timesteps": self.timesteps, "ids": self.ids, "clusters": self.clusters}
        arrays |= {name: split.codes for name, split in self.splits.items()}
        for name, strings in (("words", self.words), ("labels", self.labels)):
            values[name] = strings.names
            arrays |= {name: strings.rows.values, f"{name}.offsets": strings.rows.offsets}
        if self.written is not None:
            self.written.to_feather(file := io.BytesIO())
            arrays["written"] = np.frombuffer(file.getbuffer(), np.uint8)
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
            arrays["ids"],
            arrays["clusters"],
            {name: Split(arrays[name], cut) for name, cut in values["splits"].items()},
            Timeline(**values["timeline"] | {"period": Period(**values["timeline"]["period"])}),
            values["facts"],
            values["no_labels_reason"],
            pd.read_feather(io.BytesIO(arrays["written"].data)) if "written" in arrays else None,
            values["examples"],
        )


def cached_rows(
    preset: Preset, options: CorpusOptions, whole_texts: bool, tokeniser: Tokeniser | None
) -> tuple[Rows, Entry]:
    """Take a corpus's rows from the cache or read them, and return them with their entry."""
    unset: dict[str, Any] = dict.fromkeys(_LATER)
    options = replace(options, **unset)
    paths, settings = preset.inputs(options), [asdict(options), whole_texts, repr(tokeniser)]
    entry = Entry.of_files(paths, settings)
    if stored := entry.read():
        return Rows.from_plain(*stored), entry
    rows = read_rows(preset, options, whole_texts, tokeniser)
    if entry.key and Entry.of_files(paths, settings) != entry:
        entry = Entry()  # the files changed while they were read
    if entry.key:
        entry.write(*rows.to_plain())
    return rows, entry


def read_rows(
    preset: Preset, options: CorpusOptions, whole_texts: bool, tokeniser: Tokeniser | None
) -> Rows:
    """Read a corpus's files. `load_corpus` explains the last two arguments."""
    source = preset.read(options)
    if options.label_file and not options.declines_labels:
        join_label_file(source, options)
    timeline = date_rows(source, options, preset.period)
    labels, no_labels_reason = read_labels(source, options), _no_labels_reason(source, options)
    if not preset.max_labels:
        check_label_count(labels)
    keys, is_guessed = cluster_keys(source, options)
    examples = example_rows(source, timeline)
    tokeniser = tokeniser or choose_tokeniser(source, options)
    texts = source.rows["text"] if whole_texts or labels.names else None
    words = _tokenise(source, tokeniser, keys)
    fingerprint = _fingerprint(source.rows, labels, options, is_guessed)

    is_published = has_published_splits(source, options)
    take_given_splits(source, options)
    copies_by_period, counts = {}, np.bincount(source.rows["timestep"])
    if whole_texts or not is_published:
        copies_by_period = _drop_copies(source, words, timeline, options, at_random=whole_texts)

    rows = _arranged(source.rows, options)
    if left_out := len(source.rows) - len(rows):
        source.dropped["to make timesteps equal"] = left_out
    ids = rows["id"].to_numpy()
    words, labels = words.take(ids), labels.take(rows["position"].to_numpy())
    if options.equal_timesteps or options.shuffle_dates:
        counts, ids = np.bincount(rows["timestep"]), np.arange(len(rows))
    first = int(np.flatnonzero(counts)[0])
    timeline = replace(timeline, first=timeline.first + first, length=len(counts) - first)
    rows["timestep"] -= first

    clusters = number_clusters(rows["cluster"].to_numpy())
    splits = choose_splits(rows, counts[first:], timeline, options)
    if parted := parted_clusters(splits["modeling"].codes, clusters):
        source.notes.append(f"The given modeling split parts {parted:,} clusters.")
    if preset.max_labels:
        labels = _commonest_labels(labels, trained_rows(splits), preset.max_labels, source.notes)
    facts = preset.facts(source, tokeniser, options) | {
        "fingerprint": fingerprint,
        "copies_by_period": copies_by_period,
        "published_splits": is_published,
    }
    return Rows(
        words,
        labels,
        rows["timestep"].to_numpy(),
        ids,
        clusters,
        splits,
        timeline,
        facts,
        no_labels_reason,
        None if texts is None else _as_written(rows, texts, options),
        examples,
    )


def _tokenise(source: Source, tokeniser: Tokeniser, clusters: Hashes) -> Strings:
    """Put the source's rows in order of time, with numbers for their cells, and return their words.

    A row's `position` then leads to its labels and its text as written, and its `id` to its words.
    """
    source.rows = source.rows.drop(columns=["time", "label", "surplus"], errors="ignore")
    release_memory()
    if source.pretokenised:  # though new text for its models is not
        tokeniser = Tokeniser(pretokenised=True)
    words = tokeniser(source.rows.pop("text"))
    release_memory()
    source.rows = source.rows.assign(
        position=np.arange(len(clusters)),
        cluster=clusters,
        hash=row_hashes(words),
        copies=np.int32(0),
    )
    source.drop(words.rows.lengths == 0, "no text")
    source.rows = source.rows.sort_values("timestep", kind="stable", ignore_index=True)
    source.rows["id"] = np.arange(len(source.rows))
    return words.take(source.rows["position"].to_numpy())


def _fingerprint(
    rows: pd.DataFrame, labels: Strings, options: CorpusOptions, guessed_clusters: bool
) -> str:
    """Hash the rows as they were read, so that no better guess at copies or clusters changes it."""
    rows = rows[["position", "hash", "timestep", "cluster"]]
    rows = _arranged(rows.assign(cluster=ALONE) if guessed_clusters else rows, options)
    timesteps = rows["timestep"].to_numpy()
    labels = labels.take(rows["position"].to_numpy())
    return corpus_fingerprint(rows["hash"].to_numpy(), timesteps - timesteps[0], labels)


def _drop_copies(
    source: Source, words: Strings, timeline: Timeline, options: CorpusOptions, at_random: bool
) -> dict[str, int]:
    """Keep one text of each family of copies, and count the dropped ones of each period.

    A model meets the earliest. For a test of change that would put every popular text into the
    first period, so one is kept `at_random`.
    """
    rows = source.rows
    untested, counts = len(rows), np.bincount(rows["timestep"])
    if not at_random and (split := prediction_split(rows, counts, timeline, options)):
        untested = int(np.argmax(np.append(split.codes, TEST) == TEST))
    kept = find_originals(words, rows["hash"].to_numpy(), untested)
    if at_random:
        shuffled = generator(options.seed, "copies").permutation(len(rows))
        _, firsts, families = np.unique(kept[shuffled], return_index=True, return_inverse=True)
        kept[shuffled] = shuffled[firsts][families]
    is_copy = kept != np.arange(len(rows))
    if not is_copy.any():
        return {}
    rows["copies"] = np.bincount(kept[is_copy], minlength=len(rows)).astype(np.int32)
    commonest = int(rows["copies"].argmax())
    source.notes.append(
        f"Copies and near copies count once. The text with the most ({rows['copies'].max():,}) is "
        f"that of {source.where(commonest)}."
    )
    source.drop(is_copy, COPIES)
    counts = rows["timestep"][is_copy].value_counts().sort_index()
    return {timeline.label(timestep): count for timestep, count in counts.items()}


def _as_written(rows: pd.DataFrame, texts: pd.Series, options: CorpusOptions) -> pd.DataFrame:
    written = pd.DataFrame(
        {
            "text": texts.array.take(rows["position"].to_numpy()),
            "file": pd.Categorical(rows["place"]),
            "time": rows["moment"].to_numpy(),
            "copies": rows["copies"].to_numpy(),
        }
    )
    return written.drop(columns="time") if options.shuffle_dates else written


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


def _arranged(rows: pd.DataFrame, options: CorpusOptions) -> pd.DataFrame:
    """Apply the controls to rows that are in order of time, and keep them so."""
    if options.equal_timesteps:
        clusters = number_clusters(rows["cluster"].to_numpy())
        rows = rows[equal_rows(rows["timestep"].to_numpy(), clusters, options.seed)]
    if options.shuffle_dates:
        clusters = number_clusters(rows["cluster"].to_numpy())
        shuffled = shuffled_timesteps(rows["timestep"].to_numpy(), clusters, options.seed)
        rows = rows.assign(timestep=shuffled).sort_values("timestep", kind="stable")
    return rows.reset_index(drop=True)


def _commonest_labels(labels: Strings, trained: Integers, most: int, notes: list[str]) -> Strings:
    if len(labels.names) <= most:
        return labels
    notes.append(f"Of {len(labels.names):,} labels, the {most} commonest in training are kept.")
    counts = labels.take(trained).counts()
    best = np.argsort(-counts, kind="stable")[:most]
    wanted = np.isin(labels.rows.values, best[counts[best] > 0])
    return Strings(labels.rows.keep_values(wanted), labels.names)
