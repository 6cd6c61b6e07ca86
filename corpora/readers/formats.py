"""This module hands each file to the reader of its format."""

import re

from corpora.errors import InputError
from corpora.readers.columns import Columns
from corpora.readers.delimited import SEPARATORS, read_delimited
from corpora.readers.files import File, reading
from corpora.readers.json_records import read_json
from corpora.readers.tables import Table
from corpora.readers.workbooks import read_workbook

FORMATS = "CSV, TSV, JSON, JSON Lines, Parquet or xlsx"
_DELIMITED = (".csv", ".tsv", ".tab", ".psv")
JSON = (".json", ".jsonl", ".ndjson")
_PARQUET = (".parquet", ".pq")
_WORKBOOK = (".xlsx", ".xlsm")
TABLES = (*_DELIMITED, *JSON, *_PARQUET, *_WORKBOOK)
# These hold prose, or a table whose format only its contents show.
TEXTS = ("", ".txt", ".text", ".md", ".markdown", ".rst")


def read_tables(file: File, columns: Columns, encoding: str | None) -> list[Table]:
    if file.suffix not in (*TABLES, *TEXTS):
        raise InputError(f"{file.place}: {file.suffix} files cannot be read. Save it as {FORMATS}.")
    if file.suffix in (*_PARQUET, *_WORKBOOK):
        with reading(file.place), file.open() as stream:
            if file.suffix in _WORKBOOK:
                return read_workbook(stream, columns, file.place)
            from corpora.readers.parquet import read_parquet  # slow to import

            return [read_parquet(stream, columns, file.place)]
    with file.text(encoding) as text:
        is_json = file.suffix in JSON
        if file.suffix in TEXTS:
            is_json = text.read(1000).lstrip().startswith(("{", "["))
            text.seek(0)
        return [(read_json if is_json else read_delimited)(text, columns, file.place)]


def starts_a_table(start: str, columns: Columns) -> bool:
    """Say whether the start of a text file is that of a table, and not of prose."""
    if re.match(r'\s*(\[\s*)?\{\s*"', start):
        return True
    first, second, *_ = [*start.strip("\n").splitlines(), "", ""]
    for separator in SEPARATORS:
        names = [name.strip('" ') for name in first.split(separator)]
        if len(names) > 1 and all(0 < len(name.split()) <= 4 for name in names[1:]):
            aligned = separator == "\t" and second.count("\t") == len(names) - 1
            if aligned or (columns.matches(names) and separator in second):
                return True
    return False
