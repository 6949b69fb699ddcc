import shlex
import time
from unittest.mock import Mock

import pytest

from budgets.services import accounts
from gpuportal.core.models import KeyedCall
from gpuportal.core.services import people
from scheduling.forecasts import estimates
from scheduling.models import Estimate, Job
from tests.lab import state


def test_a_job_carries_the_callers_directory_and_variables_but_not_their_session(
    lab, gpuportal, monkeypatch, tmp_path
):
    monkeypatch.chdir(tmp_path)
    carried = {"CONDA_PREFIX": "/envs/vision", "PATH": "/envs/vision/bin:/usr/bin"}
    left = {
        "SSH_AUTH_SOCK": "/a",
        "CUDA_VISIBLE_DEVICES": "3",
        "BASH_FUNC_module%%": "() {}",
        "BYTES": "\udcff",
    }
    for name, value in (carried | left).items():
        monkeypatch.setenv(name, value)

    result = gpuportal(
        lab.alice,
        "run",
        "--gpus",
        8,
        "--slice",
        "2h",
        "-e",
        "A=b=c",
        "--",
        "python",
        "my train.py",
        "--gpus",
        1,
    )

    job = Job.objects.get()
    assert result.out == f"Submitted job {job.pk}: http://localhost/jobs/{job.pk}/\n"
    assert (job.project, job.gpus, job.slice_s, job.working_directory) == (lab.chat, 8, 7200, str(tmp_path))
    assert job.command == "python 'my train.py' --gpus 1"
    assert job.environment.items() >= (carried | {"A": "b=c"}).items()
    assert job.environment.keys() & {*left, "GPUPORTAL_TOKEN"} == set()


def test_an_answer_that_is_lost_submits_nothing_twice(lab, gpuportal, wire):
    wire.answers_to_lose = 1

    result = gpuportal(lab.alice, "run", "--json", "--clean-env", "--spare", "--", "make | tee log")

    job = Job.objects.get()
    assert (result.json["id"], job.command, job.environment, job.funded) == (
        job.pk,
        "make | tee log",
        {},
        False,
    )
    assert wire.calls.count("POST jobs/") == 2


def test_a_call_that_is_still_going_on_is_awaited(lab, gpuportal, wire, monkeypatch):
    wire.answers_to_lose = 1
    statuses = iter([None, None, None, None, 201])
    # Only the client's pauses: waiting for git sleeps too.
    clock = Mock(wraps=time, sleep=lambda _: KeyedCall.objects.update(status=next(statuses)))
    monkeypatch.setattr("gpuportal.client.connection.time", clock)

    assert gpuportal(lab.alice, "run", "--json", "true").json["id"] == Job.objects.get().pk


def test_when_no_answer_comes_it_says_that_the_job_may_exist(lab, gpuportal, wire):
    wire.answers_to_lose = 3

    result = gpuportal(lab.alice, "run", "true")

    assert (result.code, Job.objects.count()) == (3, 1)
    assert "may have taken effect" in result.err


def test_with_several_projects_it_asks_which(lab, gpuportal):
    accounts.set_member(actor=lab.director, account=lab.vision, user=lab.alice)
    assert "Give --project, one of: language/chat, vision." in gpuportal(lab.alice, "run", "true").err
    assert gpuportal(lab.alice, "run", "--json", "-p", "Chat", "true").json["project_path"] == "language/chat"

    accounts.choose_default_project(actor=lab.alice, project=lab.vision)
    assert gpuportal(lab.alice, "run", "--json", "true").json["project_path"] == "vision"


def test_a_dry_run_tells_cost_and_start_and_submits_nothing(lab, gpuportal, monkeypatch):
    lab.fund(lab.vision, hours=100)
    monkeypatch.setattr(
        "time.sleep", lambda _: [estimates.answer(each.pk) for each in Estimate.objects.all()]
    )

    covered = gpuportal(lab.bob, "run", "--dry-run", "--gpus", 8, "--slice", "2h", "--", "train")
    plain = gpuportal(lab.bob, "run", "--dry-run", "--gpus", 8, "--time-limit", "1d")
    too_dear = gpuportal(lab.bob, "run", "--dry-run", "--gpus", 16, "--slice", "8h")

    assert covered.out.splitlines() == [
        "8 GPUs of h100 for vision.",
        "A slice costs 16 GPU-hours, of 100 left.",
        "It can be preempted after its slice of 2h, so it must save and resume. It should start at once.",
        "Without --slice: It runs uninterrupted for 3d, if its hours last. It would start at once.",
    ]
    assert plain.out.splitlines()[1:] == [
        "Running for all of 1d costs 192 GPU-hours, of 100 left.",
        "With this job running, the hours of vision last for 12h 30m of its 1d. "
        "It then runs as spare, and can be preempted. `gpuportal request` asks for more.",
        "It runs uninterrupted for 1d, if its hours last. It should start at once.",
        "With --slice 1h: It can be preempted after its slice of 1h, so it must save and resume. "
        "It would start at once.",
    ]
    assert "would run as spare" in too_dear.out
    assert not Job.objects.exists()


def test_a_job_without_a_slice_is_uninterrupted_and_a_short_budget_is_told(lab, gpuportal):
    lab.fund(lab.vision, hours=24)
    result = gpuportal(lab.bob, "run", "--", "train")

    assert (result.code, Job.objects.get().slice_s, Job.objects.get().says_resumable) == (0, None, False)
    assert "last for 1d of its 3d" in result.err
    assert "last for 12h of its 3d" in gpuportal(lab.bob, "run", "--sweep", "A=1,2", "--", "train").err


def test_why_tells_how_to_answer_whether_a_job_finished(lab, gpuportal):
    job = lab.start(lab.bob)
    gpuportal(lab.bob, "drill", job.pk)
    lab.dispatch()
    lab.cluster.exit(job, saved=False)
    lab.dispatch()

    assert f"`gpuportal finish {job.pk}`" in gpuportal(lab.bob, "why", job.pk).out
    assert gpuportal(lab.bob, "finish", job.pk).out == f"Job {job.pk} is marked as finished.\n"
    assert state(job) == "finished"


@pytest.mark.parametrize(
    "flags", ["--time-limit soon", "--env 1A=b", "--sweep 1A=b,c", "--retries 999", "--priority 9999"]
)
def test_a_dry_run_refuses_what_the_submission_would(lab, gpuportal, flags):
    dry, real = (gpuportal(lab.alice, "run", *mode, *flags.split(), "true") for mode in (["--dry-run"], []))
    assert (dry.code, real.code) == (1, 1)


def test_a_dry_run_tells_someone_who_may_run_no_command(lab, gpuportal):
    people.change_person(actor=lab.director, person=lab.alice, is_trusted=False, unix_account="")
    dry = gpuportal(lab.alice, "run", "--dry-run", "true")
    assert (dry.code, dry.err) == (1, gpuportal(lab.alice, "run", "true").err)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_is_read_as_typed_and_flags_win(lab, gpuportal, tmp_path, encoding):
    lines = [
        "# The big one",
        "Name: 1.10",
        "GPUs: 4",
        "slice: 1h30m",
        "time-limit: 2d",
        "resumable: no",
        "cluster:",
        "",
        "command: [python, train.py, a b]",
        "environment: {LR: 1e-3, COUNTRY: NO, AT: '1:30', MODE: 0755}",
    ]
    (file := tmp_path / "job.yaml").write_text("\r\n".join(lines), encoding)

    assert gpuportal(lab.alice, "run", "--file", file, "--gpus", 2, "--clean-env").code == 0

    job = Job.objects.get()
    assert (job.name, job.gpus, job.slice_s, job.time_limit_s, job.resumable) == (
        "1.10",
        2,
        5400,
        172800,
        False,
    )
    assert job.command == "python train.py 'a b'"
    assert job.environment == {"LR": "1e-3", "COUNTRY": "NO", "AT": "1:30", "MODE": "0755"}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("gpu: 8", "no key named gpu. Did you mean gpus?"),
        ("gpus: 8\ngpus: 1", "given twice"),
        ("gpus: 8\nGPUs: 1", "given twice"),
        ("- gpus: 8", "must hold lines such as"),
        ("gpus: [8]", "gpus takes one value"),
        ("environment: [A=1]", "environment takes lines of NAME: value"),
        ("gpus: 8\n\tslice: 1h", "line 2"),
        ("[" * 5000, "nested too deeply"),
        ("#" * 2**21, "larger than"),
        ("command: x\nslice: 30", "Add a unit"),
        ("command: x\ngpus: many", "gpus: A valid integer is required."),
    ],
    ids=lambda value: value[:30],
)
def test_a_bad_file_is_refused_with_its_cause(lab, gpuportal, tmp_path, text, cause):
    (file := tmp_path / "job.yaml").write_text(text)
    result = gpuportal(lab.alice, "run", "--file", file)
    assert (result.code, Job.objects.count()) == (1, 0)
    assert cause in result.err


def test_a_sweep_of_a_thousand_is_one_call_and_so_is_cancelling_it(
    lab, gpuportal, wire, django_assert_max_num_queries
):
    sweep = ["--sweep", "LR=1e-3, 3e-4", "--sweep", "SEED=1..500"]
    with django_assert_max_num_queries(120):
        made = gpuportal(lab.alice, "run", "--json", "-e", "A=1", *sweep, "--", "train {LR} ${SEED} {x}").json

    assert (made["states"], wire.calls.count("POST sweeps/")) == ({"waiting": 1000}, 1)
    first, last = Job.objects.earliest("id"), Job.objects.latest("id")
    assert (last.name, last.command) == ("LR=3e-4 SEED=500", "train 3e-4 ${SEED} {x}")
    assert last.environment.items() >= {"A": "1", "LR": "3e-4", "SEED": "500"}.items()
    assert len(gpuportal(lab.bob, "jobs", "--sweep", made["id"], "--limit", 0, "--json").json) == 1000

    lab.dispatch()
    assert gpuportal(lab.bob, "cancel", "--sweep", made["id"]).code == 1
    assert gpuportal(lab.alice, "cancel", "--sweep", made["id"]).code == 0
    assert (state(last), first.runs.get().stop) == ("cancelled", "cancel")


@pytest.mark.parametrize(
    ("sweep", "cause"),
    [
        ("N=1..999999999", "That is 999,999,999 jobs"),
        ("N=5..1", "That is 0 jobs"),
        ("N", "takes NAME=VALUE"),
        ("no name=1,2", "Job 1 of the sweep: “no name” is not the name of a variable."),
    ],
)
def test_a_bad_sweep_submits_nothing(lab, gpuportal, sweep, cause):
    assert cause in gpuportal(lab.alice, "run", "--sweep", sweep, "true").err
    assert not Job.objects.exists()


def test_a_value_stays_one_word_whatever_it_holds(lab, gpuportal):
    gpuportal(lab.alice, "run", "--sweep", "TEXT=it's a cat; maybe", "--", "draw", "--prompt={TEXT}")
    assert shlex.split(Job.objects.get().command) == ["draw", "--prompt=it's a cat; maybe"]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("run", "Give the command after --"),
        ("run -f job.yaml", "gpuportal run --file job.yaml"),
        ("run job.yml --dry-run", "gpuportal run --file job.yml"),
        ("run --sweep A=1,2 --sweep A=3 true", "once for each name"),
        ("run --sweep A=1,2 --follow true", "cannot go with a sweep"),
        ("run --env A true", "takes NAME=VALUE"),
        ("run --memory-gb-per-gpu inf true", "invalid amount"),
        ("request --gpus nan Why.", "invalid amount"),
        ("approve --gpu-hours 3", "Give the request's number"),
        ("cancel", "Give either"),
    ],
)
def test_a_wrong_command_line_exits_with_2(lab, gpuportal, line, cause):
    result = gpuportal(lab.alice, *line.split())
    assert (result.code, Job.objects.count()) == (2, 0)
    assert cause in result.err


def test_a_directory_that_has_been_removed_is_named_as_the_cause(lab, gpuportal, monkeypatch, tmp_path):
    (gone := tmp_path / "gone").mkdir()
    monkeypatch.chdir(gone)
    gone.rmdir()
    assert "has been removed" in gpuportal(lab.alice, "run", "true").err


def test_the_slice_that_a_dry_run_suggests_is_one_that_its_pool_allows(lab, gpuportal, monkeypatch):
    monkeypatch.setattr("gpuportal.client.portal.ESTIMATE_PATIENCE_S", 0)
    lab.configure(max_slice_s=1800)
    assert gpuportal(lab.alice, "run", "--json", "-n", "true").json["other_way"]["protected_for"] == "5m"


def test_the_demo_names_its_built_in_jobs_in_place_of_a_command(lab, gpuportal, settings):
    settings.DEMO = True
    people.change_person(actor=lab.director, person=lab.alice, is_trusted=False)

    assert "Give --built-in, with one of: smoke-test" in gpuportal(lab.alice, "run", "true").err
