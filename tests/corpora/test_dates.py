import datetime

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from corpora.errors import InputError
from corpora.time.dates import read_times


def days(cells, order=None):
    times, steps = read_times(cells, order)
    assert not steps
    return [None if np.isnan(t) else str(np.datetime64(int(t), "D")) for t in times]


@pytest.mark.parametrize(
    ("day", "spellings"),
    [
        ("2013-01-01", ["2013", "2013.0", " 2013 ", "２０１３", "'2013"]),
        ("2013-04-01", ["2013Q2", "2013-q2", "Q2 2013", "2Q2013", "2013.25", "2013M04"]),
        ("2013-03-01", ["March 2013", "MAR 2013", "2013-03", "2013/3", "03/2013", "03.2013"]),
        ("2013-03-01", ["201303", "2013.03", "2013年3月", "2013 March", "Mar-2013"]),
        ("2013-10-01", ["10.2013", "2013.10", "2013-10", "Oct. 2013"]),
        ("2013-03-31", ["2013-03-31", "2013/03/31", "2013.3.31", "20130331", "2013–03–31"]),
        ("2013-03-31", ["31/03/2013", "31.3.2013", "31-03-13", "31/03/2013 23:59"]),
        ("2013-03-31", ["3/31/2013", "3/31/13 11:59:00 PM", "31-Mar-13", "March 31st, 2013"]),
        ("2013-03-31", ["1364774399", "1364688000.0", "1364774399000", "1364774399000000"]),
        ("2013-03-31", ["41364", "41364.99", "20130331235959", "2013年3月31日", "2013-W13-7"]),
        ("2013-03-31", ["2013-03-31T23:59:59Z", "2013-04-01T01:00:00+02:00", "2013-03-31 10:00"]),
        ("2013-03-31", ["2013-03-30T22:00:00-0500", "2013-03-31 10:00:00 UTC"]),
        ("2013-03-31", ["Sun Mar 31 10:00:00 +0000 2013", "Sat, 30 Mar 2013 22:00:00 EST"]),
        ("2000-02-29", ["29 Feb 2000"]),
        ("1990-01-01", ["1990s"]),
        ("1605-11-05", ["1605-11-05", "5 November 1605"]),
    ],
)
def test_spellings(day, spellings):
    assert {cell: days([cell])[0] for cell in spellings} == dict.fromkeys(spellings, day)


@pytest.mark.parametrize(
    "cell",
    ["March", "March 13", "12:30", "2013-02-30", "2013-13-01", "2013-13", "inf", "1e400", "x1"],
)
def test_what_is_no_date_is_not_guessed(cell):
    assert days(["2013-01-01", cell]) == ["2013-01-01", None]


@settings(derandomize=True, max_examples=25, deadline=None)
@given(st.lists(st.dates(datetime.date(1980, 1, 1), datetime.date(2025, 1, 1)), min_size=1))
def test_formats_round_trip(dates):
    for form, order in [("%d/%m/%Y", "dmy"), ("%m/%d/%y", "mdy"), ("%y/%m/%d", "ymd")]:
        assert days([d.strftime(form) for d in dates], order) == list(map(str, dates))
    assert days([d.strftime("%d %b %Y") for d in dates]) == list(map(str, dates))


def test_the_column_settles_the_order():
    assert days(["01/02/2024", "13/02/2024"]) == ["2024-02-01", "2024-02-13"]
    assert days(["01/02/2024", "02/13/2024"]) == ["2024-01-02", "2024-02-13"]
    assert days(["01/01/2023", "01/01/2024"]) == ["2023-01-01", "2024-01-01"]


@pytest.mark.parametrize("cells", [["01/02/2024", "03/04/2024"], ["13/01/2024", "01/13/2024"]])
def test_an_unsettled_order_names_the_flag_and_a_value(cells):
    with pytest.raises(InputError, match=f"{cells[0]}.*--date-order"):
        days(cells)


def test_unix_times_near_1970_are_not_years():
    assert days(["-86400", "2013", "1364774399", "1364774399", "1364774399"])[:2] == [
        "1969-12-31",
        "1970-01-01",
    ]


def test_small_numbers_are_steps():
    times, steps = read_times(["0", "1", "7.0", "2.5"], None)
    assert steps
    np.testing.assert_array_equal(times, [0, 1, 7, np.nan])


@pytest.mark.parametrize(
    ("cells", "order", "expected"),
    [
        (["6/17/48", "6/17/14"], None, ["1948-06-17", "2014-06-17"]),
        (["17-Jun-70", "17 June 55"], None, ["1970-06-17", "1955-06-17"]),
        (["201003311015", "201103311015"], None, ["2010-03-31", "2011-03-31"]),
        (["2010033110", "2011033123"], None, ["2010-03-31", "2011-03-31"]),
        (["190101", "201101"], "ymd", ["2019-01-01", "2020-11-01"]),
        (["31032013", "1042013"], None, ["2013-03-31", "2013-04-01"]),
        (["06 01 2010", "11 02 2010"], "dmy", ["2010-01-06", "2010-02-11"]),
        (["09 13, 2010", "01 2, 2011"], None, ["2010-09-13", "2011-01-02"]),
        (["Mar-10", "Dec-99"], None, ["2010-03-01", "1999-12-01"]),
        (["1990-1994", "1995-1999"], None, ["1990-01-01", "1995-01-01"]),
    ],
)
def test_a_column_has_one_format(cells, order, expected):
    assert days(cells, order) == expected
