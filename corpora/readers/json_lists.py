"""This module finds the records inside JSON that wraps them, such as the pages of an API."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from corpora.readers.cells import Keys, is_list_of_objects, look_up, nested_keys
from corpora.readers.columns import Columns
from corpora.readers.contents import Contents

_SAMPLE = 50


@dataclass(frozen=True)
class Wrapping:
    """A wrapping says which list in each top-level object holds the records."""

    keys: Keys
    inherits: bool  # the records have no date of their own, so they take their wrapper's values

    def records(self, page: dict[str, Any]) -> list[Any]:
        found = look_up(page, self.keys)
        items = found if isinstance(found, list) else []
        if not self.inherits:
            return items
        shared = {key: value for key, value in page.items() if not isinstance(value, list | dict)}
        return [
            item | {key: value for key, value in shared.items() if key not in item}
            for item in items
            if isinstance(item, dict)
        ]


def table_records(value: dict[str, Any]) -> list[Any] | None:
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


def find_wrapping(pages: Sequence[dict[str, Any]], columns: Columns) -> Wrapping | None:
    """Choose the list that holds the corpus, unless the top-level objects are the records."""
    lists = {
        keys: [item for page in pages for item in _objects(look_up(page, keys))]
        for keys in nested_keys(pages, into_lists=False)
    }
    lists = {keys: items for keys, items in lists.items() if items}
    if not lists or (len(pages) > 1 and not columns.by_contents):
        return None
    if not columns.by_contents:
        return Wrapping(max(lists, key=lambda keys: len(lists[keys])), False)
    own_rank, own_dates = _judge(pages, columns)
    is_record = own_rank is not None and own_dates
    if is_record and len(pages) > 1:
        return None
    merits = {}
    for keys, items in lists.items():
        rank, dated = _judge(items[:_SAMPLE], columns)
        # Lists that only accompany the records, such as their authors, lie deeper and have text
        # under a less usual name.
        if rank is not None:
            merits[keys] = dated, len(items) / (1 + rank) / len(keys)
    if not merits:
        longest = max(lists, key=lambda keys: len(lists[keys]))
        return Wrapping(longest, False) if len(pages) == 1 and own_rank is None else None
    best = max(merits, key=merits.__getitem__)
    dated, merit = merits[best]
    if not dated and own_rank is not None and (is_record or len(pages) / (1 + own_rank) >= merit):
        return None
    return Wrapping(best, not dated)


def _objects(value: Any) -> list[dict[str, Any]]:
    return [item for item in value if isinstance(item, dict)] if is_list_of_objects(value) else []


def _judge(records: Sequence[dict[str, Any]], columns: Columns) -> tuple[int | None, bool]:
    """Return how unusual the name of the records' text is, if any, and whether they have dates."""
    table = [
        Contents(".".join(keys), [look_up(record, keys) for record in records])
        for keys in nested_keys(records)
    ]
    header, usual = [column.name for column in table], columns.usual["text"].split()
    dated = bool(columns.candidates("time", header)) or any(
        column.is_dates and not column.in_lists for column in table
    )
    for rank, name in enumerate([columns.named["text"]] if "text" in columns.named else usual):
        if Columns(("text",), named={"text": name}).candidates("text", header):
            return rank, dated or any(column.is_dates for column in table)
    varied = any(column.is_prose and 2 * len(column.distinct) > len(records) for column in table)
    return len(usual) if varied and "text" not in columns.named else None, dated
