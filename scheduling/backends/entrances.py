"""How an owner gets into a session, for a backend whose kind `has_sessions`."""

from dataclasses import dataclass
from shlex import join
from typing import Any, Protocol

from .protocol import RunRef


@dataclass(frozen=True)
class Entrance:
    """Commands for the owner to type. None holds a secret."""

    # Opens a shell that runs the file `enter` in rank 0's folder. Empty if the backend has no tool for that.
    shell_command: str = ""
    # The same, for a machine that lacks the tool.
    remote_shell_command: str = ""
    # Leads from a port of the owner's machine to the same port of the run.
    tunnel_command: str = ""
    # The commands take their credentials from `issue_kubeconfig`.
    needs_kubeconfig: bool = False


class SessionHost(Protocol):
    def entrance(self, run: RunRef, *, node: str, address: str, port: int, portal_host: str) -> Entrance:
        """`address` is the node's. Asks nothing of the cluster."""

    def issue_kubeconfig(self, run: RunRef) -> dict[str, Any]:
        """New credentials that open this run and nothing else. Only if its entrance needs them."""


def ssh_login(run: RunRef, host: str) -> str:
    return f"{run.unix_account}@{host}" if run.unix_account else host


def ssh_tunnel(login: str, address: str, port: int) -> str:
    target = f"[{address}]" if ":" in address else address
    # Without that option ssh carries on when the port is taken, and the link would lead to whoever has it.
    return join(
        ["ssh", "-N", "-o", "ExitOnForwardFailure=yes", "-L", f"127.0.0.1:{port}:{target}:{port}", login]
    )
