"""New text is read as a study's corpus was, but needs no dates. Any that it has are not used."""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from corpora.clusters import cluster_keys, number_clusters
from corpora.copies import COPIES, find_originals
from corpora.dataset import Flags, Integers
from corpora.description import Description
from corpora.fingerprint import row_hashes
from corpora.options import CorpusOptions
from corpora.ragged import Strings
from corpora.readers.columns import DEFAULT_NAMES, Columns, NoCorpus, plain_name
from corpora.readers.frames import PLACE, read_frame
from corpora.readers.labels import read_labels
from corpora.readers.source import Source, from_tables, read_source
from corpora.readers.texts import choose_tokeniser
from corpora.text.tokeniser import Tokeniser


@dataclass(frozen=True)
class NewText:
    """Every array has one entry for each text."""

    texts: pd.Series  # as they were written
    words: Strings
    labels: Strings
    clusters: Integers
    cluster_column: str | None
    dropped: dict[str, int]  # by reason
    notes: list[str]

    def __len__(self) -> int:
        return len(self.texts)

    def without(self, unwanted: Flags, reason: str) -> Self:
        if not unwanted.any():
            return self
        rows = np.flatnonzero(~unwanted)
        return replace(
            self,
            texts=self.texts.iloc[rows],
            words=self.words.take(rows),
            labels=self.labels.take(rows),
            clusters=self.clusters[rows],
            dropped=self.dropped | {reason: self.dropped.get(reason, 0) + int(unwanted.sum())},
        )


def read_new_text(
    options: CorpusOptions, like: Description, frame: pd.DataFrame | None = None
) -> NewText:
    """Read a file, a folder or else a `frame`, and keep one text of each family of copies.

    Where the options name no column, that of the described corpus comes first.
    """
    source = _read(options, like, frame)
    source.rows = source.rows.assign(time="-", moment=0, timestep=0)
    source.check_row_lengths(options.droppable)
    choose_tokeniser(source, options)  # which refuses texts that are really data
    if options.label_separator is None and not like["multi_label"]:
        options = replace(options, label_separator="")
    labels, (keys, _) = read_labels(source, options), cluster_keys(source, options)
    texts = source.rows["text"]
    words = Tokeniser(**like["tokeniser"])(texts)
    cluster_column = source.columns.get("cluster") if keys.any() else None
    clusters, dropped = number_clusters(keys), dict(source.dropped)
    new = NewText(texts, words, labels, clusters, cluster_column, dropped, source.notes)
    new = new.without(words.rows.lengths == 0, "no text")
    if not len(new):
        raise NoCorpus(f"{source.name} holds no text. Check --text-column.")
    originals = find_originals(new.words, row_hashes(new.words), len(new))
    return new.without(originals != np.arange(len(new)), COPIES)


def _read(options: CorpusOptions, like: Description, frame: pd.DataFrame | None) -> Source:
    def read(columns: Columns) -> Source:
        if frame is not None:
            return from_tables(PLACE, [read_frame(frame, columns)])
        return read_source(options.path, columns, options.encoding, options.droppable)

    known = {role: plain_name(name) for role, name in like["columns"].items()}
    usual = DEFAULT_NAMES | {"cluster": known.get("cluster", "")}
    if "label" in known:  # a column of another usual name may hold another kind of label
        usual["label"] = f"{known['label']} labels label"
    declined = {"label": options.declines_labels, "cluster": options.declines_clusters}
    columns = Columns(
        ("text",),
        tuple(role for role in ("time", "label", "cluster") if not declined.get(role)),
        options.named_columns(),
        usual,
        by_contents=True,
        seeks_clusters=options.cluster_column is None,
    )
    if not options.text_column and "text" in known:
        with suppress(NoCorpus):
            return read(replace(columns, named={**columns.named, "text": like["columns"]["text"]}))
    return read(columns)
