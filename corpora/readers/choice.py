"""This module weighs the names of a table's columns against their contents, to give them roles."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from corpora.errors import InputError
from corpora.printing import listed
from corpora.readers.columns import Columns, plain_name
from corpora.readers.contents import Contents
from corpora.time.parts import PARTS, lacks_day, read_part

PATH_DATE = "the file's path"  # the name of the column that holds the date found there
NEARLY_ALL = 0.9
_STEP_NAMES = ("timestep", "step")
# Beside a year and a month, `date` is the day of the month.
_PART_NAMES = {"month": "mo mon mm", "quarter": "qtr", "day": "date dy dd"}


@dataclass
class Choice:
    """A choice holds indices of columns."""

    roles: dict[str, int] = field(default_factory=dict)
    spare_times: list[int] = field(default_factory=list)  # for when the time column has many gaps
    notes: list[str] = field(default_factory=list)


def choose_columns(columns: Columns, table: Sequence[Contents], place: str) -> Choice:
    """Give each role the first filled column with a usual name, unless the contents object."""
    header, choice = [column.name for column in table], Choice()
    for role in (*columns.required, *columns.optional):
        if found := columns.candidates(role, header):
            filled = [index for index in found if table[index].filled]
            choice.roles[role] = best = (filled or found)[0]
            if sum(header[index] == header[best] for index in filled) > 1:
                raise InputError(f"{place} has two columns named {header[best]!r}. Rename one.")
    if columns.by_contents and "time" not in columns.named:
        _choose_time(columns, table, choice)
    if columns.by_contents and "text" not in columns.named:
        _choose_text(columns, table, choice)
    for role in (*columns.required, *columns.named):
        if role not in choice.roles:
            raise columns.missing(role, [name for name in header if name != PATH_DATE], place)
    roles = (*columns.required, *columns.optional)
    choice.roles = {role: choice.roles[role] for role in roles if role in choice.roles}
    return choice


def date_parts(table: Sequence[Contents], time: int) -> dict[str, int]:
    """Find the columns that give the month, quarter or day which the time column lacks."""
    if not table[time].distinct or not all(map(lacks_day, table[time].distinct)):
        return {}
    stem, parts = plain_name(table[time].name), {}
    for part in PARTS:
        names = (part, stem.replace("year", part), *_PART_NAMES[part].split())
        for index, column in enumerate(table):
            if index != time and part not in parts and plain_name(column.name) in names:
                valid = sum(read_part(text, part) is not None for text in column.texts)
                if valid >= NEARLY_ALL * sum(map(bool, table[time].texts)):
                    parts[part] = index
    return parts


def _choose_time(columns: Columns, table: Sequence[Contents], choice: Choice) -> None:
    header = [column.name for column in table]
    usual = [i for i in columns.candidates("time", header) if table[i].filled]
    dates = [i for i in usual if table[i].readable > 0.5 or plain_name(header[i]) in _STEP_NAMES]
    steps = [i for i in usual if table[i].is_steps and plain_name(header[i]) not in PARTS]
    taken = {*usual, *choice.roles.values()}
    others = [i for i, column in enumerate(table) if i not in taken and column.is_dates]
    if PATH_DATE in header:
        # A column that contradicts the path is more likely the day on which the text was fetched.
        path = table[header.index(PATH_DATE)]
        others = [i for i in others if table[i].agrees_with(path)]
    others.sort(key=lambda i: _time_rank(table[i]))
    if not (ranked := dates or steps or others):
        return
    first, best = choice.roles.get("time"), ranked[0]
    choice.roles["time"] = best
    if table[best].readable:
        spare = (i for i in (*dates, *others) if i != best and table[i].readable)
        choice.spare_times = [i for i in spare if table[i].agrees_with(table[best])][:2]
    if best != first:
        rivals = [header[i] for i in others if i != best and header[i] != PATH_DATE]
        choice.notes.append(_explain("dates", header[best], rivals, "--time-column"))


def _time_rank(column: Contents) -> tuple[bool, ...]:
    """Put the likeliest dates first: those that vary, are the record's own and are named so."""
    in_path, nested = column.name == PATH_DATE, "." in column.name
    return in_path, len(column.distinct) < 2, nested, not column.has_time_name, column.is_numbers


def _choose_text(columns: Columns, table: Sequence[Contents], choice: Choice) -> None:
    first = choice.roles.get("text")
    if first is not None and plain_name(table[first].name) == "text" and table[first].filled:
        return
    header, usual = [column.name for column in table], set(columns.usual["text"].split())
    taken = {index for role, index in choice.roles.items() if role != "text"}
    prose = [i for i, column in enumerate(table) if i not in taken and column.is_prose]

    def merit(index: int) -> tuple[bool, float]:
        words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+", header[index])
        volume = len(table[index].distinct) * table[index].words
        return not usual.isdisjoint(map(str.lower, words)), volume

    prose.sort(key=merit, reverse=True)
    if (best := next(iter(prose), None) if first is None else first) is None:
        return
    best = next((i for i in prose if _outdoes(table[i], table[best])), best)
    choice.roles["text"] = best
    longer = [header[i] for i in prose if table[i].words > 3 * table[best].words]
    if best != first:
        rivals = [header[i] for i in prose if i != best]
        choice.notes.append(_explain("texts", header[best], rivals, "--text-column"))
    elif longer:
        choice.notes.append(f"The column {longer[0]!r} has longer texts; --text-column chooses it.")


def _outdoes(rival: Contents, column: Contents) -> bool:
    """Say whether a column is a heading, a code or mostly empty beside a rival that is prose."""
    variety = len(rival.distinct) / max(len(column.distinct), 1)
    if column.words < 1.1:
        return variety >= NEARLY_ALL and rival.words >= 3
    return variety >= 2 and rival.words >= column.words


def _explain(what: str, name: str, rivals: Sequence[str], flag: str) -> str:
    source = name if name == PATH_DATE else f"the column {name[:40]!r}"
    others = f", such as {listed([repr(rival[:40]) for rival in rivals], 3)}" if rivals else ""
    return f"The {what} are taken from {source}; {flag} chooses another column{others}."
