import os
import subprocess
import sys
from io import StringIO

import pytest
from django.conf import settings
from django.core.management import CommandError, call_command

from scheduling.management.commands import simulate as command

from .workloads import JOBS, SAVES_HEADER, write_busy_workload, write_workload


def simulate(*arguments):
    out, errors = StringIO(), StringIO()
    call_command("simulate", *map(str, arguments), stdout=out, stderr=errors)
    return out.getvalue(), errors.getvalue()


def line_of(text, start):
    [line] = [line.strip() for line in text.splitlines() if line.strip().startswith(start)]
    return line.removeprefix(start).split()


def test_the_planner_is_the_default_and_its_runs_are_written(tmp_path):
    out, errors = simulate(write_workload(tmp_path), "--runs-out", tmp_path / "runs.csv")

    header, *runs = [line.split(",") for line in (tmp_path / "runs.csv").read_text().splitlines()]
    assert header == ["job", "start_s", "end_s", "nodes", "outcome", "promised_s"]
    assert [run[:5] for run in runs] == [
        ["train", "0", "1060", "n0:8", "preempted"],
        ["tune", "1060", "1360", "n0:4", "done"],
        ["train", "1360", "7680", "n0:8", "done"],
    ]
    assert runs[0][5] == ""
    assert int(runs[1][5]) >= 1060
    assert out.startswith("2 jobs from 2 projects on 8 GPUs")
    assert errors == ""


def test_compare_shows_every_policy_and_writes_the_runs_of_the_chosen_one(tmp_path):
    out, _ = simulate(
        write_workload(tmp_path), "--compare", "--policy=fifo", "--runs-out", tmp_path / "r.csv"
    )
    assert line_of(out, "Figure") == ["Goal", "fairshare", "fifo", "quota"]
    assert line_of(out, "Preemptions") == ["1", "0", "0"]
    assert "tune,7200,7500,n0:4,done,\n" in (tmp_path / "r.csv").read_text()


def test_saves_overrides_the_workload(tmp_path):
    out, _ = simulate(write_workload(tmp_path), "--saves=never", "--runs-out", tmp_path / "r.csv")
    assert line_of(out, "Figure") == ["Goal", "fairshare"]
    assert "train,0,7200,n0:8,done" in (tmp_path / "r.csv").read_text()


def test_a_workload_that_does_not_know_who_saves_is_replayed_both_ways(tmp_path):
    jobs = SAVES_HEADER + "train,0,7200,8,lab/vision,ada,600,9000,unknown\n" + JOBS.splitlines()[-1]
    out, _ = simulate(write_workload(tmp_path, jobs=jobs), "--compare", "--runs-out", tmp_path / "r.csv")

    assert "For 1 job it is unknown" in out
    assert line_of(out, "nobody") == ["everybody"]
    assert line_of(out, "Preemptions") == ["0", "1", "0", "0"]
    assert "train,0,1060,n0:8,preempted" in (tmp_path / "r.csv").read_text()
    assert "r.csv has the runs of fairshare, everybody saves" in out
    assert line_of(simulate(tmp_path, "--saves=notice")[0], "Preemptions") == ["1"]


def test_a_job_that_is_known_to_save_does_so_in_both_futures(tmp_path):
    jobs = JOBS.replace("slice_s\n", "slice_s,saves\n").replace("3600\n", "3600,unknown\n")
    assert line_of(simulate(write_workload(tmp_path, jobs=jobs))[0], "Preemptions") == ["1", "1"]


@pytest.mark.parametrize("never_save", [(), ("u0", "u1", "u2")])
def test_no_policy_breaks_a_rule_on_a_busy_cluster(tmp_path, never_save):
    out, _ = simulate(write_busy_workload(tmp_path, never_save=never_save), "--compare")
    assert line_of(out, "Broken rules") == ["0", "0", "0", "0"]


def test_a_doubtful_workload_is_replayed_with_its_cautions(tmp_path):
    jobs = JOBS + "huge,0,9,64,lab/vision,ada,900\nstray,0,0,1,unknown,cy,900\nlate,99999,9,1,unknown,cy,0\n"
    out, errors = simulate(write_workload(tmp_path, jobs=jobs), "--compare")
    assert line_of(out, "Jobs done") == ["3", "3", "3"]
    assert len(errors.splitlines()) == 3


def test_bad_input_is_an_error_of_the_command(tmp_path):
    with pytest.raises(CommandError, match=r"jobs\.csv, line 4: submit_s must be a number"):
        simulate(write_workload(tmp_path, jobs=JOBS + "a,noon,9,1,x,ada,0"))


@pytest.mark.parametrize(
    ("outputs", "message"),
    [
        ({"--runs-out": "missing/runs.csv"}, "No such file or directory"),
        ({"--report": "."}, "Is a directory"),
        ({"--runs-out": "jobs.csv"}, "would overwrite the workload"),
        ({"--runs-out": "both", "--report": "both"}, "would overwrite the other output"),
    ],
)
def test_a_bad_output_is_refused_before_the_replay_and_leaves_nothing(
    tmp_path, monkeypatch, outputs, message
):
    monkeypatch.setattr(command, "replay", lambda *_, **__: pytest.fail("The replay began."))
    with pytest.raises(CommandError, match=message):
        simulate(write_workload(tmp_path), *(f"{flag}={tmp_path / name}" for flag, name in outputs.items()))
    assert sorted(path.name for path in tmp_path.iterdir()) == ["budgets.csv", "cluster.json", "jobs.csv"]


def test_it_needs_no_database_and_gives_the_same_output_in_any_process(tmp_path):
    write_busy_workload(tmp_path, jobs=40)

    def outputs(hash_seed):
        runs, report = tmp_path / "runs.csv", tmp_path / "report.html"
        environment = {"GPUPORTAL_DATA_DIR": str(tmp_path / "data"), "PYTHONHASHSEED": hash_seed}
        ended = subprocess.run(
            [sys.executable, "manage.py", "simulate", tmp_path, "--runs-out", runs, "--report", report],
            cwd=settings.PACKAGE_DIR.parent,
            env={"PATH": os.environ["PATH"], **environment},
            capture_output=True,
        )
        assert (ended.returncode, ended.stderr) == (0, b"")
        return ended.stdout, runs.read_bytes(), hash(report.read_bytes())

    assert outputs("1") == outputs("2")
    assert not list(tmp_path.glob("data/*.sqlite3"))
