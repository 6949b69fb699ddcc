"""However sacct laid its output out, and a spreadsheet saved it, the same jobs are read."""

import csv
import io
import os
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from gpuportal.core.lib.tables import InputError
from scheduling.sacct.reading import read_history
from tests.workbooks import workbook

from .samples import ALL, HEADER, JOB, SAMPLE, as_fixed_width, as_json, json_job, printed

THREE = [{"JobID": "7"}, {"JobID": "8", "User": "dave"}, {"JobID": "9"}]
ADVICE = ".* This command prints a file that can be read: .*sacct --allusers"
TEXTS = [
    "lr|sweep",
    "a | b || c|",
    'say "hi',
    "a, b; c",
    "env.sh &&\n\n  fit.py | tee 2027-02-13T09:00:00\n",
    "\nfit",
    "one\ntwo|three",
    "10%\r20%",
    "caf\udce9 übung 语言",
    "sacct -o X,JobID,User,Start,End,AllocTRES",
]


@pytest.fixture
def three(read):
    runs = read(printed(ALL, *THREE))
    assert [(run.job_id, run.user, run.gpus, run.length_s, run.nodes) for run in runs] == [
        (job_id, user, 4, 7200, ("n1", "n3"))
        for job_id, user in [("7", "carol"), ("8", "dave"), ("9", "carol")]
    ]
    return runs


def with_text(text):
    return [
        THREE[0],
        THREE[1] | dict.fromkeys(["JobName", "Comment", "SubmitLine", "WorkDir"], text),
        THREE[2],
    ]


@pytest.mark.parametrize("end", ["", "|"], ids=["-P", "-p"])
@pytest.mark.parametrize(
    "columns",
    [
        f"{ALL} SubmitLine",
        f"JobName {ALL}",
        f"{ALL.replace('JobID', 'JobID JobName')} Comment",
        "Account Comment AllocTRES End JobID JobName NodeList Partition "
        "Start Submit SubmitLine Timelimit User WorkDir",
    ],
    ids=["last", "first", "two", "all"],
)
def test_no_text_that_people_typed_changes_what_is_read(read, three, columns, end):
    for text in TEXTS:
        assert read(printed(columns, *with_text(text), end=end)) == three, text


def test_a_user_between_two_texts_is_told_by_the_files_other_rows(read):
    jobs = [{}, {"JobID": "8", "JobName": "lr|sweep"}, {"JobID": "8.0", "JobName": "a|b", "User": ""}]
    runs = read(printed("JobID Start End AllocTRES JobName User Comment", *jobs))
    assert [run.user for run in runs] == ["carol", "carol"]


@pytest.mark.parametrize("separator", [",", ";", "\t", " ", "^|^", "@@"])
def test_any_delimiter_is_read(read, three, separator):
    jobs = [job | {"ReqTRES": JOB["AllocTRES"], "State": "CANCELLED by 0"} for job in with_text("a, b; c")]
    for columns in (
        f"{ALL} ReqTRES State SubmitLine",
        f"{ALL.replace('NodeList', 'NodeList End JobName')} Comment",
    ):
        assert read(printed(columns, *jobs, separator=separator)) == three


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_spreadsheets_csv_is_read_with_its_quotes_and_accents(read, encoding):
    rows = [["JobName", *JOB, "Comment"], ['a,"b"\nc', *(JOB | {"Account": "réseau"}).values(), "d\ne"]]
    csv.writer(saved := io.StringIO()).writerows(rows)
    assert read(saved.getvalue().encode(encoding)) == read(printed(ALL, {"Account": "réseau"})) != []


def test_a_workbook_is_read_with_its_numbers_and_dates(read, three):
    start = datetime.fromisoformat(JOB["Start"])
    job = JOB | {
        "JobID": 7,
        "Start": start,
        "End": start + timedelta(hours=2),
        "Timelimit": timedelta(hours=4),
    }
    assert read(workbook([list(job), list(job.values())])) == three[:1]


@pytest.mark.parametrize(
    "saved",
    [
        SAMPLE.replace("|train|", '|"a|b | c|'),
        SAMPLE.replace("|", ";").replace("\n", "\r\n"),
        "GPU jobs of February\n\n" + SAMPLE.replace(HEADER, HEADER.upper()),
        SAMPLE + SAMPLE,
        SAMPLE.replace("\n", "|\n"),
        SAMPLE.replace("|\n", "\n"),
        SAMPLE.replace("2027-02-13T", "13/02/2027 "),
        SAMPLE.replace("2027-02-13T", "2/13/27 "),
        SAMPLE.replace("2027-02-13T", "13 Feb 2027 "),
        as_fixed_width(SAMPLE),
        as_fixed_width(SAMPLE) * 2,
        "\n".join(line.rstrip() for line in as_fixed_width(SAMPLE).splitlines()),
    ],
    ids=range(12),
)
def test_a_file_as_people_save_it_reads_the_same(read, saved):
    assert read(saved) == read(SAMPLE) != []


def test_joined_files_may_have_different_columns(read, three):
    assert read(printed(ALL, THREE[0]) + printed(" ".join(reversed(JOB)), *THREE[1:])) == three


def test_a_pipe_is_read(three):
    out, into = os.pipe()
    os.write(into, printed(ALL, *THREE).replace("2027-02-13T", "13/02/2027 ").encode())
    os.close(into)
    with os.fdopen(out):
        assert list(read_history(Path(f"/dev/fd/{out}"), zone=UTC).runs) == three


@pytest.mark.parametrize("name", ["übung übung übung", "two\\nlines", "a b|c"])
def test_fixed_widths_are_in_bytes_and_a_wide_number_moves_its_row(read, three, name):
    jobs = [job | {"JobName": name, "Priority": "4294901759"} for job in THREE]
    text = printed(f"JobName Priority {ALL}", *jobs, separator="^")
    assert read(as_fixed_width(text, "^", JobName=9, Priority=8)) == three


@pytest.mark.parametrize(
    ("column", "width"),
    [("AllocTRES", 10), ("AllocTRES", 27), ("User", 4), ("Account", 7), ("Start", 16), ("JobID", 5)],
)
def test_nothing_is_counted_from_a_cell_that_sacct_cut_off(read, column, width):
    text = printed(ALL, {"JobID": "1234_56", "Account": "chemistry"})
    with pytest.raises(InputError, match=f"line 3: sacct has cut {column.lower()} off{ADVICE}"):
        read(as_fixed_width(text, **{column: width}))


def test_cut_off_cells_that_the_hours_do_not_depend_on_are_left_out_and_named(history):
    job = {"JobID": "1234_5678", "JobIDRaw": "99", "NodeList": "gpu[001,003]", "Timelimit": "14-00:00:00"}
    step = {"JobID": "1234_5678.batch", "JobIDRaw": "99.batch", "User": "", "Partition": ""}
    found = history(as_fixed_width(printed(f"{ALL} JobIDRaw", job, step), JobID=8, NodeList=8, Timelimit=10))
    assert [(run.job_id, run.nodes, run.node_count, run.time_limit_s) for run in found.runs] == [
        ("99", (), 2, None)
    ]
    assert found.skipped == {"steps of jobs": 1}
    assert sum("cut off" in line for line in found.assumed) == 2


@pytest.mark.parametrize("is_new", [False, True])
def test_json_of_old_and_new_releases_is_read(history, three, is_new):
    jobs = [
        (7, {}),
        (8, {"task": 0, "limit": None}),
        (9, {"offset": 0}),
        (10, {"end": 0, "state": "RUNNING"}),
    ]
    found = history(as_json(*(json_job(job_id, is_new=is_new, **more) for job_id, more in jobs)))
    assert [(run.job_id, run.raw_id, run.time_limit_s) for run in found.runs] == [
        ("5_0", "8", None),
        ("6+0", "9", 14400),
        ("7", "7", 14400),
    ]
    assert list(found.runs)[-1] == three[0]
    assert found.skipped == {"jobs that have not ended": 1}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "it is empty"),
        (SAMPLE.partition("\n")[2], "it has no header"),
        ("jobs:\n- job_id: 7\n", "it has no header"),
        (as_fixed_width("JobID|JobName|State\n7|train|FAILED"), "lacks user, start, end, alloctres"),
        (as_json()[:-30], "its JSON is damaged or ends early"),
        (as_json({"job_id": 7, "start_time": 1}), "entry 1 of jobs is not as `sacct --json` prints"),
        (printed(ALL, *THREE)[:-20], "line 4: the file ends in the middle"),
        (printed(f"{ALL} Comment", *THREE)[:-100], "line 4: .* does not have the header's columns"),
        (
            printed(f"{ALL} Comment", *THREE).replace("|dave|", "|d|a|ve|"),
            "line 3: .* does not have the header's",
        ),
        (printed(f"{ALL} Comment", *THREE).replace("2027-02-13T09:00:00", "noon"), "line 2: start must be"),
        (printed(ALL, {"Start": "Ystday 09:00"}), "line 2: start must be a date and time"),
        (printed("JobID Start End AllocTRES JobName User Comment", {"JobName": "a|b"}), "more than one way"),
    ],
    ids=lambda value: value[:25],
)
def test_what_cannot_be_read_is_refused_with_a_command_that_works(read, text, cause):
    with pytest.raises(InputError, match=cause + ADVICE):
        read(text)
