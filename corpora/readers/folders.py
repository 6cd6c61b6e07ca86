"""This module decides which files of a folder or an archive are the corpus, and reads them."""

import re
from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path
from urllib.parse import unquote

from corpora.errors import InputError
from corpora.printing import listed
from corpora.readers.choice import PATH_DATE
from corpora.readers.columns import Columns, NoCorpus, plain_name
from corpora.readers.files import (
    MAX_CHARACTERS,
    File,
    archive_files,
    folder_files,
    reading,
    too_long,
)
from corpora.readers.formats import FORMATS, JSON, TABLES, TEXTS, read_tables, starts_a_table
from corpora.readers.tables import Table, as_rows
from corpora.time.paths import path_dates

_REASONS_SHOWN = 3


@dataclass
class _Found:
    tables: list[tuple[File, Table]] = field(default_factory=list)
    refused: list[tuple[File, NoCorpus]] = field(default_factory=list)
    dates: dict[str, str] = field(default_factory=dict)  # in each file's path, by its place


def read_path(path: Path, columns: Columns, encoding: str | None) -> tuple[list[Table], list[str]]:
    """Return the tables of a file, folder or archive, and notes on what was left out."""
    if not path.exists():
        raise InputError(f"There is no file or folder {path}.")
    with ExitStack() as stack:
        with reading(path):
            files = folder_files(path) if path.is_dir() else [File.at(path)]
        if not path.is_dir() and files[0].is_archive:
            files = archive_files(files[0], stack)
        if not path.is_dir() and len(files) == 1:
            found = _Found([(files[0], t) for t in read_tables(files[0], columns, encoding)])
        else:
            found = _read_files(files, columns, encoding)
        if not found.tables and (archives := [file for file in files if file.is_archive]):
            # Beside a readable corpus, an archive is most often the download that it came from.
            files = [
                replace(file, name=archive.name / file.name)
                for archive in archives
                for file in archive_files(archive, stack)
            ]
            found = _read_files(files, columns, encoding)
        if not found.tables:
            if found.refused:
                raise max(found.refused, key=lambda pair: pair[0].size)[1]
            kinds = sorted({file.suffix for file in files}.difference(TEXTS, TABLES))
            raise InputError(
                f"{path} holds no {FORMATS} file, and no text files with dates in their paths, "
                "such as 2013-speech.txt."
                + (f" Its {listed(kinds, 3)} files cannot be read." if kinds else "")
            )
        if columns.by_contents and len(found.tables) > 1:
            _keep_alike(found, columns, encoding)
    tables = [table for _, table in sorted(found.tables, key=lambda pair: pair[0].name)]
    return tables, _notes(files, found)


def _read_files(files: Sequence[File], columns: Columns, encoding: str | None) -> _Found:
    """Read the tables or the text files, trying first the kind that holds more."""
    tables = [f for f in files if f.suffix in TABLES or (not f.suffix and f.name.suffix)]
    if not columns.by_contents:
        return _read_each(tables, columns, encoding)
    taken = {file.place for file in tables}
    texts = [file for file in files if file.suffix in TEXTS and file.place not in taken]
    dated = [file for file, date in zip(texts, _dates(texts), strict=True) if date]
    kinds = [tables, texts]
    if len(dated) > len(tables) and sum(f.size for f in dated) > sum(f.size for f in tables):
        kinds.reverse()
    found = _read_each(kinds[0], columns, encoding)
    if not found.tables:
        refused, found = found.refused, _read_each(kinds[1], columns, encoding)
        found.refused += refused
    return found


def _dates(files: Sequence[File]) -> list[str]:
    """Return the date in each file's path. A date that all share tells them nothing."""
    dates = path_dates([file.name.as_posix() for file in files])
    return dates if len(set(filter(None, dates))) > 1 else [""] * len(files)


def _read_each(files: Sequence[File], columns: Columns, encoding: str | None) -> _Found:
    found = _Found()
    for file, date in zip(files, _dates(files), strict=True):
        found.dates[file.place] = date
        try:
            if columns.by_contents and file.suffix in TEXTS:
                tables = _read_text(file, date, columns, encoding)
            else:
                tables = read_tables(file, _with_path(columns, file, date), encoding)
            found.tables += [(file, table) for table in tables]
        except NoCorpus as error:
            found.refused.append((file, error))
    return found


def _with_path(columns: Columns, file: File, date: str | None) -> Columns:
    """Add what a file's path says as columns: its date, and partitions such as year=2013."""
    if not columns.by_contents:
        return columns
    pairs = filter(None, (re.fullmatch(r"(\w+)=(.*)", part) for part in file.name.parts[:-1]))
    constants = {pair[1]: unquote(pair[2]) for pair in pairs}
    return replace(columns, constants=constants | ({PATH_DATE: date} if date else {}))


def _read_text(file: File, date: str, columns: Columns, encoding: str | None) -> list[Table]:
    """Read a file of prose as one row, which is dated by its path."""
    with reading(file.place), file.open() as stream:
        start = stream.read(10_000).decode(encoding or "utf-8", "ignore").lstrip("\ufeff")
    if starts_a_table(start, columns):
        return read_tables(file, _with_path(columns, file, date), encoding)
    if not date:
        return []
    with file.text(encoding) as opened:
        text = opened.read(MAX_CHARACTERS + 1)
    if len(text) > MAX_CHARACTERS:
        raise too_long(file.place, 1)
    if 10 * text.count("\0") > len(text):
        raise NoCorpus(f"{file.place} is not text, or needs --encoding, for example utf-16.")
    for role, name in columns.named.items():
        raise NoCorpus(f"{file.place} is plain text, so it has no {role} column {name!r}.")
    cells = {"text": [text], "time": [date], "id": [file.name.name.partition(".")[0]]}
    names = {"text": "the whole file", "time": PATH_DATE}
    return [Table(file.place, names, as_rows(cells, file.place, [1], [0]))]


def _keep_alike(found: _Found, columns: Columns, encoding: str | None) -> None:
    """Leave out the tables that only accompany the corpus, such as its metadata."""

    def has_usual_names(file: File, table: Table) -> bool:
        lone_object = file.suffix in JSON and len(table.rows) == 1
        names = [name.split(" + ")[0] for name in table.columns.values()]
        return columns.matches(names) == len(columns.required) and not lone_object

    weights: Counter[str] = Counter()
    for file, table in found.tables:
        size = int(table.rows["text"].str.len().sum())
        weights[table.columns["text"]] += size * (4 if has_usual_names(file, table) else 1)
    main = weights.most_common(1)[0][0]
    kept = []
    for file, table in found.tables:
        text = table.columns["text"]
        if text != main and main in table.header and plain_name(text) != "text":
            # One small file's contents are weak evidence, so it follows the others.
            named = replace(columns, named={**columns.named, "text": main})
            again = read_tables(
                file, _with_path(named, file, found.dates.get(file.place)), encoding
            )
            table = next((other for other in again if other.place == table.place), table)
        if plain_name(table.columns["text"]) == plain_name(main) or has_usual_names(file, table):
            kept.append((file, table))
        else:
            reason = f"{table.place} has no column {main!r}, which holds the other texts."
            found.refused.append((file, NoCorpus(reason)))
    found.tables = kept


def _notes(files: Sequence[File], found: _Found) -> list[str]:
    notes = [f"Not read: {error}" for _, error in found.refused[:_REASONS_SHOWN]]
    known = {file.place for file, _ in (*found.tables, *found.refused[:_REASONS_SHOWN])}
    if others := [file.name.name for file in files if file.place not in known]:
        notes.append(f"Not read, as they do not look like the corpus's files: {listed(others, 5)}.")
    return notes
