"""Helps a job to carry on where it was preempted.

It needs only Python 3.9's standard library, so it can be copied beside your code:
`gpuportal job-module > gpuportal_job.py`. Outside the portal, no notice ever comes.

    state = load(job.latest() / "state.pt") if job.latest() else start()
    while not state.finished:
        step(state)
        if job.notice_has_come():
            with job.saving() as folder:
                save(state, folder / "state.pt")
            sys.exit()
    job.done()
"""

from __future__ import annotations

import math
import os
import shutil
import signal
import tempfile
import time
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http.client import HTTPException
from pathlib import Path

_SAVE_PREFIX = "gpuportal-save-"
_REPORT_TIMEOUT_S = 2
_caught: list[int] = []


def run_number() -> int:
    """1 in the job's first run, 2 in the next, and so on."""
    return int(os.environ.get("GPUPORTAL_RUN") or int(os.environ.get("SLURM_RESTART_COUNT", "0")) + 1)


def catch_signal(number: int = signal.SIGTERM) -> None:
    """Take this signal for the notice, instead of dying of it. Call it from the main thread."""
    signal.signal(number, lambda caught, _frame: _caught.append(caught))


def notice_has_come() -> bool:
    """Cheap enough to ask at every step. Ranks learn of it at different moments, so they must agree on it."""
    file = os.environ.get("GPUPORTAL_NOTICE_FILE")
    return bool(_caught or (file and Path(file).exists()))


def seconds_left() -> float:
    """Until the job is killed: infinite before the notice, and 0 if the notice does not say."""
    try:
        return max(0, int(Path(os.environ["GPUPORTAL_NOTICE_FILE"]).read_text()) - time.time())
    except (KeyError, OSError, ValueError):
        return 0 if notice_has_come() else math.inf


def checkpoint_dir() -> Path:
    """The same in all runs of the job. Where the portal gives none, it is under ./checkpoints."""
    elsewhere = Path("checkpoints", os.environ.get("SLURM_JOB_ID", ""))
    folder = Path(os.environ.get("GPUPORTAL_CHECKPOINT_DIR") or elsewhere).absolute()
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def latest() -> Path | None:
    """The folder of the last save that was completed."""
    link = checkpoint_dir() / "latest"
    return link.parent / link.readlink() if link.exists() else None


@contextmanager
def saving() -> Iterator[Path]:
    """An empty folder to save into. If the block ends well it becomes `latest()`, and older saves go.

    A kill at any moment leaves either the old save or the new one, whole. Use it in one process at a time.
    """
    parent = checkpoint_dir()
    folder = Path(tempfile.mkdtemp(prefix=_SAVE_PREFIX, dir=parent))
    try:
        yield folder
        for path in [*folder.rglob("*"), folder]:
            _flush(path)
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)
        raise
    # A rename replaces a link in one step, which it cannot do to a folder.
    link = parent / f"{folder.name}.link"
    link.symlink_to(folder.name)
    link.replace(parent / "latest")
    _flush(parent)
    for old in set(parent.glob(f"{_SAVE_PREFIX}*")) - {folder}:
        if old.is_symlink():
            old.unlink()
        else:
            shutil.rmtree(old, ignore_errors=True)
    report_saved()


def report_saved() -> None:
    """Tell the job's page. `saving` does so by itself. It never fails, even if the portal is down."""
    if url := os.environ.get("GPUPORTAL_SAVED_URL"):
        with suppress(OSError, HTTPException):
            urllib.request.urlopen(url, data=b"", timeout=_REPORT_TIMEOUT_S).close()


def done() -> None:
    """Say that the work is finished, so that an exit after a notice is not taken for a preemption."""
    if path := os.environ.get("GPUPORTAL_DONE_FILE"):
        Path(path).touch()


def _flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
