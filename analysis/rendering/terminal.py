"""This module prints a report in the terminal: its answers on one screen, or all of it."""

import rich.box
import rich.table
from rich.console import Console, JustifyMethod
from rich.text import Text

from analysis.rendering.escaping import printable
from analysis.rendering.layout import split
from analysis.rendering.table import Table
from analysis.sections.section import FilledSection

# The first of these that exists is printed.
_MAIN_TABLES = (
    *("table3-prediction", "table1-modeling", "table-static"),
    *("staleness-classifier", "staleness-by-age"),
)
_MAIN_CAVEATS = 2


def _say(console: Console, text: str, style: str = "", heading: str = "") -> None:
    if text:
        lead = printable(f"{heading} ") if heading else ""
        console.print(Text.assemble((lead, "bold"), (printable(text), style)))


def _print_table(console: Console, table: Table, notes: list[str]) -> None:
    headers = [[column.title, *column.group.split()] for column in table.columns]
    widths = [
        3 + max(len(str(text)) for text in (*header, *cells))
        for header, *cells in zip(headers, *table.cells, strict=True)
    ]
    console.print()
    _say(console, table.caption, "bold")
    for part in split(table, widths, console.width):
        grid = rich.table.Table(box=rich.box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
        for column in part.columns:
            group = f"{printable(column.group)}\n" if len(table.groups) > 2 else ""
            side: JustifyMethod = "right" if column.numeric else "left"
            grid.add_column(Text(group + printable(column.title)), justify=side, overflow="fold")
        for row in part.cells:
            grid.add_row(*(Text(printable(str(cell))) for cell in row))
        console.print(grid)
    _say(console, " ".join(notes), "dim")


def print_answers(console: Console, sections: list[FilledSection]) -> None:
    """Print each study's summary and the main table, and a single study's other answers."""
    summary, *others = sections
    several = len(summary.prose) > 1
    for prose in summary.prose:
        console.print()
        # The first study's subject has explained the terms, so the others only name their text.
        subject = prose.subject if prose is summary.prose[0] else prose.subject.split(". ")[0] + "."
        _say(console, subject, heading=f"{prose.study.heading}:" if several else "")
        for text in prose.paragraphs:
            if prose.paragraphs[1:]:
                console.print()
            _say(console, text, "bold")
        for warning in prose.warnings[: 1 if several else _MAIN_CAVEATS]:
            _say(console, warning, "yellow")
    tables = [table for filled in sections for table in filled.tables]
    for table in [t for start in _MAIN_TABLES for t in tables if t.name.startswith(start)][:1]:
        _print_table(console, table, table.notes[:2])
    console.print()
    if not several:
        for filled in others:
            for prose in filled.prose if filled.section.in_brief else []:
                if prose.answer not in summary.prose[0].answer:
                    _say(console, prose.answer, heading=filled.section.title)


def print_everything(console: Console, sections: list[FilledSection]) -> None:
    """Print every section's sentences and tables."""
    for filled in (filled for filled in sections if filled.prose or filled.tables):
        console.print()
        _say(console, filled.section.title, "bold underline")
        for prose in filled.prose:
            if len(sections[0].prose) > 1:
                _say(console, prose.study.heading, "bold")
            _say(console, prose.subject)
            _say(console, prose.answer, "bold")
            for warning in prose.warnings:
                _say(console, warning, "yellow")
            for heading, text in prose.findings:
                _say(console, text, heading=f"{heading}:")
        for table in filled.tables:
            _print_table(console, table, table.notes)
