"""session.sh and enter.sh, as real processes."""

import errno
import os
import socket
import subprocess
import time
from contextlib import ExitStack
from dataclasses import replace
from datetime import UTC, datetime
from select import select
from signal import SIGTERM

import pytest

from scheduling.backends import kubernetes
from scheduling.backends.protocol import Launch, RunRef
from scheduling.models import Job
from scheduling.sessions import launching
from tests.sessions.story import path_with_jupyter, status_of
from tests.waiting import wait_for

TOKEN = "0123456789abcdef"


@pytest.fixture
def start(tmp_path):
    """Its loops turn faster than a real one's."""

    def start(session, command="", **variables):
        launch = Launch(RunRef("a-1", "a", "", 1, datetime.now(UTC)), 1, command, "", {}, [])
        launch = launching.as_session(launch, Job(pk=1, session=session), kubernetes.KIND)
        launch = replace(
            launch,
            environment={k: v.replace("sleep 1\n", "sleep 0.05\n") for k, v in launch.environment.items()},
        )
        usual = {
            "PATH": "/usr/bin:/bin",
            "HOME": str(tmp_path),
            "MASTER_ADDR": "127.0.0.1",
            "JUPYTER_TOKEN": TOKEN,
        }
        files = {f"GPUPORTAL_{name.upper()}_FILE": str(tmp_path / name) for name in ("notice", "done")}
        process = subprocess.Popen(
            ["sh", "-c", launch.command],
            env=usual | files | launch.environment | variables,
            stdout=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )
        stack.enter_context(process)
        stack.callback(lambda: process.poll() is None and os.killpg(process.pid, SIGTERM))
        return process

    with ExitStack() as stack:
        yield start


def last_words(process):
    return next(line for line in process.stdout if line.startswith("GPU Portal: "))


def test_a_shell_that_nobody_enters_gives_its_gpus_back(start, monkeypatch, tmp_path):
    monkeypatch.setattr(launching, "EMPTY_S", 0)
    process = start("shell")

    assert "Nobody was in the session" in process.stdout.read()
    assert (process.wait(), (tmp_path / "done").exists()) == (0, True)


def test_it_ends_with_the_last_of_its_shells_and_passes_on_that_ones_code(start, tmp_path):
    process = start("shell", 'touch "$HOME/in-$$"; read -r code; exit "$code"')
    last_words(process)
    shells = []
    for _ in range(2):
        keyboard, device = os.openpty()
        shells.append((subprocess.Popen(["sh", tmp_path / "enter"], stdin=device, env={}), keyboard))
        os.close(device)
    wait_for(lambda: len(list(tmp_path.glob("in-*"))) == 2)

    for code, (shell, keyboard) in enumerate(shells, start=4):
        assert process.poll() is None
        os.write(keyboard, f"{code}\n".encode())
        assert shell.wait(30) == code
        os.close(keyboard)
    assert process.wait(30) == 5


def test_a_prompt_that_nobody_has_touched_for_an_hour_counts_as_gone(start, tmp_path):
    process = start("shell", SHELL="/bin/sh")
    last_words(process)
    keyboard, device = os.openpty()
    shell = subprocess.Popen(["sh", tmp_path / "enter"], stdin=device, stdout=device, stderr=device)

    def is_over():
        os.utime(device, (0, 0))
        return process.poll()

    try:
        os.read(keyboard, 1000)  # it is in
        (tmp_path / "draft").write_text(f"{int(time.time()) + 200}\n")
        (tmp_path / "draft").rename(tmp_path / "notice")
        wait_for(lambda: select([keyboard], [], [], 0)[0] and b"Save your work" in os.read(keyboard, 1000))
        assert process.poll() is None
        assert wait_for(is_over) == 143
    finally:
        os.close(keyboard)
        os.close(device)
        shell.wait(30)


def test_jupyter_moves_off_a_port_that_is_taken_and_keeps_its_token(start, tmp_path, monkeypatch):
    (tmp_path / ".jupyter").mkdir()
    for app in ("server", "lab"):
        settings = "c.ServerApp.token = c.IdentityProvider.token = ''\nc.ServerApp.port = 1\n"
        (tmp_path / f".jupyter/jupyter_{app}_config.py").write_text(settings)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        monkeypatch.setattr(launching, "JUPYTER_PORTS", [taken.getsockname()[1]])
        process = start("jupyter", PATH=path_with_jupyter(tmp_path))
        port = int(last_words(process).rstrip(".\n").split()[-1])
        assert port != taken.getsockname()[1]

    link = f"http://127.0.0.1:{port}/?token={TOKEN}"
    assert (status_of(link), status_of(link, with_token=False)) == (200, 403)
    (tmp_path / "notice").write_text("0\n")
    assert process.wait(30) == 143


@pytest.mark.parametrize("flags", ["", "--config=/dev/null"])
def test_a_jupyter_without_the_token_never_listens(start, tmp_path, monkeypatch, flags):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    monkeypatch.setattr(launching, "JUPYTER_PORTS", [port])
    command = f"exec jupyter-lab --IdentityProvider.token= --port={port} --allow-root {flags} 2>&1"
    process = start("jupyter", command, PATH=path_with_jupyter(tmp_path), JUPYTER_NO_CONFIG="1")

    def has_ended_unreached():
        with socket.socket() as caller:
            assert caller.connect_ex(("127.0.0.1", port)) == errno.ECONNREFUSED
        return process.poll() is not None

    wait_for(has_ended_unreached, 120, every_s=0.005)
    assert (process.returncode, "replace the session's token" in last_words(process)) == (1, True)


def test_one_that_reads_no_settings_either_is_stopped(start, tmp_path):
    command = "JUPYTER_NO_CONFIG=1 exec jupyter-lab --IdentityProvider.token= --allow-root --no-browser"
    process = start("jupyter", command, PATH=path_with_jupyter(tmp_path))

    assert "replace the session's token" in last_words(process)
    assert process.wait(30) == 1


def test_a_missing_jupyter_is_named(start, tmp_path):
    (tmp_path / "mktemp").symlink_to("/bin/mktemp")
    (tmp_path / "rm").symlink_to("/bin/rm")
    (tmp_path / "sh").symlink_to("/bin/sh")
    process = start("jupyter", PATH=str(tmp_path))

    assert "Jupyter is not installed here" in last_words(process)
    assert process.wait(30) == 127
