import io
from decimal import Decimal

import pytest

from gpuportal.limits import MIB
from gpuportal.tables import InputError, read_table, read_text


def rows(text, **options):
    text = read_text(io.BytesIO(text.encode()), "teams.csv", most_megabytes=1)
    return list(read_table(text, "teams.csv", ["team", "gpu_hours"], **{"most_rows": 5, **options}))


def hours(cell, separator=","):
    [row] = rows(f'team{separator}gpu_hours\nvision{separator}"{cell}"\n')
    return row.number("gpu_hours", least=0, most=10**7)


@pytest.mark.parametrize(
    "text",
    [
        "team,gpu_hours\nvision,8\nspeech,12\n",
        "team;gpu_hours\nvision;8\nspeech;12",
        "team\tgpu_hours\nvision\t8\nspeech\t12\n",
        "team|gpu_hours\nvision|8\nspeech|12\n",
        "\ufeffteam,gpu_hours\r\nvision,8\r\nspeech,12\r\n",
        "team,gpu_hours\rvision,8\rspeech,12\r",
        "TEAM,GPU hours\nvision,8\nspeech,12\n",
        "gpu_hours,note,team\n8,,vision\n12,new,speech\n",
        ' team , gpu_hours \n vision , "8"\n speech , 12 \n',
        'Our "teams, by hours\n\nteam,gpu_hours\n\nvision,8\n,\nspeech,12\n\n',
        "sep=;\nteam;gpu_hours;\nvision;8;\nspeech;12;;\n",
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(text):
    assert [row.cells for row in rows(text)] == [
        {"team": "vision", "gpu_hours": "8"},
        {"team": "speech", "gpu_hours": "12"},
    ]


def test_line_numbers_count_titles_empty_rows_and_breaks_in_cells():
    text = 'Title\nteam,gpu_hours,note\n\nvision,8,"two\nlines"\nspeech,12\n'
    assert [row.line for row in rows(text)] == [4, 6]


def test_an_optional_column_is_read_when_it_is_there():
    [with_note] = rows("team,gpu_hours,note\nvision,8,new\n", optional=["note"])
    [without] = rows("team,gpu_hours\nvision,8\n", optional=["note"])
    assert with_note.text("note") == "new"
    assert not without.has("note")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "teams.csv: it is empty"),
        ("vision,8\n", "none of its first 20 lines is a header"),
        ("Title\nteam;hours\n", "line 2: the header lacks gpu_hours"),
        ("team,gpu_hours,Team\n", "line 1: the header names team twice"),
        ("team,gpu_hours\nvision,8,5\n", "line 2: it has more cells than the header"),
        ("team,gpu_hours,\nvision,8,5\n", "line 2: it has more cells than the header"),
        ("team,gpu_hours\n" + "vision,8\n" * 6, "line 7: it has more than the limit of 5 rows"),
        ('team,gpu_hours,note\nvision,8,"new\nspeech,12,\n', "line 2: .* Is a quote left open"),
        ("x" * (MIB + 1), "larger than the limit of 1 MiB"),
    ],
    ids=lambda value: value[:30],
)
def test_a_bad_table_is_refused_with_its_line_and_cause(text, message):
    with pytest.raises(InputError, match=message):
        rows(text)


def test_another_encoding_is_refused_with_the_line():
    with pytest.raises(InputError, match="line 2: this is not UTF-8"):
        read_text(io.BytesIO("team\nZürich\n".encode("latin-1")), "teams.csv", most_megabytes=1)


@pytest.mark.parametrize(
    ("cell", "separator", "expected"),
    [
        ("1.234", ",", "1.234"),
        (".5", ",", "0.5"),
        ("+8", ",", "8"),
        ("2.3E+06", ",", "2300000"),
        ("1,234,567", ",", "1234567"),
        ("1,234.5", ",", "1234.5"),
        ("39,11", ";", "39.11"),
        ("39.11", ";", "39.11"),
        ("0,125", ";", "0.125"),
        ("1.234,5", ";", "1234.5"),
        ("1\N{NO-BREAK SPACE}234", ";", "1234"),
    ],
)
def test_a_number_with_one_reading_is_read(cell, separator, expected):
    assert hours(cell, separator) == Decimal(expected)


@pytest.mark.parametrize(("cell", "separator"), [("1,234", ","), ("1,234", ";"), ("1.234", ";")])
def test_a_number_with_two_readings_is_refused(cell, separator):
    with pytest.raises(InputError, match=r"line 2: .* could mean 1\.234 or 1234"):
        hours(cell, separator)


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        ("", "gpu_hours is empty"),
        ("nan", "must be a number"),
        ("8h", "without a unit"),
        ("-", "must be a number"),
        ("-1", "must be from 0 to 10,000,000"),
        ("1e999", "must be from 0 to 10,000,000"),
        ("9" * 201, "longer than 200 characters"),
        ("8\x1b[2J", "control character"),
    ],
)
def test_a_bad_number_is_refused(cell, message):
    with pytest.raises(InputError, match=message):
        hours(cell)


def test_a_whole_number_may_have_zero_decimals_but_no_others():
    whole, broken = rows("team,gpu_hours\nvision,8.0\nspeech,8.5\n")
    assert whole.whole_number("gpu_hours", least=0, most=9) == 8
    with pytest.raises(InputError, match="line 3: gpu_hours must be a whole number"):
        broken.whole_number("gpu_hours", least=0, most=9)
