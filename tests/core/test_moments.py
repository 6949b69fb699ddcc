"""Times as people type them. It is Monday 1 March 2027, 09:00 in New York."""

from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest
from django.utils import timezone

from gpuportal.core.moments import as_typed, format_span, parse_end, parse_start

ZONE = ZoneInfo("America/New_York")


@pytest.fixture(autouse=True)
def monday_morning(settings, time_machine):
    settings.TIME_ZONE = ZONE.key
    time_machine.move_to(datetime(2027, 3, 1, 14, tzinfo=UTC), tick=False)


def local(moment):
    return f"{timezone.localtime(moment):%Y-%m-%d %H:%M}"


def test_a_start_is_the_next_moment_that_fits():
    meanings = {
        "now": "2027-03-01 09:00",
        "Today": "2027-03-01 09:00",
        "1 Mar": "2027-03-01 09:00",
        "2027-03-01": "2027-03-01 09:00",
        "mon": "2027-03-08 00:00",
        "8:55": "2027-03-01 08:55",
        "8:00": "2027-03-02 08:00",
        "tomorrow": "2027-03-02 00:00",
        "tomorrow at 2pm": "2027-03-02 14:00",
        "9:30am tomorrow": "2027-03-02 09:30",
        "Tues 12am": "2027-03-02 00:00",
        "mon 10:00": "2027-03-01 10:00",
        "monday 8 AM": "2027-03-08 08:00",
        "Mar 9, 18:00": "2027-03-09 18:00",
        "Tue 9 Mar 2027, 09:00": "2027-03-09 09:00",
        "3 february": "2028-02-03 00:00",
        "2027-03-09": "2027-03-09 00:00",
        "2027-03-09 9:00": "2027-03-09 09:00",
        "2027-03-09T09:00": "2027-03-09 09:00",
        "2027-03-09t09:00:00.5z": "2027-03-09 04:00",
        "2027-03-09 09:00 +01:00": "2027-03-09 03:00",
    }
    assert {text: local(parse_start(text)) for text in meanings} == meanings


def test_an_end_is_the_first_that_fits_after_the_start():
    meanings = {
        "18:00": "2027-03-09 18:00",
        "9:00": "2027-03-10 09:00",
        "24:00": "2027-03-10 00:00",
        "tue": "2027-03-10 00:00",
        "tue 8am": "2027-03-16 08:00",
        "thu 17:00": "2027-03-11 17:00",
        "10 Mar": "2027-03-11 00:00",
        "+36h": "2027-03-10 21:00",
        "2 days": "2027-03-11 09:00",
    }
    start = parse_start("9 Mar 9:00")
    assert {text: local(parse_end(text, start)) for text in meanings} == meanings


def test_what_would_have_to_be_guessed_is_refused():
    unclear = ["", "9", "03/09", "9.3.2027", "wed 9 Mar 2027", "13pm", "25:00", "30 Feb", "8h", "soon", "t"]
    for text in [*unclear, "9999-12-31", "0001-01-01 00:00", "tue 9:00 UTC", "9:00 " * 20]:
        with pytest.raises(ValueError, match="Write a time such as"):
            parse_start(text)


def test_a_time_that_the_clocks_skip_or_repeat_is_not_guessed():
    with pytest.raises(ValueError, match="There is no 02:30 on 14 Mar"):
        parse_start("14 Mar 2:30")
    with pytest.raises(ValueError, match="Write 2027-11-07 01:30-04:00 or 2027-11-07 01:30-05:00"):
        parse_start("7 Nov 1:30am")

    first, second = parse_start("2027-11-07 01:30-04:00"), parse_start("2027-11-07 01:30-05:00")
    assert format_span(first, second) == "Sun 7 Nov 2027, 01:30 EDT to 01:30 EST"
    moments = [first, second, datetime(2027, 3, 9, 1, 2, 3, tzinfo=UTC)]
    assert [parse_start(as_typed(each)) for each in moments] == moments


def test_a_length_is_real_time_across_a_change_of_the_clocks():
    start = parse_start("13 Mar 12:00")
    assert local(parse_end("1d", start)) == "2027-03-14 13:00"
    assert (parse_end("sun 12:00", start) - start).total_seconds() == 23 * 3600


def test_an_end_of_what_began_days_ago_lies_ahead():
    assert local(parse_end("18:00", parse_start("2027-02-26 09:00"))) == "2027-03-01 18:00"


def test_a_span_names_only_the_days_that_it_takes_in():
    start = parse_start("tue")
    assert [format_span(start, parse_end(end, start)) for end in ("tue", "wed", "36h")] == [
        "Tue 2 Mar 2027, 00:00 to 24:00",
        "Tue 2 Mar 2027, 00:00 to Wed 3 Mar, 24:00",
        "Tue 2 Mar 2027, 00:00 to Wed 3 Mar, 12:00",
    ]
