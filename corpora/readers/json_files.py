"""JSON and JSON Lines are read as records, which may lie in lists at any depth."""

import json
import re
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain, islice
from typing import IO, Any

from corpora.errors import InputError
from corpora.readers.cells import Record, is_list_of_objects, nested_keys
from corpora.readers.columns import Columns, NoCorpus
from corpora.readers.files import LONGEST_STRETCH, too_long
from corpora.readers.json_wrapping import find_wrapping
from corpora.readers.tables import SAMPLE_ROWS, EmptyFile, Table, collect

_DECODER = json.JSONDecoder(strict=False)
_KEYS_JUDGED = 200
_PAGES_JUDGED = 20
ASSIGNMENT = re.compile(r"\s*[\w$. ]{1,200}=\s*(?=[\[{])")  # with which JSON in a script starts
_SPACE = re.compile(r"\s*")

Numbered = Iterator[tuple[int, Any]]


def read_json(file: IO[str], columns: Columns, place: str) -> Table:
    notes: list[str] = []

    def records() -> Numbered:
        file.seek(0)
        for number, record in _unwrapped(_top_values(file, place), columns, notes):
            if not isinstance(record, dict):
                raise NoCorpus(
                    f'{place}, row {number}: expected an object such as {{"text": ..., '
                    f'"date": ...}}, not {json.dumps(record)[:40]}.'
                )
            yield number, record

    table = collect_records(records, columns, place)
    table.notes.extend(notes[:1])
    return table


def collect_records(records: Callable[[], Numbered], columns: Columns, place: str) -> Table:
    """Collect nested objects, whose keys get dotted names. Each call of `records` starts anew."""
    rest = records()
    sample = list(islice(rest, SAMPLE_ROWS))
    if not sample:
        raise EmptyFile(place)
    keys = nested_keys(record for _, record in sample)
    roles = (*columns.required, *columns.optional)
    if not all(columns.candidates(role, list(map(".".join, keys))) for role in roles):
        # Early records may lack a key, such as labels, that later ones have.
        keys = list(dict.fromkeys(keys + nested_keys(record for _, record in rest)))
        sample, rest = [], records()
    # Records may have thousands of other keys, which need not be judged.
    header = list(map(".".join, keys))
    wanted = {index for role in roles for index in columns.candidates(role, header)}
    keys = [key for index, key in enumerate(keys) if index < _KEYS_JUDGED or index in wanted]
    rows = ((number, Record(record, keys)) for number, record in chain(sample, rest))
    return collect(list(map(".".join, keys)), rows, columns, place)


def _top_values(file: IO[str], place: str) -> Numbered:
    top = list(islice(filter(str.strip, _lines(file, place)), 2))
    one_a_line = len(top) == 2 and top[0].strip()[0] == "{" and top[0].strip()[-1] == "}"
    del top
    file.seek(0)
    if one_a_line:
        for number, line in enumerate(_lines(file, place), 1):
            for value in _values(line, number, place):
                yield number, value
    else:
        text = _completed(file.read(LONGEST_STRETCH), file.read, place, 1)
        if script := ASSIGNMENT.match(text):
            text = text[script.end() :].rstrip().removesuffix(";")
        yield from enumerate(_values(text, 1, place), 1)


def _lines(file: IO[str], place: str) -> Iterator[str]:
    for number, line in enumerate(iter(partial(file.readline, LONGEST_STRETCH), ""), 1):
        yield line if line[-1] == "\n" else _completed(line, file.readline, place, number)


def _completed(start: str, read: Callable[[int], str], place: str, line: int) -> str:
    """Read the rest of a line or file. It may be very long, unless one value makes it so."""
    stretches = [start]
    while len(last := stretches[-1]) == LONGEST_STRETCH:
        if last.count('"') == last.count('\\"'):
            raise too_long(place, line)
        stretches.append(read(LONGEST_STRETCH))
    return "".join(stretches)


def _unwrapped(values: Numbered, columns: Columns, notes: list[str]) -> Numbered:
    """Find the records: the top-level values themselves, or the items of lists in them."""
    top = list(islice(values, _PAGES_JUDGED))
    is_lone = len(top) == 1 and isinstance(top[0][1], dict)
    if is_lone and (rows := _table_records(top[0][1])):
        top = [(1, rows)]
    if top and all(isinstance(value, list) for _, value in top):
        lists = (value if isinstance(value, list) else [value] for _, value in chain(top, values))
        values, is_lone = enumerate(chain.from_iterable(lists), 1), False
        top = list(islice(values, _PAGES_JUDGED))
    pages = [value for _, value in top if isinstance(value, dict)]
    if (wrapping := find_wrapping(pages, is_lone, columns, notes)) is None:
        return chain(top, values)
    return enumerate(chain.from_iterable(wrapping.records(v) for _, v in chain(top, values)), 1)


def _table_records(value: dict[str, Any]) -> list[Any] | None:
    """Return the rows of an object that is a table, in one of the forms that pandas writes."""
    names, rows = value.get("columns"), value.get("data")
    if isinstance(names, list) and isinstance(rows, list):
        return [
            dict(zip(map(str, names), row, strict=False)) if isinstance(row, list) else row
            for row in rows
        ]
    parts = list(value.values())
    if parts and all(isinstance(part, dict) for part in parts):
        if all(key.isdigit() for part in parts for key in part):
            return [{name: part.get(key) for name, part in value.items()} for key in parts[0]]
        if len(parts) > 1 and all(part.keys() & parts[0].keys() for part in parts):
            return parts
    plain_lists = all(
        isinstance(part, list) and part and not is_list_of_objects(part) for part in parts
    )
    if plain_lists and len(set(map(len, parts))) == 1:
        return [dict(zip(value, row, strict=True)) for row in zip(*parts, strict=True)]
    return None


def _values(text: str, first_line: int, place: str) -> Iterator[Any]:
    text, position = text.rstrip(), 0
    while position < len(text):
        if space := _SPACE.match(text, position):
            position = space.end()
        try:
            value, position = _DECODER.raw_decode(text, position)
        except json.JSONDecodeError as error:
            raise InputError(
                f"{place}, line {first_line + error.lineno - 1}: not valid JSON "
                f"({error.msg.removesuffix(' at')}{_hint(text, error.pos)})."
            ) from None
        yield value


def _hint(text: str, position: int) -> str:
    before, after = text[:position].rstrip(), text[position:]
    if after.startswith(("//", "/*", "#")):
        return "; JSON allows no comments"
    if after.startswith("```"):
        return "; remove the code fence"
    if re.match(r",\s*([]}]|$)", after) or (before.endswith(",") and after.startswith(("]", "}"))):
        return "; remove the trailing comma"
    return f", at {after[:20]!r}" if after else "; it ends too early"
