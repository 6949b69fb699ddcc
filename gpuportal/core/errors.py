"""How a service says no. Pages and the API both turn these into an answer for the person who asked."""

from django.core.exceptions import PermissionDenied


class Refused(Exception):
    """The change cannot be made as asked. `field` names the argument at fault, if there is one."""

    def __init__(self, message: str, *, field: str | None = None) -> None:
        super().__init__(message)
        self.field = field


class Conflict(Refused):
    """The change made sense once, but the state of things has moved on."""


def require(allowed: bool, message: str) -> None:
    if not allowed:
        raise PermissionDenied(message)
