"""Answers that are the same for everyone, drawn once and kept in the cache."""

import hashlib
import re
from collections.abc import Callable
from dataclasses import dataclass
from http import HTTPStatus
from threading import Lock
from typing import Any, Self
from weakref import WeakValueDictionary

from django.contrib.auth.models import AnonymousUser
from django.core.cache import cache
from django.http import HttpRequest, HttpResponse
from django.template.loader import render_to_string
from django.utils.safestring import mark_safe

from gpuportal.core import clock

from .stamps import DRIFT_S

_COUNTDOWN = re.compile(rb'data-until="(\d+)"')
# By key. Readers who come during a drawing wait for it, and do not begin another.
_being_drawn: WeakValueDictionary[str, Lock] = WeakValueDictionary()


@dataclass(frozen=True)
class Drawing:
    response: HttpResponse
    # Unix seconds. From then on it is out of date, even if nothing has happened.
    until: int

    @classmethod
    def of(cls, response: HttpResponse, *, until: int) -> Self:
        """It ends early with its first countdown, as when a run comes to the end of its slice."""
        now = clock.to_seconds(clock.now())
        ends = [] if response.streaming else map(int, _COUNTDOWN.findall(response.content))
        return cls(response, min([until, *(end for end in ends if end > now)]))


def drawn_once(name: str, draw: Callable[[], HttpResponse], *, state: str = "", for_s: int) -> Drawing:
    """What `draw` last answered, unless the state has changed since or `for_s` have passed."""
    key = hashlib.sha256(name.encode()).hexdigest()
    with _being_drawn.setdefault(key, Lock()):
        now, kept = clock.to_seconds(clock.now()), cache.get(key)
        if kept and kept["state"] == state and now < kept["until"] <= now + for_s:
            return Drawing(HttpResponse(kept["text"], headers=kept["headers"]), kept["until"])

        drawing = Drawing.of(response := draw(), until=now + for_s)
        if response.status_code == HTTPStatus.OK:
            kept = {"state": state, "until": drawing.until, "headers": dict(response.headers)}
            cache.set(key, kept | {"text": response.text}, for_s)
        return drawing


def shared_part(
    template: str, context_of: Callable[..., dict[str, Any]], *subjects: int, edition: str
) -> str:
    """A part of a personal page that is the same for all who have it. Its template is given no request."""

    def draw() -> HttpResponse:
        return HttpResponse(render_to_string(template, context_of(*subjects)))

    drawing = drawn_once(repr((template, subjects)), draw, state=edition, for_s=DRIFT_S)
    return mark_safe(drawing.response.text)


def from_nobody(request: Any) -> Any:
    """A request for the same address with no person, session or cookie. So no answer to it can leak them."""
    bare: Any = HttpRequest()
    bare.method, bare.path, bare.GET = "GET", request.path, request.GET
    bare.resolver_match, bare.htmx = request.resolver_match, True
    bare.user = AnonymousUser()
    return bare
