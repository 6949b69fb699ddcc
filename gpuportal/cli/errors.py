"""Why a command stops, and the exit code that says so."""

from typing import Any

from .output import print_json, say


class Failure(Exception):
    """The message names the cause and, where there is one, the next step."""

    exit_code, code = 1, "invalid"

    def __init__(self, message: str, *, answer: dict[str, Any] | None = None) -> None:
        super().__init__(message)
        # In the API's shape, and its own if it gave one.
        self.answer = answer or {"error": {"code": self.code, "message": message, "fields": {}}}

    def report(self, *, as_json: bool) -> None:
        say(f"gpuportal: {self}")
        if as_json:
            print_json(self.answer)


class WrongCommandLine(Failure):
    exit_code = 2


class Unreachable(Failure):
    exit_code, code = 3, "unreachable"


class TooFast(Unreachable):
    """The portal turned the call away untouched, and will take it shortly."""


class Unanswered(Unreachable):
    """The portal may have got the call, and carried it out."""


class StillGoingOn(Unanswered):
    """The portal has an earlier try of this call, and has not finished it."""


class NotSignedIn(Failure):
    exit_code, code = 4, "not_authenticated"
