"""This module weighs the names of a table's columns against their contents, to give them roles."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from corpora.errors import InputError
from corpora.printing import listed
from corpora.readers.columns import (
    PATH_DATE,
    SOURCE_NAMES,
    THREAD_NAMES,
    Columns,
    NoDates,
    plain_name,
)
from corpora.readers.contents import Contents
from corpora.time.parts import PARTS, lacks_day, read_part

NEARLY_ALL = 0.9
_STEP_NAMES = ("timestep", "step")
# Beside a year and a month, `date` is the day of the month.
_PART_NAMES = {"month": "mo mon mm", "quarter": "qtr", "day": "date dy dd"}
# These date a record's upkeep or its author, and their contents cannot show that.
_OTHER_EVENT = re.compile(
    r"(?i)updat|modif|edited|added|fetch|scrap|crawl|retriev|index|birth|licen|deposit|expir|access"
)
_PUBLICATION = re.compile(r"(?i)issued|publi|posted|sent")


@dataclass
class Choice:
    """A choice holds indices of columns."""

    roles: dict[str, int] = field(default_factory=dict)
    spare_times: list[int] = field(default_factory=list)  # for when the time column has many gaps
    clusters: list[int] = field(default_factory=list)  # candidates, of which all rows are needed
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
    if columns.by_contents and "text" not in columns.named:
        _choose_text(columns, table, choice)
    if columns.by_contents and "time" not in columns.named:
        _choose_time(columns, table, choice)
    for role in (*columns.required, *columns.named):
        if role not in choice.roles:
            error = columns.missing(role, [name for name in header if name != PATH_DATE], place)
            if role == "time" and "text" in choice.roles:
                raise NoDates(str(error), header[choice.roles["text"]])
            raise error
    roles = (*columns.required, *columns.optional)
    choice.roles = {role: choice.roles[role] for role in roles if role in choice.roles}
    if columns.seeks_clusters:
        choice.clusters = _cluster_candidates(table, choice)
    return choice


def _cluster_candidates(table: Sequence[Contents], choice: Choice) -> list[int]:
    """List the columns with a usual name for clusters, and two more whose values look the part."""
    taken = {*choice.roles.values(), *choice.spare_times}
    free = [i for i, column in enumerate(table) if i not in taken and column.name != PATH_DATE]
    usual = [i for i in free if plain_name(table[i].name) in (*THREAD_NAMES, *SOURCE_NAMES)]
    others = [i for i in free if i not in usual and table[i].could_name_groups]
    return usual + sorted(others, key=lambda i: -len(table[i].distinct))[:2]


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
    text = header[choice.roles["text"]] if "text" in choice.roles else ""
    others.sort(key=lambda i: _time_rank(table[i], text))
    # Dates in another language are chosen too, so that their refusal can name the cause.
    foreign = (i for i, column in enumerate(table) if column.is_foreign_dates)
    if not (ranked := dates or steps or others or list(foreign)):
        return
    first, best = choice.roles.get("time"), ranked[0]
    choice.roles["time"] = best
    if table[best].readable:
        spare = (i for i in (*dates, *others) if i != best and table[i].readable)
        choice.spare_times = [i for i in spare if table[i].agrees_with(table[best])][:2]
    rivals = [header[i] for i in (*dates, *others) if i != best and header[i] != PATH_DATE]
    # A usual name may also head durations, or the one day on which every text was fetched.
    if best != first or (rivals and (not dates or len(table[best].distinct) < 2)):
        choice.notes.append(_explain("dates", header[best], rivals, "--time-column"))


def _time_rank(column: Contents, text: str) -> tuple[bool, ...]:
    """Put the likeliest dates first: those that vary, are the text's own and are named so."""
    return (
        column.name == PATH_DATE,
        len(column.distinct) < 2,
        bool(_OTHER_EVENT.search(column.name)),
        column.in_lists,
        column.name.rpartition(".")[0] != text.rpartition(".")[0],  # nested in another object
        not _PUBLICATION.search(column.name),
        not column.has_time_name,
        column.is_numbers,
    )


def _choose_text(columns: Columns, table: Sequence[Contents], choice: Choice) -> None:
    first = choice.roles.get("text")
    header, usual = [column.name for column in table], set(columns.usual["text"].split())
    taken = {index for role, index in choice.roles.items() if role != "text"}
    prose = [i for i, column in enumerate(table) if i not in taken and column.is_prose]

    def merit(index: int) -> tuple[bool, bool, float]:
        words = {word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+", header[index])}
        return "text" in words, bool(usual & words), len(table[index].distinct) * table[index].words

    prose.sort(key=merit, reverse=True)
    if (best := next(iter(prose), None) if first is None else first) is None:
        return
    better = next((i for i in prose if _outdoes(table[i], table[best])), best)
    if best == first and plain_name(header[best]) == "text" and table[best].filled:
        if better != best:
            choice.notes.append(_explain("texts", header[best], [header[better]], "--text-column"))
        return
    choice.roles["text"] = best = better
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
