"""A source holds rows as they were read, with where they came from and what was left out."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from corpora.errors import InputError
from corpora.options import CorpusOptions
from corpora.printing import listed
from corpora.readers.columns import DEFAULT_NAMES, Columns, plain_name
from corpora.readers.files import data_files, read_tables
from corpora.readers.tables import EmptyFile, Table


@dataclass
class Source:
    name: str  # what was really read
    # `Table.rows`, and a column of split codes for each setting whose split is given.
    rows: pd.DataFrame
    columns: dict[str, str] = field(default_factory=dict)
    original: bool = False  # the paper's authors' own data
    authors_format: bool = False  # numbers are written N, and there are no labels
    pretokenised: bool = False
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


def read_files(
    options: CorpusOptions, labels: str = "", years: tuple[int, int] | None = None
) -> Source:
    """Read the user's file or folder.

    A built-in corpus says what its provider calls the `labels`, and keeps its provider's records
    to some `years`. Files in the plain form, with a column `text`, keep all their years.
    """
    named = options.named_columns()
    required = ("text", "time", "id") if options.label_file else ("text", "time")
    optional = [role for role in named if role not in (*required, "label")]
    if not (options.label_file or options.declines_labels):
        optional.insert(0, "label")
    usual = DEFAULT_NAMES | {"label": f"labels {labels} {DEFAULT_NAMES['label']}"}
    columns = Columns(required, tuple(optional), named, usual)
    source = read_source(options.path, columns, options.encoding)
    if plain_name(source.columns["text"]) != "text" and not options.text_column:
        source.years = years
    return source


def refuse_column_options(options: CorpusOptions) -> None:
    for role, name in options.named_columns().items():
        if role != "id":
            raise InputError(
                f"The built-in corpus {options.corpus} has fixed columns, so the {role} column "
                f"{name!r} cannot be chosen. Column options go with your own files."
            )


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
        names = listed([file.name for file in others], 5)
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
