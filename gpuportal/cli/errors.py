"""Why a command stops, and the exit code that says so."""

from gpuportal.client.errors import Invalid, MustChoose, NotSignedIn, PortalError, Unreachable

from .output import print_json, say


class Failure(Invalid):
    """The command's own refusal. The message names the cause and, where there is one, the next step."""


class WrongCommandLine(Failure):
    pass


EXIT_CODES = {WrongCommandLine: 2, Unreachable: 3, NotSignedIn: 4}


def report(error: PortalError, *, as_json: bool) -> int:
    """Return the exit code."""
    if isinstance(error, MustChoose):
        error = Failure(str(error).replace(error.option, f"--{error.option}", 1))
    say(f"gpuportal: {error}")
    if as_json:
        print_json(error.answer)
    return next((code for kind, code in EXIT_CODES.items() if isinstance(error, kind)), 1)
