"""This module writes a table as LaTeX floats that need only the booktabs package."""

import re
from collections.abc import Iterable

from analysis.rendering.escaping import for_latex
from analysis.rendering.table import Cell, Table

_ROWS_A_PAGE = 24
_WRAPPED_FROM = 30  # characters


def latex(table: Table) -> str:
    """Write a table as a float, or as several if it is too long for one page."""
    caption = for_latex(re.sub(r"^Table \d\. ", "", table.caption))  # LaTeX numbers it
    cells, lines = table.cells, []
    kinds = "".join("r" if column.numeric else "l" for column in table.columns)
    for start in range(0, len(cells), _ROWS_A_PAGE):
        lines += [
            r"\begin{table}[htbp]",
            r"\centering\footnotesize\setlength{\tabcolsep}{4pt}",
            rf"\addtocounter{{table}}{{-1}}\caption[]{{{caption} (continued)}}"
            if start
            else rf"\caption{{{caption}}}\label{{tab:{table.name}}}",
            rf"\smallskip\begin{{tabular}}{{{kinds}}}",
            r"\toprule",
            *_header(table),
            r"\midrule",
            *(line for row in cells[start : start + _ROWS_A_PAGE] for line in _body(table, row)),
            r"\bottomrule",
            r"\end{tabular}",
        ]
        if table.notes and start + _ROWS_A_PAGE >= len(cells):
            lines.append(rf"\par\smallskip {for_latex(' '.join(table.notes))}")
        lines.append(r"\end{table}")
    return "\n".join(lines) + "\n"


def _row(cells: Iterable[str]) -> str:
    return " & ".join(cells) + r" \\"


def _header(table: Table) -> list[str]:
    titles, rules, start = [], "", 1
    for title, span in table.groups:
        titles.append(rf"\multicolumn{{{span}}}{{c}}{{{for_latex(title)}}}")
        rules += rf"\cmidrule(lr){{{start}-{start + span - 1}}}" if title else ""
        start += span
    upper = [_row(titles), rules] if titles else []
    return [*upper, _row(for_latex(column.title) for column in table.columns)]


def _body(table: Table, row: list[Cell]) -> list[str]:
    """Write a row, with intervals under their values where corpora stand side by side."""
    if table.groups and any(cell.interval for cell in row):
        values = _row(for_latex(cell.text + cell.mark) for cell in row)
        return [values, _row(rf"{{\tiny {for_latex(cell.interval)}}}" for cell in row)]
    share = 0.5 if len(row) < 5 else 0.28
    wrapped = rf"\parbox[t]{{{share}\linewidth}}{{\raggedright %s\strut}}"
    return [
        _row((wrapped if len(c.text) > _WRAPPED_FROM else "%s") % for_latex(str(c)) for c in row)
    ]
