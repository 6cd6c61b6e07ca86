"""This module reads a column of dates, however they are spelled, as days since 1970 in UTC."""

import re
import unicodedata
from collections.abc import Sequence

import numpy as np
import pandas as pd

from corpora.dataset import Integers
from corpora.errors import InputError
from corpora.packed import blocks, factorised, pack, unpacked
from corpora.time.periods import Floats, days_of, first_days, this_year
from corpora.time.spelled import (
    PARSED_ROWS,
    fitting_orders,
    settle_order,
    spelled_day,
    spelled_days,
)

_SPREADSHEET_EPOCH = np.datetime64("1899-12-30").astype(int)
_NEARLY_ALL = 0.9
_FIRST_DAY, _LAST_DAY = np.array(["0001-01-01", "9999-12-31"], "datetime64[D]").astype(int)
_DOTTED_MONTH = r"\d\d?\.[12]\d{3}"  # such as 03.2013, which looks like a number


def read_times(
    cells: Sequence[str] | pd.Series, order: str | None, steps: bool = False
) -> tuple[Floats, bool]:
    """Return each cell's time, or NaN, and whether the times are plain step numbers."""
    codes, distinct = factorised(cells if isinstance(cells, pd.Series) else pack(cells))
    texts = pack(map(_tidy, unpacked(distinct))).astype("string")
    del distinct
    parsed = (pd.to_numeric(block, errors="coerce") for block in blocks(texts, PARSED_ROWS))
    numbers = np.concatenate([block.to_numpy(float, na_value=np.nan) for block in parsed])
    numbers[~np.isfinite(numbers) | texts.str.fullmatch(_DOTTED_MONTH).to_numpy(bool)] = np.nan
    if not steps and (packed := _spell_packed(numbers, order)):
        texts.iloc[list(packed)], numbers[list(packed)] = list(packed.values()), np.nan
    numeric = ~np.isnan(numbers)
    times = np.full(len(texts), np.nan)
    if not numeric.all():
        times[~numeric] = spelled_days(texts[~numeric], order)

    in_rows = numbers[codes][numeric[codes]]
    typical = float(np.median(in_rows)) if len(in_rows) else np.nan
    mostly_numbers = len(in_rows) > np.isfinite(times[codes]).sum()
    if steps or (mostly_numbers and abs(typical) < 1000):
        whole = (numbers == np.floor(numbers)) & (np.abs(numbers) < 2**53)
        return np.where(whole, numbers, np.nan)[codes], True
    times[numeric] = _numeric_days(numbers[numeric], abs(typical) >= 1e8)
    times[(times < _FIRST_DAY) | (times > _LAST_DAY)] = np.nan
    return times[codes], False


def read_day(text: str, order: str | None, last: bool = False) -> float:
    """Return one date's day, or NaN. A year, quarter or month gives its first day or `last`."""
    day = float(read_times([text], order)[0][0]) if not re.fullmatch(r"\d{1,3}", text) else np.nan
    text = _tidy(text)
    if last and not np.isnan(day) and not re.fullmatch(r"\d{5,}", text):
        return float(np.fmax(day, spelled_day(text, settle_order([text], order), last)))
    return day


def _tidy(cell: str) -> str:
    if not cell.isascii():
        cell = re.sub(r"[‐-―−年月]", "-", unicodedata.normalize("NFKC", cell))
        cell = cell.replace("日", "").replace("’", "'")
    return cell.strip().strip("'").rstrip("-")


def _spell_packed(numbers: Floats, order: str | None) -> dict[int, str]:
    """Put separators into packed dates, such as 201303311015 or 310313, and return them by index.

    Such a number could also be a Unix time or a month, so the whole column decides.
    """
    places = np.flatnonzero((numbers >= 100) & (numbers < 1e18) & (numbers == np.floor(numbers)))
    if not len(places):
        return {}
    values = numbers[places].astype(np.int64)
    width = len(str(int(np.median(values))))
    if width in (10, 12, 17):
        chosen = (values >= 10 ** (width - 1)) & (values < 10**width)
        # As a Unix time, a ten-digit number that starts with 19 or 20 would lie in the future.
        if not _are_months(values // 10 ** (width - 6), 1900 if width == 10 else 1500):
            return {}
        texts = [f"{n[:4]}-{n[4:6]}-{n[6:8]}" for n in values[chosen].astype(str)]
    elif width in (5, 6, 7, 8):
        digits = width + width % 2  # a spreadsheet drops the leading zero
        chosen = values < 10**digits
        padded = (f"{n:0{digits}}" for n in values[chosen].tolist())
        texts = [f"{n[:2]}/{n[2:4]}/{n[4:]}" for n in padded]
        if not _are_days(values[chosen], texts, width, order):
            return {}
    else:
        return {}
    return dict(zip(places[chosen].tolist(), texts, strict=True))


def _are_months(values: Integers, earliest: int = 1000) -> bool:
    """Say whether nearly all the numbers are a year and a month, like 201303."""
    years, months = np.divmod(values, 100)
    valid = (years >= earliest) & (years <= this_year() + 1) & (months >= 1) & (months <= 12)
    return bool(valid.mean() >= _NEARLY_ALL)


def _are_days(values: Integers, texts: list[str], width: int, order: str | None) -> bool:
    """Say whether numbers of five to eight digits hold their year last, or in two digits."""
    if width > 6:
        years = values % 10_000
        return bool(((years >= 1500) & (years <= this_year() + 1)).mean() >= _NEARLY_ALL)
    if order:
        return order.lower() in fitting_orders(texts)
    if width == 5 or not fitting_orders(texts):
        return False
    if _are_months(values) and np.ptp(values // 100) > 80 and "ymd" in fitting_orders(texts):
        raise InputError(
            f"The date {int(values.min())} could be a month or a day with a two-digit year. "
            "Pass --date-order ymd for days, or write months like 2013-03."
        )
    return not _are_months(values)


def _numeric_days(numbers: Floats, unix: bool) -> Floats:
    """Read each number as the kind of date that its size shows. Small Unix times are in 1970."""
    size = np.abs(numbers)
    per_second = np.select([size < 1e11, size < 1e14, size < 1e17], [1, 1e3, 1e6], 1e9)
    days = np.floor(numbers / per_second / 86_400)
    for digits, form in ((6, "%Y%m"), (8, "%Y%m%d"), (14, "%Y%m%d%H%M%S")):
        packed = (numbers >= 10 ** (digits - 1)) & (numbers < 10**digits)
        if packed.any() and (digits == 14 or not unix):
            texts = numbers[packed].astype(np.int64).astype(str)
            days[packed] = days_of(pd.to_datetime(texts, format=form, errors="coerce", utc=True))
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
