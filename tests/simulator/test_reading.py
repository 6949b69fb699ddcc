import pytest

from gpuportal.core.lib.tables import InputError
from scheduling.simulator.files import reading, writing
from scheduling.simulator.files.reading import cautions, read_workload
from scheduling.simulator.workload import Workload, WorkloadJob

from .workloads import BUDGETS, HEADER, JOBS, SAVES_HEADER, cluster, write_workload

CLEAN = Workload(
    jobs=[
        WorkloadJob("train", 0, 7200, 8, "lab/vision", "ada", 600),
        WorkloadJob("tune", 1000, 300, 4, "lab/speech", "bo", 3600),
    ],
    weights={"lab/vision": 3.5, "lab/speech": 4.5},
    nodes=1,
    gpus_per_node=8,
    until_s=10_000,
)


def test_a_clean_workload_is_read_without_cautions(tmp_path):
    workload = read_workload(write_workload(tmp_path))
    assert workload == CLEAN
    assert cautions(workload) == []


def test_files_from_a_spreadsheet_give_the_same_workload(tmp_path):
    write_workload(
        tmp_path,
        jobs="\ufeffJobs in May\r\n" + JOBS.replace(",", ";").replace("job;", "Job;"),
        budgets="GPUs;Account\n3,5;lab / vision\n;\n4,5;lab/speech\n",
        cluster='\ufeff{"Nodes": 1.0, "gpus_per_node": 8, "until_s": 1e4, "note": "May"}',
    )
    assert read_workload(tmp_path) == CLEAN


def test_priority_is_optional(tmp_path):
    jobs = HEADER.replace("\n", ",priority\n") + "a,0,9,1,lab/vision,ada,0,-2\nb,0,9,1,lab/vision,ada,0,\n"
    assert [job.priority for job in read_workload(write_workload(tmp_path, jobs=jobs)).jobs] == [-2, 0]


@pytest.mark.parametrize(
    ("columns", "cells", "limit_s", "saves", "is_known"),
    [
        ("limit_s,saves", "3600,never", 3600, False, True),
        ("Saves,Limit S", " NEVER ,3600.0", 3600, False, True),
        ("limit_s,saves", '"1,209,600",Notice', 1_209_600, True, True),
        ("limit_s,saves", "0,Unknown", None, True, False),
        ("limit_s,saves", ",", None, True, True),
        ("limit_s,saves", "60", 60, True, True),
        ("saves", "never", None, False, True),
        ("limit_s", "60", 60, True, True),
    ],
)
def test_limit_and_saves_are_read_as_people_save_them(tmp_path, columns, cells, limit_s, saves, is_known):
    jobs = f"{HEADER.strip()},{columns}\na,0,9,1,lab/vision,ada,900,{cells}\n"
    [job] = read_workload(write_workload(tmp_path, jobs=jobs)).jobs
    assert (job.limit_s, job.saves, job.saves_is_known) == (limit_s, saves, is_known)


def test_a_workload_that_is_written_reads_back_with_its_limits_and_saves(tmp_path):
    rows = "a,0,9,1,x,ada,900,60,never\nb,0,9,1,x,ada,900,,notice\nc,0,9,1,x,ada,900,70,unknown\n"
    workload = read_workload(write_workload(tmp_path, jobs=SAVES_HEADER + rows))
    writing.write_workload(workload, tmp_path / "copy")
    assert read_workload(tmp_path / "copy") == workload
    assert (tmp_path / "copy/jobs.csv").read_text() == SAVES_HEADER + rows


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"jobs": SAVES_HEADER + "a,0,9,1,x,ada,0,,no"}, "line 2: saves is 'no'. Write notice, never or"),
        ({"jobs": SAVES_HEADER + "a,0,9,1,x,ada,0,2h,"}, "line 2: limit_s must be a number without a unit"),
        ({"jobs": SAVES_HEADER + "a,0,9,1,x,ada,0,-1,"}, "line 2: limit_s must be from 0 to"),
        ({"jobs": JOBS + "tune,0,9,1,x,ada,0"}, "jobs.csv, line 4: job 'tune' is already on line 3"),
        ({"jobs": JOBS + "a,0,9,0,x,ada,0"}, "jobs.csv, line 4: gpus must be from 1 to"),
        ({"jobs": JOBS + "a,0,9,1,x,ada"}, "line 4: slice_s is empty"),
        ({"jobs": JOBS + "a,0,9,1,x,ada,999999"}, "line 4: slice_s must be from 0 to 259,200"),
        ({"jobs": JOBS + "a,0,9,1,lab,ada,0"}, "line 4: 'lab' is both a project and the parent of"),
        ({"jobs": HEADER}, "jobs.csv: it has no job"),
        ({"jobs": HEADER + "a,20000,9,1,x,ada,0"}, "no job whose submit_s is below until_s"),
        ({"budgets": BUDGETS + "lab/ vision,1"}, "line 4: account 'lab/vision' is already on line 2"),
        ({"budgets": BUDGETS + "lab/vision/3d,1"}, "budgets.csv, line 4: 'lab/vision' is both a project"),
        ({"budgets": BUDGETS + "lab//x,1"}, "has an empty level"),
        ({"budgets": BUDGETS + "a/" * 16 + "a,1"}, "17 levels, and the limit is 16"),
        ({"budgets": BUDGETS + "Total,8"}, "line 4: 'Total' is the sum of the rows above"),
        ({"budgets": BUDGETS + "x,-1"}, "gpus must be from 0 to"),
        ({"cluster": '{\n"nodes": 1,,}'}, "cluster.json, line 2: this is not JSON"),
        ({"cluster": "[]"}, "must be one object"),
        ({"cluster": "[" * 100_000}, "nested too deeply"),
        ({"cluster": '{"nodes": 1}'}, "gpus_per_node is missing"),
        ({"cluster": '{"nodes": 1, "nodes": 2}'}, "nodes is given twice"),
        ({"cluster": '{"nodes": ' + "9" * 5000 + "}"}, "nodes must be a whole number from 1 to 10,000"),
        ({"cluster": cluster(nodes=1.5)}, "nodes must be a whole number"),
        ({"cluster": cluster(nodes=True)}, "nodes must be a number"),
    ],
)
def test_a_bad_workload_is_refused_with_file_line_and_cause(tmp_path, files, message):
    with pytest.raises(InputError, match=message):
        read_workload(write_workload(tmp_path, **files))


def test_parents_count_towards_the_limit_on_accounts(tmp_path, monkeypatch):
    monkeypatch.setattr(reading, "MOST_ACCOUNTS", 2)
    with pytest.raises(InputError, match="line 3: the tree has more than the limit of 2 accounts"):
        read_workload(write_workload(tmp_path))


def test_a_missing_file_or_folder_is_named(tmp_path):
    (write_workload(tmp_path) / "budgets.csv").unlink()
    with pytest.raises(InputError, match=r"budgets\.csv: it cannot be read"):
        read_workload(tmp_path)
    with pytest.raises(InputError, match="not a folder"):
        read_workload(tmp_path / "jobs.csv")


@pytest.mark.parametrize(
    ("files", "caution"),
    [
        ({"jobs": JOBS + "a,0,9,1,lab/Vision,ada,0"}, "not in budgets.csv have weight 0: lab/Vision."),
        ({"jobs": JOBS + "huge,0,9,9,lab/vision,ada,0"}, "8 GPUs wait for ever: huge."),
        (
            {"jobs": JOBS + "".join(f"{name},10000,9,1,lab/vision,ada,0\n" for name in "abcde")},
            "left out: a, b, c and 2 more.",
        ),
        (
            {"budgets": BUDGETS + "infra,4"},
            "add up to 12 GPUs, but the cluster has 8, so each shrinks in proportion.",
        ),
        ({"jobs": SAVES_HEADER + "a,0,90,1,lab/vision,ada,900,60,never"}, "the time that they need: a."),
    ],
)
def test_a_doubtful_workload_is_read_with_a_caution(tmp_path, files, caution):
    [found] = cautions(read_workload(write_workload(tmp_path, **files)))
    assert found.endswith(caution)
