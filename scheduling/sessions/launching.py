"""Puts session.sh in place of a session's command. It is the same on every backend."""

import secrets
import zlib
from dataclasses import replace
from pathlib import Path
from shlex import quote

from gpuportal.core.encryption import decrypt, encrypt
from gpuportal.job_spec import Session
from scheduling.backends.kind import BackendKind
from scheduling.backends.protocol import Launch
from scheduling.models import Job

SCRIPT = Path(__file__).with_name("session.sh").read_text()
ENTER = Path(__file__).with_name("enter.sh").read_text()
TOKEN_GUARD = Path(__file__).with_name("jupyter_config.py").read_text()

# How long a session waits for its first shell, for one to come back, or for Jupyter to start.
EMPTY_S = 600
# After this long, Jupyter with no kernel or terminal ends, and a shell that may be lost counts as gone.
IDLE_S = 3600
# Above torchrun's. Jupyter tries others if its own is taken.
JUPYTER_PORTS = range(29000, 29400)

_COMMAND = (
    "gpuportal_script=$GPUPORTAL_SESSION gpuportal_program=$GPUPORTAL_PROGRAM; "
    'unset GPUPORTAL_SESSION GPUPORTAL_PROGRAM; eval "$gpuportal_script"'
)


def jupyter_token(job: Job) -> str:
    """Empty until it has first been started. Raises Unreadable if its key is gone."""
    return decrypt(job.encrypted_jupyter_token, empty="")


def jupyter_variables(job: Job) -> dict[str, str]:
    """The token travels as a job's secrets do, and so is masked in its log."""
    if job.session != Session.JUPYTER:
        return {}
    if not job.encrypted_jupyter_token:
        unset = Job.objects.filter(pk=job.pk, encrypted_jupyter_token="")
        unset.update(encrypted_jupyter_token=encrypt(secrets.token_hex(24)))
        job.refresh_from_db(fields=["encrypted_jupyter_token"])
    return {"JUPYTER_TOKEN": jupyter_token(job)}


def as_session(launch: Launch, job: Job, kind: BackendKind) -> Launch:
    if not job.is_session:
        return launch
    values = {
        "job": job.pk,
        "enter": ENTER if kind.shell_tool else "",
        "empty_s": EMPTY_S,
        "idle_minutes": IDLE_S // 60 if kind.shells_outlive_connections else 0,
        "jupyter_idle_s": IDLE_S,
        "token_guard": TOKEN_GUARD if job.session == Session.JUPYTER else "",
        "port": JUPYTER_PORTS[zlib.crc32(launch.run.key.encode()) % len(JUPYTER_PORTS)],
    }
    script = "".join(f"gpuportal_{name}={quote(str(value))}\n" for name, value in values.items()) + SCRIPT
    script += "run_jupyter" if job.session == Session.JUPYTER else "hold_for_shells"
    # Jupyter listens at the backend's MASTER_ADDR, which is where its tunnel leads.
    variables = {name: value for name, value in launch.environment.items() if name != "MASTER_ADDR"}
    variables |= {"GPUPORTAL_SESSION": script, "GPUPORTAL_PROGRAM": launch.command}
    return replace(launch, command=_COMMAND, environment=variables, is_session=True)
