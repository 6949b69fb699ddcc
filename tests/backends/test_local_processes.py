"""How the local backend treats a run's processes, and what it makes of crashes."""

import json
import os
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import psutil
import pytest

from scheduling.backends.local import LocalBackend
from scheduling.backends.local.supervisor.logs import GAP
from scheduling.backends.protocol import BackendError, LaunchRefused, Rank, RunState
from tests.backends.harness import AWAIT_NOTICE, STAY, Harness
from tests.portal_process import ROOT
from tests.waiting import is_running, wait_for

# Two daemons that print their pids: each has its own session and no parent, and one has no variables.
DAEMONS = f"(setsid {STAY} & echo $!); (env -i setsid {STAY} & echo $!)"

TRAINER = """
import os, signal, subprocess, sys, time
loader = subprocess.Popen(["sleep", "300"])
def save(*_):
    print("saving", flush=True)
    while not os.path.exists(sys.argv[1]):
        time.sleep(0.02)
    print("saved, loader", "dead" if loader.poll() else "alive")
    loader.kill()
    sys.exit(0)
signal.signal(signal.SIGTERM, save)
print("ready", flush=True)
time.sleep(300)
"""


def run_file(data_dir, name):
    return data_dir / "local/runs/run-1" / name


def supervisor_of(data_dir):
    return psutil.Process(json.loads(run_file(data_dir, "beginning.json").read_text())["supervisor"][0])


def test_constructing_and_reading_a_log_write_nothing(shared, data_dir):
    assert shared.log() == ""
    assert list(data_dir.iterdir()) == []


def test_virtual_gpus_are_labelled_and_name_no_real_one(shared):
    gpus = [gpu for node in shared.backend.observe([]).nodes for gpu in node.gpus]

    assert len({gpu.uuid for gpu in gpus}) == 4
    assert all(gpu.virtual and gpu.uuid.startswith("VIRTUAL-") for gpu in gpus)


def test_a_program_keeps_its_grace_and_its_workers_when_its_shell_dies_of_the_notice(shared, tmp_path):
    may_finish = tmp_path / "may-finish"
    trainer = shlex.join([sys.executable, "-c", TRAINER, str(may_finish)])
    shared.start_until_ready(f"echo $$; {trainer}; echo the shell went on")
    [shell] = shared.logged_pids()

    shared.stop()
    shared.wait_for_log("saving")
    wait_for(lambda: not psutil.pid_exists(shell))
    assert shared.report().state == RunState.RUNNING
    may_finish.touch()

    assert shared.wait_for_end().exit_code == 143
    assert shared.log().endswith("saved, loader alive\n")


def test_daemons_end_with_the_main_process(shared):
    shared.output_of(DAEMONS)

    assert [is_running(pid) for pid in shared.logged_pids()] == [False, False]


def test_the_kill_comes_with_nobody_watching_and_reaches_daemons(shared):
    shared.start_until_ready(f"trap '' TERM; {DAEMONS}; echo $$ ready; {STAY}")
    shared.stop(grace_s=0.2)

    wait_for(lambda: not any(map(is_running, shared.logged_pids())))
    assert shared.wait_for_end().exit_code == 137


def test_a_run_outlives_the_process_that_started_it(shared):
    portal = f"""
import datetime, os, signal
from pathlib import PosixPath
from scheduling.backends.local import LocalBackend
from scheduling.backends.local.confinement import Systemd
from scheduling.backends.protocol import Launch, Rank, RunRef
{shared.backend!r}.start({shared.launch(f"{AWAIT_NOTICE}; exit 5")!r})
os.killpg(os.getpid(), signal.SIGKILL)
"""
    assert subprocess.run([sys.executable, "-c", portal], cwd=ROOT, start_new_session=True).returncode == -9
    shared.stop(signal="")

    assert shared.wait_for_end().exit_code == 5


def test_a_stop_that_races_a_start_always_ends_the_run(shared):
    keys = [f"run-{number}" for number in range(6)]
    with ThreadPoolExecutor() as dispatchers:
        starts = [dispatchers.submit(shared.start, STAY, key) for key in keys]
        for key in keys:
            shared.stop(key, grace_s=0)
    assert [start.exception() for start in starts] == [None] * len(keys)

    states = {shared.wait_for_end(key).state for key in keys}
    assert states <= {RunState.EXITED, RunState.FAILED_TO_START}


def test_a_start_that_crashed_before_its_supervisor_can_be_repeated(shared, data_dir):
    run_file(data_dir, "").mkdir(parents=True)

    assert shared.report() is None
    assert shared.output_of("echo started") == "started\n"


def test_a_run_whose_supervisor_is_killed_is_lost_once_its_processes_are_gone(shared, data_dir):
    shared.start_until_ready(f"{DAEMONS}; echo $$ ready; {STAY}")
    heartbeat = run_file(data_dir, "heartbeat.json")
    # The daemon without variables can be known only from a heartbeat.
    wait_for(lambda: heartbeat.exists() and f"[{shared.logged_pids()[1]}," in heartbeat.read_text())
    supervisor_of(data_dir).kill()

    report = shared.wait_for_end()
    assert (report.state, report.exit_code, report.failed_node) == (RunState.LOST, None, "virtual-1")
    assert [is_running(pid) for pid in shared.logged_pids()] == [False] * 3
    assert shared.report() == report


def test_a_daemon_born_after_the_supervisor_died_is_found_too(shared, data_dir, tmp_path):
    shared.start_until_ready(
        f"echo ready; until [ -e {tmp_path}/go ]; do sleep 0.05; done; exec sh {tmp_path}/go"
    )
    supervisor_of(data_dir).kill()
    (tmp_path / "script").write_text(f"setsid {STAY} & echo $! > {tmp_path}/pid")
    (tmp_path / "script").rename(tmp_path / "go")
    daemon = int(wait_for(lambda: (tmp_path / "pid").exists() and (tmp_path / "pid").read_text()))

    assert shared.wait_for_end().state == RunState.LOST
    assert not is_running(daemon)


@pytest.mark.parametrize(("rebooted", "error"), [(True, "restarted"), (False, "killed")])
def test_a_process_that_got_an_old_pid_is_neither_believed_nor_killed(shared, data_dir, rebooted, error):
    shared.run("true")
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as bystander:
        claim = json.loads(run_file(data_dir, "beginning.json").read_text())
        claim["supervisor"] = [bystander.pid, 1]
        claim["boot_id"] = "an earlier one" if rebooted else claim["boot_id"]
        run_file(data_dir, "beginning.json").write_text(json.dumps(claim))
        run_file(data_dir, "heartbeat.json").write_text(
            json.dumps({"at": 1e9, "processes": [[bystander.pid, 1]]})
        )
        run_file(data_dir, "outcome.json").unlink()

        report = shared.report()
        assert (report.state, report.ended_at.timestamp()) == (RunState.LOST, 1e9)
        assert error in report.error
        assert bystander.poll() is None


def test_no_environment_leaks_between_portal_supervisor_job_and_disk(shared, data_dir, monkeypatch):
    monkeypatch.setenv("PORTAL_SECRET", "portal-secret")
    shared.start_until_ready(f"env | cut -d= -f1; echo ready; {STAY}", environment={"TOKEN": "job-secret"})

    names = {name for name in shared.log().split() if not name.startswith(("GPUPORTAL_", "PET_", "MASTER_"))}
    set_by_shell = {"PWD", "SHLVL", "_", "ready"}
    assert names - set_by_shell == {
        "PATH",
        "HOME",
        "USER",
        "LOGNAME",
        "LANG",
        "TOKEN",
        "CUDA_VISIBLE_DEVICES",
        "CUDA_DEVICE_ORDER",
    }
    assert set(supervisor_of(data_dir).environ()) <= {"LD_LIBRARY_PATH"}
    assert not any(b"job-secret" in path.read_bytes() for path in data_dir.rglob("[!.]*") if path.is_file())


def test_a_run_has_saved_only_if_its_checkpoint_folder_changed(shared):
    commands = ["true", "mkdir deep; echo 1 > deep/step", "cat deep/step", "echo 2 > deep/step"]
    reports = [
        shared.run(f'cd "$GPUPORTAL_CHECKPOINT_DIR"; {command}', f"run-{number}")
        for number, command in enumerate(commands)
    ]

    assert [report.saved for report in reports] == [False, True, False, True]


def test_a_save_is_seen_while_the_run_is_alive(shared):
    shared.start_until_ready(f'echo ready; {AWAIT_NOTICE}; touch "$GPUPORTAL_CHECKPOINT_DIR/step"; {STAY}')
    wait_for(lambda: shared.report().saved is False)

    shared.stop(signal="")

    wait_for(lambda: shared.report().saved)
    assert shared.report().state == RunState.RUNNING


def test_what_an_older_supervisor_did_not_record_is_unknown(shared, data_dir):
    shared.start_until_ready(f"echo ready; {STAY}")
    wait_for(lambda: shared.report().state == RunState.RUNNING)
    supervisor_of(data_dir).suspend()
    run_file(data_dir, "heartbeat.json").write_text('{"at": 1e9, "noticed": true, "processes": []}')
    assert (shared.report().noticed, shared.report().saved) == (True, None)

    ended = {"state": "exited", "ended_at": 1e9, "exit_code": 0, "noticed": True, "saved": False}
    run_file(data_dir, "outcome.json").write_text(json.dumps(ended))
    assert (shared.report().exit_code, shared.report().felt_signal) == (0, None)

    supervisor_of(data_dir).resume()
    shared.stop(grace_s=0)


def test_a_job_ignores_no_signal_that_python_does(shared):
    assert shared.output_of("yes | head -1") == "y\n"


def test_the_working_directory_may_be_given_from_home(shared):
    assert shared.output_of('[ . -ef "$HOME" ] && echo home', working_directory="~") == "home\n"


@pytest.mark.parametrize(
    "changes",
    [
        {"environment": {"A=B": ""}},
        {"environment": {"A": "\0"}},
        {"working_directory": "here"},
        {"ranks": []},
    ],
)
def test_a_launch_that_cannot_work_is_refused(shared, changes):
    with pytest.raises(LaunchRefused):
        shared.start("true", **changes)
    assert shared.report() is None


def test_a_key_cannot_name_another_folder(shared):
    with pytest.raises(ValueError, match="letters, digits and dashes"):
        shared.log("../../secret_key")


def test_a_folder_that_cannot_be_used_is_a_backend_error(data_dir):
    (data_dir / "file").touch()
    cluster = Harness(LocalBackend(state_dir=data_dir / "file", isolated=False, virtual_nodes=1))

    with pytest.raises(BackendError):
        cluster.start("true")


def test_past_the_limit_the_job_runs_on_and_its_latest_output_is_kept(shared):
    cluster = Harness(replace(shared.backend, log_limit_bytes=8000))
    everything = "".join(f"{number}\n" for number in range(1, 50001))
    cluster.output_of("seq 50000")

    chunk = cluster.backend.read_log(cluster.ref(), start=0)
    assert 7000 <= len(chunk.text) <= 8000
    assert (chunk.text, chunk.end) == (everything[chunk.start :], len(everything))


def test_a_job_runs_on_when_its_log_cannot_be_written(shared, data_dir):
    shared.start_until_ready(f"echo ready; {AWAIT_NOTICE}; seq 100000")
    # To the supervisor, this limit on the size of a file is much like a full disk.
    supervisor_of(data_dir).rlimit(psutil.RLIMIT_FSIZE, (4096, 4096))
    shared.stop(signal="")

    assert shared.wait_for_end().exit_code == 0
    assert len(shared.log()) == 4096


def test_on_a_full_disk_the_notice_still_comes_and_the_log_says_what_it_lost(shared, data_dir, tmp_path):
    has_printed, has_room = tmp_path / "has-printed", tmp_path / "has-room"
    until_room = f"touch {has_printed}; until [ -e {has_room} ]; do sleep 0.02; done"
    shared.start_until_ready(f"echo ready; {AWAIT_NOTICE}; seq 100000; {until_room}; echo kept")
    supervisor = supervisor_of(data_dir)
    soft, hard = supervisor.rlimit(psutil.RLIMIT_FSIZE)
    supervisor.rlimit(psutil.RLIMIT_FSIZE, (0, hard))
    shared.stop(signal="")
    wait_for(has_printed.exists)
    supervisor.rlimit(psutil.RLIMIT_FSIZE, (soft, hard))
    has_room.touch()

    assert shared.wait_for_end().exit_code == 0
    assert shared.log().startswith(f"ready\n{GAP.decode()}")
    assert shared.log().endswith("kept\n")


@pytest.mark.parametrize("plant", [os.symlink, os.link, lambda _, path: os.mkfifo(path)])
def test_a_log_that_was_replaced_reads_as_empty(shared, data_dir, plant):
    (data_dir / "secret_key").write_text("secret")
    shared.run("echo output")
    [segment] = run_file(data_dir, "log-0").iterdir()
    segment.unlink()
    plant(data_dir / "secret_key", segment)

    assert shared.log() == ""


def test_each_rank_sees_its_own_gpus_whatever_it_asks_for(shared):
    ranks = shared.ranks(nodes=2, gpus=2)
    shared.run("echo $CUDA_VISIBLE_DEVICES", ranks=ranks, environment={"CUDA_VISIBLE_DEVICES": "0"})

    assert [shared.log(rank=rank) for rank in (0, 1)] == [",".join(rank.gpu_uuids) + "\n" for rank in ranks]


def test_one_rank_that_cannot_start_fails_the_gang_and_names_its_node(shared):
    good, bad = shared.ranks(nodes=2)
    report = shared.run(STAY, ranks=[good, Rank(bad.node, ["GPU-gone"])])

    assert (report.state, report.failed_node) == (RunState.FAILED_TO_START, bad.node)
    assert "GPU-gone" in report.error
