import datetime as dt

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from beam_rda.errors import TextError
from beam_rda.languages import times

NOW = dt.datetime(2024, 6, 15, 12, tzinfo=dt.UTC)


def read(values, *formats, timezone="UTC", reference=NOW):
    found = times.read_times(pl.Series(values), formats or ["datetimestr"], timezone, reference)
    return times.write_times(found, "datetimestr", "UTC").to_list()


ORDINARY = {
    "2024-03-05T10:20:30Z": "2024-03-05T10:20:30Z",
    "2024-03-05 10:20:30,5": "2024-03-05T10:20:30.500Z",
    "2024-03-05T10:20:30.123456+02:00": "2024-03-05T08:20:30.123456Z",
    " 2024-03-05 ": "2024-03-05T00:00:00Z",
    "05/Mar/2024:10:20:30 -0130": "2024-03-05T11:50:30Z",
    "Mar  5 10:20:30": "2024-03-05T10:20:30Z",
    "Feb 29 10:20:30": "2024-02-29T10:20:30Z",
    "Jan 1, 2022 10am": "2022-01-01T10:00:00Z",
    "Tue, 05 Mar 2024 10:20:30 GMT": "2024-03-05T10:20:30Z",
    "5 March 2024 10:20 PST": "2024-03-05T18:20:00Z",
    "Mar 5 2024 10:20 GMT+0100": "2024-03-05T09:20:00Z",
    "05.03.2024": "2024-03-05T00:00:00Z",
    "5.3.2024 10:20": "2024-03-05T10:20:00Z",
    "13/03/2024": "2024-03-13T00:00:00Z",
    "03/13/2024": "2024-03-13T00:00:00Z",
    "9999-12-31": "9999-12-31T00:00:00Z",
    "20240305": "2024-03-05T00:00:00Z",
    "1709634030": "2024-03-05T10:20:30Z",
    "1709634030123": "2024-03-05T10:20:30.123Z",
    "05/03/2024": None,
    "2024-13-01": None,
    "2024-02-30": None,
    "10:20": None,
    "May": None,
    "5 March 2024 10:20 XYZ": None,
    "": None,
}


def test_ordinary_date_text_reads_the_same_alone_and_together():
    assert dict(zip(ORDINARY, read(list(ORDINARY)), strict=True)) == ORDINARY
    assert {text: read([text])[0] for text in ORDINARY} == ORDINARY
    assert read([text for text in ORDINARY for _ in range(9)]) == [time for time in ORDINARY.values() for _ in range(9)]


@pytest.mark.parametrize(
    ("text", "reference", "expected"),
    [
        ("Dec 31 23:59:50", "2025-01-01T00:00:10Z", "2024-12-31T23:59:50Z"),
        ("Jan  1 00:00:01", "2024-12-31T23:59:58Z", "2025-01-01T00:00:01Z"),
        ("Feb 29 00:00:00", "2027-06-01T00:00:00Z", "2024-02-29T00:00:00Z"),
    ],
)
def test_a_date_without_a_year_falls_just_before_the_reference(text, reference, expected):
    assert read([text], "%b %d %H:%M:%S", reference=dt.datetime.fromisoformat(reference)) == [expected]


def test_clock_changes_use_the_offset_in_force_before_them():
    found = read(["2024-03-31 02:30:00", "2024-10-27 02:30:00", "2024-07-01T00:00:00Z"], timezone="Europe/Madrid")
    assert found == ["2024-03-31T01:30:00Z", "2024-10-27T00:30:00Z", "2024-07-01T00:00:00Z"]


def test_formats_are_tried_in_order():
    found = read(["01/02/2024", "1.5", "01/02/24", None], "%d/%m/%Y", "s")
    assert found == ["2024-02-01T00:00:00Z", "1970-01-01T00:00:01.500Z", None, None]


def test_nanoseconds_are_kept_and_a_wrong_unit_is_no_time():
    assert read([1709634030123456789], "ns") == ["2024-03-05T10:20:30.123456789Z"]
    assert read([1709634030123456789], "s") == [None]


@given(
    st.lists(st.datetimes(dt.datetime(1000, 1, 2), dt.datetime(9999, 12, 30)), min_size=1, max_size=5),
    st.integers(-14 * 60, 14 * 60),
    st.sampled_from(["%d/%b/%Y:%H:%M:%S %z", "%Y%m%d %H%M%S,%f", "%a %B %d %Y %I:%M %p", "%Y-%m-%d %H", "%Y-%j"]),
)
def test_patterns_read_and_write_as_python_does(moments, minutes, pattern):
    texts = [moment.replace(tzinfo=dt.timezone(dt.timedelta(minutes=minutes))).strftime(pattern) for moment in moments]
    expected = [dt.datetime.strptime(text, pattern) for text in texts]
    expected = [moment.astimezone(dt.UTC) if moment.tzinfo else moment.replace(tzinfo=dt.UTC) for moment in expected]
    found = times.read_times(pl.Series(texts), [pattern], "UTC", NOW)
    assert found.to_list() == expected
    assert times.write_times(found, pattern, "UTC").to_list() == [moment.strftime(pattern) for moment in expected]


def test_durations():
    assert [times.parse_duration(text).total_seconds() for text in ("30s", "5 min", "1h30m", "30d")] == [
        30,
        300,
        5400,
        2592000,
    ]
    for wrong in ("", "5", "0s", "1 month", "5x"):
        with pytest.raises(TextError, match="not a duration"):
            times.parse_duration(wrong)
