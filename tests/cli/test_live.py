"""Real jobs, from the real command."""

import json
import signal
import termios

import pytest

from tests.cli.terminal import Screen, Terminal
from tests.live_lab import LiveLab
from tests.portal_process import PortalProcess
from tests.sessions.story import path_with_jupyter, use_jupyter_and_shut_it_down
from tests.waiting import wait_for

pytestmark = pytest.mark.live

RESUMING = """
import sys, time
import gpuportal_job as job

job.catch_signal()
if job.latest():
    print("run", job.run_number(), "found", (job.latest() / "note").read_text())
    sys.exit(7)
with job.saving() as folder:
    (folder / "note").write_text("the first")
print("ready", flush=True)
while not job.notice_has_come():
    time.sleep(0.05)
with job.saving() as folder:
    (folder / "note").write_text(f"the last, in time: {0 < job.seconds_left() <= 61}")
"""


@pytest.fixture(scope="module")
def live():
    with PortalProcess() as portal:
        yield LiveLab(portal, "local", {"virtual_nodes": 1, "virtual_gpus": 4})


@pytest.fixture
def terminal(live, tmp_path):
    return Terminal(live, tmp_path, FLAVOUR="mint", SHELL="/bin/bash", TERM="xterm")


def newest_job(live):
    return live.get("jobs/")["results"][0]["id"]


def test_following_a_job_through_a_preemption_and_a_restart_gives_its_log_and_exit_code(live, terminal):
    (terminal.folder / "gpuportal_job.py").write_text(terminal.run("job-module"))
    (terminal.folder / "train.py").write_text(RESUMING)
    following = terminal.start("run", "--follow", "--", "echo $FLAVOUR; exec python3 train.py")
    assert [following.stdout.readline() for _ in range(2)] == ["mint\n", "ready\n"]
    job_id = newest_job(live)
    assert json.loads(terminal.run("why", job_id, "--json"))["runs"][0]["saved_at"]

    live.portal.restart()
    terminal.run("drill", job_id)

    out, err = following.communicate(timeout=120)
    assert (following.returncode, out) == (7, "mint\nrun 2 found the last, in time: True\n")
    assert "[Run 2 begins.]" in err
    assert terminal.run("logs", job_id, "--run", 1) == "mint\nready\n"


def test_ctrl_c_leaves_the_job_running_and_a_cancelled_job_is_no_success(live, terminal):
    following = terminal.start("run", "-f", "--", "trap 'exit 0' TERM; echo ready; sleep 100 & wait")
    assert following.stdout.readline() == "ready\n"
    following.send_signal(signal.SIGINT)
    assert "The job carries on" in following.communicate(timeout=30)[1]
    job_id = newest_job(live)
    assert (following.returncode, live.state(job_id)) == (130, "running")

    again = terminal.start("logs", "-f", job_id)
    terminal.run("cancel", job_id)
    assert (again.communicate(timeout=60)[0], again.returncode) == ("ready\n", 125)


def test_a_shell_is_a_real_terminal_on_granted_gpus(live, terminal):
    with Screen(terminal, "shell", "--gpus", 2) as screen:
        screen.expect(" left] ")
        screen.type("echo $FLAVOUR-$(echo $CUDA_VISIBLE_DEVICES | tr , ' ' | wc -w)-$(stty size)-$PWD\r")
        screen.expect(f"mint-2-30 100-{terminal.folder}")
        screen.expect("\x1b]2;GPU shell: 59m")

        termios.tcsetwinsize(screen.device, (40, 120))
        screen.type("until [ \"$(stty size)\" = '40 120' ]; do sleep 0.1; done\r")
        screen.type("sh -c 'echo resized-$?; exec sleep 100'\r")
        screen.expect("resized-0")
        screen.type("\x03")
        screen.expect("^C")
        screen.type("sleep 100 & exit 3\r")

        assert screen.process.wait(30) == 3
        assert termios.tcgetattr(screen.device)[3] & termios.ECHO
    wait_for(lambda: live.runs(newest_job(live))[0]["ended_at"])


def test_a_shell_is_warned_before_it_is_preempted(live, terminal, tmp_path):
    with Screen(terminal, "shell", "--gpus", 4, "--slice", "8s", "--grace", "3s") as screen:
        screen.expect("The slice ends in")
        Terminal(live, tmp_path, "bob").run("run", "--gpus", 2, "--slice", "1m", "true")
        screen.expect("Save your work: this shell is killed in")
        screen.expect("was preempted")
        assert screen.process.wait(30) == 137


def test_a_shell_whose_terminal_is_gone_gives_its_gpus_back(live, terminal):
    with Screen(terminal, "shell", "--", "trap '' HUP; echo stubborn-$?; sleep 1000") as screen:
        screen.expect("stubborn-0")
    wait_for(lambda: live.runs(newest_job(live))[0]["ended_at"])


def test_jupyter_gets_a_link_and_a_tunnel_and_shutting_it_down_ends_its_job(live, terminal, tmp_path):
    variables = ["--env", f"PATH={path_with_jupyter(tmp_path)}", "--env", f"HOME={tmp_path}"]
    assert use_jupyter_and_shut_it_down(live, terminal, *variables).startswith("ssh -N ")
