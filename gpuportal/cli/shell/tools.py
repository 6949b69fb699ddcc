"""Running the commands that lead into a session: srun, or kubectl with the session's credentials."""

import json
import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path
from typing import Any

from gpuportal.cli.errors import Failure
from gpuportal.client import Job, WayIn
from gpuportal.client.connection import Json
from gpuportal.client.logins import login_file, write_privately

# These tools can also run programs and read files on this machine, and the portal must not make them.
_EXPECTED = re.compile(
    r"""srun\ --jobid=\d+(\ --(overlap|whole|pty|ntasks=1|chdir=/|export=TERM))*\ /bin/sh\ .+
    | kubectl\ exec\ -it\ --namespace=[\w-]+\ \w[\w-]*\ --container=\w+\ --\ .+
    | kubectl\ port-forward\ --address=127\.0\.0\.1\ --namespace=[\w-]+\ \w[\w-]*\ \d+""",
    re.VERBOSE,
)
_CLUSTER_KEYS = ("server", "certificate-authority-data", "insecure-skip-tls-verify")


class Tools:
    def __init__(self, job: Job, way: WayIn) -> None:
        self._kubeconfig: Path | None = None
        if way.needs_kubeconfig:
            self._kubeconfig = login_file().with_name(f"job-{job.id}.kubeconfig")
            write_privately(self._kubeconfig, json.dumps(_only_the_token(job.kubeconfig())))

    def can_run(self, command: str) -> bool:
        return bool(_EXPECTED.fullmatch(command) and shutil.which(command.split()[0]))

    def to_type(self, command: str) -> str:
        return f"KUBECONFIG={shlex.quote(str(self._kubeconfig))} {command}" if self._kubeconfig else command

    def start(self, command: str, **options: Any) -> "subprocess.Popen[bytes]":
        assert self.can_run(command)
        # Inside another Slurm job, srun would take that job's shape for this one's.
        variables = {
            name: value for name, value in os.environ.items() if not re.match(r"SLURM_(?!CONF)", name)
        }
        if self._kubeconfig:
            variables["KUBECONFIG"] = str(self._kubeconfig)
        return subprocess.Popen(shlex.split(command), env=variables, **options)

    def forget_credentials(self) -> None:
        if self._kubeconfig:
            self._kubeconfig.unlink(missing_ok=True)


def _only_the_token(kubeconfig: Json) -> Json:
    """A kubeconfig can name programs to run, too."""
    try:
        cluster, token = kubeconfig["clusters"][0]["cluster"], kubeconfig["users"][0]["user"]["token"]
    except (KeyError, IndexError, TypeError):
        raise Failure("The portal's kubeconfig has no cluster or no token.") from None
    return {
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": "job",
        "contexts": [{"name": "job", "context": {"cluster": "job", "user": "job"}}],
        "clusters": [
            {"name": "job", "cluster": {key: cluster[key] for key in _CLUSTER_KEYS if key in cluster}}
        ],
        "users": [{"name": "job", "user": {"token": token}}],
    }
