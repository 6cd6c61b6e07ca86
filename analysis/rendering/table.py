"""A table of text, and its Markdown, CSV and terminal forms."""

import csv
import io
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import groupby

import rich.box
import rich.table
from rich.console import Group
from rich.text import Text
from tabulate import tabulate

from analysis.rendering.escaping import for_csv, for_markdown, printable

BLANK = "–"


@dataclass(frozen=True)
class Cell:
    text: str
    interval: str = ""
    mark: str = ""  # a footnote sign
    tone: str = ""  # "better" or "worse"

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

    @property
    def cells(self) -> list[list[Cell]]:
        return [[Cell(c) if isinstance(c, str) else c for c in row] for row in self.rows]

    @property
    def groups(self) -> list[tuple[str, int]]:
        """The upper header's titles and spans; empty if there is none."""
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
        """Intervals get columns of their own, so that values stay numbers."""
        columns = []
        for column, *cells in zip(self.columns, *self.cells, strict=True):
            columns.append([str(column), *("" if c.text == BLANK else c.text for c in cells)])
            if any(cell.interval for cell in cells):
                columns.append([f"{column} 95% interval", *(cell.interval for cell in cells)])
        output = io.StringIO()
        rows = (map(for_csv, row) for row in zip(*columns, strict=True))
        csv.writer(output, lineterminator="\n").writerows(rows)
        return output.getvalue()

    def terminal(self, width: int) -> Group:
        """Column groups that do not fit beside each other go one below the other."""
        cells = self.cells
        keys = [i for i, column in enumerate(self.columns) if not column.group]
        blocks: list[list[int]] = [list(keys)]

        def needs(indices: list[int]) -> int:
            lines: list[Sequence[object]] = [[column.title for column in self.columns], *cells]
            return sum(max(len(str(line[i])) for line in lines) + 3 for i in indices)

        for group, indices in groupby(range(len(self.columns)), lambda i: self.columns[i].group):
            if members := list(indices) if group else []:
                if blocks[-1] != keys and needs(blocks[-1] + members) > width:
                    blocks.append(list(keys))
                blocks[-1] += members
        grids = []
        for block in blocks:
            grid = rich.table.Table(box=rich.box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
            for index in block:
                column = self.columns[index]
                first = column.group != self.columns[index - 1].group
                header = Text(
                    f"{printable(column.group) * first}\n{printable(column.title)}".lstrip()
                )
                grid.add_column(
                    header, justify="right" if column.numeric else "left", overflow="fold"
                )
            for row in cells:
                grid.add_row(*(Text(printable(str(row[i]))) for i in block))
            grids.append(grid)
        notes = (Text(printable(note), "dim") for note in self.notes)
        return Group(Text(printable(self.caption), "bold"), *grids, *notes, Text())
