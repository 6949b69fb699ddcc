import random

import pytest

from gpuportal.core.lib.durations import LONGEST_S, format_duration, parse_duration


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        ("90s", 90),
        ("15m", 900),
        ("1h30m", 5400),
        (" 1.5 Hours ", 5400),
        ("2d 3h", 183_600),
        (".5h", 1800),
        ("0s", 0),
    ],
)
def test_durations_as_people_write_them(text, seconds):
    assert parse_duration(text) == seconds


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("30", "Add a unit, such as 30s, 30m or 30h"),
        ("1h30", "with units"),
        ("-5m", "with units"),
        ("1:30:00", "with units"),
        ("1,5h", "with units"),
        ("3 months", "with units"),
        ("", "with units"),
        ("400d", "at most 366d"),
        ("9" * 5000 + "s", "40 characters"),
    ],
)
def test_anything_else_is_refused_with_its_cause(text, message):
    with pytest.raises(ValueError, match=message):
        parse_duration(text)


def test_what_is_written_reads_back():
    chance = random.Random(0)
    for seconds in [0, 59, 60, 3601, *(chance.randrange(LONGEST_S) for _ in range(200))]:
        assert parse_duration(format_duration(seconds)) == seconds


def test_a_rough_duration_keeps_its_largest_units():
    assert format_duration(90_061, most_units=2) == "1d 1h"
    assert format_duration(3601, most_units=2) == "1h"
