"""CSV and TSV files are read with whichever separator makes the header readable."""

import csv
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import IO

from corpora.errors import InputError
from corpora.readers import tables
from corpora.readers.columns import Columns
from corpora.readers.tables import EmptyFile, Row, Table, collect_below_header

_SEPARATORS = ",\t;|"


class _BadQuotes(InputError):
    pass


def read_delimited(file: IO[str], columns: Columns, place: str) -> Table:
    csv.field_size_limit(max(csv.field_size_limit(), tables.MAX_CHARACTERS))
    top = [line[:10_000] for line in islice(filter(str.strip, file), tables.HEADER_ROWS)]
    if not top:
        raise EmptyFile(place)
    if "\0" in top[0]:
        raise InputError(f"{place} is not UTF-8 text. If it is UTF-16, pass --encoding utf-16.")
    separator = max(_SEPARATORS, key=lambda candidate: _fit(top, candidate, columns))
    try:
        file.seek(0)
        return collect_below_header(_rows(file, separator, place), columns, place)
    except _BadQuotes:
        if separator != "\t":
            raise
    # Many programs write TSV without quoting, so a quotation mark is then part of the text.
    file.seek(0)
    rows = ((number, line.rstrip("\n").split("\t")) for number, line in enumerate(file, 1))
    return collect_below_header(rows, columns, place)


def _fit(lines: list[str], separator: str, columns: Columns) -> tuple[int, int, int]:
    rows = [next(csv.reader([line], delimiter=separator, skipinitialspace=True)) for line in lines]
    (matches, width), index = tables.find_header(list(enumerate(rows)), columns)
    return matches, sum(len(row) == len(rows[index]) > 1 for row in rows), width


def _rows(lines: Iterable[str], separator: str, place: str) -> Iterator[Row]:
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    number, width = 1, 0
    try:
        for cells in reader:
            if separator == "\t" and reader.line_num > number and _joins_rows(cells, width):
                raise _BadQuotes
            yield number, cells
            number, width = reader.line_num + 1, len(cells) or width
    except csv.Error as error:
        if "field limit" in str(error):
            raise InputError(tables.too_long(place, number)) from None
        raise _BadQuotes(
            f"{place}, row {number}: a quotation mark opens a value but does not end it. "
            'Put the whole value in quotes, and write each quotation mark inside it twice ("").'
        ) from None


def _joins_rows(cells: list[str], width: int) -> bool:
    """Say whether two unrelated quotation marks have made one row out of several whole ones."""
    return all(line.count("\t") + 1 == width for line in "\t".join(cells).split("\n"))
