"""Telling a session's owner how to get in. What these return lets anyone act as that owner."""

import re
import socket
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Any, cast
from urllib.parse import urlsplit

from django.conf import settings

from gpuportal.core.encryption import Unreadable
from gpuportal.core.errors import Conflict, require
from gpuportal.core.models import User
from scheduling.backends.entrances import Entrance, SessionHost
from scheduling.backends.protocol import BackendError, LaunchRefused
from scheduling.connections import backend_of
from scheduling.models import Job, Run
from scheduling.permissions import may_enter
from scheduling.sessions.launching import jupyter_token

# As session.sh says it. The log comes through the engine, so a node need not reach the portal.
_READY = re.compile(r"GPU Portal: The session is ready(?:, on port ([0-9]{1,5}))?\.")


class Stage(StrEnum):
    WAITING = "waiting"
    STARTING = "starting"
    READY = "ready"
    ENDED = "ended"


@dataclass(frozen=True)
class WayIn:
    stage: Stage
    entrance: Entrance = Entrance()  # noqa: RUF009 (it is frozen)
    # Jupyter's, at the near end of the tunnel.
    link: str = ""


def way_in(*, actor: User, job: Job) -> WayIn:
    if (run := _live_run(actor, job)) is None:
        return WayIn(Stage.WAITING if job.is_open else Stage.ENDED)
    try:
        if not run.launched or (port := _port_once_ready(run)) is None:
            return WayIn(Stage.STARTING)
        job.refresh_from_db(fields=["encrypted_jupyter_token"])  # it may have started since it was read
        node, token = run.nodes().get(), jupyter_token(job)
        entrance = _host_of(run).entrance(
            run.ref, node=node.name, address=node.address or node.name, port=port, portal_host=_portal_host()
        )
    except (BackendError, LaunchRefused) as error:
        raise Conflict(f"The session cannot be reached now: {error}") from error
    except Unreadable:
        raise Conflict("The portal has lost the key to this session's token. Start another.") from None
    if not port:
        return WayIn(Stage.READY, replace(entrance, tunnel_command=""))
    return WayIn(Stage.READY, entrance, f"http://127.0.0.1:{port}/?token={token}")


def issue_kubeconfig(*, actor: User, job: Job) -> dict[str, Any]:
    if not way_in(actor=actor, job=job).entrance.needs_kubeconfig or not (run := _live_run(actor, job)):
        raise Conflict(f"{job} is not a session that is open on Kubernetes.")
    try:
        return _host_of(run).issue_kubeconfig(run.ref)
    except BackendError as error:
        raise Conflict(f"The session's credentials cannot be made now: {error}") from error


def _live_run(actor: User, job: Job) -> Run | None:
    require(may_enter(actor, job), "Only its owner can get into a session.")
    if not job.is_session:
        raise Conflict(f"{job} is not a session.")
    return job.runs.live().select_related("cluster").first()


def _port_once_ready(run: Run) -> int | None:
    """It is stored, since a long log loses its beginning."""
    if run.session_port is None:
        backend = backend_of(run.cluster)
        first = backend.read_log(run.ref, start=0)
        if ready := _READY.search(first.text) or _READY.search(backend.read_log(run.ref).text):
            run.session_port = int(ready[1] or 0)
            run.save(update_fields=["session_port"])
    return run.session_port


def _host_of(run: Run) -> SessionHost:
    return cast(SessionHost, backend_of(run.cluster))


def _portal_host() -> str:
    host = urlsplit(settings.PORTAL_URL).hostname
    return host if host and host not in ("localhost", "127.0.0.1", "::1") else socket.gethostname()
