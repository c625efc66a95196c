from contextlib import suppress
from datetime import UTC, date, datetime, timedelta, timezone

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jobrec.pipeline.errors import InputError
from jobrec.pipeline.messages import BadValue
from jobrec.pipeline.schema.times import parse_times, week_ends
from jobrec.pipeline.sources import delimited
from tests.reading.exports import read, seconds

MOMENT = seconds(2026, 1, 31, 14, 30, 5)
SPELLINGS = [
    "2026-01-31 14:30:05",
    "2026-01-31T14:30:05.999Z",
    "2026-01-31T14:30:05.123456789",
    "2026-01-31T20:00:05+05:30",
    "2026-01-31 09:30:05 -0500",
    "2026-01-31 15:30:05+01",
    "2026-01-31 14:30:05 UTC",
    "2026/01/31 14:30:05",
    "31/01/2026 14:30:05",
    "31.1.26 14:30:05",
    "31-Jan-2026 14:30:05",
    "January 31, 2026 2:30:05 PM",
    "Sat, 31 Jan 2026 14:30:05 GMT",
    "20260131143005",
    f"{MOMENT}",
    f"{MOMENT}.75",
    f"{MOMENT}999",
    f"{MOMENT}000000",
    f"{MOMENT}000000000",
]


def dates(folder, *values, column="created_at", **options):
    return read(folder, f"id;{column}\n" + "".join(f"1;{value}\n" for value in values), **options)[column]


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_spellings(tmp_path, spelling):
    assert dates(tmp_path, spelling) == [MOMENT]


def test_spellings_may_be_mixed_and_missing(tmp_path):
    assert dates(tmp_path, *SPELLINGS, "", "NULL", "0") == [MOMENT] * len(SPELLINGS) + [None] * 3


@pytest.mark.parametrize(
    "value", ["2026-02-30", "2026-01-31 25:00", "13/13/2026", "46053", "1.77E+09", "26-01-31", "31 Foo 2026", "-5"]
)
def test_what_is_not_a_date(tmp_path, value):
    with pytest.raises(InputError, match=r"line 3: created_at .* is not a date"):
        dates(tmp_path, "2026-01-31", value)


def test_a_closing_day_lasts_to_its_end(tmp_path):
    closes = dates(tmp_path, "2026-01-31", "31/01/2026", "2026-01-31 00:00", "9999-12-31", column="closes_at")
    end = seconds(2026, 1, 31, 23, 59, 59)
    assert closes == [end, end, seconds(2026, 1, 31), seconds(9999, 12, 31, 23, 59, 59)]


def test_an_ambiguous_order_names_the_setting(tmp_path):
    with pytest.raises(InputError, match=r"line 3: created_at '03/04/2026' .*data\.date_order"):
        dates(tmp_path, "01/01/2026", "03/04/2026")
    assert dates(tmp_path, "03/04/2026", date_order="day_first") == [seconds(2026, 4, 3)]
    assert dates(tmp_path, "03/04/2026", date_order="month_first") == [seconds(2026, 3, 4)]


def test_a_date_in_a_later_block_decides_the_order(tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_LENGTH", 32)
    assert dates(tmp_path, *["03/04/2026"] * 20, "03/13/2026")[0] == seconds(2026, 3, 4)
    with pytest.raises(InputError, match="line 3"):
        dates(tmp_path, "13/03/2026", "03/13/2026")


@settings(deadline=None)
@given(
    moment=st.datetimes(datetime(1975, 1, 1), datetime(2200, 1, 1)),
    minutes=st.integers(-14 * 60, 14 * 60),
    pattern=st.sampled_from(
        ["%Y-%m-%dT%H:%M:%S.%f%z", "%m/%d/%Y %I:%M:%S %p %z", "%d %B %Y %H:%M:%S%z", "%Y.%m.%d %H:%M:%S %z"]
    ),
)
def test_any_moment_is_read_back(moment, minutes, pattern):
    moment = moment.replace(tzinfo=timezone(timedelta(minutes=minutes)))
    read_back = parse_times(pa.array([moment.strftime(pattern)]), "time", lambda: "month_first", end_of_day=False)
    assert read_back.to_pylist() == [moment.replace(microsecond=0).timestamp()]


@settings(deadline=None)
@given(st.text("0123456789-/.: TZ+pmJan²", min_size=1, max_size=25) | st.integers(0, 10**22).map(str))
def test_any_text_is_a_time_or_refused(text):
    with suppress(BadValue):
        assert parse_times(pa.array([text]), "time", lambda: None, end_of_day=False).null_count == 0


@pytest.mark.parametrize("value", ["30/02/2026 14:30", "31/04/2026 14:30", "01/13/2026 14:30", "01/01/2026 24:00"])
def test_an_impossible_date_in_a_column_of_one_format_is_refused(tmp_path, value):
    with pytest.raises(InputError, match=r"line 3: created_at .* is not a date"):
        dates(tmp_path, "31/01/2026 14:30", value)


@settings(deadline=None)
@given(
    values=st.lists(st.datetimes(datetime(1970, 1, 1), datetime(2068, 1, 1)), min_size=1, max_size=4),
    clock=st.sampled_from(["", " %H:%M", " %H:%M:%S"]),
    separator=st.sampled_from("/.-"),
    order=st.sampled_from(["day_first", "month_first"]),
)
def test_a_column_of_one_format_is_read_as_strptime_reads_it(values, clock, separator, order):
    pattern = ("%d/%m/%Y" if order == "day_first" else "%m/%d/%Y").replace("/", separator) + clock
    texts = [value.strftime(pattern) for value in values]
    expected = [datetime.strptime(text, pattern).replace(tzinfo=UTC).timestamp() for text in texts]
    assert parse_times(pa.array([None, *texts]), "time", lambda: order, False).to_pylist() == [None, *expected]


def test_a_short_year_or_another_format_may_follow_a_long_one(tmp_path):
    for other in ("31/01/26 14:30", "31.01.2026 14:30", "31/01/2026 14:30:00"):
        assert dates(tmp_path, "31/01/2026 14:30", other) == [seconds(2026, 1, 31, 14, 30)] * 2


@given(st.dates(date(1971, 1, 1), date(2200, 1, 1)))
def test_weeks_end_on_sunday_night(day):
    year, week, _ = day.isocalendar()
    ends, real = week_ends(np.array([year]), np.array([week]))
    assert real[0]
    assert datetime.fromtimestamp(ends[0] + 1, UTC) - timedelta(1) == datetime.fromisocalendar(year, week, 7).replace(
        tzinfo=UTC
    )
