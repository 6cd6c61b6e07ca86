import datetime

import pytest

from corpora.errors import InputError
from corpora.time.timeline import timestep_of
from tests.corpora.helpers import load_rows, records


def describe(folder, dates, **options):
    rows = [{"text": f"word{n}", "date": date} for n, date in enumerate(dates)]
    return load_rows(folder, rows, **options).describe([])


@pytest.mark.parametrize(
    ("period", "first", "start", "last", "length"),
    [
        ("yearly", "1999", "1999-01-01", "2001", 3),
        ("Quarter", "1999Q4", "1999-10-01", "2001Q1", 6),
        ("month", "1999-12", "1999-12-01", "2001-02", 15),
        ("5 years", "1995-1999", "1995-01-01", "2000-2004", 2),
        ("10y", "1990s", "1990-01-01", "2000s", 2),
        ("week", "1999-12-27", "1999-12-27", "2001-01-29", 58),
        ("day", "1999-12-31", "1999-12-31", "2001-02-01", 399),
    ],
)
def test_periods(tmp_path, period, first, start, last, length):
    found = describe(tmp_path, ["2001-02-01", "1999-12-31"], period=period)
    assert found["timeline"][0] == {"label": first, "start": start, "documents": 1}
    assert found["timeline"][-1]["label"] == last
    assert found["timesteps"] == [1, *[0] * (length - 2), 1]
    assert [timestep_of(label, found) for label in (first, last)] == [0, length - 1]


@pytest.mark.parametrize(
    ("dates", "period"),
    [
        (["1990-05-05", "2015-05-05"], "year"),
        (["2010-05-05", "2013-05-05"], "quarter"),
        (["2013-01-05", "2013-11-05"], "month"),
        (["2013-01-05", "2013-03-20"], "week"),
        (["2010", "2013"], "year"),
        (["2013Q1", "2013Q4"], "quarter"),
        (["1790", "2020"], "5 years"),
        (["1800s", "1810s", "1830s"], "decade"),
        ([3, 40], "step"),
        ([-5, -3, 0], "step"),
    ],
)
def test_default_period(tmp_path, dates, period):
    assert describe(tmp_path, dates)["period"] == period


def test_timestep_of(tmp_path):
    found = describe(tmp_path, ["2000-02-01", "2003-01-01"], period="quarter")
    dates = ["2000-01-01", "May 2000", 2001, datetime.date(2010, 1, 1)]
    assert [timestep_of(date, found) for date in dates] == [0, 1, 4, 40]
    with pytest.raises(InputError, match=r"before.*2000Q1"):
        timestep_of(1999, found)
    with pytest.raises(InputError, match="not a date"):
        timestep_of(3, found)


def test_steps_have_no_dates(tmp_path):
    found = describe(tmp_path, [3, 4, 6])
    assert found["timeline"][0] == {"label": "3", "start": None, "documents": 1}
    assert (found["timesteps"], timestep_of(9, found)) == ([1, 1, 0, 1], 6)


@pytest.mark.parametrize("outlier", ["0001-01-01", "9999-12-31", "1", "9999", "1900-01-01", "2204"])
def test_an_outlier_date_is_named(tmp_path, outlier):
    rows = records()
    rows[41]["date"] = outlier
    with pytest.raises(InputError, match=f"row 42: the date '{outlier}' .*is an outlier"):
        load_rows(tmp_path, rows)


def test_a_unix_zero_is_an_outlier(tmp_path):
    with pytest.raises(InputError, match=r"'0' \(read as 1970-01-01\)"):
        describe(tmp_path, [0, *range(1_300_000_000, 1_400_000_000, 10_000_000)])


def test_a_long_thin_tail_is_no_outlier(tmp_path):
    assert describe(tmp_path, [*range(1900, 2020, 20), *[2020] * 300])["documents"] == 306


def test_too_many_timesteps(tmp_path):
    with pytest.raises(InputError, match=r"limit is 2,000.*--period"):
        describe(tmp_path, ["1990-01-02", "2020-01-01"], period="day")


def test_years_cannot_make_months(tmp_path):
    with pytest.raises(InputError, match="only the year"):
        describe(tmp_path, [1990, 1991], period="month")
    mixed = describe(tmp_path, [1990, "1990-03-02"], period="month")
    assert "row 1: the date '1990' gives only the year. Such dates (1)" in mixed["notes"][0]


def test_large_step_numbers_need_the_flag(tmp_path):
    with pytest.raises(InputError, match="--period step"):
        describe(tmp_path, [5000, 5002])
    assert describe(tmp_path, [5000, 5002], period="step")["timesteps"] == [1, 0, 1]
