"""Who a local job runs as, and what that user can reach."""

import os
import pwd
import shutil
import subprocess

import pytest

from scheduling.backends.protocol import BackendError, LaunchRefused, RunState
from tests.backends.harness import AWAIT_NOTICE


def test_a_shared_job_runs_as_the_portals_user(shared):
    assert shared.output_of("id -u", unix_account="daemon") == f"{os.geteuid()}\n"


def test_an_isolated_job_runs_as_its_owner_with_their_groups(isolated):
    expected = (
        subprocess.check_output(["id", "daemon"], text=True) + f"daemon {pwd.getpwnam('daemon').pw_dir}\n"
    )

    assert isolated.output_of("id; echo $USER $HOME") == expected


@pytest.mark.parametrize(
    ("account", "reason"),
    [
        ("", "no Unix account"),
        ("no-such-account", "no Unix account"),
        ("root", "root"),
        ("bin", "portal's data"),
    ],
)
def test_some_accounts_are_refused(isolated, account, reason):
    with pytest.raises(LaunchRefused, match=reason):
        isolated.start("true", unix_account=account)
    assert isolated.report() is None


def test_root_is_refused_under_any_name(isolated, monkeypatch):
    monkeypatch.setattr(
        pwd, "getpwnam", lambda name: pwd.struct_passwd((name, "x", 0, 0, "", "/", "/bin/sh"))
    )

    with pytest.raises(LaunchRefused, match="never run as root"):
        isolated.start("true", unix_account="toor")


@pytest.mark.parametrize("mode", ["shared", "isolated"])
def test_a_built_in_job_works_as_nobody_below_a_private_folder(as_root, request, mode, data_dir):
    cluster = request.getfixturevalue(mode)
    data_dir.parent.chmod(0o700)
    built_in = {"built_in": True, "unix_account": ""}
    save = 'id -un > here; cp here "$GPUPORTAL_CHECKPOINT_DIR/state"; touch "$GPUPORTAL_DONE_FILE"'
    cluster.start_until_ready(f"echo ready; {AWAIT_NOTICE}; {save}", **built_in)
    cluster.stop(signal="")

    assert cluster.wait_for_end().wrote_done_file
    assert cluster.output_of('cat "$GPUPORTAL_CHECKPOINT_DIR/state"', "run-2", **built_in) == "nobody\n"


def test_a_built_in_job_cannot_climb_out_of_its_folder(as_root, shared, data_dir):
    (data_dir / "secret_key").write_text("secret")

    assert shared.run("cat ../../../../secret_key", built_in=True).exit_code != 0
    assert "Permission denied" in shared.log()


def test_an_isolated_job_cannot_read_the_portals_data_or_anothers_files(isolated, data_dir):
    (data_dir / "secret_key").write_text("secret")
    other = 'echo secret > "$GPUPORTAL_CHECKPOINT_DIR/state"; echo "$GPUPORTAL_CHECKPOINT_DIR/state"'
    checkpoint = isolated.output_of(other, "other", job_key="other", unix_account="nobody").strip()
    [log] = data_dir.glob("local/runs/other/log-0/*")

    isolated.run(f"cat {data_dir}/secret_key {log} {checkpoint} /proc/$PPID/environ")

    assert isolated.log().count("Permission denied") == 4


def test_the_service_user_can_read_logs_whatever_the_umask(isolated, data_dir):
    umask = os.umask(0o077)
    try:
        isolated.run("echo output")
    finally:
        os.umask(umask)

    command = ["sh", "-c", f"cat {data_dir}/local/runs/run-1/log-0/*"]
    assert subprocess.check_output(command, user="bin", group="bin", extra_groups=[]) == b"output\n"


def test_a_job_cannot_put_a_link_where_root_writes(isolated):
    isolated.run('ln -s elsewhere "$GPUPORTAL_NOTICE_FILE"; rmdir "$GPUPORTAL_CHECKPOINT_DIR"')

    assert isolated.log().count("Permission denied") == 2


def test_the_working_directory_is_entered_as_the_jobs_user(isolated, data_dir):
    report = isolated.run("true", working_directory=str(data_dir))

    assert report.state == RunState.FAILED_TO_START
    assert report.error == "daemon cannot enter the working directory: Permission denied."


def test_a_jobs_folder_that_somebody_else_made_is_not_used(isolated):
    isolated.backend.jobs_dir.mkdir()
    shutil.chown(isolated.backend.jobs_dir, "daemon")

    with pytest.raises(BackendError, match="must belong"):
        isolated.start("true")
