"""This module joins a year with the month, quarter and day that other columns give."""

import re
from datetime import date
from functools import lru_cache

from corpora.time.spelled import MONTH_NAME

PARTS = ("month", "quarter", "day")
_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_HIGHEST = {"month": 12, "quarter": 4, "day": 31}
_INCOMPLETE = re.compile(r"(\d{4})(?:\.0|-(\d\d))?")


def read_part(cell: str, part: str) -> int | None:
    """Return the number of a month, quarter or day, or None if the cell holds none."""
    text = cell.strip().lower()
    if part == "month" and re.match(rf"{MONTH_NAME}\b", text):
        return _MONTHS.index(text[:3]) + 1
    found = re.fullmatch(r"q?(\d\d?)(?:\.0)?", text)
    return int(found[1]) if found and 1 <= int(found[1]) <= _HIGHEST[part] else None


def lacks_day(cell: str) -> bool:
    """Say whether a cell is a year, or a year and month, that other columns could complete."""
    return bool(_INCOMPLETE.fullmatch(cell.strip()))


@lru_cache(maxsize=100_000)
def join_parts(time: str, month: str, quarter: str, day: str) -> str:
    """Complete a year or a month as far as the parts are valid."""
    if not (found := _INCOMPLETE.fullmatch(time.strip())):
        return time
    year, number = found[1], read_part(found[2] or month, "month")
    if number is None:
        number = None if found[2] else read_part(quarter, "quarter")
        return f"{year}Q{number}" if number else time
    try:
        return date(int(year), number, read_part(day, "day") or 0).isoformat()
    except ValueError:
        return f"{year}-{number:02}"
