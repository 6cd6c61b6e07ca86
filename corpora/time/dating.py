"""Dating gives each row its timestep, and drops or names the rows that can have none."""

import numpy as np

from corpora.dataset import Integers
from corpora.errors import InputError
from corpora.options import CorpusOptions
from corpora.packed import unpacked
from corpora.readers.cells import NO_VALUE
from corpora.readers.source import Source
from corpora.time.dates import read_times
from corpora.time.periods import Period, months_of, this_year
from corpora.time.timeline import (
    Timeline,
    default_period,
    outlier_rows,
    possible_periods,
    round_period,
)

_STEP = Period("step")


def date_rows(source: Source, options: CorpusOptions, preset_period: str | None) -> Timeline:
    """Add the columns `moment`, a day or a step, and `timestep` to the source's rows."""
    if "surplus" in source.rows:
        source.check_row_lengths()
    source.drop(np.array([not text.strip() for text in unpacked(source.rows["text"])]), "no text")
    undated = [time.strip().lower() in NO_VALUE for time in unpacked(source.rows["time"])]
    source.drop(np.array(undated), "no date")

    asked = Period.parse(options.period) if options.period else None
    found, steps = read_times(source.rows["time"], options.date_order, asked == _STEP)
    advice = "Write dates like 2013, 2013Q2 or 2013-03-31, or check --time-column and --date-order."
    source.drop_faulty(np.isnan(found), "unreadable date", "time", advice)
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
        if asked:
            period = asked
        elif preset_period:
            period = Period.parse(preset_period)
        else:
            period = round_period(times, default_period(times))
        if period.unit != "year":
            _check_precision(source, times, period)
    source.note_repeated_files(times)
    timeline = Timeline.spanning(times, period)
    source.rows = source.rows.assign(moment=times, timestep=timeline.timesteps(times))
    return timeline


def _check_precision(source: Source, times: Integers, period: Period) -> None:
    if np.ptp(times) and len(possible_periods(times)) == 1:
        raise InputError(
            f"The dates of {source.name} give only the year, so a timestep cannot be a "
            f"{period}. Pass --period year."
        )
    if bare_years := sum(len(cell.strip()) == 4 for cell in unpacked(source.rows["time"])):
        source.notes.append(f"Dates that give only the year ({bare_years:,}) count as 1 January.")


def _name_date(source: Source, times: Integers, position: int, steps: bool = False) -> str:
    value = repr(source.rows["time"].iloc[position].strip())
    if not steps and (day := str(np.datetime64(int(times[position]), "D")))[:4] not in value:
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
