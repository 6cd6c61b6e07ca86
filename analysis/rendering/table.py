"""This module defines a table of text, and its Markdown, CSV and terminal forms."""

import csv
import io
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import groupby

import rich.box
import rich.table
from rich.console import Group, JustifyMethod
from rich.text import Text
from tabulate import tabulate

from analysis.rendering.escaping import for_csv, for_markdown, printable

BLANK = "–"


@dataclass(frozen=True)
class Cell:
    text: str
    interval: str = ""
    verdict: str = ""  # "better" or "worse", where a difference is significant
    mark: str = ""  # the footnote sign of that verdict

    def __str__(self) -> str:
        return f"{self.text}{self.mark} {self.interval}".strip()


@dataclass(frozen=True)
class Column:
    title: str
    group: str = ""
    numeric: bool = True

    def __str__(self) -> str:
        return f"{self.group} {self.title}".strip()


def text_columns(*titles: str) -> list[Column]:
    return [Column(title, numeric=False) for title in titles]


@dataclass
class Table:
    name: str  # of its files
    caption: str
    columns: list[Column]
    rows: Sequence[Sequence[Cell | str]]
    notes: list[str] = field(default_factory=list)
    folded: bool = False  # the page shows it on request

    @property
    def cells(self) -> list[list[Cell]]:
        return [[Cell(c) if isinstance(c, str) else c for c in row] for row in self.rows]

    @property
    def groups(self) -> list[tuple[str, int]]:
        """List the upper header's titles and spans, if there is one."""
        spans = [(key, len(list(run))) for key, run in groupby(c.group for c in self.columns)]
        return spans if any(key for key, _ in spans) else []

    def markdown(self) -> str:
        body = tabulate(
            [[for_markdown(str(cell)) for cell in row] for row in self.cells],
            [for_markdown(str(column)) for column in self.columns],
            tablefmt="pipe",
            disable_numparse=True,
            colalign=["right" if column.numeric else "left" for column in self.columns],
        )
        paragraphs = [f"**{for_markdown(self.caption)}**", body, *map(for_markdown, self.notes)]
        return "\n\n".join(paragraphs) + "\n"

    def csv(self) -> str:
        """Write CSV with intervals in columns of their own, so that values stay numbers."""
        columns = []
        for column, *cells in zip(self.columns, *self.cells, strict=True):
            columns.append([str(column), *("" if c.text == BLANK else c.text for c in cells)])
            if any(cell.interval for cell in cells):
                columns.append([f"{column} 95% interval", *(cell.interval for cell in cells)])
        output = io.StringIO()
        rows = (map(for_csv, row) for row in zip(*columns, strict=True))
        csv.writer(output, lineterminator="\n").writerows(rows)
        return output.getvalue()

    def terminal(self) -> Group:
        """Lay the table out for a terminal, with each group of columns below the last."""
        grids = []
        for group in [title for title, _ in self.groups if title] or [""]:
            shown = [i for i, column in enumerate(self.columns) if column.group in ("", group)]
            grid = rich.table.Table(box=rich.box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
            for column in (self.columns[index] for index in shown):
                side: JustifyMethod = "right" if column.numeric else "left"
                grid.add_column(Text(printable(str(column))), justify=side, overflow="fold")
            for row in self.cells:
                grid.add_row(*(Text(printable(str(row[index]))) for index in shown))
            grids.append(grid)
        notes = (Text(printable(note), "dim") for note in self.notes)
        return Group(Text(printable(self.caption), "bold"), *grids, *notes, Text())
