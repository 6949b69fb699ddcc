"""Two releases of Slurm describe one scene in different JSON, and the portal reads the same from both.

recorded/record.py has the scene, and wrote the files from the real programs.
"""

import json
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path
from unittest.mock import ANY

import pytest

from scheduling.backends.protocol import BackendError, Intervention, RunRef, RunState
from scheduling.backends.slurm.commands import Commands
from scheduling.backends.slurm.reading.observing import Look
from scheduling.backends.slurm.reading.records import read_history, read_queue
from scheduling.backends.slurm.sbatch_jobs.dependencies import Dependencies
from scheduling.jobs.waiting_for import WaitKind, WaitsFor

RELEASES = ("22.05", "26.05")


class Replay(Commands):
    """Answers as that release did."""

    def __init__(self, release):
        super().__init__(conf=release)
        self.recorded = json.loads((Path(__file__).with_name("recorded") / f"{release}.json").read_text())
        self.nodes_from = "sinfo" if release == "22.05" else "scontrol"

    def text(self, program, *arguments):
        if program == "sdiag":
            return ""
        if "--json" in arguments:
            part = {"squeue": "jobs", self.nodes_from: "nodes"}[program]
            return json.dumps({part: self.recorded[part], "errors": self.recorded.get("errors", [])})
        return {
            "config": "\n".join(f"{name} = {value}" for name, value in self.recorded["config"][0].items()),
            "topology": "\n".join(self.recorded["topology"]),
            "reservation": "",
            "--format=%a": "up",
        }[arguments[-1]]

    def rows(self, *arguments, fields):
        return self.recorded["history"]

    def job(self, name):
        return next(record for record in read_queue(self) if record.name == name)

    def observe(self, *runs, partition="governed"):
        return Look(self, partition, runs, self.job("running").submitted_at).observation()

    def submission(self, name):
        return next(each for each in self.observe().intake.submissions if each.name == name)


@pytest.fixture(params=RELEASES)
def replay(request, time_machine):
    replay = Replay(request.param)
    time_machine.move_to(replay.job("array").submitted_at + timedelta(seconds=1), tick=False)
    return replay


def test_both_releases_give_the_same_nodes_and_submissions():
    def timeless(observation):
        unset = {"submitted_at": None, "command": ""}
        return observation.nodes, [replace(each, **unset) for each in observation.intake.submissions]

    old, new = (timeless(Replay(release).observe()) for release in RELEASES)

    assert old == new


def test_outside_work_comes_with_the_end_of_its_time_limit_until_it_has_ended(replay):
    running, *ended = sorted(replay.observe().outside, key=lambda report: report.ended_at is not None)

    assert running.ends_by == running.started_at + timedelta(minutes=525_600)
    assert {report.ends_by for report in ended} == {None}


def test_nodes_come_less_what_outside_work_holds(replay):
    first, second = replay.observe().nodes

    assert (first.name, first.cpus, first.memory_mb, first.switch) == ("n1", 15, 16000 - 1024, "left")
    assert [gpu.outside_holder for gpu in first.gpus] == ["games (job 1)"] * 3 + [""] * 5
    assert (first.reachable, first.closed_because) == (True, "Slurm has it as DRAIN: fan")
    assert (second.labels, second.closed_because) == ({"fast", "new", "gpu:fake"}, "")


def test_a_running_job_has_its_gpus_and_its_log(replay):
    [work] = [work for work in replay.observe().outside if not work.ended_at]

    assert (work.name, work.owner, work.gpus, work.nodes) == ("job 1", "games", 6, ["n1", "n2"])
    assert (work.run.state, work.run.gpus) == (RunState.RUNNING, {"n1": [0, 1, 2], "n2": [0, 1, 2]})
    assert work.run.log_path == "/home/lab/running-1.log"


def test_a_job_that_slurm_started_by_itself_can_be_adopted(replay):
    [job] = [work.submission for work in replay.observe(partition="gpu").outside if not work.ended_at]

    assert (job.gpus, job.gpus_per_node, job.is_running, job.time_limit_s) == (6, 3, True, None)


def test_a_job_whose_gpus_slurm_has_divided_unevenly_can_be_adopted(replay):
    replay.recorded["jobs"][0] |= {"tres_per_node": "", "tres_per_job": "gres/gpu:11"}

    [job] = [work.submission for work in replay.observe(partition="gpu").outside if not work.ended_at]

    assert (job.gpus, job.gpus_per_node, job.problem) == (11, 0, "")


@pytest.mark.parametrize(("name", "exit_code"), [("failed", 7), ("killed", 128 + 10)])
def test_the_queue_and_the_history_agree_on_how_a_job_ended(replay, name, exit_code):
    queued = replay.job(name)
    [past] = [record for record in read_history(replay, datetime.now(UTC)) if record.name == name]

    assert (queued.state, queued.exit_code) == (past.state, past.exit_code) == ("FAILED", exit_code)
    assert (queued.run_name, queued.ended_at) == (past.run_name, past.ended_at)


def test_a_requeued_job_waits_held_and_its_last_run_comes_from_the_history(replay):
    job = replay.job("requeued")
    [past] = [record for record in read_history(replay, datetime.now(UTC)) if record.name == "requeued"]
    run = RunRef("run-1", "job-1", "games", 1, past.started_at, past.run_name, submission_id=job.id)

    report = replay.observe(run).runs["run-1"]

    assert (job.state, job.is_held, job.restarts, job.started_at) == ("PENDING", True, 1, None)
    assert (report.intervention, report.ended_at) == (Intervention.REQUEUED, past.ended_at)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("gres", {"gpus": 2, "gpus_per_node": 2, "memory_mb_per_gpu": 2048, "account": "chat"}),
        ("gres", {"time_limit_s": 5400, "signal": "B:SIGUSR1", "signal_lead_s": 90, "requeueable": True}),
        ("typed", {"gpus": 8, "gpus_per_node": 4, "labels": {"fast", "gpu:fake"}}),
        ("typed", {"time_limit_s": None, "on_hold": True, "requeueable": False}),
        ("tasks", {"gpus": 6, "gpus_per_node": 0, "cpus_per_gpu": 2, "excluded_nodes": {"n1"}}),
        ("tasks", {"waits_for": WaitsFor(WaitKind.BEGIN_TIME, until=ANY)}),
        ("per-gpu", {"cpus_per_gpu": 5, "memory_mb_per_gpu": 3072, "excluded_nodes": {"n1"}}),
        ("per-gpu", {"waits_for": WaitsFor(WaitKind.DEPENDENCY, "afterok:1(unfulfilled)")}),
        ("one-node", {"gpus": 3, "gpus_per_node": 3, "cpus_per_gpu": 4}),
        ("by-tasks", {"gpus": 8, "gpus_per_node": 4}),
        ("by-cpus", {"gpus": 6, "gpus_per_node": 3, "cpus_per_gpu": 4}),
        ("tasks-per-gpu", {"gpus": 2, "cpus_per_gpu": 2}),
        ("exclusive", {"gpus": 8, "gpus_per_node": 8}),
    ],
)
def test_what_a_script_asks_for(replay, name, expected):
    submission = replay.submission(name)

    assert {field: getattr(submission, field) for field in expected} == expected


def test_a_job_that_asks_for_0_gpus_is_left_to_slurm_by_the_hook_and_the_portal_alike(replay):
    assert replay.job("no-gpus").details["admin_comment"] == ""
    assert "no-gpus" not in [each.name for each in replay.observe().intake.submissions]


def test_an_array_gives_each_task_once_whether_or_not_it_is_split_off(replay):
    tasks = [each for each in replay.observe().intake.submissions if each.name == "array"]

    assert [each.id.partition("_")[2] for each in tasks] == ["0", "1", "2", "7"]
    assert [each.waits_for for each in tasks] == [None, None, *[WaitsFor(WaitKind.ARRAY_LIMIT, "2")] * 2]


def test_an_error_beside_the_list_is_no_answer(replay):
    replay.recorded["errors"] = [{"description": "Failed while looking for jobs"}]

    with pytest.raises(BackendError, match="Failed while looking"):
        replay.observe()


@pytest.mark.parametrize(
    ("dependency", "expected"),
    [
        ("afterok:{running}(unfulfilled)", False),
        ("after:{running}+5(unfulfilled)", True),
        ("afterany:{array}_*(unfulfilled)", False),
        ("afterok:{running}(unfulfilled)?afternotok:{failed}(unfulfilled)", True),
        ("afterok:{failed}(failed)", False),
        ("afterok:999(unfulfilled)", True),
    ],
)
def test_which_dependencies_slurm_has_yet_to_catch_up_with(replay, dependency, expected):
    ids = {name: replay.job(name).id.partition("_")[0] for name in ("running", "failed", "array")}

    assert Dependencies(read_queue(replay)).is_about_to_be_judged(dependency.format(**ids)) == expected


def test_the_end_of_a_requeued_run_waits_a_while_for_the_history(replay, time_machine):
    job = replay.job("requeued")
    [past] = [record for record in read_history(replay, datetime.now(UTC)) if record.name == "requeued"]
    run = RunRef("run-1", "job-1", "games", 1, past.started_at, past.run_name, submission_id=job.id)
    replay.recorded["history"] = []

    time_machine.move_to(job.submitted_at + timedelta(seconds=20), tick=False)
    assert replay.observe(run).runs["run-1"].state == RunState.RUNNING
    time_machine.shift(20)
    report = replay.observe(run).runs["run-1"]
    assert (report.intervention, report.ended_at) == (Intervention.REQUEUED, job.submitted_at)
