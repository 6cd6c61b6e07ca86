"""This module finds the dates in the names of files and folders."""

import re
from collections import defaultdict
from collections.abc import Sequence

from corpora.time.parts import join_parts
from corpora.time.periods import this_year
from corpora.time.spelled import MONTH_NAME, fitting_orders

_YEAR = r"(?P<year>1\d{3}|20\d\d)"
_MONTH = r"(?P<month>0?[1-9]|1[0-2])"
_PADDED_MONTH = r"(?P<month>0[1-9]|1[0-2])"
_NAMED_MONTH = rf"(?<![a-z])(?P<month>{MONTH_NAME})(?![a-z])"
_DAY = r"(?P<day>0?[1-9]|[12]\d|3[01])"
_GAP = r"[-_./, ]+"
_NEXT = rf"{_GAP}(?:\w*(?:month|day)=)?"  # partitioned tables name each part, as in month=3
_UNORDERED = r"(?P<whole>\d\d?[-_.]\d\d?[-_.]{})"

# The most precise come first. A lone 1 after a year is more often a serial number than January.
_PATTERNS = [
    re.compile(rf"(?<!\d){pattern}(?!\d)", re.IGNORECASE)
    for pattern in (
        rf"{_YEAR}{_NEXT}{_MONTH}{_NEXT}{_DAY}",
        rf"{_YEAR}{_PADDED_MONTH}(?P<day>0[1-9]|[12]\d|3[01])\d{{0,6}}",
        rf"{_YEAR}{_NEXT}{_NAMED_MONTH}{_NEXT}{_DAY}",
        rf"{_DAY}[-_. ]*{_NAMED_MONTH}[-_., ]*{_YEAR}",
        rf"{_NAMED_MONTH}[-_. ]*{_DAY}[-_., ]+{_YEAR}",
        _UNORDERED.format(r"(?:1\d{3}|20\d\d)"),
        r"(?P<whole>[0-3]\d[0-3]\d(?:19|20)\d\d)",
        rf"{_YEAR}(?:{_GAP})?{_PADDED_MONTH}",
        rf"{_YEAR}/(?:\w*month=|(?=\d\d?/)){_MONTH}",
        rf"{_YEAR}(?:{_NEXT})?{_NAMED_MONTH}",
        rf"{_NAMED_MONTH}[-_., ]*{_YEAR}",
        rf"{_YEAR}[-_./ ]?(?:q|quarter=q?)(?P<quarter>[1-4])",
        rf"q(?P<quarter>[1-4])[-_. ]{_YEAR}",
        rf"(?<!\d{{4}}-){_YEAR}(?!s\b|-\d{{4}}\b)",
        _YEAR,  # also that of a decade, or the first of a range
        _UNORDERED.format(r"\d\d"),
    )
]
_NEARLY_ALL = 0.9
_UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|[0-9a-f]{32,}")


def path_dates(paths: Sequence[str]) -> list[str]:
    """Return the date in each path, or "" where there is none.

    One pattern holds for all the paths, so that a number that looks like a date in only some of
    them is not taken for one. Of those that fit nearly the most paths,
    the first that varies is used, so one misspelt name does not cost the others their days.
    """
    readings: dict[tuple[int, int], dict[int, str]] = defaultdict(dict)
    for index, path in enumerate(_UUID.sub("", path) for path in paths):
        for rank, pattern in enumerate(_PATTERNS):
            for place, date in enumerate(filter(None, map(_date, pattern.finditer(path)))):
                readings[rank, place][index] = date

    most = max(map(len, readings.values()), default=0)

    def merit(key: tuple[int, int]) -> tuple[bool, bool, bool]:
        dates = set(readings[key].values())
        # Serial numbers reach 1200 far more often than texts go back to it.
        return (
            len(readings[key]) >= _NEARLY_ALL * most,
            len(dates) > 1,
            not any(re.match(r"1[0-4]\d\d", d) for d in dates),
        )

    best = dict(readings[max(sorted(readings), key=merit)]) if readings else {}
    # Where many paths say more, such as the day in a series of months, they keep it.
    for reading in (readings[key] for key in sorted(readings) if 4 * len(readings[key]) >= most):
        best |= {i: date for i, date in reading.items() if date.startswith(f"{best.get(i)}-")}
    return [best.get(index, "") for index in range(len(paths))]


def _date(found: re.Match[str]) -> str:
    parts = defaultdict(str, found.groupdict())
    if whole := re.sub(r"^(\d\d)(\d\d)(?=\d)", r"\1-\2-", parts["whole"]):
        return whole if fitting_orders([whole]) else ""
    if int(parts["year"]) > this_year() + 1:
        return ""
    return join_parts(parts["year"], parts["month"], parts["quarter"], parts["day"])
