"""The stories of tests/sessions/story.py, on Slurm, and a session's preemption."""

import re

import pytest

from tests.cli.terminal import Screen, Terminal
from tests.live_lab import LiveLab
from tests.portal_process import PortalProcess
from tests.sessions.story import (
    lose_a_shell_and_come_back,
    newest_job,
    path_with_jupyter,
    use_jupyter_and_shut_it_down,
)
from tests.slurm.cluster import ALICE
from tests.waiting import wait_for

pytestmark = pytest.mark.slurm


@pytest.fixture
def live(slurm):
    with PortalProcess() as portal:
        yield LiveLab(portal, "slurm", slurm.options | {"login_host": "login.test"})


@pytest.fixture
def terminal(live, slurm):
    """The command runs as root, to read this checkout, and its srun as alice."""
    srun = slurm.work / "srun"
    srun.write_text(
        f'#!/bin/sh\nexec setpriv --reuid={ALICE} --regid={ALICE} --clear-groups /usr/bin/srun "$@"\n'
    )
    srun.chmod(0o755)
    path = f"{slurm.work}:{path_with_jupyter(slurm.work)}"
    return Terminal(live, slurm.work, **slurm.environment | {"PATH": path, "TERM": "xterm"})


def test_a_shell_outlives_its_connection_and_ends_with_exit_and_jupyter_gets_a_tunnel(live, slurm, terminal):
    job_id = lose_a_shell_and_come_back(live, terminal, folder=slurm.work)
    wait_for(lambda: live.get(f"jobs/{job_id}/")["exit_code"] == 3)

    tunnel = use_jupyter_and_shut_it_down(live, terminal, "--env", f"HOME={slurm.work}")
    assert re.fullmatch(r"ssh .* -L 127\.0\.0\.1:(\d+):127\.0\.0\.1:\1 daemon@login\.test", tunnel)


def test_a_shell_says_why_it_waits_and_is_warned_before_it_is_preempted(live, slurm, terminal):
    with Screen(terminal, "shell", "--gpus", 8, "--slice", "8s", "--grace", "8s") as screen:
        screen.expect("The slice ")
        live.submit("alice", gpus=8, slice="1h", command="sleep 300")
        with Screen(terminal, "shell", "--gpus", 8, "--spare") as waiting:
            waiting.expect("[It ")
            waiting.process.send_signal(2)
            waiting.expect("is cancelled")
        live.submit("bob", gpus=8, slice="1m", command="true")
        screen.expect("Save your work: this session ends in")
        screen.expect("was preempted")


def test_a_shell_without_gpus_is_free_and_sees_none(live, terminal):
    with Screen(terminal, "shell", "--gpus", 0) as screen:
        screen.expect("Leave to free the CPUs.")
        screen.type('echo "sees-$CUDA_VISIBLE_DEVICES-$OMP_NUM_THREADS"; exit 3\r')
        screen.expect("sees--1")
        assert screen.process.wait(60) == 3
    assert [run["charged_gpu_seconds"] for run in live.runs(newest_job(live))] == [0]
