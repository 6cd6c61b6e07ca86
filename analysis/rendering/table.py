"""This module defines a table of text, and its Markdown and CSV forms."""

import csv
import io
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby

from tabulate import tabulate

from analysis.rendering.escaping import for_csv, for_markdown

BLANK = "–"


@dataclass(frozen=True)
class Cell:
    """A cell holds text, and a number's interval and verdict."""

    text: str
    interval: str = ""
    verdict: str = ""  # "better" or "worse", where a difference is significant
    mark: str = ""  # the footnote sign of that verdict

    def __str__(self) -> str:
        return f"{self.text}{self.mark} {self.interval}".strip()


def estimate_cell(show: Callable[[float], str], value: float, low: float, high: float) -> Cell:
    """Make the cell of a value and, if it is known, its interval."""
    return Cell(show(value), "" if math.isnan(low) else f"[{show(low)}, {show(high)}]")


@dataclass(frozen=True)
class Column:
    """A column has a title, and may share a heading above it with its neighbours."""

    title: str
    group: str = ""
    numeric: bool = True
    csv_title: str = ""  # its heading in the CSV file, if that is not its group and title
    shown: bool = True  # on the page and in LaTeX; CSV and Markdown have every column

    def __str__(self) -> str:
        return f"{self.group} {self.title}".strip()


def text_columns(*titles: str) -> list[Column]:
    """Make columns of left-aligned text."""
    return [Column(title, numeric=False) for title in titles]


@dataclass
class Table:
    """A table holds text that is ready to show, and is written in every format."""

    name: str  # of its files
    caption: str
    columns: list[Column]
    rows: Sequence[Sequence[Cell | str]]
    notes: list[str] = field(default_factory=list)
    folded: bool = False  # the page shows it on request
    caveat: str = ""  # on the whole study: the page says it once, and each exported file repeats it

    def __post_init__(self) -> None:
        self.notes = [note for note in dict.fromkeys(self.notes) if note]

    @property
    def exported_notes(self) -> list[str]:
        """List the notes of a table that stands alone."""
        return [self.caveat, *self.notes] if self.caveat else self.notes

    @property
    def cells(self) -> list[list[Cell]]:
        return [[Cell(c) if isinstance(c, str) else c for c in row] for row in self.rows]

    @property
    def groups(self) -> list[tuple[str, int]]:
        """List the upper header's titles and spans, if there is one."""
        spans = [(key, len(list(run))) for key, run in groupby(c.group for c in self.columns)]
        return spans if any(key for key, _ in spans) else []

    def with_columns(self, indices: list[int]) -> "Table":
        rows = [[row[index] for index in indices] for row in self.rows]
        return replace(self, columns=[self.columns[index] for index in indices], rows=rows)

    def markdown(self) -> str:
        """Write the caption, a pipe table and the notes."""
        body = tabulate(
            [[for_markdown(str(cell)) for cell in row] for row in self.cells],
            [for_markdown(str(column)) for column in self.columns],
            tablefmt="pipe",
            disable_numparse=True,
            colalign=["right" if column.numeric else "left" for column in self.columns],
        )
        notes = map(for_markdown, self.exported_notes)
        paragraphs = [f"**{for_markdown(self.caption)}**", body, *notes]
        return "\n\n".join(paragraphs) + "\n"

    def csv(self) -> str:
        """Write CSV with intervals and verdicts in their own columns, so values stay numbers."""
        columns, verdicts = [], []
        for column, *cells in zip(self.columns, *self.cells, strict=True):
            title = column.csv_title or str(column)
            columns.append([title, *("" if cell.text == BLANK else cell.text for cell in cells)])
            if any(cell.interval for cell in cells):
                columns.append([f"{title} 95% interval", *(cell.interval for cell in cells)])
            if any(cell.mark for cell in cells):
                verdicts.append([f"{title} verdict", *(cell.verdict for cell in cells)])
        columns += verdicts
        if self.caveat:
            columns.append(["Caveat", *[self.caveat] * len(self.rows)])
        output = io.StringIO()
        rows = (map(for_csv, row) for row in zip(*columns, strict=True))
        csv.writer(output, lineterminator="\n").writerows(rows)
        return output.getvalue()
