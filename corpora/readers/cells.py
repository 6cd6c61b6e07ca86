"""A cell is one value of a table, which may be typed, nested or missing."""

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from datetime import date
from typing import Any

import pandas as pd

from corpora.time.spelled import MONTH_NAME

NO_VALUE = {"", "na", "n/a", "#n/a", "nan", "nat", "none", "null", "-", "?", "unknown", "n.d."}
_DATE = re.compile(rf"(?i)\d{{4}}|\d[-/. ]+\d+[-/., ]+\d|{MONTH_NAME}\W*\d|\d\W*{MONTH_NAME}")
_OTHER_WORD = re.compile(rf"(?i)\b(?!{MONTH_NAME}\b|[a-z]+day\b|ce?st\b)[a-z]{{4}}")
_WRAPPED_DATE = re.compile(r'(?:="|/?\w*Date\("?)(.*?)"?\)?/?')  # as in ="3/31/2012" or /Date(0)/
_TEXT_KEYS = ("text", "content", "value", "rendered", "children")

Keys = tuple[str, ...]  # the way to a value inside nested objects


class Several(list[Any]):
    """This list holds one key's value from each object of a list, as `versions.created` does."""


class Record:
    """A record shows a nested object as a row. Only the cells that are used are looked up."""

    __slots__ = ("columns", "fields")

    def __init__(self, fields: dict[str, Any], columns: Sequence[Keys]) -> None:
        self.fields, self.columns = fields, columns

    def __len__(self) -> int:
        return len(self.columns)

    def __getitem__(self, index: int) -> Any:
        return look_up(self.fields, self.columns[index])


def look_up(value: Any, keys: Keys) -> Any:
    """Return the value that some nested keys lead to, or None."""
    for depth, key in enumerate(keys):
        if isinstance(value, list):
            found = (look_up(item, keys[depth:]) for item in value)
            return Several(item for item in found if item is not None)
        value = value.get(key) if isinstance(value, dict) else None
    return value


def nested_keys(records: Iterable[dict[str, Any]], into_lists: bool = True) -> list[Keys]:
    """List the ways to the records' values, in order of first appearance."""

    def walk(record: dict[str, Any], above: Keys) -> Iterator[Keys]:
        for key, value in record.items():
            if isinstance(value, dict):
                yield from walk(value, (*above, key))
                continue
            yield (*above, key)
            if into_lists and is_list_of_objects(value):
                yield from walk(value[0], (*above, key))

    return list(dict.fromkeys(keys for record in records for keys in walk(record, ())))


def is_list_of_objects(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and isinstance(value[0], dict)


def cell_text(cell: Any) -> str:
    """Write a cell as it would be typed, so that 1984 is the same in every format."""
    if isinstance(cell, str):
        # JSON can hold half of an emoji, which is not valid text.
        return cell if cell.isascii() else cell.encode(errors="replace").decode()
    if cell is None or (isinstance(cell, float) and math.isnan(cell)):
        return ""
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    if isinstance(cell, dict):  # a styled part of a text, or an attachment that has none
        return cell_text(next((cell[key] for key in _TEXT_KEYS if key in cell), None))
    if isinstance(cell, list):
        # Plain parts between styled ones bring their own spaces.
        is_styled = {str, dict} <= set(map(type, cell))
        return ("" if is_styled else " ").join(map(cell_text, cell))
    if isinstance(cell, bytes):
        return cell.decode()
    if isinstance(cell, pd.Period):
        return str(cell.asfreq("D", "start"))
    return cell.isoformat() if isinstance(cell, date) else str(cell)


def time_text(cell: Any) -> str:
    """Write a cell that holds a date. Of several, the first counts."""
    text = cell_text(cell[:1] if isinstance(cell, Several) else cell)
    if text.endswith(('"', ")", ")/")) and (wrapped := _WRAPPED_DATE.fullmatch(text)):
        return wrapped[1]
    return text


def label_items(cell: Any) -> str | tuple[str, ...]:
    """Write a cell that holds labels, keeping a list's items apart."""
    if not isinstance(cell, list):
        return cell_text(cell)
    items = (i.get("value", i.get("name", i)) if isinstance(i, dict) else i for i in cell)
    return tuple(map(cell_text, items))


def is_filled(cell: Any) -> bool:
    return bool(cell.strip() if isinstance(cell, (str, bytes)) else cell_text(cell).strip())


def resembles_date(text: str) -> bool:
    """Say quickly whether a text is worth parsing as a date."""
    return len(text) <= 50 and bool(_DATE.search(text)) and not _OTHER_WORD.search(text)
