"""Calls to the portal's API, whose errors become a command's."""

import re
import secrets
import time
from collections.abc import Iterator
from functools import cached_property
from http import HTTPStatus
from typing import TYPE_CHECKING, Any
from urllib.parse import parse_qs, urlsplit

from .errors import Failure, NotSignedIn, StillGoingOn, TooFast, Unanswered, Unreachable
from .logins import Login, current_login

if TYPE_CHECKING:
    import httpx2

Json = dict[str, Any]

TIMEOUT_S = 60
PAUSES_BETWEEN_TRIES_S = (0.3, 1)
LARGEST_PAGE = 1000
LOOK_FIRST = "It may have taken effect, so look before you repeat it."


class Portal:
    def __init__(self, login: Login | None = None, *, timeout_s: float = TIMEOUT_S) -> None:
        import httpx2

        self.url, token = login or current_login()
        self._patience_s = timeout_s
        try:
            self._http = httpx2.Client(
                base_url=f"{self.url}/api/v1/",
                headers={"Authorization": f"Bearer {token}"},
                timeout=timeout_s,
            )
        except httpx2.InvalidURL as error:
            raise Failure(f"“{self.url}” is not an address: {error}") from error

    @cached_property
    def username(self) -> str:
        return self.get("people/me/")["username"]

    def get(self, route: str, **query: object) -> Any:
        return self._call("GET", route, params=given(query))

    def post(self, route: str, body: Json | None = None) -> Any:
        # With a key, trying again after a lost answer cannot do it twice.
        return self._call("POST", route, json=body or {}, headers={"Idempotency-Key": secrets.token_hex(16)})

    def delete(self, route: str) -> None:
        self._call("DELETE", route)

    def each(self, route: str, **query: object) -> Iterator[Json]:
        """The rows of a list, newest first, through all of its pages."""
        query = {"limit": LARGEST_PAGE, **query}
        while True:
            page = self.get(route, **query)
            yield from page["results"]
            if not page["next"]:
                return
            # Only the cursor: behind a proxy, the rest of that address may not be one that we can reach.
            query["cursor"] = parse_qs(urlsplit(page["next"]).query)["cursor"][0]

    def _call(self, method: str, route: str, **details: Any) -> Any:
        pauses_s, may_have_arrived = list(PAUSES_BETWEEN_TRIES_S), False
        deadline = time.monotonic() + self._patience_s
        while True:
            try:
                return self._call_once(method, route, **details)
            except Unreachable as failure:
                may_have_arrived |= isinstance(failure, Unanswered)
                if isinstance(failure, StillGoingOn | TooFast) and time.monotonic() < deadline:
                    time.sleep(1)
                elif pauses_s:
                    time.sleep(pauses_s.pop(0))
                elif may_have_arrived and method == "POST":
                    raise Unanswered(f"{failure} {LOOK_FIRST}") from failure
                else:
                    raise

    def _call_once(self, method: str, route: str, **details: Any) -> Any:
        import httpx2

        try:
            response = self._http.request(method, route, **details)
        except UnicodeError as error:
            raise Failure("The command line holds text that is not valid UTF-8.") from error
        except httpx2.HTTPError as error:
            cause = str(error).rstrip(".") or type(error).__name__
            was_never_sent = isinstance(error, httpx2.ConnectError | httpx2.ConnectTimeout)
            kind = Unreachable if was_never_sent else Unanswered
            raise kind(f"{self.url} does not answer: {cause}. Running jobs carry on.") from error
        return self._answer_in(response, route)

    def _answer_in(self, response: "httpx2.Response", route: str) -> Any:
        status = response.status_code
        if status == HTTPStatus.NO_CONTENT:
            return None
        if response.is_redirect:
            raise Failure(
                f"{self.url} points to {response.headers.get('Location')}. Sign in at that address."
            )
        try:
            answer = response.json()
            message = "" if response.is_success else answer["error"]["message"]
        except (ValueError, KeyError, TypeError):
            raise Unanswered(
                f"{self.url} answered {status} {response.reason_phrase}, and not as GPU Portal does. "
                "It may be down, or the address may be wrong."
            ) from None
        if status == HTTPStatus.UNAUTHORIZED:
            raise NotSignedIn(f"{message} Run `gpuportal login {self.url}`.", answer=answer)
        if status == HTTPStatus.TOO_MANY_REQUESTS:
            raise TooFast(message, answer=answer)
        if status == HTTPStatus.CONFLICT and "Retry-After" in response.headers:
            raise StillGoingOn("The portal began this, and has not said how it ended.")
        if status == HTTPStatus.NOT_FOUND:
            message = _what_is_missing(route, message)
        if not response.is_success:
            raise Failure(message, answer=answer)
        return answer


def given(values: Json) -> Json:
    return {name: value for name, value in values.items() if value is not None}


def _what_is_missing(route: str, message: str) -> str:
    found = re.match(r"(job|request|sweep)s/(\d+)/", route)
    return f"There is no {found[1]} {found[2]}." if found else message
