"""This module decides which files of a folder or an archive are the corpus, and reads them.

Every file ends up in one of three places. It is read; or it only accompanies the corpus, as a
README or a table of authors does, and is named in a note; or it seems to hold texts that cannot be
used, and is counted as dropped. If too much would be dropped, reading stops.
"""

import mimetypes
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path
from urllib.parse import unquote

from corpora.errors import InputError
from corpora.printing import listed
from corpora.readers.columns import PATH_DATE, Columns, NoCorpus, NoDates, plain_name
from corpora.readers.documents import CHAT, MAIL, OTHER, PROSE, TABLE, Recognised, read_documents
from corpora.readers.files import File, NotText, is_utf8, listed_files
from corpora.readers.formats import (
    CONVERSIONS,
    FORMATS,
    JSON,
    TEXTS,
    read_tables,
    recognise,
    unread_format,
)
from corpora.readers.tables import Table
from corpora.time.paths import path_dates

UNDATED, UNREADABLE = "file without a date", "file that cannot be read"
_REASONS_SHOWN = 3
_MEDIA = ("image", "audio", "video")
_README = re.compile(r"(?i)(read.?me|licen[cs]e|copying)\b")
_ABOUT = re.compile(  # an undated file of such a name describes the corpus
    r"(?i)(copyright|notice|changelog|changes|citation|authors|credits|contributing|manifest"
    r"|sources|codebook|requirements|makefile|_?index|about)\b"
)


@dataclass
class Reading:
    """A reading holds a corpus's tables, and accounts for the files that gave none."""

    tables: list[Table] = field(default_factory=list)
    dropped: Counter[str] = field(default_factory=Counter)
    notes: list[str] = field(default_factory=list)


@dataclass
class _Sorting:
    files: list[File]
    tables: list[tuple[File, Table]] = field(default_factory=list)
    documents: list[Recognised] = field(default_factory=list)
    lost: list[tuple[File, str, str]] = field(default_factory=list)  # with a reason and a sentence
    refused: list[tuple[File, NoCorpus]] = field(default_factory=list)  # tables of something else

    @property
    def read(self) -> list[File]:
        tables = {file.place: file for file, _ in self.tables}
        return [*tables.values(), *(document.file for document in self.documents)]


def read_path(path: Path, columns: Columns, encoding: str | None, max_dropped: int) -> Reading:
    """Read a file, folder or archive, of which `max_dropped` percent may be unusable."""
    if not path.exists():
        raise InputError(f"There is no file or folder {path}.")
    with ExitStack() as stack:
        files, notes = listed_files(path, stack)
        if len(files) == 1 and not path.is_dir():
            return Reading(_read_file(files[0], columns, encoding), notes=notes)
        try:
            found = _sort_files(files, columns, encoding)
            _refuse_losses(found, path, max_dropped)
            tables = [table for _, table in sorted(found.tables, key=lambda pair: pair[0].name)]
            if found.documents:
                documents = sorted(found.documents, key=lambda document: document.file.name)
                tables = [read_documents(documents, columns, encoding, str(path))]
        except NotText as error:
            raise _with_other_files(error, files, encoding) from None
    return Reading(tables, Counter(reason for _, reason, _ in found.lost), notes + _notes(found))


def _read_file(file: File, columns: Columns, encoding: str | None) -> list[Table]:
    found = recognise(file, columns, encoding)
    if found.form == OTHER and file.suffix not in TEXTS:
        raise InputError(unread_format(file))
    if found.dates_itself or (found.form in (MAIL, CHAT) and not columns.needs_dates):
        return [read_documents([found], columns, encoding, file.place)]
    return read_tables(file, columns, encoding)


def _sort_files(files: list[File], columns: Columns, encoding: str | None) -> _Sorting:
    """Read the tables, unless dated documents hold more, and find what that leaves out."""
    found = _Sorting(files)
    known = [recognise(f, columns, encoding) for f in files if not _README.match(f.name.name)]
    tables = [file for file, form, *_ in known if form == TABLE]
    others = [file for file, form, *_ in known if form == OTHER]
    documents = [one for one in known if one.form not in (TABLE, OTHER) and columns.by_contents]
    paths = _dates([document.file for document in documents])
    documents = [d._replace(path_date=date) for d, date in zip(documents, paths, strict=True)]
    dated = [document for document in documents if document.dates_itself or document.path_date]
    if not columns.needs_dates:
        dated = [d for d in documents if d.path_date or not _ABOUT.match(d.file.name.name)]
    if _size([document.file for document in dated]) <= _size(tables):
        _read_tables(found, tables, columns, encoding)
    if not found.tables:
        found.documents = dated
    _find_losses(found, tables, documents, others)
    return found


def _size(files: Sequence[File]) -> int:
    return sum(file.size for file in files)


def _dates(files: Sequence[File]) -> list[str]:
    """Return the date in each file's path. A date that all share tells them nothing."""
    dates = path_dates([file.name.as_posix() for file in files])
    return dates if len(set(filter(None, dates))) > 1 else [""] * len(files)


def _read_tables(
    found: _Sorting, files: Sequence[File], columns: Columns, encoding: str | None
) -> None:
    wanted = {
        file.place: _with_path(columns, file, date)
        for file, date in zip(files, _dates(files), strict=True)
    }
    for file in files:
        try:
            found.tables += [
                (file, table) for table in read_tables(file, wanted[file.place], encoding)
            ]
        except NoCorpus as error:
            found.refused.append((file, error))
    if not columns.by_contents or len(found.tables) < 2:
        return

    def has_usual_names(file: File, table: Table) -> bool:
        lone_object = file.suffix in JSON and len(table.rows) == 1
        names = [name.split(" + ")[0] for name in table.columns.values()]
        return columns.matches(names) == len(columns.required) and not lone_object

    # The column that holds the most text shows which tables are the corpus.
    weights: Counter[str] = Counter()
    for file, table in found.tables:
        size = int(table.rows["text"].str.len().sum())
        weights[table.columns["text"]] += size * (4 if has_usual_names(file, table) else 1)
    main = weights.most_common(1)[0][0]
    candidates, found.tables = found.tables, []
    for file, table in candidates:
        text = table.columns["text"]
        if text != main and main in table.header and plain_name(text) != "text":
            # One small file's contents are weak evidence, so it follows the others.
            named = replace(wanted[file.place], named={**columns.named, "text": main})
            again = read_tables(file, named, encoding)
            table = next((other for other in again if other.place == table.place), table)
        if plain_name(table.columns["text"]) == plain_name(main) or has_usual_names(file, table):
            found.tables.append((file, table))
        else:
            reason = f"{table.place} has no column {main!r}, which holds the other texts."
            found.refused.append((file, NoCorpus(reason)))


def _with_path(columns: Columns, file: File, date: str) -> Columns:
    """Add what a file's path says as columns: its date, and partitions such as year=2013."""
    if not columns.by_contents:
        return columns
    pairs = filter(None, (re.fullmatch(r"(\w+)=(.*)", part) for part in file.name.parts[:-1]))
    constants = {pair[1]: unquote(pair[2]) for pair in pairs}
    return replace(columns, constants=constants | ({PATH_DATE: date} if date else {}))


def _find_losses(
    found: _Sorting, tables: Sequence[File], documents: Sequence[Recognised], others: Sequence[File]
) -> None:
    """List the files that are not read, though they seem to hold a part of the corpus."""
    read = found.read
    places, stems = {file.place for file in read}, {_stem(file) for file in read}
    shapes, suffixes = {_shape(file) for file in read}, {file.suffix for file in read}
    text_names = {table.columns["text"] for _, table in found.tables}
    kinds = Counter(file.suffix for file in (*others, *(document.file for document in documents)))

    def is_like_the_corpus(file: File) -> bool:
        """Say whether it is named as the corpus's files are, or is one of a series."""
        is_media = (mimetypes.guess_type(file.name.name)[0] or "").startswith(_MEDIA)
        if is_media or _stem(file) in stems:  # the latter has the same texts in another format
            return False
        is_series = file.suffix in (*CONVERSIONS, *TEXTS) and kinds[file.suffix] >= 3
        return is_series or _shape(file) in shapes

    errors = {file.place: error for file, error in found.refused}
    for file in tables:
        error = errors.get(file.place)
        if file.place in places or not file.size:
            continue
        if isinstance(error, NoDates) and error.text_column in text_names:
            found.lost.append((file, UNDATED, str(error)))
        elif _shape(file) in shapes and _stem(file) not in stems:
            found.lost.append(
                (file, UNREADABLE, str(error or f"{file.place} is a table among texts."))
            )
    for file, form, dates_itself, path_date in documents:
        if file.place in places:
            continue
        if not (dates_itself or path_date):
            is_part = file.suffix in suffixes or is_like_the_corpus(file)
            if is_part and not _ABOUT.match(file.name.name):
                found.lost.append(
                    (file, UNDATED, f"{file.place} has no date, in its path or its front matter.")
                )
        elif form != PROSE or is_like_the_corpus(file):
            found.lost.append((file, UNREADABLE, f"{file.place} is {form} among tables."))
    found.lost += [
        (file, UNREADABLE, unread_format(file)) for file in others if is_like_the_corpus(file)
    ]


def _stem(file: File) -> str:
    return str(file.name.parent / file.name.name.partition(".")[0])


def _shape(file: File) -> str:
    """Give what the names of a series of files share, such as 0-0 for 2013-03.csv."""
    return re.sub(r"\d+", "0", _stem(file))


def _refuse_losses(found: _Sorting, path: Path, max_dropped: int) -> None:
    if not found.read:
        reasons = [(file, str(error)) for file, error in found.refused]
        reasons += [
            (file, unread_format(file)) for file in found.files if file.suffix in CONVERSIONS
        ]
        if reasons:
            raise InputError(max(reasons, key=lambda pair: pair[0].size)[1])
        kinds = sorted({file.suffix for file in found.files}.difference(TEXTS))
        raise InputError(
            f"{path} holds no {FORMATS} file, and no text files with dates in their paths, "
            "such as 2013-speech.txt, or in their front matter."
            + (f" Its {listed(kinds, 3)} files cannot be read." if kinds else "")
        )
    lost = _size([file for file, _, _ in found.lost])
    if (percent := 100 * lost / max(lost + _size(found.read), 1)) > max_dropped:
        sentence = max(found.lost, key=lambda loss: loss[0].size)[2]
        raise InputError(
            f"{sentence} In all, {len(found.lost):,} of the {len(found.files):,} files of {path} "
            f"would be left out, which is {percent:.0f}% of it. Mend or move them, or accept the "
            f"loss with --max-dropped {min(int(percent) + 1, 100)}."
        )


def _with_other_files(error: NotText, files: Sequence[File], encoding: str | None) -> InputError:
    """Advise against --encoding where it would garble the files that are UTF-8."""
    if encoding:
        return error
    texts = [file for file in files if file.suffix in (*TEXTS, *JSON, ".csv", ".tsv")]
    verdicts = [is_utf8(file) for file in texts]
    if True not in verdicts:
        return error
    names = [file.name.name for file, good in zip(texts, verdicts, strict=True) if good is False]
    return InputError(
        f"{error.where} is not UTF-8 text, but other files are. Convert the {len(names):,} of "
        f"{len(texts):,} that {'are' if names[1:] else 'is'} not ({listed(names, 5)}) to UTF-8, "
        "for example with iconv."
    )


def _notes(found: _Sorting) -> list[str]:
    notes = [f"Dropped: {sentence}" for _, _, sentence in found.lost[:_REASONS_SHOWN]]
    known = {file.place for file in found.read} | {file.place for file, _, _ in found.lost}
    explained = [pair for pair in found.refused if pair[0].place not in known][:_REASONS_SHOWN]
    notes += [f"Not read: {error}" for _, error in explained]
    known |= {file.place for file, _ in explained}
    if others := [file.name.name for file in found.files if file.place not in known]:
        notes.append(f"Not read, as they do not look like the corpus's files: {listed(others, 5)}.")
    if len(found.documents) > 1:
        notes.append(f"{len(found.documents):,} files were read as one corpus.")
    return notes
