"""This module reads dates that are written with separators or the names of months."""

import re
from collections.abc import Sequence
from datetime import UTC, date, datetime

import numpy as np
import pandas as pd
from dateutil import parser

from corpora.errors import InputError
from corpora.options import DATE_ORDERS
from corpora.packed import blocks
from corpora.time.periods import Floats, days_of, this_year, years_of

PARSED_ROWS = 250_000  # at a time, since pandas first makes each a Python string
MONTH_NAME = (
    "(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    "|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)"
)
_EPOCH = date(1970, 1, 1).toordinal()
_ZONE_HOURS = {"EST": -5, "EDT": -4, "CST": -6, "CDT": -5, "MST": -7, "MDT": -6, "PST": -8}
_ZONE_HOURS |= {"PDT": -7, "BST": 1, "CET": 1, "CEST": 2, "JST": 9}

_ISO = r"\d{4}-\d\d-\d\d"
_LOCAL_TIME = r"(?i),?\s+\d\d?:\d\d(?::\d\d(?:\.\d+)?)?(?:\s?[ap]m)?$"
# Three numbers in an unknown order, perhaps after a weekday or a time of day.
_UNORDERED = re.compile(
    rf"(?i)(?!.*\b{MONTH_NAME}\b)(?P<before>(?:[a-z]+\.?,? +|\d\d?:[\d:]+,? +)*)"
    r"(?P<a>\d\d?)[-/._, ]+(?P<b>\d\d?)[-/._, ]+(?P<c>\d{4}|\d\d)(?![\d:]),?(?P<after>.*)"
)
_QUARTER = re.compile(r"(?i)(\d{4})[-/._ ]*q([1-4])|(?:q([1-4])|([1-4])q)[-/.,_ ]*(\d{4})")
_MONTH = re.compile(r"(\d{4})[-/._ M](\d\d?)|(\d\d?)[-/._ ](\d{4})")
_SHORT_MONTH = re.compile(rf"(?i)({MONTH_NAME})\.?(?:[-/]| ?')(\d\d)")  # as spreadsheets show it
_DECADE = re.compile(r"(\d{3})0'?[sS]")
_YEARS = re.compile(r"(\d{4}) ?[-/] ?(\d{4})")
# Catalogues write unknown parts as 2013-00-00 or 2013/03//, and unsure years as [2013] or c2013.
_PARTIAL = re.compile(r"(?i)\[?(?:ca?\.? ?)?(\d{4})(?:[-/](0[1-9]|1[0-2]))?(?:[-/]00|[/?\]])*")
_WEEK = re.compile(r"\d{4}-?W\d\d(-?\d)?")
_WIDEST_SHORT_YEARS = 90  # beyond that, the two ends may well be neighbours


def full_year(year: int) -> int:
    """Return the latest year that ends in these two digits and is not in the future."""
    return this_year() - (this_year() - year) % 100


class _PastYears(parser.parserinfo):
    def convertyear(self, year: int, century_specified: bool = False) -> int:
        return year if century_specified or year >= 100 else full_year(year)


_PARSERS = {first: parser.parser(_PastYears(yearfirst=first)) for first in (False, True)}


def spelled_days(texts: pd.Series, order: str | None) -> Floats:
    """Return each text's day, or NaN. One order of day, month and year holds for them all."""
    days = np.full(len(texts), np.nan)
    iso = texts.str.match(_ISO).to_numpy(bool)
    days[iso] = np.concatenate(list(map(_iso_days, blocks(texts[iso], PARSED_ROWS))))
    if (rest := np.isnan(days)).any():
        # These go one by one. Without their times of day, few are distinct.
        codes, distinct = pd.factorize(texts[rest].str.replace(_LOCAL_TIME, "", regex=True))
        _refuse_half_converted(texts[iso], list(distinct))
        order = settle_order(list(distinct), order)
        found = np.array([spelled_day(text, order) for text in distinct], dtype=float)
        _check_centuries(list(distinct), found)
        days[rest] = found[codes]
    return days


def _iso_days(texts: pd.Series) -> Floats:
    moments = pd.to_datetime(texts, format="ISO8601", errors="coerce", utc=True)
    return days_of(pd.DatetimeIndex(moments))


def _refuse_half_converted(iso: pd.Series, others: Sequence[str]) -> None:
    """Look for what a spreadsheet does to dates in another order than its own.

    It converts those that it can read, with day and month swapped, and leaves the rest as text.
    """
    typed = list(filter(None, map(_UNORDERED.fullmatch, others)))
    if len(typed) < 3 or any(max(int(found["a"]), int(found["b"])) <= 12 for found in typed):
        return
    converted = iso.str[:10].unique()
    if len(converted) >= 3 and all(int(date[8:]) <= 12 for date in converted):
        raise InputError(
            f"The dates up to the 12th are written like {converted[0]!r} and the others like "
            f"{typed[0][0]!r}, so a spreadsheet has probably swapped the day and month of the "
            "former. Import the original dates again, as text."
        )


def _check_centuries(texts: Sequence[str], days: Floats) -> None:
    short = [
        (int(year), text)
        for year, text in zip(years_of(days), texts, strict=True)
        if not np.isnan(year) and not re.search(r"[12]\d{3}", text)
    ]
    if short and max(short)[0] - min(short)[0] >= _WIDEST_SHORT_YEARS:
        first, last = (f"{text!r} would be in {year}" for year, text in (min(short), max(short)))
        raise InputError(
            f"Two-digit years leave the century open: {first} and {last}. "
            "Write the years with four digits, or check --date-order."
        )


def _in_order(found: re.Match[str], order: str) -> date | None:
    part = dict(zip(order, found.group("a", "b", "c"), strict=True))
    year = int(part["y"]) if len(part["y"]) > 2 else full_year(int(part["y"]))
    try:
        return date(year, int(part["m"]), int(part["d"]))
    except ValueError:
        return None


def fitting_orders(texts: Sequence[str]) -> dict[str, int]:
    """Return each order that reads nearly all dates like 01/02/03, with the days that they span."""
    matches = list(filter(None, map(_UNORDERED.fullmatch, texts)))
    spans = {}
    for order in DATE_ORDERS:
        days = list(filter(None, (_in_order(found, order) for found in matches)))
        if days and len(days) >= 0.9 * len(matches):
            spans[order] = (max(days) - min(days)).days
    return spans


def settle_order(texts: Sequence[str], order: str | None) -> str:
    """Return the given order, or the only one that suits these dates."""
    if order is not None:
        return order.lower()
    matches = list(filter(None, map(_UNORDERED.fullmatch, texts)))
    if "ymd" in (spans := fitting_orders(texts)):
        if len(spans) == 1:
            return "ymd"
        if _could_start_with_years(matches) and spans.pop("ymd") < min(spans.values()):
            raise InputError(
                f"The date {matches[0][0]!r} could have the year first or last. "
                "Pass --date-order ymd, dmy or mdy."
            )
    parts = [(int(found["a"]), int(found["b"]), found[0]) for found in matches]
    day_first = next((text for a, b, text in parts if b <= 12 < a <= 31), None)
    month_first = next((text for a, b, text in parts if a <= 12 < b <= 31), None)
    if day_first and month_first:
        raise InputError(
            f"The dates mix two orders: {day_first!r} has the day first and {month_first!r} the "
            "month. Correct them, or choose one with --date-order dmy or --date-order mdy."
        )
    unsettled = next((text for a, b, text in parts if a != b and max(a, b) <= 12), None)
    if unsettled and not (day_first or month_first):
        raise InputError(
            f"The date {unsettled!r} could have the day or the month first, and no other date "
            "settles it. Pass --date-order dmy or --date-order mdy."
        )
    return "mdy" if month_first else "dmy"


def _could_start_with_years(matches: Sequence[re.Match[str]]) -> bool:
    """Say whether the first numbers look like recent years, and not one day of each month."""
    firsts, lasts = ({full_year(int(found[part])) for found in matches} for part in "ac")
    return min(firsts) >= 2000 and (len(firsts) > 1 or min(lasts) < 2000)


def spelled_day(text: str, order: str, last: bool = False) -> float:
    """Return one text's day, or NaN. A longer period gives its first day or its `last`."""
    if len(text) > 80 or not any(map(str.isdigit, text)):
        return np.nan
    try:
        text, parse = _as_iso(text, order, last), _PARSERS[order == "ymd"].parse
        # The parser fills gaps from a default. Two defaults show whether the year was a gap.
        month, day = (12, 31) if last else (1, 1)
        moment = parse(text, default=datetime(2000, month, day), tzinfos=_zone)
        if moment.year == 2000:
            other = parse(text, default=datetime(2004, month, day), tzinfos=_zone)
            if other.year != 2000:
                return np.nan
        return (moment.astimezone(UTC) if moment.tzinfo else moment).toordinal() - _EPOCH
    except (ValueError, ArithmeticError):
        return np.nan


def _zone(name: str | None, offset: int | None) -> int:
    """Return a zone's seconds east of UTC, never taken from this machine's own zone."""
    return offset if offset is not None else 3600 * _ZONE_HOURS.get(name or "", 0)


def _as_iso(text: str, order: str, last: bool) -> str:
    """Rewrite the spellings that a general parser refuses or would guess at."""
    if found := _UNORDERED.fullmatch(text):
        if (day := _in_order(found, order)) is None:
            raise ValueError("no such day")
        return f"{found['before']}{day}{found['after']}"
    if found := _PARTIAL.fullmatch(text):
        return "-".join(filter(None, found.groups()))
    if found := _SHORT_MONTH.fullmatch(text):
        return f"{found[1]} {full_year(int(found[2]))}"
    if (found := _YEARS.fullmatch(text)) and 0 <= int(found[2]) - int(found[1]) <= 100:
        return found[2 if last else 1]
    if found := _QUARTER.fullmatch(text):
        quarter = int(found[2] or found[3] or found[4])
        return f"{found[1] or found[5]}-{3 * quarter - (0 if last else 2):02}"
    if found := _MONTH.fullmatch(text):
        return date(int(found[1] or found[4]), int(found[2] or found[3]), 1).isoformat()[:7]
    if found := _DECADE.fullmatch(text):
        return f"{found[1]}{9 if last else 0}"
    if re.match(r"\d{4}[-/.](1[3-9]|[2-9]\d)", text):
        raise ValueError("no such month")
    return date.fromisoformat(text).isoformat() if _WEEK.fullmatch(text) else text
