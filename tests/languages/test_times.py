import datetime as dt
import re
from contextlib import suppress

import polars as pl
import pytest
from fuzzing import damaged, or_refused_in, share
from hypothesis import given
from hypothesis import strategies as st

from beam_rda.errors import TextError
from beam_rda.languages import times
from beam_rda.languages.times import spellings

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
    "10:20 05.03.2024": "2024-03-05T10:20:00Z",
    "Tue 2024/03/05": "2024-03-05T00:00:00Z",
    "20240305T102030": "2024-03-05T10:20:30Z",
    "Tue 03/03/2024": "2024-03-03T00:00:00Z",
    "05/03/2024": None,
    "Tue 05/03/2024": None,
    "10:20 05-03-2024": None,
    "05 03 2024": None,
    "05/03 10:20": None,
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
    for wrong in ("", "5", "0s", "1 month", "5x", "0.0001ms", "999999999999w"):
        with pytest.raises(TextError, match="not a duration"):
            times.parse_duration(wrong)


@pytest.mark.parametrize(
    ("age", "back"),
    [("1.5h", {"minutes": 90}), ("0.5d", {"hours": 12}), ("1h1h", {"hours": 2}), ("0.5y", {"days": 183})],
)
def test_fractions_and_repeated_units_all_count(age, back):
    assert times.parse_age(age, NOW) == times.parse_moment(f"-{age}", NOW) == NOW - dt.timedelta(**back)


def test_a_capital_m_is_not_taken_for_minutes():
    with pytest.raises(TextError, match="minutes or months"):
        times.parse_age("6M", NOW)


def test_the_ends_of_the_calendar():
    with pytest.raises(TextError, match="not a date"):
        times.parse_moment("0001-01-01 00:00 +01:00", NOW)
    assert [end.year for end in times.parse_period("CY9999", NOW)] == [9999, 9999]


def test_seconds_without_minutes_are_kept():
    assert read(["2024-03-05 07.5"], "%F %S.%f") == ["2024-03-05T00:00:07.500Z"]


def test_a_pattern_with_a_directive_twice_reads_nothing():
    assert read(["May 1 2"], "%B %d %e") == [None]


PIECES = "00 12 13 24 31 60 61 99 0001 9999 : . , / + Z T am pm +24:00 -0000 UTC Sept Mon"


@share(0.5)
@given(st.lists(damaged(list(ORDINARY), PIECES), min_size=1, max_size=3), st.sampled_from(["UTC", "Europe/Madrid"]))
def test_any_text_reads_the_same_whatever_its_neighbours(texts, timezone):
    alone = [read([text], timezone=timezone)[0] for text in texts]
    assert read([*ORDINARY, *texts], timezone=timezone)[-len(texts) :] == read(texts, timezone=timezone) == alone


@share(2)
@given(
    damaged(
        ["%d/%b/%Y:%H:%M:%S %z", "%F %T.%f", "%b %e %R", "%a %d.%m.%y %I %p %Z", "%G-%V-%u"], "% %% %j %U %w %B %f"
    ),
    st.data(),
)
def test_any_pattern_is_refused_or_reads_what_python_reads(pattern, data):
    with or_refused_in(pattern):
        times.check_format(pattern)
        [written] = times.write_times(pl.Series([NOW]), pattern, "UTC")
        text = data.draw(damaged([written], PIECES))
        [found] = times.read_times(pl.Series([text]), [pattern], "UTC", NOW)
        with suppress(ValueError, re.error):
            expected = dt.datetime.strptime(text, spellings.spelt_out(pattern))
            if re.search("%[YyF]", pattern.replace("%%", "")) and text == text.strip() and "%Z" not in pattern:
                assert found == expected.replace(tzinfo=expected.tzinfo or dt.UTC)


@share(2)
@given(damaged(["1h30m", "-1.5 days", "+2 months", "500ms", "90 d", "now", "2024-03-05 10:20 +01:00"], PIECES))
def test_any_duration_or_moment_is_refused_or_read(text):
    with or_refused_in(text):
        assert times.parse_moment(text, NOW).tzinfo
    with or_refused_in(text):
        length = times.parse_duration(text)
        assert length > dt.timedelta()
        assert times.parse_age(text, NOW) == NOW - length
