"""Loading takes a corpus's rows, cuts the long ones into documents and subsamples those."""

from collections.abc import Callable, Mapping
from dataclasses import asdict, replace
from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from corpora.cache import Entry
from corpora.copies import COPIES, PASSAGES, repeated_passages
from corpora.corpus import Corpus
from corpora.dataset import UNUSED, Integers, Split, Written
from corpora.options import CorpusOptions
from corpora.presets import Preset, find_preset
from corpora.ragged import Strings
from corpora.readers.labels import no_labels
from corpora.readers.source import read_data_frame
from corpora.rows import cached_rows, read_rows, trained_rows
from corpora.running_text import load_running_text
from corpora.splits.sampling import subsample
from corpora.text.encoding import split_long
from corpora.text.tokeniser import Tokeniser


def load_corpus(
    options: CorpusOptions,
    frame: pd.DataFrame | None = None,
    *,
    whole_texts: bool = False,
    like: Mapping[str, Any] | None = None,
) -> Corpus:
    """Read the corpus that the options name, and prepare it as they say.

    With a `frame`, its rows are the corpus, and `options.corpus` is only a name for it.
    `whole_texts` prepares it for counting and quoting, and not for a model: no text is cut at
    `max_length`, and `Corpus.written` is filled in.
    `like` is a stored description of the corpus. Its tokeniser and period are used, so that the
    same texts give its fingerprint.
    """
    return read_corpus(options, frame, whole_texts=whole_texts, like=like)(options)


def read_corpus(
    options: CorpusOptions,
    frame: pd.DataFrame | None = None,
    *,
    whole_texts: bool = False,
    like: Mapping[str, Any] | None = None,
) -> Callable[[CorpusOptions], Corpus]:
    """Do the slow part of `load_corpus`, and return a function that does the rest.

    That function takes these options, with any `max_tokens` and `max_vocabulary`.
    """
    tokeniser = Tokeniser(**like["tokeniser"]) if like else None
    if like:  # whose fingerprint shows any loss
        options = replace(options, period=options.period or like["period"], max_dropped=100)
    if frame is not None:
        preset = Preset(options.corpus, partial(read_data_frame, frame))
        whole, entry = read_rows(preset, options, whole_texts, tokeniser), Entry()
    elif (preset := find_preset(options)).running_text:
        return partial(load_running_text, preset=preset, tokeniser=tokeniser)
    else:
        whole, entry = cached_rows(preset, options, whole_texts, tokeniser)
    words, timesteps, clusters, splits = whole.words, whole.timesteps, whole.clusters, whole.splits
    longest = len(words.rows.values) if whole_texts else options.max_length or preset.max_length
    chunks, rows, numbers = split_long(words, longest, whole.facts["notes"])

    dropped = whole.facts["dropped"]
    texts_read = len(timesteps) + dropped.get(COPIES, 0)
    if len(rows) > len(timesteps) and not whole.facts["published_splits"]:
        fresh = np.flatnonzero(~repeated_passages(chunks, rows))
        if len(fresh) < len(rows):
            dropped = dropped | {PASSAGES: len(rows) - len(fresh)}
            chunks, rows, numbers = chunks.take(fresh), rows[fresh], numbers[fresh]

    def sample(options: CorpusOptions) -> Corpus:
        kept, min_count, span = np.arange(len(rows)), preset.min_count, whole.timeline
        if options.max_tokens:
            lengths = words.rows.lengths + np.bincount(
                rows, minlength=len(timesteps)
            )  # and end tokens
            trained = trained_rows(splits)
            quota = options.max_tokens / (lengths[trained].mean() if len(trained) else 10)
            codes = splits["modeling"].codes
            kept = kept[subsample(timesteps, clusters, codes, rows, numbers, quota, options.seed)]
            if quota < len(timesteps) / 2:
                min_count = 2  # the preset's count would leave much of a small sample unknown
        if options.rewind and "prediction" in splits:
            used = splits["prediction"].codes != UNUSED
            kept = kept[used[rows[kept]]]
            span = replace(span, length=int(timesteps[used].max()) + 1)
        taken = rows[kept]

        labels = _usable_labels(whole.labels.take(taken))
        # Numbered so that a row's ids do not depend on how many chunks other rows have.
        ids = whole.ids[taken] + numbers[kept] * texts_read
        facts = whole.facts | {
            "name": options.name or preset.title or preset.name,
            "documents_read": len(rows),
            "dropped": dropped,
            "no_labels_reason": None if labels.names else whole.no_labels_reason,
            **{key: value for key in ("rewind", "subwords") if (value := getattr(options, key))},
        }
        return Corpus(
            chunks.take(kept),
            labels,
            timesteps[taken].astype(np.int32),
            ids=ids,
            clusters=clusters[taken],
            splits={name: Split(s.codes[taken], s.train_timesteps) for name, s in splits.items()},
            timeline=span,
            min_count=options.min_count or min_count,
            max_vocabulary=options.max_vocabulary,
            facts=facts,
            entry=entry.below([asdict(options), longest]),
            examples=whole.examples,
            written=whole.written.take(taken).reset_index(drop=True)
            if whole_texts and whole.written is not None
            else None,
            labelled_texts=cache(partial(_labelled_texts, whole.written, labels, taken, ids)),
        )

    return sample


def _labelled_texts(
    written: pd.DataFrame | None, labels: Strings, rows: Integers, ids: Integers
) -> Written | None:
    """Gather the texts of the labelled documents. `rows` gives each document's row in `written`."""
    if written is None or not labels.names:
        return None
    labelled = np.flatnonzero(labels.rows.lengths)
    labelled = labelled[np.argsort(ids[labelled])]
    distinct, numbers = np.unique(rows[labelled], return_inverse=True)
    column = pa.table({"text": pa.array(written["text"].take(distinct), pa.large_string())})["text"]
    _, offsets, utf8 = pa.concat_arrays(column.chunks).buffers()
    ends = np.frombuffer(offsets, np.int64, len(distinct) + 1)
    return Written(np.frombuffer(utf8, np.uint8, ends[-1]), ends, ids[labelled], numbers)


def _usable_labels(labels: Strings) -> Strings:
    """Return the labels that some document has, or none if that leaves fewer than two."""
    used = labels.counts() > 0
    if used.sum() < 2:
        return no_labels(len(labels.rows))
    rows = labels.rows.renumbered((np.cumsum(used) - 1).astype(np.int32))
    return Strings(rows, [labels.names[index] for index in np.flatnonzero(used).tolist()])
