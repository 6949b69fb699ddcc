"""The jobs and sweeps that another one waits for."""

import msgspec

from .connection import Connection
from .errors import Stuck

_ENDED_BADLY = {"failed": "has failed", "cancelled": "was cancelled", "preempted": "was preempted for good"}


class Parent(msgspec.Struct):
    # One of these two is None. A job is given by its latest try.
    job: int | None
    sweep: int | None
    name: str
    # Its state or, while it waits for a parent of its own, blocked or stuck.
    status: str
    # Whether its child no longer waits for it.
    met: bool


def route_of(job: int | None, sweep: int | None) -> str:
    return f"sweeps/{sweep}/" if sweep else f"jobs/{job}/"


def raise_if_stuck(portal: Connection, subject: str, routes: list[str]) -> None:
    """A job is called stuck for a moment after its parent was submitted again, so go by the parent itself."""
    seen, unread = set(routes), list(routes)
    while unread:
        for parent in msgspec.convert(portal.get_once(f"{unread.pop(0)}parents/"), list[Parent]):
            if parent.met:
                continue
            if parent.status in _ENDED_BADLY:
                raise Stuck(_describe(subject, parent), parent=parent)
            if parent.status == "stuck" and (route := route_of(parent.job, parent.sweep)) not in seen:
                seen.add(route)
                unread.append(route)


def _describe(subject: str, parent: Parent) -> str:
    who = f"a job of sweep {parent.sweep}" if parent.sweep else f"job {parent.job}"
    name = f" ({parent.name})" if parent.name else ""
    return (
        f"{subject} is stuck: {who}{name} {_ENDED_BADLY[parent.status]}. "
        "It stays queued, and goes on if that is submitted again and finishes."
    )
