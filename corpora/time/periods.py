"""A period is the length of a timestep. Times are days since 1970, or plain step numbers."""

from dataclasses import dataclass
from datetime import date
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from corpora.dataset import Integers
from corpora.options import parse_period

Floats = NDArray[np.float64]

_MONTHS = {"month": 1, "quarter": 3, "year": 12}
_DAYS = {"day": 1, "week": 7}
_MONDAY = 3  # days from a Monday to 1 January 1970


def this_year() -> int:
    return date.today().year


def days_of(moments: pd.DatetimeIndex) -> Floats:
    """Count each moment's days since 1970, or give NaN where it is missing."""
    days = moments.tz_localize(None).to_numpy().astype("datetime64[D]").astype(float)
    return np.where(moments.isna(), np.nan, days)


def years_of(days: Floats) -> Floats:
    """Return each day's year, or NaN where the day is NaN."""
    return np.where(np.isnan(days), np.nan, months_of(np.nan_to_num(days).astype(np.int64)) // 12)


def months_of(days: Integers) -> Integers:
    """Count the months since January of the year 0."""
    return days.astype("datetime64[D]").astype("datetime64[M]").astype(np.int64) + 1970 * 12


def first_days(months: Integers) -> Integers:
    """Return each month's first day, undoing `months_of`."""
    return (months - 1970 * 12).astype("datetime64[M]").astype("datetime64[D]").astype(np.int64)


@dataclass(frozen=True)
class Period:
    unit: str
    count: int = 1  # above 1 for years only

    @classmethod
    def parse(cls, text: str) -> Self:
        return cls(*parse_period(text))

    def __str__(self) -> str:
        if self.count == 1:
            return self.unit
        return "decade" if self.count == 10 else f"{self.count} years"

    def index(self, times: Integers) -> Integers:
        """Return the period that each time is in. Consecutive periods have consecutive indices."""
        if self.unit in _MONTHS:
            return months_of(times) // (_MONTHS[self.unit] * self.count)
        return (times + _MONDAY) // _DAYS[self.unit] if self.unit in _DAYS else times

    def start(self, index: int) -> str | None:
        """Return the period's first day, in ISO form."""
        if self.unit in _MONTHS:
            day = int(first_days(np.array(index * _MONTHS[self.unit] * self.count)))
        elif self.unit in _DAYS:
            day = index * _DAYS[self.unit] - _MONDAY
        else:
            return None
        return str(np.datetime64(day, "D"))

    def label(self, index: int) -> str:
        start = self.start(index)
        if start is None or self.unit in _DAYS:
            return start or str(index)
        year, month = int(start[:4]), int(start[5:7])
        if self.unit != "year":
            return start[:7] if self.unit == "month" else f"{year}Q{month // 3 + 1}"
        if self.count == 1:
            return str(year)
        return f"{year}s" if self.count == 10 else f"{year}-{year + self.count - 1}"
