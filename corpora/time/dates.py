"""This module reads a column of dates, however they are spelled, as days since 1970 in UTC."""

import re
import unicodedata
from collections.abc import Sequence
from datetime import UTC, date, datetime

import numpy as np
import pandas as pd
from dateutil import parser
from numpy.typing import NDArray

from corpora.dataset import Integers
from corpora.errors import InputError
from corpora.time.periods import first_days

Floats = NDArray[np.float64]

_EPOCH = date(1970, 1, 1).toordinal()
_SPREADSHEET_EPOCH = date(1899, 12, 30).toordinal() - _EPOCH
_FIRST_DAY, _LAST_DAY = date.min.toordinal() - _EPOCH, date.max.toordinal() - _EPOCH
_ZONE_HOURS = {"EST": -5, "EDT": -4, "CST": -6, "CDT": -5, "MST": -7, "MDT": -6, "PST": -8}
_ZONE_HOURS |= {"PDT": -7, "BST": 1, "CET": 1, "CEST": 2, "JST": 9}

_ISO = r"\d{4}-\d\d-\d\d"
_LOCAL_TIME = r"(?i),?\s+\d\d?:\d\d(?::\d\d(?:\.\d+)?)?(?:\s?[ap]m)?$"
_UNORDERED = re.compile(r"(\d\d?)[-/.] ?(\d\d?)[-/.] ?(\d{4}|\d\d)(?!\d),?(.*)")
_QUARTER = re.compile(r"(?i)(\d{4})[-/. ]*q([1-4])|(?:q([1-4])|([1-4])q)[-/., ]*(\d{4})")
_MONTH = re.compile(r"(\d{4})[-/.M](\d\d?)|(\d\d?)[-/.](\d{4})")
_DECADE = re.compile(r"(\d{3})0'?s")
_WEEK = re.compile(r"\d{4}-?W\d\d(-?\d)?")


def read_times(cells: Sequence[str], order: str | None, steps: bool = False) -> tuple[Floats, bool]:
    """Return each cell's time, or NaN, and whether the times are plain step numbers."""
    codes, distinct = pd.factorize(np.asarray(cells, dtype=object))
    texts = pd.Series([_tidy(cell) for cell in distinct], dtype="string")
    numbers = pd.to_numeric(texts, errors="coerce").to_numpy(float, na_value=np.nan, copy=True)
    numbers[~np.isfinite(numbers) | _are_dotted_months(texts)] = np.nan
    numeric = ~np.isnan(numbers)
    times = np.full(len(texts), np.nan)
    times[~numeric] = _spelled_days(texts[~numeric], order)

    in_rows = numbers[codes][numeric[codes]]
    typical = float(np.median(in_rows)) if len(in_rows) else np.nan
    mostly_numbers = len(in_rows) > np.isfinite(times[codes]).sum()
    if steps or (mostly_numbers and abs(typical) < 1000):
        whole = (numbers == np.floor(numbers)) & (np.abs(numbers) < 2**53)
        return np.where(whole, numbers, np.nan)[codes], True
    times[numeric] = _numbered_days(numbers[numeric], abs(typical) >= 1e8)
    times[(times < _FIRST_DAY) | (times > _LAST_DAY)] = np.nan
    return times[codes], False


def read_day(text: str, order: str | None, last: bool = False) -> float:
    """Return one date's day, or NaN. A year, quarter or month gives its first day or `last`."""
    day = float(read_times([text], order)[0][0]) if not re.fullmatch(r"\d{1,3}", text) else np.nan
    if last and not np.isnan(day):
        text = _tidy(text)
        return float(np.fmax(day, _spelled_day(text, _settle_order([text], order), last)))
    return day


def _tidy(cell: str) -> str:
    if not cell.isascii():
        cell = re.sub(r"[‐-―−年月]", "-", unicodedata.normalize("NFKC", cell)).replace("日", "")
    return cell.strip().strip("'").rstrip("-")


def _are_dotted_months(texts: pd.Series) -> NDArray[np.bool_]:
    """Find the months that look like numbers, such as 03.2013."""
    return texts.str.fullmatch(r"\d\d?\.[12]\d{3}").to_numpy(bool)


def _numbered_days(numbers: Floats, unix: bool) -> Floats:
    """Read each number as the kind of date that its size shows. Small Unix times are in 1970."""
    size = np.abs(numbers)
    per_second = np.select([size < 1e11, size < 1e14, size < 1e17], [1, 1e3, 1e6], 1e9)
    days = np.floor(numbers / per_second / 86_400)
    for digits, form in ((6, "%Y%m"), (8, "%Y%m%d"), (14, "%Y%m%d%H%M%S")):
        packed = (numbers >= 10 ** (digits - 1)) & (numbers < 10**digits)
        if packed.any() and (digits == 14 or not unix):
            texts = numbers[packed].astype(np.int64).astype(str)
            days[packed] = _days_of(pd.to_datetime(texts, format=form, errors="coerce", utc=True))
    if not unix:
        serial, years = size < 100_000, size < 10_000
        days[serial] = np.floor(numbers[serial]) + _SPREADSHEET_EPOCH
        days[years] = first_days(_months_of_years(numbers[years]))
        days[(size >= 1e6) & (size < 1e7)] = np.nan
    return days


def _months_of_years(years: Floats) -> Integers:
    """Read 2013.25 as a quarter into the year, unless every fraction is a month, .01 to .12."""
    hundredths = np.round(years % 1 * 100, 6)
    if np.isin(hundredths[hundredths > 0], np.arange(1, 13)).all():
        return (np.floor(years) * 12 + np.maximum(hundredths - 1, 0)).astype(np.int64)
    return np.floor(years * 12 + 0.01).astype(np.int64)


def _days_of(moments: pd.DatetimeIndex) -> Floats:
    days = moments.tz_localize(None).to_numpy().astype("datetime64[D]").astype(float)
    return np.where(moments.isna(), np.nan, days)


def _spelled_days(texts: pd.Series, order: str | None) -> Floats:
    days = np.full(len(texts), np.nan)
    iso = texts.str.match(_ISO).to_numpy(bool)
    moments = pd.to_datetime(texts[iso], format="ISO8601", errors="coerce", utc=True)
    days[iso] = _days_of(pd.DatetimeIndex(moments))
    # The rest go one by one. Without their times of day, few are distinct.
    rest = np.isnan(days)
    codes, distinct = pd.factorize(texts[rest].str.replace(_LOCAL_TIME, "", regex=True))
    order = _settle_order(list(distinct), order)
    days[rest] = np.array([_spelled_day(text, order) for text in distinct], dtype=float)[codes]
    return days


def _settle_order(texts: Sequence[str], order: str | None) -> str:
    if order is not None:
        return order.lower()
    parts = [(int(m[1]), int(m[2]), m[0]) for m in map(_UNORDERED.fullmatch, texts) if m]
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


def _spelled_day(text: str, order: str, last: bool = False) -> float:
    if len(text) > 80 or not any(map(str.isdigit, text)):
        return np.nan
    try:
        text = _as_iso(text, order, last)
        # The parser fills gaps from a default. Two defaults show whether the year was a gap.
        month, day = (12, 31) if last else (1, 1)
        moment = parser.parse(text, default=datetime(2000, month, day), tzinfos=_zone)
        if moment.year == 2000:
            other = parser.parse(text, default=datetime(2004, month, day), tzinfos=_zone)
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
        part = dict(zip(order, found.groups(), strict=False))
        year = datetime.strptime(part["y"], "%y" if len(part["y"]) == 2 else "%Y").year
        return f"{date(year, int(part['m']), int(part['d']))}{found[4]}"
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
