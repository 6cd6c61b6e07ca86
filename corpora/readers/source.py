"""A source holds rows as they were read, with where they came from and what was left out."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from corpora.errors import InputError
from corpora.options import USUAL_MAX_DROPPED, CorpusOptions
from corpora.readers.columns import DEFAULT_NAMES, Columns, plain_name
from corpora.readers.folders import read_path
from corpora.readers.frames import PLACE, read_frame
from corpora.readers.tables import Table

_NOTES = 5  # of one kind, however many files there are
_FEW_ROWS = 2  # may be faulty in each way, however small the corpus


@dataclass
class Source:
    name: str  # what was really read
    # `Table.rows`, and a column of split codes for each setting whose split is given.
    rows: pd.DataFrame
    columns: dict[str, str] = field(default_factory=dict)
    original: bool = False  # the paper's authors' own data
    authors_format: bool = False  # numbers are written N, and there are no labels
    pretokenised: bool = False
    scores_ends: bool = True  # whether the token that ends a text counts in its score
    credit: str | None = None
    years: tuple[int, int] | None = None  # rows outside them are dropped
    dropped: Counter[str] = field(default_factory=Counter)
    notes: list[str] = field(default_factory=list)
    faulty: int = 0  # dropped rows that held a text

    def where(self, position: int) -> str:
        row = self.rows.iloc[position]
        return f"{row['place']}, row {row['row']}"

    def drop(self, unwanted: NDArray[np.bool_], reason: str) -> None:
        if not unwanted.any():
            return
        self.dropped[reason] += int(unwanted.sum())
        # A whole table is filtered by row numbers, for which Arrow first copies all of its texts.
        kept = {name: cells[~unwanted].reset_index(drop=True) for name, cells in self.rows.items()}
        self.rows = pd.DataFrame(kept, copy=False)
        if self.rows.empty:
            reasons = ", ".join(f"{reason} ({n:,})" for reason, n in self.dropped.items())
            raise InputError(f"Every row of {self.name} was dropped: {reasons}.")

    def drop_faulty(
        self, faulty: NDArray[np.bool_], reason: str, role: str, advice: str, percent: int
    ) -> None:
        """Drop faulty rows, naming the first. Over `percent` in all suggest a misreading."""
        if not faulty.any():
            return
        first, count = int(faulty.argmax()), int(faulty.sum())
        example = f"{self.where(first)}: {reason} ({self.rows[role].iloc[first][:60]!r})"
        total, lost = len(faulty) + self.faulty, count + self.faulty
        if faulty.all():
            raise InputError(f"{example}, in {count:,} of {total:,} rows. {advice}")
        if lost > total * percent // 100 and (count > _FEW_ROWS or total >= _FEW_ROWS * 10):
            raise InputError(
                f"{example}, in {count:,} of {total:,} rows. {advice} Or accept the loss of "
                f"{lost:,} rows with --max-dropped {100 * lost // total + 1}."
            )
        self.faulty = lost
        self.notes.append(
            f"Dropped {example}" + (f" and {count - 1:,} more." if count > 1 else ".")
        )
        self.drop(faulty, reason)

    def check_row_lengths(self, percent: int) -> None:
        """Drop the rows with too many values, and name those that may be parts of broken rows."""
        advice = "Put quotes round each value that holds the separator."
        overfull = self.rows["surplus"].to_numpy() > 0
        self.drop_faulty(overfull, "more values than columns", "text", advice, percent)
        gaps = ((self.rows["text"] == "") | (self.rows["time"] == "")).to_numpy(bool)
        if len(broken := np.flatnonzero(gaps & (self.rows["surplus"].to_numpy() < 0))):
            others = f", as have {len(broken) - 1:,} more" if len(broken) > 1 else ""
            self.notes.append(
                f"{self.where(int(broken[0]))} has fewer values than columns{others}. If a line "
                "break has cut a text in two, put quotes round that text."
            )


def read_files(
    options: CorpusOptions, labels: str = "", years: tuple[int, int] | None = None
) -> Source:
    """Read the user's file or folder.

    A built-in corpus says what its provider calls the `labels`, and keeps its provider's records
    to some `years`. Files in the plain form, with a column `text`, keep all their years.
    """
    source = read_source(
        options.path, _wanted_columns(options, labels), options.encoding, options.droppable
    )
    if plain_name(source.columns["text"]) != "text" and not options.text_column:
        source.years = years
    return source


def read_data_frame(frame: pd.DataFrame, options: CorpusOptions) -> Source:
    return from_tables(PLACE, [read_frame(frame, _wanted_columns(options))])


def _wanted_columns(options: CorpusOptions, labels: str = "") -> Columns:
    named = options.named_columns()
    required = ("text", "time", "id") if options.label_file else ("text", "time")
    optional = [role for role in named if role not in (*required, "label")]
    if not (options.label_file or options.declines_labels):
        optional.insert(0, "label")
    usual = DEFAULT_NAMES | {"label": f"labels {labels} {DEFAULT_NAMES['label']}"}
    # Naming the column of years asks for years, unless a shorter period is asked for too.
    joins_parts = bool(options.period or not options.time_column)
    seeks_clusters = options.cluster_column is None
    return Columns(
        required,
        tuple(optional),
        named,
        usual,
        by_contents=True,
        joins_parts=joins_parts,
        seeks_clusters=seeks_clusters,
    )


def refuse_column_options(options: CorpusOptions) -> None:
    for role, name in options.named_columns().items():
        if role != "id":
            raise InputError(
                f"The built-in corpus {options.corpus} has fixed columns, so the {role} column "
                f"{name!r} cannot be chosen. Column options go with your own files."
            )


def read_source(
    path: Path, columns: Columns, encoding: str | None, max_dropped: int = USUAL_MAX_DROPPED
) -> Source:
    found = read_path(path, columns, encoding, max_dropped)
    source = from_tables(str(path), found.tables)
    source.notes += found.notes
    source.dropped += found.dropped
    return source


def from_tables(name: str, tables: Sequence[Table]) -> Source:
    rows = pd.concat([table.rows for table in tables], ignore_index=True)
    if rows.empty:
        raise InputError(f"{name} has column names but no rows.")
    source = Source(name, rows)
    # A note's first clause is its guess, and the rest is advice that may differ between files.
    guesses: dict[str, str] = {}
    for note in chain.from_iterable(table.notes for table in tables):
        guesses.setdefault(note.partition(";")[0], note)
    source.notes += list(guesses.values())[:_NOTES]
    deviations: dict[tuple[str, str], str] = {}
    for table in tables:
        for role, column in table.columns.items():
            if role not in source.columns:
                rows[role] = rows[role].where(rows[role].notna(), "")
            if source.columns.setdefault(role, column).lower() != column.lower():
                note = f"In {table.place}, the {role} column is {column!r}."
                deviations.setdefault((role, column), note)
    source.notes += list(deviations.values())[:_NOTES]
    if len(tables) > 1:
        source.notes.append(f"{len(tables):,} files or sheets were read as one corpus.")
    return source
