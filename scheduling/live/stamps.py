"""A stamp says what a region was drawn from. Its browser sends it back, and gets 204 while it still holds."""

from http import HTTPStatus

from django.conf import settings
from django.http import HttpRequest, HttpResponse
from django.utils.crypto import constant_time_compare, salted_hmac

from gpuportal.core import clock
from gpuportal.core.web.middleware import View

from .edition import recent_edition

HEADER = "Live-Stamp"
# How long a drawing lasts, usually and at most, since figures such as hours used drift with time alone.
DRIFT_S, LONGEST_DRIFT_S = 10, 30


def stamp_for(request: HttpRequest, state: str, *, until: int) -> str:
    """Signed for one browser's session, so that it is worth nothing to anybody else."""
    session = _session_of(request)
    return f"{until}.{session}.{_signature(session, state, until)}"


def is_from_another_session(request: HttpRequest) -> bool:
    """As when somebody else has signed in, in another tab."""
    parts = request.headers.get(HEADER, "").split(".")
    return len(parts) == 3 and parts[1] != _session_of(request)


def still_holds(request: HttpRequest, state: str) -> bool:
    sent, now = request.headers.get(HEADER, ""), clock.to_seconds(clock.now())
    try:
        until = int(sent.partition(".")[0])
    except ValueError:
        return False
    # The upper bound is for a clock that was set back.
    is_young = now < until <= now + LONGEST_DRIFT_S
    return is_young and constant_time_compare(sent, stamp_for(request, state, until=until))


def unchanged() -> HttpResponse:
    return HttpResponse(status=HTTPStatus.NO_CONTENT, headers={"Cache-Control": "no-store"})


def answer_unchanged(get_response: View) -> View:
    """Before the session is read or the request is counted: this answer costs less than either."""

    def middleware(request: HttpRequest) -> HttpResponse:
        if request.method == "GET" and HEADER in request.headers and still_holds(request, recent_edition()):
            return unchanged()
        return get_response(request)

    return middleware


def _session_of(request: HttpRequest) -> str:
    return _signature(request.COOKIES.get(settings.SESSION_COOKIE_NAME))


def _signature(*parts: object) -> str:
    return salted_hmac("stamp", repr(parts), algorithm="sha256").hexdigest()[:24]
