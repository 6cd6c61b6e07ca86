"""This module finds a folder's data files, opens them and hands each to its format's reader."""

import bz2
import codecs
import gzip
import io
import lzma
import warnings
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from itertools import islice
from pathlib import Path
from typing import IO, Any

from corpora.errors import InputError
from corpora.readers.columns import Columns
from corpora.readers.delimited import read_delimited
from corpora.readers.json_records import flatten, read_json
from corpora.readers.tables import (
    HEADER_ROWS,
    Row,
    Table,
    collect,
    collect_below_header,
    find_header,
)

FORMATS = "CSV, TSV, JSON, JSON Lines, Parquet or xlsx"
_OPENERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_DELIMITED = (".csv", ".tsv", ".tab")
_JSON = (".json", ".jsonl", ".ndjson")
_PARQUET = (".parquet", ".pq")
_WORKBOOK = (".xlsx", ".xlsm")
_TABLES = (*_DELIMITED, *_JSON, *_PARQUET, *_WORKBOOK)
_TELL_BY_CONTENTS = ("", ".txt")


def data_files(path: Path) -> tuple[list[Path], list[Path]]:
    """Return the files to read, in order of name, and a folder's other files."""
    if not path.exists():
        raise InputError(f"There is no file or folder {path}.")
    if not path.is_dir():
        return [path], []
    wanted: list[Path] = []
    others: list[Path] = []
    for file in sorted(path.rglob("*")):
        hidden = any(part.startswith((".", "~$")) for part in file.relative_to(path).parts)
        if file.is_file() and not hidden:
            suffix = format_suffix(file)
            (wanted if suffix in _TABLES or (not suffix and file.suffix) else others).append(file)
    if not wanted:
        raise InputError(f"The folder {path} holds no {FORMATS} file.")
    return wanted, others


def read_tables(path: Path, columns: Columns, encoding: str | None) -> list[Table]:
    suffix, place = format_suffix(path), str(path)
    if suffix not in (*_TABLES, *_TELL_BY_CONTENTS):
        raise InputError(f"{path}: {suffix} files cannot be read. Save it as {FORMATS}.")
    with reading(path, encoding), opened(path) as stream:
        if suffix in _PARQUET:
            return [_read_parquet(stream, columns, place)]
        if suffix in _WORKBOOK:
            return _read_workbook(stream, columns, place)
        file = as_text(stream, encoding)
        is_json = suffix in _JSON
        if suffix in _TELL_BY_CONTENTS:
            is_json = file.read(1000).lstrip().startswith(("{", "["))
            file.seek(0)
        return [(read_json if is_json else read_delimited)(file, columns, place)]


def holds_tables(folder: Path) -> bool:
    return any(format_suffix(file) in _TABLES for file in folder.glob("[!.]*"))


def opened(path: Path) -> IO[bytes]:
    return _OPENERS.get(path.suffix.lower(), open)(path, "rb")


def read_bytes(path: Path) -> bytes:
    with opened(path) as file:
        return file.read()


def as_text(stream: IO[bytes], encoding: str | None) -> IO[str]:
    is_utf8 = encoding is None or codecs.lookup(encoding).name == "utf-8"
    return io.TextIOWrapper(stream, "utf-8-sig" if is_utf8 else encoding)


@contextmanager
def reading(path: Path, encoding: str | None) -> Iterator[None]:
    """Turn the ways in which reading a file fails into messages."""
    try:
        yield
    except InputError:
        raise
    except UnicodeError:
        raise InputError(
            f"{path} is not {encoding or 'UTF-8'} text. Name its encoding with --encoding, "
            "for example cp1252 (Windows) or utf-16."
        ) from None
    except (OSError, EOFError, ValueError, RecursionError, zlib.error, lzma.LZMAError) as error:
        raise InputError(f"{path} cannot be read: {error}") from None


def format_suffix(path: Path) -> str:
    inner = path.with_suffix("") if path.suffix.lower() in _OPENERS else path
    return inner.suffix.lower()


def _read_parquet(stream: IO[bytes], columns: Columns, place: str) -> Table:
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        file = pq.ParquetFile(stream)
        empty = file.schema_arrow.empty_table()
    except pa.ArrowException as error:
        raise InputError(f"{place} is not a whole Parquet file: {error}") from None
    while any(pa.types.is_struct(field.type) for field in empty.schema):
        empty = empty.flatten()
    header = empty.column_names
    batches = (batch.to_pylist() for batch in file.iter_batches(batch_size=10_000))
    rows = (list(map(flatten(record).get, header)) for batch in batches for record in batch)
    return collect(header, enumerate(rows, 1), columns, place)


def _read_workbook(stream: IO[bytes], columns: Columns, place: str) -> list[Table]:
    """Read every sheet that has the required columns."""
    import openpyxl

    try:
        with warnings.catch_warnings(action="ignore"):  # about styles, which are not read
            book = openpyxl.load_workbook(stream, read_only=True, data_only=True)
            with closing(book):
                fits = {sheet.title: _sheet_fit(sheet, columns) for sheet in book.worksheets}
                titles = [title for title, fit in fits.items() if fit[0] == len(columns.required)]
                tables = [
                    collect_below_header(
                        _sheet_rows(book[title]),
                        columns,
                        f"{place}, sheet {title!r}" if len(fits) > 1 else place,
                    )
                    for title in titles or [max(fits, key=fits.__getitem__)]
                ]
        for table in tables:
            table.rows["overfull"] = False  # a note beside a row shifts no cell of it
        return tables
    except (zipfile.BadZipFile, KeyError, SyntaxError):
        raise InputError(
            f"{place} is empty, damaged, locked by a password or not an xlsx workbook."
        ) from None


def _sheet_fit(sheet: Any, columns: Columns) -> tuple[int, int]:
    top = list(islice(_sheet_rows(sheet), HEADER_ROWS))
    return find_header(top, columns)[0] if top else (0, 0)


def _sheet_rows(sheet: Any) -> Iterator[Row]:
    from openpyxl.utils.escape import unescape

    sheet.reset_dimensions()  # some exporters record them wrongly
    for number, cells in enumerate(sheet.iter_rows(values_only=True), 1):
        yield number, [unescape(cell) if isinstance(cell, str) else cell for cell in cells]
