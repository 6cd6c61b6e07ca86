"""JSON and JSON Lines are read as records, and told apart by their contents."""

import json
import re
from collections.abc import Iterator
from itertools import chain, islice
from typing import IO, Any

from corpora.errors import InputError
from corpora.readers.columns import Columns
from corpora.readers.tables import SAMPLE_ROWS, EmptyFile, Table, collect

_DECODER = json.JSONDecoder(strict=False)
_KEYS_SHOWN = 30  # in the message about a missing column
_SPACE = re.compile(r"\s*")


def read_json(file: IO[str], columns: Columns, place: str) -> Table:
    def records() -> Iterator[tuple[int, dict[str, Any]]]:
        file.seek(0)
        for number, record in _records(file, place):
            if not isinstance(record, dict):
                raise InputError(
                    f'{place}, row {number}: expected an object such as {{"text": ..., '
                    f'"date": ...}}, not {json.dumps(record)[:40]}.'
                )
            yield number, flatten(record)

    rest = records()
    sample = list(islice(rest, SAMPLE_ROWS))
    if not sample:
        raise EmptyFile(place)
    header = list(dict.fromkeys(key for _, record in sample for key in record))
    roles = (*columns.required, *columns.optional)
    if not all(columns.candidates(role, header) for role in roles):
        # Early records may lack a key, such as labels, that later ones have.
        header = list(dict.fromkeys(chain(header, (key for _, record in rest for key in record))))
        sample, rest = [], records()
    # Records may have thousands of other keys, which need not be looked up.
    wanted = {index for role in roles for index in columns.candidates(role, header)}
    header = header[:_KEYS_SHOWN] + [header[i] for i in sorted(wanted) if i >= _KEYS_SHOWN]
    rows = ((number, list(map(record.get, header))) for number, record in chain(sample, rest))
    return collect(header, rows, columns, place)


def flatten(record: dict[str, Any]) -> dict[str, Any]:
    """Give nested keys dotted names, such as headline.main."""
    if dict not in map(type, record.values()):
        return record
    flat: dict[str, Any] = {}
    for key, value in record.items():
        if isinstance(value, dict):
            flat |= {f"{key}.{inner}": item for inner, item in flatten(value).items()}
        else:
            flat[key] = value
    return flat


def _records(file: IO[str], place: str) -> Iterator[tuple[int, Any]]:
    top = list(islice(filter(str.strip, file), 2))
    one_a_line = len(top) == 2 and top[0].strip()[0] == "{" and top[0].strip()[-1] == "}"
    file.seek(0)
    if one_a_line:
        for number, line in enumerate(file, 1):
            for value in _values(line, number, place):
                yield number, value
    else:
        values = list(_values(file.read(), 1, place))
        yield from enumerate(_unwrapped(values[0]) if len(values) == 1 else values, 1)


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


def _unwrapped(value: Any) -> list[Any]:
    """Find a whole document's records: a list, a list inside an object, or a table of pandas'."""
    if not isinstance(value, dict):
        return value if isinstance(value, list) else [value]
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
    lists = [part for part in flatten(value).values() if isinstance(part, list) and part]
    if of_objects := [part for part in lists if isinstance(part[0], dict)]:
        return max(of_objects, key=len)
    if len(lists) == len(parts) and len(set(map(len, lists))) == 1:
        return [dict(zip(value, row, strict=True)) for row in zip(*lists, strict=True)]
    return [value]
