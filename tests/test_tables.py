import io
import zipfile
from decimal import Decimal

import pytest

from gpuportal.core.lib.tables import InputError, read_sheet, read_table, read_text
from gpuportal.limits import MIB
from tests.limits.memory import memory_cap
from tests.workbooks import workbook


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


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("team", ["Zürich", "é", "€5", "ÉÈÊ", "l\u2019été"])
def test_text_reads_the_same_in_each_encoding_that_a_spreadsheet_saves(team, encoding):
    text = f"team,gpu_hours\r\n{team},8\r\n"
    assert read_text(io.BytesIO(text.encode(encoding)), "teams.csv", most_megabytes=1) == text


def sheet_rows(content):
    text = read_sheet(io.BytesIO(content), "teams.xlsx", ["team", "gpu_hours"], most_megabytes=1)
    return list(read_table(text, "teams.xlsx", ["team", "gpu_hours"], most_rows=5))


def test_a_workbook_is_read_from_the_sheet_that_has_the_columns():
    table = [["Title"], [], ["Team", "GPU hours", "note"], ["Zürich", 1.234, "two\nlines"], [2027, 1234]]
    found = sheet_rows(workbook([["Read me first"]], table))
    assert [(row.line, row.text("team"), row.number("gpu_hours", least=0, most=10**7)) for row in found] == [
        (4, "Zürich", Decimal("1.234")),
        (5, "2027", 1234),
    ]


def with_sheet_xml(change, method=zipfile.ZIP_DEFLATED):
    packed = io.BytesIO()
    with (
        zipfile.ZipFile(io.BytesIO(workbook([["team"]]))) as old,
        zipfile.ZipFile(packed, "w", method) as new,
    ):
        for name in old.namelist():
            new.writestr(name, change(old.read(name)) if "sheet1" in name else old.read(name))
    return packed.getvalue()


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda xml: xml + b" " * 9 * MIB, "unpacked, it is larger than the limit of 8 MiB"),
        (lambda xml: xml.replace(b"</row>", b"<c/>" * 400_000 + b"</row>"), "limit of 400,000 XML tags"),
        (lambda xml: xml.replace(b'<row r="1"', b'<row r="999999999"'), "goes on past row 20,000"),
        (lambda xml: b'<!DOCTYPE w [<!ENTITY a "a">]>' + xml, "not an .xlsx workbook that can be read"),
        (lambda xml: xml[:-40], "not an .xlsx workbook that can be read"),
    ],
    ids=["bytes", "tags", "rows", "entities", "damaged"],
)
def test_a_workbook_that_unpacks_to_too_much_is_refused_in_little_memory(change, cause):
    content = with_sheet_xml(change)
    with memory_cap(6), pytest.raises(InputError, match=cause):
        sheet_rows(content)


def test_a_workbook_is_not_unpacked_by_a_method_without_a_bound():
    with pytest.raises(InputError, match="Save it as CSV"):
        sheet_rows(with_sheet_xml(lambda xml: xml, zipfile.ZIP_BZIP2))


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
