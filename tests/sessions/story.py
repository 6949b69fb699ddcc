"""Sessions from the real command, whatever the backend."""

import os
import shutil
from pathlib import Path

import httpx2
import psutil

from tests.cli.terminal import Screen
from tests.waiting import wait_for


def path_with_jupyter(folder):
    """A real Jupyter if GPUPORTAL_TEST_JUPYTER names the folder of its programs, or else the stand-in."""
    if not (programs := os.environ.get("GPUPORTAL_TEST_JUPYTER")):
        (programs := folder / "jupyter-bin").mkdir(0o755)
        shutil.copy(Path(__file__).with_name("jupyter_stand_in.py"), programs / "jupyter-lab")
        (programs / "jupyter-lab").chmod(0o755)
    return f"{programs}:/usr/bin:/bin"


def status_of(link, route="api/status", method="GET", *, with_token=True):
    address = link.replace("/?", f"/{route}?")
    address = address if with_token else address.partition("?")[0]
    return httpx2.request(method, address, trust_env=False, timeout=60).status_code


def all_arguments():
    """What `ps` shows to everyone."""
    return str([each.info["cmdline"] for each in psutil.process_iter(["cmdline"])])


def newest_job(live):
    return live.get("jobs/")["results"][0]["id"]


def lose_a_shell_and_come_back(live, terminal, *flags, folder, patience_s=60):
    """Returns the job's id, with the second shell left by `exit 3`."""
    with Screen(terminal, "shell", "--gpus", 2, "--env", "FLAVOUR=mint 'tea'", *flags) as screen:
        screen.expect("Leave to free the GPUs.", patience_s)
        job_id = newest_job(live)
        screen.type('echo "$FLAVOUR-$GPUPORTAL_RUN-$PWD-$(stty size)"\r')
        screen.expect(f"mint 'tea'-1-{folder}-30 100", patience_s)
        screen.type("sh -c 'echo waiting-$?; exec sleep 100'\r")
        screen.expect("waiting-0", patience_s)
        screen.type("\x03")
        screen.type('touch "$GPUPORTAL_CHECKPOINT_DIR/first"; echo still-$?\r')
        screen.expect("still-0", patience_s)
        [tool] = psutil.Process(screen.process.pid).children()
        tool.kill()
        screen.expect(f"gpuportal shell --attach {job_id}", patience_s)
    assert live.state(job_id) == "running"

    with Screen(terminal, "shell", "--attach", f"portal:{job_id}") as screen:
        screen.expect("Leave to free the GPUs.", patience_s)
        screen.type('echo "found-$(ls "$GPUPORTAL_CHECKPOINT_DIR")"\r')
        screen.expect("found-first", patience_s)
        screen.type("exit 3\r")
        wait_for(lambda: screen.expect("") or screen.process.poll() is not None, patience_s)
        assert screen.process.returncode == 3
    return job_id


def use_jupyter_and_shut_it_down(live, terminal, *flags):
    """Returns the tunnel's command. The tests' nodes are this machine, so the link needs no tunnel."""
    process = terminal.start("shell", "--jupyter", *flags)
    try:
        tunnel, link = process.stdout.readline().strip(), process.stdout.readline().strip()
        assert link.startswith("http://127.0.0.1:"), tunnel + link + process.communicate(timeout=60)[1]
        token, job_id = link.partition("token=")[2], newest_job(live)
        assert (status_of(link), status_of(link, with_token=False)) == (200, 403)
        assert token not in all_arguments() + terminal.run("logs", f"portal:{job_id}")

        status_of(link, "api/shutdown", "POST")
        assert process.wait(60) == 0
    finally:
        process.kill()
        process.communicate()
    assert live.state(job_id) == "finished"
    return tunnel
