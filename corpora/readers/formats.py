"""This module tells each file's format, and hands a table to the reader of its own."""

import re

from corpora.errors import InputError
from corpora.readers.cells import resembles_date
from corpora.readers.columns import Columns, NoCorpus
from corpora.readers.delimited import SEPARATORS, read_delimited
from corpora.readers.documents import OTHER, PROSE, TABLE, Recognised, recognise_document
from corpora.readers.files import File, reading
from corpora.readers.json_files import ASSIGNMENT, read_json
from corpora.readers.tables import Table
from corpora.readers.workbooks import read_workbook

FORMATS = "CSV, TSV, JSON, JSON Lines, Parquet, Arrow or xlsx"
_DELIMITED = (".csv", ".tsv", ".tab", ".psv")
JSON = (".json", ".jsonl", ".ndjson")
_PARQUET = (".parquet", ".pq")
_ARROW = (".arrow", ".feather", ".ipc")
_WORKBOOK = (".xlsx", ".xlsm")
TABLES = (*_DELIMITED, *JSON, *_PARQUET, *_ARROW, *_WORKBOOK)
_MARKDOWN = (".md", ".markdown", ".mdx", ".qmd", ".rmd")
# These hold a document, or a table whose format only its contents show.
TEXTS = ("", ".txt", ".text", ".rst", ".mbox", ".eml", ".log", *_MARKDOWN)
_SCRIPT = ".js"  # as which some archives export their JSON

# These formats often hold texts, and are not read. Each has a way to convert it.
CONVERSIONS = {
    suffix: advice
    for suffixes, advice in {
        ".pdf": "Convert it to text, as pdftotext does.",
        ".html .htm .docx .doc .odt .rtf .epub .tex": "Convert it to text, as pandoc does.",
        ".xls .xlsb .ods .numbers": "Save it as xlsx or CSV.",
        ".xml .rss .atom": "Convert it to CSV, for example with pandas.read_xml.",
        ".db .sqlite .sqlite3 .duckdb .sql": "Export a query's result as CSV.",
        ".rds .rda .rdata .dta .sav .pkl .pickle .h5 .avro .orc": "Open it and save it as CSV.",
        ".srt .vtt .conllu .bib .ris .yaml .yml": "Convert it to a CSV of texts and dates.",
        ".7z .rar": "Unpack it.",
    }.items()
    for suffix in suffixes.split()
}


def unread_format(file: File) -> str:
    advice = CONVERSIONS.get(file.suffix, f"Save it as {FORMATS}.")
    return f"{file.place}: {file.suffix} files cannot be read. {advice}"


def recognise(file: File, columns: Columns, encoding: str | None) -> Recognised:
    """Tell a file's form by its ending or, where that leaves it open, by its start."""
    # A mail folder or a newsgroup numbers its files, and a number may follow a dot.
    is_text = file.suffix in TEXTS or not file.suffix[1:2].isalpha()
    if not is_text and file.suffix != _SCRIPT:
        return Recognised(file, TABLE if file.suffix in TABLES else OTHER)
    with reading(file.place), file.open() as stream:
        start = stream.read(10_000).decode(encoding or "utf-8", "ignore").lstrip("\ufeff")
    if file.suffix == _SCRIPT:
        return Recognised(file, TABLE if not start or ASSIGNMENT.match(start) else OTHER)
    if 10 * start.count("\0") > len(start) and not file.suffix:
        return Recognised(file, OTHER)
    start = start.replace("\r\n", "\n").replace("\r", "\n")
    found = recognise_document(file, start)
    is_plain = found.form == PROSE and not found.dates_itself
    return Recognised(file, TABLE) if is_plain and _starts_a_table(start, columns) else found


def _starts_a_table(start: str, columns: Columns) -> bool:
    if re.match(r'\s*(\[\s*)?\{\s*"', start):
        return True
    lines = [line for line in start.splitlines() if line.strip()][:10]
    if len(lines) < 2:
        return False
    for separator in SEPARATORS:
        rows = [[cell.strip('" ') for cell in line.split(separator)] for line in lines]
        names = rows[0]
        are_names = len(names) > 1 and all(0 < len(name.split()) <= 4 for name in names[1:])
        if are_names and columns.matches(names) and len(rows[1]) > 1:
            return True
        # Prose has tabs too, after the numbers of paragraphs and the names of speakers.
        if separator == "\t" and len(names) > 1 and len(set(map(len, rows[:-1]))) == 1:
            body = list(zip(*rows[1:], strict=False))
            if any(all(map(resembles_date, cells)) for cells in body):
                return True
            if are_names and len(names) > 2:
                return True
    return False


def read_tables(file: File, columns: Columns, encoding: str | None) -> list[Table]:
    if file.suffix in (*_PARQUET, *_ARROW, *_WORKBOOK):
        with reading(file.place), file.open() as stream:
            if file.suffix in _WORKBOOK:
                return read_workbook(stream, columns, file.place)
            from corpora.readers.arrow import read_arrow, read_parquet  # slow to import

            read = read_arrow if file.suffix in _ARROW else read_parquet
            return [read(stream, columns, file.place)]
    with file.text(encoding) as text:
        if file.suffix == _SCRIPT:
            try:
                return [read_json(text, columns, file.place)]
            except InputError as error:  # an archive's other scripts are programs
                raise NoCorpus(str(error)) from None
        is_json = file.suffix in JSON
        if file.suffix not in TABLES:
            is_json = text.read(1000).lstrip().startswith(("{", "["))
            text.seek(0)
        return [(read_json if is_json else read_delimited)(text, columns, file.place)]
