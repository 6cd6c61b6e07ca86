"""This module fits a table to a page, by estimating its columns' widths and splitting it."""

import re
from collections.abc import Callable, Sequence
from itertools import groupby

from analysis.rendering.escaping import printable
from analysis.rendering.table import Table

# Widths are in ems of a book face. Other letters and all digits are near `_USUAL`.
_WIDTHS = {
    **dict.fromkeys(" .,:;'!|()[]ijlf", 0.31),
    **dict.fromkeys("ABCDEFGHKLNOPQRSTUVXYZw+-<>=&", 0.78),
    **dict.fromkeys("MWm%@—…", 1.0),
}
_USUAL = 0.53
_INTERVAL_SIZE = 0.94  # an interval stands under its value, in smaller type
_PROSE = 7.5  # sentences are not wrapped more narrowly than this
_LONGEST_WORD, _PIECE = 15, 8  # in characters
GUTTER = 0.75  # between two columns


def text_width(text: str) -> float:
    """Estimate a text's width in ems."""
    return sum(_WIDTHS.get(character, _USUAL) for character in text)


def pieces(word: str) -> list[str]:
    """Cut a word that is too long for a column where a line may break: at hyphens, if it can."""
    if len(word) <= _LONGEST_WORD:
        return [word]
    if len(parts := re.split(r"(?<=\w-)(?=[^\W\d])", word)) > 1:
        return [piece for part in parts for piece in pieces(part)]
    return [word[start : start + _PIECE] for start in range(0, len(word), _PIECE)]


def least_widths(table: Table, spell: Callable[[str], str] = printable) -> list[float]:
    """Estimate how narrow each column can be, where `spell` gives a text as it will be printed."""

    def widest_word(text: str) -> float:
        parts = (piece for word in spell(text).split() for piece in pieces(word))
        return max(map(text_width, parts), default=0)

    widths = []
    for column, *cells in zip(table.columns, *table.cells, strict=True):
        sharing = sum(other.group == column.group for other in table.columns)
        needs = [widest_word(column.title), widest_word(column.group) / sharing]
        for cell in cells:
            whole = text_width(spell(cell.text + cell.mark))
            if column.numeric:
                needs += [whole, _INTERVAL_SIZE * text_width(cell.interval)]
            else:
                needs += [widest_word(cell.text), _PROSE if whole > 2 * _PROSE else 0]
        widths.append(max(needs) + GUTTER)
    return widths


def split(table: Table, widths: Sequence[float], room: float) -> list[Table]:
    """Split a table into parts that fit `room`, each with the leading columns that name a row."""
    shown = [index for index, column in enumerate(table.columns) if column.shown]
    numeric = [index for index in shown if table.columns[index].numeric]
    keys = [index for index in shown if index < min(numeric, default=shown[-1])] or shown[:1]

    def fits(indices: list[int]) -> bool:
        return sum(widths[index] for index in keys + indices) <= room

    parts: list[list[int]] = [[]]
    for title, members in groupby(shown[len(keys) :], lambda index: table.columns[index].group):
        group = list(members)
        for unit in [group] if title and fits(group) else ([index] for index in group):
            if parts[-1] and not fits(parts[-1] + unit):
                parts.append([])
            parts[-1] += unit
    return [table.with_columns(keys + part) for part in parts]
