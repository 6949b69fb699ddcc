"""What the client raises."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .jobs import Job
    from .parents import Parent


class PortalError(Exception):
    """The message names the cause and, where there is one, the next step."""

    code = "refused"

    def __init__(self, message: str, *, answer: dict[str, Any] | None = None) -> None:
        super().__init__(message)
        # In the API's shape, and its own if it gave one.
        self.answer = answer or {"error": {"code": self.code, "message": message, "fields": {}}}

    @property
    def fields(self) -> dict[str, list[str]]:
        """What is wrong with each option at fault."""
        return self.answer["error"].get("fields", {})


class Invalid(PortalError):
    """It cannot be done as asked, and nothing was done."""

    code = "invalid"


class MustChoose(Invalid):
    """An option was left out, and it has no default."""

    def __init__(self, message: str, *, option: str = "") -> None:
        super().__init__(message)
        self.option = option


class NotSignedIn(PortalError):
    code = "not_authenticated"


class Forbidden(PortalError):
    code = "forbidden"


class NotFound(PortalError):
    code = "not_found"


class Conflict(PortalError):
    """The state of things has moved on, as when a job has already ended."""

    code = "conflict"


class ServerFault(PortalError):
    """The portal failed, as it does while its database is away. Its own log has the cause."""

    code = "failed"


class Unreachable(PortalError):
    """No answer came. Running jobs carry on."""

    code = "unreachable"


class TooFast(Unreachable):
    """The portal turned the call away untouched, and will take it shortly."""


class Unanswered(Unreachable):
    """The portal may have got the call, and carried it out."""

    # Repeating the call with this key cannot carry it out twice.
    idempotency_key: str | None = None


class StillGoingOn(Unanswered):
    """The portal has an earlier try of this call, and has not finished it."""


class TimedOut(PortalError, TimeoutError):
    """A wait reached its timeout. The jobs carry on."""

    code = "timed_out"


class JobFailed(PortalError):
    """The `jobs` that were waited for failed, were cancelled, or were preempted for good."""

    code = "job_failed"

    def __init__(self, message: str, *, jobs: Sequence["Job"] = ()) -> None:
        super().__init__(message)
        self.jobs = list(jobs)


class Stuck(PortalError):
    """What was waited for stays queued behind `parent`, which did not finish."""

    code = "stuck"

    def __init__(self, message: str, *, parent: "Parent") -> None:
        super().__init__(message)
        self.parent = parent
