"""Turns a launch into an order for a supervisor, and hands it over."""

import os
import secrets
import signal
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path

from scheduling.backends.environment import rank_environment
from scheduling.backends.one_program import shell_line
from scheduling.backends.protocol import BackendError, Launch, LaunchRefused

from .confinement import memory_limit_mb
from .job_folder import JobFolder
from .supervisor.order import JOB_FOLDER_DESCRIPTOR, MARKER_VARIABLE, Order, RankOrder, Scope, UnixUser
from .supervisor.run_folder import RunFolder
from .unknown_runs import supervisor_arguments

DEFAULT_PATH = "/usr/local/bin:/usr/bin:/bin"
HAND_OVER_TIMEOUT_S = 30


def write_order(
    launch: Launch,
    user: UnixUser,
    folder: JobFolder,
    log_limit_bytes: int,
    cuda_indices: Mapping[str, str],
    scope: Scope | None,
) -> Order:
    """Some programs, such as vLLM, take only indices for their GPUs. A GPU without one goes by its UUID."""
    _check_text(launch)
    # The data folder is closed to `nobody`, so a built-in job gets in through an open descriptor.
    by_descriptor = launch.built_in and user.uid != os.geteuid()
    as_seen_by_job = JobFolder(Path(f"/proc/self/fd/{JOB_FOLDER_DESCRIPTOR}")) if by_descriptor else folder
    marker = secrets.token_hex(16)

    defaults = {
        "PATH": DEFAULT_PATH,
        "HOME": user.home,
        "USER": user.name,
        "LOGNAME": user.name,
        "LANG": "C.UTF-8",
    }
    fixed = {
        "GPUPORTAL_NOTICE_FILE": str(as_seen_by_job.notice_file(launch.run.key)),
        "GPUPORTAL_DONE_FILE": str(as_seen_by_job.done_file(launch.run.key)),
        "GPUPORTAL_CHECKPOINT_DIR": str(as_seen_by_job.checkpoints),
        "CUDA_DEVICE_ORDER": "PCI_BUS_ID",
        MARKER_VARIABLE: marker,
    }
    ranks = [
        RankOrder(
            rank.node,
            list(rank.gpu_uuids),
            {
                **defaults,
                **rank_environment(launch, number, master_address="127.0.0.1"),
                **fixed,
                "CUDA_VISIBLE_DEVICES": ",".join(cuda_indices.get(uuid, uuid) for uuid in rank.gpu_uuids),
            },
            memory_limit_mb(launch, rank),
        )
        for number, rank in enumerate(launch.ranks)
    ]
    command, spares_shell = shell_line(launch.command)
    return Order(
        command=command,
        spares_shell=spares_shell,
        working_directory=_working_directory(launch, user) or str(as_seen_by_job.work),
        user=user,
        ranks=ranks,
        marker=marker,
        notice_file=str(folder.notice_file(launch.run.key)),
        done_file=str(folder.done_file(launch.run.key)),
        checkpoint_dir=str(folder.checkpoints),
        folder_to_hand_over=str(folder.path) if by_descriptor else "",
        log_limit_bytes=log_limit_bytes,
        notice_signal=signal_number(launch.notice_signal),
        scope=scope,
    )


def signal_number(name: str) -> int:
    return signal.Signals[name].value if name else 0


def hand_over(order: Order, run: RunFolder, *, cluster_key: str) -> None:
    """Start a supervisor, and wait until it has claimed the run or found that it came second."""
    # Some builds of Python cannot start without this one variable. The job does not get it.
    environment = {name: os.environ[name] for name in ["LD_LIBRARY_PATH"] if name in os.environ}
    gpu_uuids = [uuid for rank in order.ranks for uuid in rank.gpu_uuids]
    try:
        supervisor = subprocess.run(
            [sys.executable, "-S", "-X", "utf8", "-m", *supervisor_arguments(cluster_key, gpu_uuids, run)],
            cwd=Path(__file__).parent,
            env=environment,
            input=order.to_json(),
            capture_output=True,
            text=True,
            start_new_session=True,
            timeout=HAND_OVER_TIMEOUT_S,
        )
    except subprocess.TimeoutExpired as error:
        raise BackendError("The run's supervisor did not answer.") from error
    if run.beginning() is None:
        raise BackendError(f"The run's supervisor did not start: {supervisor.stderr.strip()}")


def _check_text(launch: Launch) -> None:
    for name, value in launch.environment.items():
        if not name or "=" in name or "\0" in name + value:
            raise LaunchRefused(f"{name!r} cannot be set as an environment variable.")
    if "\0" in launch.command + launch.working_directory:
        raise LaunchRefused("The command and the working directory cannot contain a NUL character.")


def _working_directory(launch: Launch, user: UnixUser) -> str:
    path = launch.working_directory
    if path == "~" or path.startswith("~/"):
        return user.home + path.removeprefix("~")
    if path and not path.startswith("/"):
        raise LaunchRefused(f"The working directory must start with / or ~/, and {path!r} does not.")
    return path
