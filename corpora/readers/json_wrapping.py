"""This module finds the records inside JSON that wraps them, as an API's pages or an export do."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from corpora.readers.cells import Keys, is_list_of_objects, look_up, nested_keys
from corpora.readers.columns import Columns
from corpora.readers.contents import Contents

_ITEMS_JUDGED = _LISTS_JUDGED = 50
_DEEPEST = 8  # keys on the way to a list

Object = dict[str, Any]


@dataclass(frozen=True)
class _Kind:
    """This is what the objects at one place hold."""

    text: Keys = ()  # the way to their text, if they have one
    rank: int = 0  # of its name among the usual ones
    is_usual: bool = False
    has_date: bool = False
    has_dated_list: bool = False  # as a paper has its versions

    @property
    def is_dated(self) -> bool:
        return self.has_date or (self.is_usual and self.has_dated_list)


@dataclass(frozen=True)
class Wrapping:
    """A wrapping says which lists in each top-level object hold the records."""

    keys: Keys  # the way to the likeliest; lists as deep whose items are alike count too
    kind: _Kind
    fields: frozenset[str]

    def holds_records(self, keys: Keys, items: Sequence[Object]) -> bool:
        if keys == self.keys or len(keys) != len(self.keys) or not self.kind.text:
            return keys == self.keys
        fields = _fields(items)
        return self.kind.text[0] in fields and 2 * len(fields & self.fields) > len(fields)

    def records(self, page: Any) -> Iterator[Any]:
        """Yield a page's records. Those without a date take the values of what wraps them."""
        if not isinstance(page, dict):
            yield page
            return
        for keys, items, wrappers in _lists(page, len(self.keys)):
            if self.holds_records(keys, items):
                shared = {} if self.kind.is_dated else _plain_values(wrappers)
                for item in items:
                    yield item | {key: value for key, value in shared.items() if key not in item}


def find_wrapping(
    pages: Sequence[Object], is_lone: bool, columns: Columns, notes: list[str]
) -> Wrapping | None:
    """Choose the lists that hold the corpus, unless the top-level objects are the records.

    An object that is alone in its file is more likely a wrapper, whatever its own fields.
    """
    lists: dict[Keys, list[Object]] = {}
    for page in pages:
        for keys, items, _ in _lists(page, _DEEPEST):
            lists.setdefault(keys, []).extend(items)
    if not lists or not (columns.by_contents or is_lone):
        return None
    longest = sorted(lists, key=lambda keys: -len(lists[keys]))[:_LISTS_JUDGED]
    if not columns.by_contents:
        return Wrapping(longest[0], _Kind(has_date=True), frozenset())
    own = _judge(pages, columns)
    kinds = {keys: _judge(lists[keys][:_ITEMS_JUDGED], columns) for keys in longest}
    kinds = {keys: kind for keys, kind in kinds.items() if kind.text}
    if not kinds and not own.text and is_lone:  # so that the error names the list's columns
        return Wrapping(longest[0], _Kind(has_date=True), frozenset())

    def is_part_of_a_record(keys: Keys) -> bool:
        inner = kinds[keys]
        outers = [kinds[keys[:n]] for n in range(len(keys)) if keys[:n] in kinds]
        if own.text and not (is_lone and inner.is_dated):
            outers.append(own)
        if inner.is_dated and inner.is_usual:  # replies belong to a post, but not to a channel
            return any(outer.is_usual and outer.has_date for outer in outers)
        return any(outer.is_dated for outer in outers)

    def merit(keys: Keys) -> tuple[bool, float]:
        # Lists that only accompany the records lie deeper, and have text under a less usual name.
        return kinds[keys].is_dated, len(lists[keys]) / (1 + kinds[keys].rank) / len(keys)

    free = [keys for keys in kinds if not is_part_of_a_record(keys)]
    texts = [keys for keys, kind in kinds.items() if kind.is_dated and kind.is_usual]
    wrappers = {keys[:n] for keys in texts if keys in free for n in range(len(keys))}
    best = max((keys for keys in free if keys not in wrappers), key=merit, default=None)
    wrapping = None
    if best and not (own.text and merit(best) <= (False, len(pages) / (1 + own.rank))):
        wrapping = Wrapping(best, kinds[best], _fields(lists[best]))
    for keys in texts:
        if keys not in wrappers and not (wrapping and wrapping.holds_records(keys, lists[keys])):
            notes.append(
                f"The lists {'.'.join(keys)[:40]!r} hold dated texts too, which are not read. "
                "To study those, make each a record of its own."
            )
    return wrapping


def _lists(
    value: Object, depth: int, above: Keys = (), wrappers: tuple[Object, ...] = ()
) -> Iterator[tuple[Keys, list[Object], tuple[Object, ...]]]:
    """Yield each list of objects within `depth` keys, with the way to it and what wraps it."""
    wrappers = (*wrappers, value)
    for key, inner in value.items():
        keys, items = (*above, key), [inner] if isinstance(inner, dict) else []
        if is_list_of_objects(inner):
            items = [item for item in inner if isinstance(item, dict)]
            yield keys, items, wrappers
        for item in items if depth > 1 else ():
            yield from _lists(item, depth - 1, keys, wrappers)


def _fields(items: Sequence[Object]) -> frozenset[str]:
    return frozenset().union(*items[:_ITEMS_JUDGED])


def _plain_values(wrappers: Sequence[Object]) -> Object:
    pairs = (pair for wrapper in wrappers for pair in wrapper.items())
    return {key: value for key, value in pairs if not isinstance(value, list | dict)}


def _judge(records: Sequence[Object], columns: Columns) -> _Kind:
    ways = nested_keys(records)
    table = [Contents(".".join(keys), [look_up(one, keys) for one in records]) for keys in ways]
    header, usual = [column.name for column in table], columns.usual["text"].split()
    dates = [column for column in table if column.is_dates]
    has_date = bool(columns.candidates("time", header)) or not all(c.in_lists for c in dates)
    for rank, name in enumerate([columns.named["text"]] if "text" in columns.named else usual):
        if found := Columns(("text",), named={"text": name}).candidates("text", header):
            return _Kind(ways[found[0]], rank, True, has_date, bool(dates))
    for keys, column in zip(ways, table, strict=True):
        is_varied = column.is_prose and 2 * len(column.distinct) > len(records)
        if is_varied and "text" not in columns.named:
            return _Kind(keys, len(usual), False, has_date)
    return _Kind(has_date=has_date)
