"""Calls to the portal's API: signed in, tried again where that is safe, and with refusals raised."""

import logging
import re
import secrets
import time
from collections.abc import Iterator
from functools import cached_property
from http import HTTPStatus
from typing import TYPE_CHECKING, Any
from urllib.parse import parse_qs, urlsplit

from . import errors
from .errors import Invalid, StillGoingOn, TooFast, Unanswered, Unreachable
from .logins import current_login

if TYPE_CHECKING:
    import httpx2
    from typing_extensions import Self

Json = dict[str, Any]

TIMEOUT_S = 60
# The last is repeated. Together they outlast a restart.
PAUSES_BETWEEN_TRIES_S = (0.3, 1, 2, 4, 8, 15)
RETRIES = len(PAUSES_BETWEEN_TRIES_S)
LARGEST_PAGE = 1000
LOOK_FIRST = "It may have taken effect, so look before you repeat it."
REFUSALS: dict[int, type[errors.PortalError]] = {
    HTTPStatus.BAD_REQUEST: Invalid,
    HTTPStatus.FORBIDDEN: errors.Forbidden,
    HTTPStatus.NOT_FOUND: errors.NotFound,
    HTTPStatus.CONFLICT: errors.Conflict,
    HTTPStatus.REQUEST_ENTITY_TOO_LARGE: Invalid,
    HTTPStatus.TOO_MANY_REQUESTS: TooFast,
    HTTPStatus.INTERNAL_SERVER_ERROR: errors.ServerFault,
}

logger = logging.getLogger("gpuportal.client")


class Connection:
    """A route is what follows /api/v1/, such as `nodes/`."""

    def __init__(
        self,
        url: str | None = None,
        token: str | None = None,
        *,
        timeout: float = TIMEOUT_S,
        retries: int = RETRIES,
    ) -> None:
        """What is left out comes from GPUPORTAL_URL and GPUPORTAL_TOKEN, or else from `gpuportal login`.

        One try may take `timeout` seconds. A call that gets no answer is tried `retries` times more.
        """
        import httpx2

        self.url, token = current_login(url, token)
        self._timeout_s, self._retries = timeout, retries
        try:
            self._http = httpx2.Client(
                base_url=f"{self.url}/api/v1/", headers={"Authorization": f"Bearer {token}"}, timeout=timeout
            )
        except httpx2.InvalidURL as error:
            raise Invalid(f"“{self.url}” is not an address: {error}") from error

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.url!r})"

    def __enter__(self) -> "Self":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._http.close()

    @cached_property
    def username(self) -> str:
        return self.get("people/me/")["username"]

    def post_jobs(self, route: str, body: Json | None = None, idempotency_key: str | None = None) -> Json:
        """A call that makes jobs. Its answer's warnings are passed on."""
        made = self.post(route, body, idempotency_key=idempotency_key)
        for warning in made["warnings"]:
            self.warn(
                f"{warning} `gpuportal request` asks for more hours." if " hours " in warning else warning
            )
        return made

    def warn(self, warning: str) -> None:
        """Of something that the caller should know, and that stops nothing."""
        logger.warning("%s", warning)

    def get(self, route: str, **query: object) -> Any:
        return self._call("GET", route, params=given(query))

    def get_file(self, route: str, **query: object) -> bytes:
        return self._call("GET", route, is_file=True, params=given(query))

    def get_once(self, route: str, **query: object) -> Any:
        """For a caller that will ask again anyway."""
        return self._call_once("GET", route, params=given(query))

    def post(self, route: str, body: Json | None = None, *, idempotency_key: str | None = None) -> Any:
        # With a key, trying again after a lost answer cannot do it twice.
        key = idempotency_key or secrets.token_hex(16)
        if not re.fullmatch(r"[!-~]([ -~]*[!-~])?", key):
            raise Invalid("An idempotency key is printable ASCII, with no space at either end.")
        try:
            return self._call("POST", route, json=body or {}, headers={"Idempotency-Key": key})
        except Unanswered as failure:
            failure.idempotency_key = key
            raise

    def patch(self, route: str, body: Json) -> Any:
        return self._call("PATCH", route, json=body)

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
        retried, may_have_arrived = 0, False
        deadline = time.monotonic() + self._timeout_s
        while True:
            try:
                return self._call_once(method, route, **details)
            except Unreachable as failure:
                may_have_arrived |= isinstance(failure, Unanswered)
                if isinstance(failure, StillGoingOn | TooFast) and time.monotonic() < deadline:
                    time.sleep(1)
                elif retried < self._retries:
                    if retried == 2:  # from here on, the pauses are long enough to wonder at
                        logger.warning("%s Trying again.", failure)
                    time.sleep(PAUSES_BETWEEN_TRIES_S[: retried + 1][-1])
                    retried += 1
                elif may_have_arrived and method == "POST":
                    raise Unanswered(f"{failure} {LOOK_FIRST}") from failure
                else:
                    raise

    def _call_once(self, method: str, route: str, *, is_file: bool = False, **details: Any) -> Any:
        import httpx2

        # A whole address would get the token, whoever it belongs to.
        if urlsplit(route).netloc:
            raise Invalid(f"A route is what follows /api/v1/, such as nodes/, unlike “{route}”.")
        try:
            response = self._http.request(method, route, **details)
        except UnicodeError as error:
            raise Invalid("It holds text that is not valid UTF-8.") from error
        except httpx2.HTTPError as error:
            cause = str(error).rstrip(".") or type(error).__name__
            was_never_sent = isinstance(error, httpx2.ConnectError | httpx2.ConnectTimeout)
            kind = Unreachable if was_never_sent else Unanswered
            raise kind(f"{self.url} does not answer: {cause}. Running jobs carry on.") from error
        if is_file and response.is_success and "Content-Disposition" in response.headers:
            return response.content
        return self._answer_in(response, route)

    def _answer_in(self, response: "httpx2.Response", route: str) -> Any:
        status = response.status_code
        if status == HTTPStatus.NO_CONTENT:
            return None
        if response.is_redirect:
            raise Invalid(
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
            raise errors.NotSignedIn(f"{message} Run `gpuportal login {self.url}`.", answer=answer)
        if status == HTTPStatus.CONFLICT and "Retry-After" in response.headers:
            raise StillGoingOn("The portal began this, and has not said how it ended.")
        if status == HTTPStatus.NOT_FOUND:
            message = _what_is_missing(route, message)
        if not response.is_success:
            raise REFUSALS.get(status, errors.PortalError)(message, answer=answer)
        return answer


def given(values: Json) -> Json:
    return {name: value for name, value in values.items() if value is not None}


def _what_is_missing(route: str, message: str) -> str:
    found = re.match(r"(job|request|sweep|pipeline)s/(\d+)/", route)
    return f"There is no {found[1]} {found[2]}." if found else message
