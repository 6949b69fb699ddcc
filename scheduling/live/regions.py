"""The decorator for a view with a live region."""

from collections.abc import Callable
from functools import partial, wraps
from http import HTTPStatus
from typing import Any

from django.http import HttpResponse
from django_htmx.http import HttpResponseClientRefresh

from gpuportal.core import clock
from gpuportal.core.web.pages import PageRequest

from . import stamps
from .drawings import Drawing, drawn_once, from_nobody
from .edition import edition

PageView = Callable[..., Any]


def live(
    *, shared: bool = False, drift_s: int = stamps.DRIFT_S, about: Callable[..., object] | None = None
) -> Callable[[PageView], PageView]:
    """Draw the region again only when the edition has changed, or after `drift_s`.

    A `shared` region is the same for all but on-call, so it is drawn once, for nobody in particular.
    `about` takes the view's arguments, and returns what the region shows, if that is less than the edition.
    """

    def decorate(view: PageView) -> PageView:
        @wraps(view)
        def live_view(request: PageRequest, **arguments: Any) -> Any:
            request.live_state = state = repr(about(**arguments)) if about else edition()
            if request.method != "GET":
                return view(request, **arguments)
            if stamps.still_holds(request, state):
                return stamps.unchanged()
            if stamps.is_from_another_session(request):
                return HttpResponseClientRefresh()  # or the region would be one person's, in another's page

            is_refresh = bool(request.htmx) and stamps.HEADER in request.headers
            if is_refresh and shared and not request.user.is_operator:
                draw = partial(view, from_nobody(request), **arguments)
                drawing = drawn_once(request.get_full_path(), draw, state=state, for_s=drift_s)
            else:
                until = clock.to_seconds(clock.now()) + drift_s
                drawing = Drawing.of(view(request, **arguments), until=until)
            return _stamped(drawing.response, stamps.stamp_for(request, state, until=drawing.until))

        live_view.is_shared = shared  # type: ignore[attr-defined]
        return live_view

    return decorate


def _stamped(response: HttpResponse, stamp: str) -> HttpResponse:
    """A refresh has it in a header, and a whole page where `{% live %}` has left room for it."""
    if response.status_code == HTTPStatus.OK and response["Content-Type"].startswith("text/html"):
        response[stamps.HEADER] = stamp
        response.content = response.content.replace(b'data-live="none"', f'data-live="{stamp}"'.encode(), 1)
    return response
