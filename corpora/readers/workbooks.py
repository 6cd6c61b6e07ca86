"""An xlsx workbook gives a table for each sheet that holds a part of the corpus."""

import warnings
import zipfile
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from itertools import islice
from typing import IO, Any

from corpora.errors import InputError
from corpora.printing import listed
from corpora.readers.columns import PATH_DATE, Columns, NoCorpus
from corpora.readers.tables import HEADER_ROWS, Line, Table, collect_below_header, find_header
from corpora.time.paths import path_dates


def read_workbook(stream: IO[bytes], columns: Columns, place: str) -> list[Table]:
    """Read the sheets that name the required columns or, if none does, all that have them."""
    import openpyxl

    try:
        with warnings.catch_warnings(action="ignore"):  # about styles, which are not read
            book = openpyxl.load_workbook(stream, read_only=True, data_only=True)
            with closing(book):
                return _read_sheets(book.worksheets, columns, place)
    except (zipfile.BadZipFile, KeyError, SyntaxError):
        raise InputError(
            f"{place} is empty, damaged, locked by a password or not an xlsx workbook."
        ) from None


def _read_sheets(sheets: list[Any], columns: Columns, place: str) -> list[Table]:
    fits = {sheet: _fit(sheet, columns) for sheet in sheets}
    named = [sheet for sheet in sheets if fits[sheet][0] == len(columns.required)]
    tables, errors = [], {}
    dates = dict(zip(sheets, path_dates([sheet.title for sheet in sheets]), strict=True))
    by_sheet = columns.by_contents and len(set(filter(None, dates.values()))) > 1
    for sheet in named or sheets:
        dated = {PATH_DATE: dates[sheet]} if by_sheet and dates[sheet] else {}
        wanted = replace(columns, constants={**columns.constants, **dated})
        try:
            tables.append(collect_below_header(_rows(sheet), wanted, _place(sheet, sheets, place)))
        except NoCorpus as error:
            errors[sheet] = error
    if errors and (named or not tables):
        raise errors[max(errors, key=fits.__getitem__)]
    places = {table.place for table in tables}
    if unread := [
        repr(s.title) for s in sheets if fits[s][1] and _place(s, sheets, place) not in places
    ]:
        tables[0].notes.append(
            f"Not read, for lack of the columns: {place}, sheet {listed(unread, 5)}."
        )
    for table in tables:
        table.rows["surplus"] = 0  # a note beside a row shifts no cell of it
    return tables


def _place(sheet: Any, sheets: list[Any], place: str) -> str:
    return f"{place}, sheet {sheet.title!r}" if len(sheets) > 1 else place


def _fit(sheet: Any, columns: Columns) -> tuple[int, int]:
    top = list(islice(_rows(sheet), HEADER_ROWS))
    return find_header(top, columns)[0] if top else (0, 0)


def _rows(sheet: Any) -> Iterator[Line]:
    from openpyxl.utils.escape import unescape

    sheet.reset_dimensions()  # some exporters record them wrongly
    for number, cells in enumerate(sheet.iter_rows(values_only=True), 1):
        yield number, [unescape(cell) if isinstance(cell, str) else cell for cell in cells]
