"""Loading reads a corpus, then dates, tokenises, splits and subsamples its rows."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from corpora.corpus import Corpus
from corpora.dataset import Integers
from corpora.fingerprint import corpus_fingerprint
from corpora.options import CorpusOptions
from corpora.presets import Preset, find_preset
from corpora.ragged import Strings
from corpora.readers.labels import check_label_count, join_label_file, no_labels, read_labels
from corpora.readers.source import Source, read_data_frame
from corpora.running_text import load_running_text
from corpora.splits.assignment import TRAIN, UNUSED, Split, choose_splits
from corpora.splits.sampling import equal_rows, shuffled_timesteps, subsample
from corpora.text.encoding import split_long
from corpora.text.tokeniser import Tokeniser
from corpora.time.dating import date_rows
from corpora.time.timeline import Timeline


def load_corpus(
    options: CorpusOptions, frame: pd.DataFrame | None = None, *, whole_texts: bool = False
) -> Corpus:
    """Read the corpus that the options name, and prepare it as they say.

    With a `frame`, its rows are the corpus, and `options.corpus` is only a name for it.
    With `whole_texts`, no text is cut at `max_length`, which only a model needs.
    """
    return read_corpus(options, frame, whole_texts=whole_texts)(options)


def read_corpus(
    options: CorpusOptions, frame: pd.DataFrame | None = None, *, whole_texts: bool = False
) -> Callable[[CorpusOptions], Corpus]:
    """Do the slow part of `load_corpus`, and return a function that does the rest.

    That function takes these options, with any `max_tokens` and `max_vocabulary`.
    """
    if frame is None:
        preset = find_preset(options)
    else:
        preset = Preset(options.corpus, partial(read_data_frame, frame))
    if preset.running_text:
        return partial(load_running_text, preset=preset)
    source = preset.read(options)
    if options.label_file and not options.declines_labels:
        join_label_file(source, options)
    timeline = date_rows(source, options, preset.period)
    labels = read_labels(source, options)
    if not preset.max_labels:
        check_label_count(labels)

    tokeniser = Tokeniser(
        bool(options.pretokenised),
        numbers_as_n=source.authors_format,
        digit_words_as_n=source.authors_format and not source.pretokenised,
        links=not (options.legacy or source.authors_format),
    )
    stored = Tokeniser(pretokenised=True) if source.pretokenised else tokeniser
    words = stored(source.rows.pop("text").to_numpy())
    source.rows["position"] = np.arange(len(source.rows))
    source.drop(words.rows.lengths == 0, "no text")

    timeline = _arrange(source, timeline, options)
    positions, timesteps = source.rows["position"].to_numpy(), source.rows["timestep"].to_numpy()
    words, labels, clusters = words.take(positions), labels.take(positions), _clusters(source)
    fingerprint = corpus_fingerprint(words, timesteps, labels)
    splits = choose_splits(source, timesteps, clusters, timeline, options)
    # Whatever is estimated from text uses only rows that every setting trains on.
    trained = np.flatnonzero(np.all([s.codes == TRAIN for s in splits.values()], axis=0))
    if preset.max_labels:
        labels = _commonest_labels(labels, trained, preset.max_labels, source.notes)

    longest = len(words.rows.values) if whole_texts else options.max_length or preset.max_length
    chunks, rows, numbers = split_long(words, longest, source.notes)

    def sample(options: CorpusOptions) -> Corpus:
        kept, min_count, span = np.arange(len(rows)), preset.min_count, timeline
        if options.max_tokens:
            lengths = words.rows.lengths + np.bincount(rows)  # with an end token for each chunk
            quota = options.max_tokens / (lengths[trained].mean() if len(trained) else 10)
            codes = splits["modeling"].codes
            kept = kept[subsample(timesteps, clusters, codes, rows, numbers, quota, options.seed)]
            if quota < len(timesteps) / 2:
                min_count = 2  # the preset's count would leave much of a small sample unknown
        if options.rewind and "prediction" in splits:
            used = splits["prediction"].codes != UNUSED
            kept = kept[used[rows[kept]]]
            span = replace(timeline, length=int(timesteps[used].max()) + 1)
        taken = rows[kept]

        usable, no_labels_reason = _usable_labels(labels.take(taken), source, options)
        facts = preset.facts(source, tokeniser, options) | {
            "fingerprint": fingerprint,
            "documents_read": len(chunks.rows),
            "no_labels_reason": no_labels_reason,
            **{key: value for key in ("rewind", "subwords") if (value := getattr(options, key))},
        }
        return Corpus(
            chunks.take(kept),
            usable,
            timesteps[taken],
            # Numbered so that a row's ids do not depend on how many chunks other rows have.
            ids=taken + numbers[kept] * len(timesteps),
            clusters=clusters[taken],
            splits={name: Split(s.codes[taken], s.train_timesteps) for name, s in splits.items()},
            timeline=span,
            min_count=options.min_count or min_count,
            max_vocabulary=options.max_vocabulary,
            facts=facts,
        )

    return sample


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


def _usable_labels(
    labels: Strings, source: Source, options: CorpusOptions
) -> tuple[Strings, str | None]:
    """Return the labels that some document has, or else no labels and the reason."""
    used = labels.counts() > 0
    if used.sum() > 1:
        rows = labels.rows.renumbered((np.cumsum(used) - 1).astype(np.int32))
        return Strings(rows, [labels.names[index] for index in np.flatnonzero(used).tolist()]), None
    if options.declines_labels:
        reason = "Labels were turned off with --label-column none."
    elif "label" in source.rows:
        reason = "The documents have fewer than two different labels."
    elif source.authors_format:
        reason = "The authors' files have no labels; label_file can join some by id."
    else:
        reason = "No label column was found; --label-column names one."
    return no_labels(len(labels.rows)), reason
