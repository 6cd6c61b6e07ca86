"""A timeline maps dates to timesteps."""

import datetime
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from corpora.dataset import Integers
from corpora.errors import InputError
from corpora.time.dates import read_day
from corpora.time.periods import Period, first_days, months_of

MAX_TIMESTEPS = 2_000
UNITS = ["year", "quarter", "month", "week", "day"]
_FEW, _MANY = 8, 60
_YEAR_COUNTS = (1, 2, 5, 10, 20, 50, 100)


@dataclass(frozen=True)
class Timeline:
    period: Period
    first: int  # the period's index of timestep 0
    length: int

    @classmethod
    def spanning(cls, times: Integers, period: Period) -> Self:
        first, last = map(int, period.index(np.array([times.min(), times.max()])))
        if last - first >= MAX_TIMESTEPS:
            raise InputError(
                f"One timestep a {period} from {period.label(first)} to {period.label(last)} makes "
                f"{last - first + 1:,}; the limit is {MAX_TIMESTEPS:,}. Choose a longer --period."
            )
        return cls(period, first, last - first + 1)

    def timesteps(self, times: Integers) -> Integers:
        return self.period.index(times) - self.first

    def label(self, timestep: int) -> str:
        return self.period.label(self.first + timestep)

    def start(self, timestep: int) -> str | None:
        return self.period.start(self.first + timestep)

    def locate(self, date: str, order: str | None = None, last: bool = False) -> int:
        """Return a typed date's timestep, in the timeline or not. `read_day` explains `last`."""
        date = date.strip()
        if self.period.unit == "step":
            if not re.fullmatch(r"-?\d{1,15}", date):
                raise InputError(f"This corpus counts time in steps, and {date!r} is not one.")
            return int(date) - self.first
        day = read_day(date, order, last)
        if np.isnan(day):
            raise InputError(f"{date!r} is not a date. Write it like 2013, 2013Q2 or 2013-03-31.")
        return int(self.timesteps(np.array(int(day))))


def timestep_of(date: str | int | datetime.date, description: Mapping[str, Any]) -> int:
    """Return a date's timestep in a described corpus. It may lie past the last one."""
    period, first = Period.parse(description["period"]), description["timeline"][0]
    origin = Timeline(period, 0, 0).locate(first["start"] or first["label"])
    timestep = Timeline(period, origin, len(description["timeline"])).locate(str(date))
    if timestep < 0:
        raise InputError(f"{date} is before the corpus's first timestep, {first['label']}.")
    return timestep


def possible_periods(days: Integers) -> list[Period]:
    """List the periods, from a year down, that these dates are precise enough for."""
    months = months_of(days)
    units = UNITS
    if (first_days(months) == days).all():
        units = units[: 3 if (months % 3).any() else 2 if (months % 12).any() else 1]
    return [Period(unit) for unit in units]


def default_period(days: Integers, shortest: str) -> Period:
    """Choose years, unless they would make too few or too many timesteps."""

    def length(period: Period) -> int:
        return int(np.ptp(period.index(np.array([days.min(), days.max()])))) + 1

    if length(Period("year")) < _FEW:
        shorter = possible_periods(days)[: UNITS.index(shortest) + 1]
        return next((period for period in shorter if length(period) >= _FEW), shorter[-1])
    longer = [Period("year", count) for count in _YEAR_COUNTS]
    return next((period for period in longer if length(period) <= _MANY), longer[-1])


def round_period(days: Integers, period: Period) -> Period:
    """Lengthen a period to the spacing of dates that are all round years, as decades are."""
    years = np.unique(months_of(days) // 12)
    if len(years) < 3 or len(possible_periods(days)) > 1:
        return period
    counts = [count for count in _YEAR_COUNTS if count >= 5 and not (years % count).any()]
    return Period("year", max([period.count, *counts]))


def outlier_rows(times: Integers, steps: bool) -> Integers:
    """Find rows with a placeholder year, or separated from the rest by twice the rest's span."""
    values = times if steps else months_of(times) // 12
    if not steps and (absurd := (values < 100) | (values >= 3000)).any():
        return np.flatnonzero(absurd)
    ordered, tail = np.sort(values), max(1, len(values) // 20)
    if len(values) < 5:
        return np.array([], dtype=np.int64)
    low, high = ordered[tail], ordered[-1 - tail]
    gaps = np.flatnonzero(np.diff(ordered) > max(2 * (high - low), 100 if steps else 25))
    below, above = gaps[gaps < tail], gaps[gaps >= tail]
    first = ordered[below[-1] + 1] if len(below) else ordered[0]
    last = ordered[above[0]] if len(above) else ordered[-1]
    return np.flatnonzero((values < first) | (values > last))
