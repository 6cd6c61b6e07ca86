"""JSON and JSON Lines are read as records, and told apart by their contents."""

import json
import re
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain, islice
from typing import IO, Any

from corpora.errors import InputError
from corpora.readers.cells import Record, nested_keys
from corpora.readers.columns import Columns, NoCorpus
from corpora.readers.files import LONGEST_STRETCH, too_long
from corpora.readers.json_lists import find_wrapping, table_records
from corpora.readers.tables import SAMPLE_ROWS, EmptyFile, Table, collect

_DECODER = json.JSONDecoder(strict=False)
_KEYS_JUDGED = 200
_PAGES_JUDGED = 20
_SPACE = re.compile(r"\s*")

Numbered = Iterator[tuple[int, Any]]


def read_json(file: IO[str], columns: Columns, place: str) -> Table:
    def records() -> Numbered:
        file.seek(0)
        for number, record in _unwrapped(_top_values(file, place), columns):
            if not isinstance(record, dict):
                raise NoCorpus(
                    f'{place}, row {number}: expected an object such as {{"text": ..., '
                    f'"date": ...}}, not {json.dumps(record)[:40]}.'
                )
            yield number, record

    return collect_records(records, columns, place)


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


def _unwrapped(values: Numbered, columns: Columns) -> Numbered:
    """Find the records: the top-level values themselves, or the items of lists in them."""
    top = list(islice(values, _PAGES_JUDGED))
    if len(top) == 1 and isinstance(top[0][1], dict) and (rows := table_records(top[0][1])):
        return enumerate(rows, 1)
    if top and all(isinstance(value, list) for _, value in top):
        lists = (value if isinstance(value, list) else [value] for _, value in chain(top, values))
        values = enumerate(chain.from_iterable(lists), 1)
        top = list(islice(values, _PAGES_JUDGED))
        if len(top) == 1:
            return iter(top)
    pages = [value for _, value in top if isinstance(value, dict)]
    if (wrapping := find_wrapping(pages, columns)) is None:
        return chain(top, values)
    lists = (wrapping.records(v) if isinstance(v, dict) else [v] for _, v in chain(top, values))
    return enumerate(chain.from_iterable(lists), 1)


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
