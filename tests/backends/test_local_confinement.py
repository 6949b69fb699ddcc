"""Isolated runs on a machine with systemd, and any run when its machine shuts down.

tests/vm/server has the same under a real systemd and kernel.
"""

import os
import shutil
import signal
from dataclasses import replace

import pytest

from scheduling.backends.local import nodes
from scheduling.backends.local.supervisor.run_folder import RunFolder
from scheduling.backends.protocol import LaunchRefused, RunState, Severity
from scheduling.cpu_jobs.amounts import USUAL_KEPT_PERCENT, Amount, part_per_gpu
from tests.backends.harness import AWAIT_NOTICE, STAY, Harness
from tests.backends.systemd_stand_in import AT_OWN_LIMIT, FOR_THE_MACHINE, stand_in

GIB = 1024
WORK = f"echo ready; {STAY} & wait"
SAVE = 'echo 7 >"$GPUPORTAL_CHECKPOINT_DIR/step"'


@pytest.fixture
def server(isolated, driver, tmp_path, monkeypatch):
    """512 GiB, and three GPUs whose minor numbers are 10, 11 and 12."""
    monkeypatch.setattr(nodes, "_memory_mb", lambda: 512 * GIB)
    backend = replace(isolated.backend, virtual_nodes=0, systemd=stand_in(tmp_path, [10, 11, 12]))
    return Harness(backend, unix_account="daemon")


def on(server, *serials, **changes):
    return [replace(server.ranks()[0], gpu_uuids=[f"GPU-{serial}" for serial in serials], **changes)]


def first_rank(tmp_path):
    return tmp_path / "sys/fs/cgroup/gpuportal.slice/gpuportal-run-run-1.scope/rank-0"


def signal_supervisor(harness, number):
    os.kill(RunFolder(harness.backend.state_dir / "runs/run-1").beginning().supervisor.pid, number)


def test_a_job_is_allowed_its_gpus_by_their_minors_and_counts_them_from_0(server, tmp_path):
    assert server.output_of("echo $CUDA_VISIBLE_DEVICES", ranks=on(server, 11, 12, cpus=6)) == "0,1\n"

    calls = (tmp_path / "calls").read_text()
    assert [minor for minor in (10, 11, 12) if f"/dev/nvidia{minor} rwm" in calls] == [11, 12]
    assert ("char-194 " in calls, "char-195 " in calls, "CPUWeight t 60 " in calls) == (True, False, True)


def test_a_job_without_gpus_is_allowed_none(server, tmp_path):
    assert server.output_of('echo "[$CUDA_VISIBLE_DEVICES]"', ranks=on(server, cpus=2)) == "[]\n"

    calls = (tmp_path / "calls").read_text()
    assert ("/dev/nvidia1" in calls, "char-195 " in calls, "CPUWeight t 20 " in calls) == (False, False, True)


def test_another_gpus_split_by_mig_does_not_cost_a_job_its_indices(server, driver):
    driver.gpus[0].is_mig = 1

    assert server.output_of("echo $CUDA_VISIBLE_DEVICES", ranks=on(server, 12)) == "0\n"


@pytest.mark.parametrize(
    ("asked", "given_mb", "limit_mb"), [(True, 256, 256), (False, 256, GIB), (False, 9 * GIB, 9 * GIB)]
)
def test_a_rank_is_held_to_its_memory(server, tmp_path, asked, given_mb, limit_mb):
    server.run("true", ranks=on(server, 10, memory_mb=given_mb), asked_for_memory=asked)

    assert int((first_rank(tmp_path) / "memory.max").read_text()) == limit_mb * 2**20


def test_the_system_and_outside_work_keep_their_memory(server, driver):
    [whole] = server.backend.observe([]).nodes
    driver.gpus[0].pid = os.getpid()
    [rest] = server.backend.observe([]).nodes

    assert whole.memory_mb == 512 * GIB - 2 * GIB - 10485
    # The manual's example.
    one_of_8 = part_per_gpu(Amount(64, whole.memory_mb), 8, kept_percent=USUAL_KEPT_PERCENT)
    assert round(one_of_8.memory_mb / GIB, 1) == 59.3
    assert rest.memory_mb // 2 == rest.outside_memory_mb == whole.memory_mb // 3


@pytest.mark.parametrize(
    ("events", "state", "exit_code", "error"),
    [
        (AT_OWN_LIMIT, RunState.EXITED, 137, "out of memory (RAM, not the GPU's) at its limit of 2 GiB"),
        (FOR_THE_MACHINE, RunState.LOST, None, "The machine ran out of memory"),
    ],
    ids=["its own", "the machine's"],
)
def test_a_kill_for_memory_says_whose_limit_it_was(server, tmp_path, events, state, exit_code, error):
    server.start_until_ready(f"echo ready; {AWAIT_NOTICE}", ranks=on(server, 10, memory_mb=2 * GIB))
    (first_rank(tmp_path) / "memory.events").write_text(events)
    server.stop(signal="")

    report = server.wait_for_end()
    assert (report.state, report.exit_code) == (state, exit_code)
    assert error in report.error


@pytest.mark.parametrize(("file", "error"), [("refusal", "Access denied"), ("no-filter", "has not closed")])
def test_a_job_that_systemd_fails_to_confine_never_runs(server, tmp_path, file, error):
    (tmp_path / file).write_text("Access denied")

    report = server.run("echo ran")

    assert (report.state, server.log()) == (RunState.FAILED_TO_START, "")
    assert error in report.error


def test_a_gpu_without_a_device_file_is_refused(server, tmp_path):
    (tmp_path / "dev/nvidia10").unlink()

    with pytest.raises(LaunchRefused, match="no device file"):
        server.start("true")


def test_without_systemd_jobs_run_and_the_check_says_what_they_lack(server, tmp_path):
    assert server.backend.check(governed=True)[-1].severity == Severity.OK
    shutil.rmtree(tmp_path / "run/systemd")

    finding = server.backend.check(governed=True)[-1]
    assert finding.severity == Severity.WARNING
    assert finding.text.endswith("or use another's GPU: this machine does not run systemd.")
    assert server.output_of("echo $CUDA_VISIBLE_DEVICES", ranks=on(server, 11, 12)) == "1,2\n"


@pytest.mark.parametrize(
    ("on_notice", "expected"),
    [
        (f"{SAVE}; exit 0", (RunState.LOST, None, True)),
        ("exit 1", (RunState.LOST, None, False)),
        ('touch "$GPUPORTAL_DONE_FILE"; exit 0', (RunState.EXITED, 0, False)),
    ],
    ids=["saves", "fails", "finishes"],
)
def test_a_stop_of_its_scope_gives_a_job_its_notice_and_loses_it_unless_it_is_done(
    shared, on_notice, expected
):
    shared.start_until_ready(f"trap '{on_notice}' USR1; {WORK}", notice_signal="SIGUSR1")

    signal_supervisor(shared, signal.SIGURG)

    report = shared.wait_for_end()
    assert (report.state, report.exit_code, report.saved, report.noticed) == (*expected, False)


def test_a_job_that_has_had_a_shutdowns_sigterm_gets_no_second_one(shared):
    shared.start_until_ready(f"trap 'echo again' TERM; echo ready; {AWAIT_NOTICE}; sleep 0.2; :")

    signal_supervisor(shared, signal.SIGTERM)

    assert (shared.wait_for_end().state, shared.log()) == (RunState.LOST, "ready\n")
