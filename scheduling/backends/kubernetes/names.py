"""What the portal calls its objects, and the marks that it puts on them."""

import re
from pathlib import PurePosixPath

PREFIX = "gpuportal/"

# Labels.
INSTALL = f"{PREFIX}install"
RUN = f"{PREFIX}run"

# Annotations of a Pod.
GPUS = f"{PREFIX}gpus"
GO = f"{PREFIX}go"  # empty until the command may begin, and then that time. The Pod sees it as a file
ORDER = f"{PREFIX}order"  # rank.sh sees it as a file
HALTED = f"{PREFIX}halted"  # the order came because another rank failed, and is no notice
KILLED = f"{PREFIX}killed"  # it was the portal that deleted the Pod
LINGERED = f"{PREFIX}lingered"  # the portal deleted it too, but its job had ended by then
UNSTARTED = f"{PREFIX}unstarted"  # what it was still waiting for then, which its status forgets
SILENT = f"{PREFIX}silent"  # when its node was last heard from, and that boot's id

# Keeps an ended Pod, and with it the exit code, until the portal has stored the run's end.
FINALIZER = f"{PREFIX}keep-result"
# Keeps a Pod from the scheduler until the whole gang exists.
GATE = f"{PREFIX}gang"

CONTAINER = "job"
ORDER_FILE = PurePosixPath("/gpuportal/order/order")
GO_FILE = ORDER_FILE.with_name("go")
RUN_FOLDER = PurePosixPath("/gpuportal/run")
RESULT_FILE = PurePosixPath("/dev/termination-log")


def checked(key: str) -> str:
    if not re.fullmatch(r"[a-z0-9][a-z0-9-]*", key):
        raise ValueError(f"A key is made of lower-case letters, digits and dashes, unlike {key!r}.")
    return key


def gang_name(run_key: str) -> str:
    """Of the run's Service and Secret. A Service's name must begin with a letter."""
    return f"gp-{checked(run_key)}"


def pod_name(run_key: str, rank: int) -> str:
    return f"{gang_name(run_key)}-{rank}"


def labels_of(install_id: str, run_key: str) -> dict[str, str]:
    return {INSTALL: install_id, RUN: run_key}


def job_folder(jobs_dir: str, job_key: str) -> PurePosixPath:
    return PurePosixPath(jobs_dir, checked(job_key)) if jobs_dir else RUN_FOLDER / "job"
