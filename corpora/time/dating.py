"""Dating gives each row its timestep, and drops or names the rows that can have none."""

import re

import numpy as np
import pandas as pd

from corpora.dataset import Integers
from corpora.errors import InputError
from corpora.options import CorpusOptions
from corpora.packed import is_among
from corpora.readers.cells import NO_VALUE
from corpora.readers.source import Source
from corpora.time.dates import read_times
from corpora.time.periods import Period, first_days, months_of, this_year
from corpora.time.spelled import MONTH_NAME
from corpora.time.timeline import (
    UNITS,
    Timeline,
    default_period,
    outlier_rows,
    possible_periods,
    round_period,
)

_STEP = Period("step")
_STATES_ONLY = {
    "month": re.compile(
        rf"(?i)\d{{4}}[-/. ]?\d\d?(-00)?|(\d\d?|{MONTH_NAME})\W+\d{{4}}|{MONTH_NAME}\W+\d\d"
    ),
    "quarter": re.compile(r"(?i)\d{4}\W*q[1-4]|(q[1-4]|[1-4]q)\W*\d{4}"),
    "year": re.compile(r"(?i)\[?c?\d{4}(\.0|s|(-00)+)?\??\]?"),
}


def date_rows(source: Source, options: CorpusOptions, preset_period: str | None) -> Timeline:
    """Add the columns `moment`, a day or a step, and `timestep` to the source's rows."""
    if "surplus" in source.rows:
        source.check_row_lengths(options.droppable)
    source.drop(is_among(source.rows["text"], [""]), "no text")
    undated = is_among(source.rows["time"], NO_VALUE)
    source.drop_faulty(undated, "no date", "time", "Check --time-column.", options.droppable)

    asked = Period.parse(options.period) if options.period else None
    found, steps = read_times(source.rows["time"], options.date_order, asked == _STEP)
    advice = (
        "Write dates like 2013, 2013Q2 or 2013-03-31, with any month's name in English, or check "
        "--time-column and --date-order."
    )
    source.drop_faulty(np.isnan(found), "unreadable date", "time", advice, options.droppable)
    times = found[~np.isnan(found)].astype(np.int64)
    if source.years and not steps:
        (first, last), years = source.years, months_of(times) // 12
        outside = (years < first) | (years > last)
        source.drop(outside, f"outside {first}-{last}")
        times = times[~outside]
    _refuse_outliers(source, times, steps)

    if steps:
        if asked not in (None, _STEP):
            source.notes.append(f"The times are step numbers, so --period {asked} does not apply.")
        period = _STEP
    else:
        _refuse_future(source, times)
        _note_spelling(source, times)
        precision = _precision(source.rows["time"], times)
        if asked:
            period = asked
        elif preset_period:
            period = Period.parse(preset_period)
        else:
            period = round_period(times, default_period(times, _usual(precision)))
        _check_precision(source, times, precision, period, options.droppable)
    timeline = Timeline.spanning(times, period)
    source.rows = source.rows.assign(moment=times, timestep=timeline.timesteps(times))
    return timeline


def _note_spelling(source: Source, times: Integers) -> None:
    """Show how a date is read, if it is all digits and does not start with its year."""
    middle = len(times) // 2
    text, day = source.rows["time"].iloc[middle].strip(), _iso(times[middle])
    if text.startswith(day[:4]) or re.search(r"[^\W\d]{3}|^\[", text):
        return
    note = f"Dates such as {text!r} are read as {day}"
    if re.fullmatch(r"\d{5}(\.\d*)?", text):
        note += (
            f", as a spreadsheet's days from 1900, and span {_iso(times.min())[:4]} to "
            f"{_iso(times.max())[:4]}. R counts days from 1970, and Stata and SAS from 1960: "
            "write those as dates"
        )
    source.notes.append(f"{note}.")


def _iso(day: int) -> str:
    return str(np.datetime64(int(day), "D"))


def _precision(cells: pd.Series, times: Integers) -> Integers:
    """Give the unit that each date states, as an index into `UNITS`."""
    found = np.full(len(times), UNITS.index("day"), dtype=np.int8)
    firsts = np.flatnonzero(first_days(months_of(times)) == times)
    codes, distinct = pd.factorize(cells.iloc[firsts])
    for unit, pattern in _STATES_ONLY.items():
        matches = np.array([bool(pattern.fullmatch(text.strip())) for text in distinct], dtype=bool)
        found[firsts[matches[codes]]] = UNITS.index(unit)
    return found


def _usual(precision: Integers) -> str:
    """Return the shortest unit that nine in ten dates state."""
    return UNITS[int(np.quantile(precision, 0.1, method="higher"))]


def _check_precision(
    source: Source, times: Integers, precision: Integers, period: Period, percent: int
) -> None:
    """Refuse a period that is shorter than the dates can tell, or note a few such dates."""
    wanted, possible = UNITS.index(period.unit), possible_periods(times)[-1].unit
    # Programs write a year or a month as its first day.
    by_days = period.unit in ("week", "day") and possible != "day" and len(np.unique(times)) > 2
    if by_days or (possible == "year" != period.unit and np.ptp(times)):
        raise InputError(
            f"The dates of {source.name} give only the {possible}, so a timestep cannot be a "
            f"{period}. Pass --period {possible}."
        )
    if not len(vague := np.flatnonzero(precision < wanted)):
        return
    unit, example = UNITS[precision.min()], _name_date(source, times, int(precision.argmin()))
    if len(vague) > max(2, len(times) * percent // 100):
        raise InputError(
            f"{example} gives only the {unit}, and {len(vague):,} of {len(times):,} dates are too "
            f"vague for a timestep to be a {period}. Pass --period {unit}."
        )
    source.notes.append(
        f"{example} gives only the {unit}. Such dates ({len(vague):,}) count as its first day."
    )


def _name_date(source: Source, times: Integers, position: int, steps: bool = False) -> str:
    value = repr(source.rows["time"].iloc[position].strip())
    if not steps and (day := _iso(times[position]))[:4] not in value:
        value += f" (read as {day})"
    return f"{source.where(position)}: the date {value}"


def _refuse_future(source: Source, times: Integers) -> None:
    # Next year is allowed, because publications are often dated ahead.
    if len(future := np.flatnonzero(months_of(times) // 12 > this_year() + 1)):
        others = f", as are {len(future) - 1:,} more" if len(future) > 1 else ""
        raise InputError(
            f"{_name_date(source, times, int(future[0]))} is in the future{others}. Correct it, "
            "check --time-column and --date-order, or pass --period step for step numbers."
        )


def _refuse_outliers(source: Source, times: Integers, steps: bool) -> None:
    if len(outliers := outlier_rows(times, steps)):
        first = int(outliers[0])
        if len(outliers) == len(times):
            raise InputError(
                f"{source.where(first)}: {source.rows['time'].iloc[first]!r} is no likely date, "
                "nor is any other. If these are step numbers, pass --period step."
            )
        others = f", as are {len(outliers) - 1:,} more" if len(outliers) > 1 else ""
        raise InputError(
            f"{_name_date(source, times, first, steps)} is an outlier, far from the rest{others}. "
            "Correct it, or empty it to drop the row."
        )
