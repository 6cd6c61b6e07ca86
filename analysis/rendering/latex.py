"""This module writes a table as LaTeX floats that fit the page and need only booktabs."""

import math
import re
from collections.abc import Iterable

from analysis.rendering.escaping import as_pdflatex_prints, for_latex
from analysis.rendering.layout import GUTTER, least_widths, pieces, split, text_width
from analysis.rendering.table import Cell, Table

# The room in the article class at 10, 11 or 12 points, in ems and lines of \footnotesize
_PAGE, _COLUMN, _LINES_A_PAGE = 37.0, 22.5, 36


def latex(table: Table) -> str:
    """Write a table as a float, or as several if it is too wide or too long for one page."""
    caption = _breakable(re.sub(r"^Table \d\. ", "", table.caption))  # LaTeX numbers it
    notes = " ".join(table.exported_notes)
    spare = _LINES_A_PAGE - _line_count(notes, _COLUMN)
    tabulars, widest = [], 0.0
    for part in split(table, least_widths(table, as_pdflatex_prints), _PAGE):
        widths = _widths(part)
        widest = max(widest, sum(widths))
        tabulars += [_tabular(part, rows, widths) for rows in _pages(part, widths, max(spare, 10))]
    kind = "table*" if widest > _COLUMN + 0.01 else "table"  # the first spans a two-column page
    lines = []
    for number, tabular in enumerate(tabulars, 1):
        lines += [
            rf"\begin{{{kind}}}[htbp]",
            rf"\centering\footnotesize\setlength{{\tabcolsep}}{{{GUTTER / 2}em}}",
            rf"\caption{{{caption}}}\label{{tab:{table.name}}}"
            if number == 1
            else rf"\addtocounter{{table}}{{-1}}\caption[]{{{caption} (continued)}}",
            *tabular,
        ]
        if footnote := notes if number == len(tabulars) else table.caveat:
            lines.append(rf"\par\smallskip {_breakable(footnote)}")
        lines.append(rf"\end{{{kind}}}")
    return "\n".join(lines) + "\n"


def _width(text: str) -> float:
    return text_width(as_pdflatex_prints(text))


def _line_count(text: str, width: float) -> int:
    """Estimate the lines that a text takes, allowing for their ragged ends."""
    return 1 if _width(text) <= width else math.ceil(1.3 * _width(text) / width)


def _widths(table: Table) -> list[float]:
    """Share the spare room among the columns of text, so that they wrap as little as possible."""
    least = least_widths(table, as_pdflatex_prints)
    wanted = [
        0 if column.numeric else max(0, max(_width(c.text) for c in cells) + GUTTER - width)
        for width, column, *cells in zip(least, table.columns, *table.cells, strict=True)
    ]
    narrow = sum(least) <= _COLUMN and any(column.numeric for column in table.columns)
    share = min(1, max(0, (_COLUMN if narrow else _PAGE) - sum(least)) / (sum(wanted) or 1))
    return [width + share * more for width, more in zip(least, wanted, strict=True)]


def _pages(table: Table, widths: list[float], lines_a_page: int) -> list[list[list[Cell]]]:
    pages: list[list[list[Cell]]] = []
    free = 0
    for row in table.cells:
        lines = max(map(_line_count, (cell.text for cell in row), widths))
        lines += any(cell.interval for cell in row)
        if lines > free:
            pages.append([])
            free = lines_a_page
        pages[-1].append(row)
        free -= lines
    return pages


def _tabular(table: Table, rows: list[list[Cell]], widths: list[float]) -> list[str]:
    kinds = "".join("r" if column.numeric else "l" for column in table.columns)
    lines = [rf"\smallskip\begin{{tabular}}{{{kinds}}}", r"\toprule", *_header(table, widths)]
    lines.append(r"\midrule")
    for row in rows:
        lines.append(_row(map(_wrapped, (cell.text + cell.mark for cell in row), widths)))
        if any(cell.interval for cell in row):
            small = (c.interval and rf"{{\scriptsize {for_latex(c.interval)}}}" for c in row)
            lines.append(_row(small))
    return [*lines, r"\bottomrule", r"\end{tabular}"]


def _header(table: Table, widths: list[float]) -> list[str]:
    groups, rules, start = [], "", 0
    for title, span in table.groups:
        text = _wrapped(title, sum(widths[start : start + span]), "b", "centering")
        groups.append(rf"\multicolumn{{{span}}}{{c}}{{{text}}}")
        rules += rf"\cmidrule(lr){{{start + 1}-{start + span}}}" if title else ""
        start += span
    titles = (
        _wrapped(column.title, width, "b", "raggedleft" if column.numeric else "raggedright")
        for column, width in zip(table.columns, widths, strict=True)
    )
    return [*([_row(groups), rules] if groups else []), _row(titles)]


def _row(cells: Iterable[str]) -> str:
    return " & ".join(cells) + r" \\"


def _wrapped(text: str, width: float, anchor: str = "t", alignment: str = "raggedright") -> str:
    """Escape a cell's text, and wrap it if it is wider than its column."""
    if _width(text) + GUTTER <= width + 0.01:
        return for_latex(text)
    return rf"\parbox[{anchor}]{{{width - GUTTER:.1f}em}}{{\{alignment} {_breakable(text)}\strut}}"


def _breakable(text: str) -> str:
    return " ".join(r"\hspace{0pt}".join(map(for_latex, pieces(word))) for word in text.split())
