import io

import pytest

from budgets.models import Request
from budgets.services import requests
from scheduling.backends.protocol import RunReport, RunState
from scheduling.models import Node
from tests.lab import last_run, state
from tests.scheduling.test_dispatcher import dispatch_and_die_before_acting


def words(line):
    return " ".join(line.split())


def test_why_says_what_a_start_waits_for(lab, gpuportal):
    job = lab.submit(lab.bob)
    dispatch_and_die_before_acting(lab)
    lab.cluster.reports[last_run(job).key] = RunReport(RunState.STARTING, error='Pulling image "large:1"')
    lab.dispatch()

    assert 'Pulling image "large:1"' in gpuportal(lab.bob, "why", job.pk).out


def test_jobs_lists_your_own_and_why_explains(lab, gpuportal):
    lab.fund_halves()
    running = lab.start(lab.bob, 16, name="big")
    waiting = lab.submit(lab.alice, 8, name="next")
    lab.wait("10m")

    header, row = gpuportal(lab.alice, "jobs").out.splitlines()
    assert words(header) == "JOB NAME OWNER PROJECT POOL GPUS STATE STATUS"
    assert words(row) == f"{waiting.pk} next alice language/chat h100 8 waiting number 1 in line"
    assert [job["id"] for job in gpuportal(lab.alice, "jobs", "--everyone", "--json").json] == [
        waiting.pk,
        running.pk,
    ]
    assert "These are the newest 1." in gpuportal(lab.alice, "jobs", "--everyone", "--limit", 1).err

    assert "it is promised a start by 10:02:00" in gpuportal(lab.alice, "why", f"#{waiting.pk}").out
    told = gpuportal(lab.alice, "why", running.pk).out
    assert "Run 1 on n1, n2: in slice, 2.67 GPU-hours charged." in told
    assert "Its slice ends in 50m." in told
    assert "It has reported no save, so 2.67 GPU-hours are at risk." in told


def test_a_job_without_a_name_leaves_no_gap_in_the_list(lab, gpuportal, monkeypatch):
    job = lab.submit(lab.alice, name="")
    assert words(gpuportal(lab.alice, "jobs").out.splitlines()[1]).startswith(f"{job.pk} - alice")

    monkeypatch.setattr("sys.stdout.isatty", lambda: True)
    assert "NAME" not in gpuportal(lab.alice, "jobs").out


def test_a_narrow_terminal_wraps_sentences_and_keeps_names_whole(lab, gpuportal, monkeypatch):
    lab.submit(lab.alice, name="a-rather-long-name")
    monkeypatch.setattr("sys.stdout.isatty", lambda: True)
    monkeypatch.setenv("COLUMNS", "40")

    _, row, *rest = gpuportal(lab.alice, "jobs").out.splitlines()
    assert "a-rather-long-name alice language/chat h100" in words(row)
    assert rest


def test_controlling_jobs(lab, gpuportal):
    lab.fund_halves()
    running, waiting, theirs = lab.start(lab.alice), lab.submit(lab.alice), lab.submit(lab.bob)

    assert gpuportal(lab.alice, "hold", waiting.pk).out == f"Job {waiting.pk} is on hold.\n"
    assert gpuportal(lab.alice, "release", waiting.pk).code == 0
    assert "now ends at 10:30:00" in gpuportal(lab.alice, "extend", running.pk, "30m").out
    assert "until 09:01:00 to save" in gpuportal(lab.alice, "drill", running.pk).out
    assert last_run(running).stop == "drill"

    partly = gpuportal(lab.alice, "cancel", theirs.pk, waiting.pk)
    assert (partly.code, state(theirs), state(waiting)) == (1, "waiting", "cancelled")
    assert "Only its owner or a manager of vision" in partly.err


def test_asking_for_hours_and_deciding(lab, gpuportal):
    assert "gpuportal request" in gpuportal(lab.bob, "budget").err
    sent = gpuportal(lab.bob, "request", "--gpus", 2, "--days", 10, "Ablations.")
    assert "480 GPU-hours of h100 for vision, 2027-03-01 to 2027-03-10." in sent.out
    other = gpuportal(
        lab.bob, "request", "--gpu-hours", 9, "--last-day", "2027-03-20", "More.", "--json"
    ).json
    asked = Request.objects.earliest("id")
    assert f"Request {asked.pk} waits" in gpuportal(lab.bob, "budget").out

    assert "Ablations." in gpuportal(lab.director, "approve").out
    assert gpuportal(lab.bob, "approve", asked.pk).code == 1
    approved = gpuportal(lab.director, "approve", asked.pk, "--gpu-hours", 240, "--reason", "Half for now.")
    assert approved.out == "Approved: 240 GPU-hours for vision, with a weight of 1 GPU.\n"
    assert (
        gpuportal(lab.director, "refuse", other["id"], "--reason", "No.", "--json").json["state"] == "refused"
    )

    _, row = gpuportal(lab.bob, "budget").out.splitlines()
    assert words(row) == "vision h100 active 1 240 0 240 2027-03-01 2027-03-10"


def test_in_a_terminal_only_the_request_that_was_shown_is_approved(lab, gpuportal, monkeypatch):
    asked = lab.ask(lab.bob, lab.vision, 100)

    class Keyboard(io.StringIO):
        def isatty(self):
            return True

        def readline(self):
            requests.edit_request(actor=lab.bob, request=asked, gpu_hours=5000)
            return "y\n"

    monkeypatch.setattr("sys.stdin", Keyboard())
    result = gpuportal(lab.director, "approve", asked.pk)

    assert "bob asks for 100 GPU-hours" in result.err
    assert (result.code, state(asked)) == (1, "pending")


def test_who_holds_which_gpu_and_draining(lab, gpuportal):
    lab.fund_halves()
    job = lab.start(lab.bob, 3, name="depth")
    node = Node.objects.get(gpus__holdings__isnull=False, gpus__index=0).name

    _, row = gpuportal(lab.alice, "who", "BOB").out.splitlines()
    assert words(row).startswith(f"{node} 0-2 bob vision {job.pk} depth")
    assert words(row).endswith("in slice until 10:00:00 -")
    assert len(gpuportal(lab.alice, "who", "--json").json) == 16

    assert gpuportal(lab.alice, "drain", node, "--reason", "Fan").code == 1
    drained = gpuportal(lab.on_call, "drain", "n9", node, "--reason", "Fan")
    assert (drained.code, drained.out) == (1, f"{node} is draining. Its runs will have left by 10:01:00.\n")
    assert "There is no node named n9" in drained.err
    assert gpuportal(lab.on_call, "resume", node).out == f"{node} is back in service.\n"


def test_names_and_logs_cannot_steer_the_terminal(lab, gpuportal):
    job = lab.start(lab.alice, name="a\x1b]0;title\x07[red]b\x1b[2J\nc\x9b")
    lab.cluster.log = "\x1b[32mok\x1b[0m\r50%\x1b[2J\x1b]52;c;AAAA\x07\n"

    listed = gpuportal(lab.alice, "jobs").out
    assert "a]0;title[red]b c" in listed
    assert len(listed.splitlines()) == 2
    assert "\x1b" not in gpuportal(lab.alice, "why", job.pk).out
    assert gpuportal(lab.alice, "logs", job.pk).out == "\x1b[32mok\x1b[0m\r50%]52;c;AAAA\n"
    assert gpuportal(lab.bob, "logs", job.pk).code == 1


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("jobs --project chat", "There is no project with the path chat. Did you mean language/chat?"),
        ("jobs --user alcie", "Nobody has the username alcie."),
        ("jobs --pool h10", "There is no pool named h10. There are: h100."),
        ("budget --pool h10", "There is no pool named h10."),
        ("who --pool h10", "There is no pool named h10."),
        ("run --pool h10 true", "There is no pool named h10."),
        ("cancel 999", "There is no job 999."),
        ("refuse 999 --reason No.", "There is no request 999."),
    ],
)
def test_a_name_that_matches_nothing_is_named(lab, gpuportal, line, cause):
    result = gpuportal(lab.bob, *line.split())
    assert result.code == 1
    assert cause in result.err


def test_a_list_that_is_only_empty_is_no_error(lab, gpuportal):
    result = gpuportal(lab.bob, "jobs", "--json", "-p", "Language/Chat", "-u", "alice", "--pool", "h100")
    assert (result.code, result.json) == (0, [])


def test_following_an_ended_job_gives_its_exit_code_once(lab, gpuportal):
    job = lab.start(lab.alice)
    lab.cluster.exit(job, 3)
    lab.dispatch()

    result = gpuportal(lab.alice, "logs", "-f", job.pk)
    assert (result.code, result.err) == (3, f"[Job {job.pk} failed. It exited with code 3.]\n")
