"""A dead man's switch inside an engine: unless the portal keeps renewing it, the engine schedules alone."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import StrEnum
from typing import Protocol, runtime_checkable


class SwitchState(StrEnum):
    ARMED = "armed"
    UNARMED = "unarmed"  # it should be armed, and is not
    CLOSED = "closed"  # an administrator has chosen to fail closed


@dataclass(frozen=True)
class SwitchReport:
    state: SwitchState
    # What would happen if the portal went silent now. If it is unarmed, also what to do.
    text: str


class Switch(Protocol):
    """Every call can be repeated safely."""

    @property
    def renew_every(self) -> timedelta: ...

    def fired_at(self) -> datetime | None:
        """When it gave the scheduling to the engine, if that is done and still stands."""

    def take_back(self) -> None:
        """Undo that. A hand-back that a person made is left alone."""

    def renew(self) -> SwitchReport:
        """Start the time-out afresh or, to fail closed, disarm it."""

    def disarm(self) -> None: ...


@runtime_checkable
class HasSwitch(Protocol):
    """A backend whose engine holds people's jobs for the portal."""

    def fail_open_switch(self) -> Switch:
        """Asks nothing of the cluster."""
