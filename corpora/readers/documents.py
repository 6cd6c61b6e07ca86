"""A document is a file that holds texts and no table: prose, mail or the log of a chat.

Its front matter, headers or time stamps become fields of a record, and never words.
"""

import email
import email.message
import re
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import IO, Any, NamedTuple

import pandas as pd

from corpora.readers.cells import cell_text
from corpora.readers.columns import PATH_DATE, Columns, NoCorpus
from corpora.readers.files import (
    LONGEST_STRETCH,
    MAX_CHARACTERS,
    File,
    as_text,
    bounded_lines,
    reading,
    too_long,
)
from corpora.readers.json_files import collect_records
from corpora.readers.tables import Table
from corpora.text.tokeniser import MARKUP

_FIRST_KEY = r"""(?:\s*#[^\n]*\n)*\s*[\w"'-]+ *[:=]"""  # which tells it from a horizontal rule
_FRONT_MATTER = re.compile(rf"(?s)\s*(---|\+\+\+) *\n({_FIRST_KEY}.*?)\n(?:\1|\.\.\.) *(?:\n|$)")
_DATE_KEY = re.compile(r"(?i)date|publi|created|year")
_HEADER = r"[A-Za-z][\w-]*:.*\n(?:[ \t]+\S.*\n)*"
_HEADERS = re.compile(rf"(?:From .*\n)?(?:{_HEADER}){{2,}}")
_MAIL_KEY = re.compile(r"(?im)^(?:date|received|message-id|newsgroups|subject):")
_NEXT_MAIL = re.compile(r"From\s\S.*\s\d\d?:\d\d.*\d{4}")
_QUOTATION = re.compile(r"(?m)^(?:On .{5,200} wrote:\s*\n)?[ \t]*>(?!From ).*\n?")
_STAMP = re.compile(
    r"[\s\u200e]*\[?(?:(?P<date>\d{1,4}[-/.]\d\d?[-/.]\d{2,4})[,T\s]+)?"
    r"\d\d?:\d\d(?::\d\d)?(?:\s?[APap]\.?\s?[Mm]\.?)?\]?(?:\s-)?[ \u00a0]+"
    r"(?:(?:<(?P<nick>[^<>]{1,40})>|(?P<name>[^:,;|\t]{1,60}):)\s(?P<text>.*)|.*)"
)
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")

# The forms of a file
PROSE, MAIL, CHAT, TABLE, OTHER = "prose", "mail", "a chat log", "a table", "other"
_NOTES = {
    MAIL: "Mailboxes and mails are read message by message, without headers or quoted lines.",
    CHAT: "Chat logs are read message by message, without their times and names.",
}


class Recognised(NamedTuple):
    """This is a file, with what its start and its path show."""

    file: File
    form: str
    dates_itself: bool = False
    path_date: str = ""


class _Text(NamedTuple):
    place: str
    row: int
    fields: dict[str, Any]  # `text`, and whatever the file says about it


def recognise_document(file: File, start: str) -> Recognised:
    """Tell a document's form by its first lines."""
    if found := _FRONT_MATTER.match(start):
        keys = re.findall(r"(?m)^(\S+?) *[:=]", found[2])
        return Recognised(file, PROSE, any(map(_DATE_KEY.search, keys)))
    # In a transcript, speakers' names look like headers, but none is called Date or Subject.
    if (found := _HEADERS.match(start)) and _MAIL_KEY.search(found[0]):
        rest = start[found.end() :]
        if rest.startswith("\n") or "\n" not in rest:  # a blank line ends the headers
            # A mailbox's separator vouches for a date that long headers may hide from the start.
            return Recognised(file, MAIL, bool(re.search(r"(?im)\AFrom |^(date|received):", start)))
    lines = _COLOUR.sub("", start).strip().splitlines()[:50]
    stamps = [found for found in map(_STAMP.match, lines) if found]
    spoken = [found for found in stamps if found["text"]]
    if lines and _STAMP.match(lines[0]) and 2 * len(spoken) >= max(len(stamps), len(lines) / 5, 3):
        return Recognised(file, CHAT, bool(spoken[0]["date"]))
    return Recognised(file, PROSE, False)


def read_documents(
    documents: Sequence[Recognised], columns: Columns, encoding: str | None, place: str
) -> Table:
    """Make one table of the texts of some documents."""
    readers = {PROSE: _prose, MAIL: _mails, CHAT: _messages}
    # Beside files that state their dates, a bare year in a name is more often the topic.
    has_own_dates = any(document.dates_itself for document in documents)
    texts = []
    for document in documents:
        fallback = "" if has_own_dates and len(document.path_date) == 4 else document.path_date
        for text in readers[document.form](document.file, encoding):
            text.fields["date"] = text.fields.get("date") or fallback
            text.fields.setdefault("id", document.file.name.name.partition(".")[0])
            texts.append(text)
    table = collect_records(lambda: enumerate(text.fields for text in texts), columns, place)
    table.rows["place"] = pd.Series([text.place for text in texts], dtype=object)
    table.rows["row"] = [text.row for text in texts]
    forms = {document.form for document in documents}
    names = dict(table.columns)
    if forms == {PROSE} and names["text"] == "text":
        names["text"] = "the whole file"
    if not has_own_dates and names.get("time") == "date":
        names["time"] = PATH_DATE
    notes = [*table.notes, *(note for form, note in _NOTES.items() if form in forms)]
    garbled = [text for text in texts if MAIL in forms and "\ufffd" in text.fields["text"]]
    if garbled:
        notes.append(
            f"Some mails ({len(garbled):,}) hold bytes that are not of their character set and "
            f"were replaced, as in {garbled[0].place}, row {garbled[0].row}. --encoding names the "
            "set of those that declare none."
        )
    return replace(table, columns=names, notes=notes)


def _prose(file: File, encoding: str | None) -> Iterator[_Text]:
    with file.text(encoding) as opened:
        text = opened.read(MAX_CHARACTERS + 1)
    if len(text) > MAX_CHARACTERS:
        raise too_long(file.place, 1)
    if 10 * text.count("\0") > len(text):
        raise NoCorpus(f"{file.place} is not text, or needs --encoding, for example utf-16.")
    fields = {}
    if found := _FRONT_MATTER.match(text):
        fields, text = _front_matter(found, file.place), text[found.end() :]
    yield _Text(file.place, 1, fields | {"text": text})


def _front_matter(found: re.Match[str], place: str) -> dict[str, Any]:
    """Keep the labels, the author and the dates, of which the likeliest becomes `date`."""
    import yaml

    is_toml = found[1] == "+++"
    try:
        values = tomllib.loads(found[2]) if is_toml else yaml.load(found[2], yaml.BaseLoader)
    except (tomllib.TOMLDecodeError, yaml.YAMLError, RecursionError) as error:
        kind, cause = "TOML" if is_toml else "YAML", str(error).splitlines()[0]
        raise NoCorpus(f"{place}: its front matter is not valid {kind} ({cause}).") from None
    fields: dict[str, Any] = {}
    for key, value in values.items() if isinstance(values, Mapping) else ():
        if isinstance(value, list):
            fields[key] = [item for item in value if isinstance(item, str)]
        elif not isinstance(value, Mapping):
            fields[key] = cell_text(value)
    keys = list(fields)
    dated = [keys[index] for index in Columns(("time",)).candidates("time", keys)]
    dated += filter(_DATE_KEY.search, keys)
    dates = (fields[key] for key in dated if re.search(r"\d", cell_text(fields[key])))
    return fields | {"date": next(dates, "")}


def _mails(file: File, encoding: str | None) -> Iterator[_Text]:
    with reading(file.place), file.open() as stream:
        # Each mail names its own encoding, and Latin-1 passes every byte on to it.
        for row, content in _split_mailbox(as_text(stream, "latin-1"), file.place):
            mail = email.message_from_bytes(content.encode("latin-1"))
            # A reply lists the mails before it, the thread's first one first.
            related = f"{mail['references']} {mail['in-reply-to']} {mail['message-id']}"
            thread = re.search(r"<[^<>]+>", related)
            fields = {
                "text": _QUOTATION.sub("", _body(mail, encoding)),
                "date": re.sub(r"\s*\(.*", "", str(mail["date"] or "")),
                "thread": thread[0] if thread else "",
                "sender": str(mail["from"] or ""),
            }
            yield _Text(file.place, row, fields)


def _split_mailbox(file: IO[str], place: str) -> Iterator[tuple[int, str]]:
    """Yield each mail with its first line's number. The `mailbox` module reads only plain files."""
    first, size, lines = 1, 0, list[str]()
    for number, line in enumerate(bounded_lines(file, place), 1):
        if lines and _NEXT_MAIL.match(line):
            yield first, "".join(lines)
            first, size, lines = number, 0, []
        lines.append(line.removeprefix("ï»¿"))  # UTF-8's byte-order mark
        if (size := size + len(line)) >= LONGEST_STRETCH:
            raise too_long(place, first)
    yield first, "".join(lines)


def _body(mail: email.message.Message, encoding: str | None) -> str:
    """Return a mail's plain text, or else its HTML, in the character set that it declares."""
    parts = [part for part in mail.walk() if part.get_content_disposition() != "attachment"]
    for kind in ("text/plain", "text/html"):
        for part in parts:
            payload = part.get_payload(decode=True) if part.get_content_type() == kind else None
            if isinstance(payload, bytes):
                try:
                    text = payload.decode(part.get_content_charset(encoding or "utf-8"), "replace")
                except LookupError:  # such as "unknown-8bit"
                    text = payload.decode(encoding or "utf-8", "replace")
                return re.sub(MARKUP, " ", text) if kind == "text/html" else text
    return ""


def _messages(file: File, encoding: str | None) -> list[_Text]:
    """Read a chat log. A line without a time stamp continues the message before it."""
    messages: list[tuple[int, re.Match[str], list[str]]] = []
    with file.text(encoding) as opened:
        for number, line in enumerate(bounded_lines(opened, file.place), 1):
            if found := _STAMP.match(_COLOUR.sub("", line)):
                messages.append((number, found, [found["text"] or ""]))
            elif messages and messages[-1][1]["text"] is not None:
                messages[-1][2].append(line.rstrip("\n"))
    return [
        _Text(
            file.place,
            number,
            {
                "text": "\n".join(lines),
                "date": found["date"],
                "author": found["nick"] or found["name"],
                "thread": "" if found["date"] else file.place,  # a log without dates is of one talk
            },
        )
        for number, found, lines in messages
    ]
