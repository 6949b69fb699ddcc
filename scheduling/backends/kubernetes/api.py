"""Requests to the API server, each with an end in sight and one kind of error."""

import copy
import functools
import json
import os
import re
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from http import HTTPStatus
from pathlib import Path
from typing import Any, TypeVar

import httpx2
from lightkube import ConfigError, KubeConfig
from lightkube.config import client_adapter

from scheduling.backends.protocol import BackendError

from . import service_account
from .options import Options

Json = dict[str, Any]
T = TypeVar("T")

# The dispatcher's lease lasts 30 s. A silent server costs one SILENCE_S, and a slow one the sum of these.
SILENCE_S = 6.0
BUDGET_S = 14.0
PAGE_SIZE = 1000

NODES = "/api/v1/nodes"
ALL_PODS = "/api/v1/pods"


class Unreachable(BackendError):
    """No answer came. A change that was asked for may have been made."""


class Rejected(BackendError):
    """The server answered with an error."""

    def __init__(self, code: int, body: bytes) -> None:
        status: Json = {}
        with suppress(ValueError, TypeError):
            status = dict(json.loads(body))
        self.code = code
        self.reason = status.get("reason", "")
        self.message = str(status.get("message") or f"HTTP {code}")[:1000]
        super().__init__(f"Kubernetes answered: {self.message}")

    @property
    def is_refusal(self) -> bool:
        """Whether it is about what was asked, so that asking again would not help."""
        return self.code in (400, 403, 404, 413, 422)


class Api:
    """For one call of the backend: all of its requests share one budget of time.

    lightkube's own client reads a whole log into memory, and cannot have unknown fields refused. So only
    its connection is used.
    """

    def __init__(self, options: Options, *, budget_s: float = BUDGET_S) -> None:
        if not re.fullmatch(r"[a-z0-9-]{1,63}", options.namespace):
            raise BackendError(f"{options.namespace!r} cannot be the name of a namespace. Correct it.")
        self.http = service_account.connection() if options.in_cluster else connection(options.kubeconfig)
        self._namespace = options.namespace
        self._deadline = time.monotonic() + budget_s

    def path(self, *parts: str) -> str:
        return "/".join(["/api/v1/namespaces", self._namespace, *parts])

    def get(self, path: str) -> Json | None:
        return self._if_found("GET", path)

    def is_ready(self) -> bool:
        """Whether the server says that it is well, and reaches etcd. Raises if it says nothing."""
        try:
            return b"".join(self.stream("GET", "/readyz")) == b"ok"
        except Rejected:
            return False

    def collect(
        self, path: str, parse: Callable[[Json], T], *, labels: str = "", fields: str = ""
    ) -> list[T]:
        """A whole list, or an error. Never a part of it."""
        return self.versioned_list(path, parse, labels, fields)[0]

    def versioned_list(
        self, path: str, parse: Callable[[Json], T], labels: str, fields: str = ""
    ) -> tuple[list[T], str]:
        """The list, and the version from which a watch carries it on."""
        params = {"limit": str(PAGE_SIZE), "labelSelector": labels}
        if fields:
            params["fieldSelector"] = fields
        try:
            return self._pages(path, parse, params)
        except Rejected as error:
            if error.code != HTTPStatus.GONE:  # etcd was compacted between two pages
                raise
        return self._pages(path, parse, params)

    def watch(
        self, path: str, labels: str, version: str, *, seconds: int, fields: str = ""
    ) -> Iterator[tuple[str, Json]]:
        """Each change after `version`, as its type and its object, until the server ends the watch."""
        # It outlives the call that began it, so it has a budget of its own.
        api = copy.copy(self)
        api._deadline = time.monotonic() + seconds + SILENCE_S
        params = {
            "watch": "true",
            "labelSelector": labels,
            "fieldSelector": fields,
            "resourceVersion": version,
            "timeoutSeconds": str(seconds),
            # These keep the version from expiring while only other objects change.
            "allowWatchBookmarks": "true",
        }
        rest = b""
        for piece in api.stream("GET", path, params=params):
            *lines, rest = (rest + piece).split(b"\n")
            for event in map(json.loads, lines):
                if event["type"] == "ERROR":  # such as 410, which comes after the status 200
                    raise Rejected(event["object"].get("code", 0), json.dumps(event["object"]).encode())
                yield event["type"], event["object"]
        if rest:
            raise BackendError(f"The watch of {path} was cut off.")

    def create(self, path: str, body: Json, *, dry_run: bool = False) -> Json | None:
        """Return None if the name is taken."""
        params = {"fieldValidation": "Strict"} | ({"dryRun": "All"} if dry_run else {})
        try:
            return self._call("POST", path, params=params, json=body)
        except Rejected as error:
            if error.reason != "AlreadyExists":  # a busy quota gives 409 too
                raise
        return None

    def patch(self, path: str, changes: Json) -> Json | None:
        headers = {"Content-Type": "application/strategic-merge-patch+json"}
        return self._if_found("PATCH", path, headers=headers, json=changes)

    def swap(self, path: str, field: Sequence[str], *, old: str, new: str) -> None:
        """Kubernetes rejects it unless the field still has the old value."""
        pointer = "".join(f"/{key.replace('~', '~0').replace('/', '~1')}" for key in field)
        steps = [{"op": op, "path": pointer, "value": value} for op, value in (("test", old), ("add", new))]
        self._if_found("PATCH", path, headers={"Content-Type": "application/json-patch+json"}, json=steps)

    def delete(self, path: str) -> None:
        # Never 0, which frees a Pod's GPUs without waiting for its processes.
        self._if_found("DELETE", path, params={"gracePeriodSeconds": "1"})

    def stream(self, method: str, path: str, **request: Any) -> Iterator[bytes]:
        try:
            with self._admitted(method, path, **request) as response:
                if not response.is_success:
                    raise Rejected(response.status_code, response.read())
                for piece in response.iter_bytes():
                    yield piece
                    self._time_left()
        except httpx2.TimeoutException as error:
            raise Unreachable(f"{self.http.base_url} did not answer in time.") from error
        except (httpx2.LocalProtocolError, ConfigError, KeyError, ValueError):  # these may quote a token
            raise BackendError(
                "The kubeconfig's credentials cannot be used. Put a valid token in it."
            ) from None
        except (httpx2.HTTPError, OSError) as error:
            raise Unreachable(f"{self.http.base_url} cannot be reached: {error}") from error

    @contextmanager
    def _admitted(self, method: str, path: str, **request: Any) -> Iterator[httpx2.Response]:
        """A busy server turns a request away undone, and says for how long. Wait, if there is time."""
        while True:
            timeout = min(SILENCE_S, self._time_left())
            with self.http.stream(method, path, timeout=timeout, **request) as response:
                pause = response.headers.get("Retry-After", "")
                is_busy = response.status_code == HTTPStatus.TOO_MANY_REQUESTS and pause.isdecimal()
                if not is_busy or int(pause) >= self._time_left():
                    yield response
                    return
            time.sleep(max(int(pause), 1))

    def _pages(self, path: str, parse: Callable[[Json], T], params: Mapping[str, str]) -> tuple[list[T], str]:
        items: list[T] = []
        while True:
            page = self._call("GET", path, params=params)
            if not isinstance(page.get("items"), list):
                raise BackendError(f"Kubernetes answered {path} with something other than a list.")
            items += map(parse, page["items"])
            metadata = page.get("metadata", {})
            if not (token := metadata.get("continue")):
                return items, metadata.get("resourceVersion", "")
            params = {**params, "continue": token}

    def _if_found(self, method: str, path: str, **request: Any) -> Json | None:
        try:
            return self._call(method, path, **request)
        except Rejected as error:
            if error.reason != "NotFound":  # a proxy's 404 says nothing about the object
                raise
        return None

    def _call(self, method: str, path: str, **request: Any) -> Json:
        body = b"".join(self.stream(method, path, **request))
        try:
            return dict(json.loads(body))
        except (ValueError, TypeError):
            raise BackendError(f"{self.http.base_url} does not answer as Kubernetes does.") from None

    def _time_left(self) -> float:
        if (left := self._deadline - time.monotonic()) <= 0:
            raise Unreachable(f"{self.http.base_url} answers too slowly.")
        return left


def connection(kubeconfig: str) -> httpx2.Client:
    """Kept for as long as the file is unchanged, and never shared with a forked process."""
    try:
        return _connect(kubeconfig, Path(kubeconfig).read_bytes(), os.getpid())
    except OSError as error:
        raise BackendError(
            f"The kubeconfig {kubeconfig}, or a file that it names, cannot be read: {error.strerror}. "
            "Both the web server and the worker must be able to read it."
        ) from error
    except Exception:  # lightkube raises many kinds, and their text may quote the file's secrets
        raise BackendError(
            f"{kubeconfig} is not a kubeconfig with a current context, a cluster and a user. "
            "Try it with kubectl."
        ) from None


@functools.lru_cache(maxsize=16)
def _connect(kubeconfig: str, content: bytes, pid: int) -> httpx2.Client:
    config = KubeConfig.from_file(kubeconfig).get()
    assert config is not None
    return client_adapter.Client(config, client_adapter.ConnectionParams(trust_env=False))
