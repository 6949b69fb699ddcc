"""Running Slurm's own commands, as the portal or as a job's owner."""

import json
import os
import pwd
import secrets
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from scheduling.backends.protocol import BackendError, LaunchRefused

# Slurm's commands give up by themselves after about 10 s, and the dispatcher's lease lasts 30.
TIMEOUT_S = 20
SYSTEM_PATH = "/usr/local/bin:/usr/bin:/bin"


class CommandFailed(BackendError):
    """The command ran, and said no."""


@dataclass(frozen=True)
class Commands:
    conf: str
    bin_dir: str = ""

    @property
    def environment(self) -> dict[str, str]:
        """Nothing of the portal's own: sbatch would pass it on to the job."""
        path = f"{self.bin_dir}:{SYSTEM_PATH}" if self.bin_dir else SYSTEM_PATH
        return {"SLURM_CONF": self.conf, "PATH": path, "LANG": "C.UTF-8"}

    def text(self, *arguments: str) -> str:
        # Times in Unix seconds, and an array's tasks in full.
        readable = {"SLURM_TIME_FORMAT": "%s", "SLURM_BITSTR_LEN": "0"}
        return _run(arguments[0], arguments, env=self.environment | readable).decode(errors="replace")

    def json(self, *arguments: str) -> dict[str, Any]:
        try:
            answer = json.loads(self.text(*arguments, "--json"), strict=False)
        except ValueError as error:
            raise BackendError(f"{arguments[0]} did not answer in JSON: {error}") from error
        # With the controller down, Slurm 22 exits 0 with an empty list, and only this tells.
        for problem in answer.get("errors", ()):
            raise BackendError(f"{arguments[0]}: {problem.get('error') or problem.get('description')}")
        return answer

    def rows(self, *arguments: str, fields: Sequence[str]) -> list[dict[str, str]]:
        """For sacct. Users' text can hold any fixed separator, and newlines too."""
        separator = secrets.token_hex(8)
        options = ["--parsable", "--noheader", f"--delimiter={separator}", f"--format={','.join(fields)}"]
        lines = self.text(*arguments, *options).split(f"{separator}\n")[:-1]
        return [dict(zip(fields, line.split(separator), strict=False)) for line in lines]

    def shell_as(
        self, owner: pwd.struct_passwd, script: str, *, name: str, timeout_s: int = TIMEOUT_S
    ) -> bytes:
        """The script goes in by stdin, so that a job's secrets never show in `ps` or in sudo's log."""
        identity = {"HOME": owner.pw_dir, "USER": owner.pw_name, "LOGNAME": owner.pw_name}
        variables = [f"{key}={value}" for key, value in (self.environment | identity).items()]
        command = ["env", "-i", *variables, "sh", "-s"]
        options: dict[str, Any] = {
            "env": {"PATH": SYSTEM_PATH},
            "input": script.encode(),
            "timeout_s": timeout_s,
        }
        if os.geteuid() == 0:
            groups = os.getgrouplist(owner.pw_name, owner.pw_gid)
            return _run(name, command, user=owner.pw_uid, group=owner.pw_gid, extra_groups=groups, **options)
        sudo = ["sudo", "--non-interactive", f"--user={owner.pw_name}", "--"]
        try:
            return _run(name, [*sudo, *command], **options)
        except CommandFailed as failure:
            # That is how sudo says that no rule allows it.
            if "sudo: a password is required" in str(failure):
                advice = "Ask an administrator to add the account to its sudo rule."
                raise CommandFailed(f"The portal may not act as {owner.pw_name}. {advice}") from failure
            raise


def owner_named(unix_account: str) -> pwd.struct_passwd:
    if not unix_account:
        raise LaunchRefused("You have no Unix account to run jobs as. Ask an administrator to set yours.")
    try:
        owner = pwd.getpwnam(unix_account)
    except (KeyError, ValueError):
        raise LaunchRefused(f"The portal's machine has no Unix account named {unix_account!r}.") from None
    if owner.pw_uid in (0, os.geteuid()):
        raise LaunchRefused(f"The Unix account {unix_account!r} is privileged, so no job may run as it.")
    return owner


def _run(name: str, command: Sequence[str], *, timeout_s: int = TIMEOUT_S, **options: Any) -> bytes:
    options.setdefault("input", b"")
    try:
        done = subprocess.run(command, capture_output=True, timeout=timeout_s, cwd="/", **options)
    except FileNotFoundError as error:
        raise BackendError(f"The program {command[0]} is not installed on the portal's machine.") from error
    except subprocess.TimeoutExpired as error:
        raise BackendError(f"{name} did not answer within {timeout_s} s.") from error
    except OSError as error:
        raise BackendError(f"{name} could not be run: {error}") from error
    if done.returncode:
        said = " ".join((done.stderr or done.stdout).decode(errors="replace").split())[-500:]
        raise CommandFailed(said if said.startswith(name) else f"{name}: {said}")
    return done.stdout
