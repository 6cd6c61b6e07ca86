"""CSV and TSV files are read with whichever separator makes the header readable."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from itertools import islice

from corpora.errors import InputError
from corpora.readers.columns import Columns
from corpora.readers.files import MAX_CHARACTERS, bounded_lines, too_long
from corpora.readers.tables import (
    HEADER_ROWS,
    EmptyFile,
    Line,
    Table,
    collect_below_header,
    find_header,
)

SEPARATORS = ",\t;|"
_NO_SEPARATOR = "\x1f"  # a control character, which texts do not hold
_MOST_STRAY_RETURNS = 1_000  # in one row


class _BadQuotes(InputError):
    pass


def read_delimited(file: io.TextIOWrapper, columns: Columns, place: str) -> Table:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_CHARACTERS))
    top = [
        line[:10_000] for line in islice(filter(str.strip, bounded_lines(file, place)), HEADER_ROWS)
    ]
    if not top:
        raise EmptyFile(place)
    if "\0" in top[0]:
        raise InputError(f"{place} is not UTF-8 text. If it is UTF-16, pass --encoding utf-16.")
    # Spaces part values only under a header of quoted names, as R writes it.
    separators = SEPARATORS + (" " if re.fullmatch(r'("[^"]*" )+"[^"]*"\s*', top[0]) else "")
    fits = {separator: _fit(top, separator, columns) for separator in separators}
    separator = max(fits, key=lambda candidate: fits[candidate][:3])
    matches, *_, width = fits[separator]
    # A lone column shows no separator. If it would be a semicolon, its commas are not quoted.
    is_one_column = width == 1 and sum(separator not in line for line in top) > 1
    if is_one_column and matches == len(columns.required):
        separator = _NO_SEPARATOR

    def lines() -> Iterable[str]:
        file.seek(0)
        file.reconfigure(newline="")
        return _whole_lines(bounded_lines(file, place), separator, width)

    try:
        return collect_below_header(_rows(lines(), separator, place), columns, place)
    except _BadQuotes:
        if separator != "\t":
            raise
    # Many programs write TSV without quoting, so a quotation mark is then part of the text.
    rows = ((number, line.rstrip("\n").split("\t")) for number, line in enumerate(lines(), 1))
    return collect_below_header(rows, columns, place)


def _split(line: str, separator: str) -> list[str]:
    return next(csv.reader([line], delimiter=separator, skipinitialspace=True))


def _fit(lines: list[str], separator: str, columns: Columns) -> tuple[int, int, int, int]:
    """Count the header's roles, the rows as long as it, its filled cells and all its cells."""
    rows = [_split(line, separator) for line in lines]
    (matches, filled), index = find_header(list(enumerate(rows)), columns)
    return matches, sum(len(row) == len(rows[index]) > 1 for row in rows), filled, len(rows[index])


def _whole_lines(lines: Iterable[str], separator: str, width: int) -> Iterator[str]:
    """End every line with a line feed, and rejoin a row that a stray carriage return has cut."""
    pieces: list[str] = []
    for line in lines:
        if not pieces and line[-1] != "\r":
            yield line.rstrip("\r\n") + "\n"
            continue
        pieces.append(line.rstrip("\r\n"))
        if not line.endswith("\r") or len(pieces) > _MOST_STRAY_RETURNS:
            whole = " ".join(filter(None, pieces))
            if len(pieces) > 1 and width > 1 and len(whole) < MAX_CHARACTERS:
                pieces = [whole] if len(_split(whole, separator)) == width else pieces
            for piece in pieces:
                yield piece + "\n"
            pieces = []
    yield from (piece + "\n" for piece in pieces)


def _rows(lines: Iterable[str], separator: str, place: str) -> Iterator[Line]:
    number, width, last = 1, 0, ""

    def remembered() -> Iterator[str]:
        nonlocal last
        for last in lines:  # noqa: UP028
            yield last

    reader = csv.reader(remembered(), delimiter=separator, skipinitialspace=True, strict=True)
    while True:
        try:
            if (cells := next(reader, None)) is None:
                return
        except csv.Error as error:
            if "field limit" in str(error):
                raise too_long(place, number) from None
            within_line = reader.line_num == number and "expected after" in str(error)
            mendable = within_line and separator != "\t"
            if not (cells := _with_inner_quotes(last, separator, width) if mendable else None):
                raise _BadQuotes(
                    f"{place}, row {number}: a quotation mark opens a value but does not end it. "
                    "Put the whole value in quotes, and write each quotation mark inside it twice "
                    '("").'
                ) from None
        if separator == "\t" and reader.line_num > number and _joins_rows(cells, width):
            raise _BadQuotes
        yield number, cells
        number, width = reader.line_num + 1, len(cells) or width


def _with_inner_quotes(line: str, separator: str, width: int) -> list[str] | None:
    """Split a line whose inner quotation marks are not doubled, if that gives `width` values."""
    line, mark = line.rstrip("\n"), re.escape(separator)
    value = rf' *(?:"(.*?)(?<!\\)" *|([^{mark}]*)){mark}'
    readings = [[quoted or bare for quoted, bare in re.findall(value, line + separator)]]
    if line.startswith('"') and line.endswith('"'):
        readings.append(line[1:-1].split(f'"{separator}"'))
    cells = next((cells for cells in readings if len(cells) == width), None)
    return cells and [re.sub(r'\\"|""', '"', cell) for cell in cells]


def _joins_rows(cells: list[str], width: int) -> bool:
    """Say whether two unrelated quotation marks have made one row out of several whole ones."""
    return all(line.count("\t") + 1 == width for line in "\t".join(cells).split("\n"))
