"""Rows as they were read, with where they came from and what was left out."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from corpora.dataset import Integers
from corpora.errors import InputError
from corpora.options import CorpusOptions
from corpora.ragged import Coded, Ragged
from corpora.readers.columns import Columns
from corpora.readers.files import data_files, read_tables
from corpora.readers.labels import split_cells
from corpora.readers.tables import EmptyFile, Table


@dataclass
class Source:
    name: str  # what was really read
    # `Table.rows`, and a column of split codes for each setting whose split is given.
    rows: pd.DataFrame
    columns: dict[str, str] = field(default_factory=dict)
    original: bool = False  # the paper's authors' own data
    authors_format: bool = False  # already tokenised, their way
    credit: str | None = None
    years: tuple[int, int] | None = None  # rows outside them are dropped
    dropped: Counter[str] = field(default_factory=Counter)
    notes: list[str] = field(default_factory=list)

    def where(self, position: int) -> str:
        row = self.rows.iloc[position]
        return f"{row['place']}, row {row['row']}"

    def drop(self, unwanted: NDArray[np.bool_], reason: str) -> None:
        if not unwanted.any():
            return
        self.dropped[reason] += int(unwanted.sum())
        self.rows = self.rows[~unwanted]
        if self.rows.empty:
            reasons = ", ".join(f"{reason} ({n:,})" for reason, n in self.dropped.items())
            raise InputError(f"Every row of {self.name} was dropped: {reasons}.")

    def drop_faulty(self, faulty: NDArray[np.bool_], reason: str, role: str, advice: str) -> None:
        """Drop a few faulty rows, naming the first. Many mean that the file is being misread."""
        if not faulty.any():
            return
        first, count = int(faulty.argmax()), int(faulty.sum())
        example = f"{self.where(first)}: {reason} ({self.rows[role].iloc[first][:60]!r})"
        if count > max(2, len(faulty) // 10) or faulty.all():
            raise InputError(f"{example}, in {count:,} of {len(faulty):,} rows. {advice}")
        self.notes.append(
            f"Dropped {example}" + (f" and {count - 1:,} more." if count > 1 else ".")
        )
        self.drop(faulty, reason)


def wanted_columns(options: CorpusOptions, usual: dict[str, str]) -> Columns:
    roles = ["text", "time", "label", "cluster", "split", "id"]
    if options.label_file or labels_declined(options):
        roles.remove("label")
    named = {role: name for role in roles if (name := getattr(options, f"{role}_column"))}
    required = ("text", "time", "id") if options.label_file else ("text", "time")
    optional = [role for role in roles if role in named or role == "label"]
    return Columns(required, tuple(r for r in optional if r not in required), named, usual)


def labels_declined(options: CorpusOptions) -> bool:
    return (options.label_column or "").lower() == "none"


def read_source(path: Path, columns: Columns, encoding: str | None) -> Source:
    files, others = data_files(path)
    tables, empty = [], []
    for file in files:
        try:
            tables += read_tables(file, columns, encoding)
        except EmptyFile as error:
            empty.append(str(error))
    if not tables:
        raise InputError(empty[0])
    source = from_tables(str(path), tables)
    source.notes += empty
    if others:
        names = ", ".join(file.name for file in others[:5]) + (", ..." if others[5:] else "")
        source.notes.append(f"Not read, as their names are not those of data files: {names}.")
    return source


def from_tables(name: str, tables: Sequence[Table]) -> Source:
    rows = pd.concat([table.rows for table in tables], ignore_index=True)
    if rows.empty:
        raise InputError(f"{name} has column names but no rows.")
    source = Source(name, rows)
    for table in tables:
        for role, column in table.columns.items():
            if role not in source.columns:
                rows[role] = rows[role].where(rows[role].notna(), "")
            if source.columns.setdefault(role, column).lower() != column.lower():
                source.notes.append(f"In {table.place}, the {role} column is {column!r}.")
    if len(tables) > 1:
        source.notes.append(f"{len(tables):,} files or sheets were read as one corpus.")
    return source


def join_label_file(source: Source, path: Path, options: CorpusOptions) -> None:
    """Label the rows from a table of ids and labels, in which an id may have several rows."""
    if "id" not in source.rows:
        raise InputError(f"{source.name} has no ids by which to join the label file.")
    names = {"id": options.id_column, "label": options.label_column}
    columns = Columns(("id", "label"), named={role: name for role, name in names.items() if name})
    table = read_source(path, columns, options.encoding).rows
    lists = split_cells(list(table["label"]), options.label_separator, source.notes)
    labels: dict[str, list[str]] = {}
    for key, row in zip(table["id"], lists, strict=True):
        labels.setdefault(key.strip(), []).extend(row)
    joined = [tuple(labels.get(key.strip(), ())) for key in source.rows["id"]]
    if not any(joined):
        raise InputError(
            f"No id in {path} (such as {table['id'].iloc[0]!r}) labels a document of "
            f"{source.name} (such as {source.rows['id'].iloc[0]!r})."
        )
    source.rows["label"] = pd.Series(joined, index=source.rows.index, dtype=object)
    source.notes.append(f"{path} labels {sum(map(bool, joined)):,} of {len(joined):,} rows.")


def split_long(words: Coded, longest: int, source: Source) -> tuple[Coded, Integers, Integers]:
    """Pieces of near-equal length, with each one's row and its number within the row."""
    lengths = words.rows.lengths
    counts = -(-lengths // longest)
    rows = np.repeat(np.arange(len(counts)), counts)
    numbers = Ragged.from_lengths(rows, counts).positions
    starts = words.rows.offsets[rows] + numbers * lengths[rows] // counts[rows]
    if split := int((counts > 1).sum()):
        source.notes.append(
            f"Texts of over {longest} words ({split:,}) were split into "
            f"{counts[counts > 1].sum():,} documents."
        )
    offsets = np.append(starts, len(words.rows.values))
    return Coded(Ragged(words.rows.values, offsets), words.names), rows, numbers
