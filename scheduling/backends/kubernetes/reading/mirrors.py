"""Lists that a watch keeps up to date. Whenever one cannot be trusted, it is listed again."""

import logging
import threading
import time
from collections.abc import Callable, Hashable
from typing import Any, Generic, TypeVar

from scheduling.backends.kubernetes.api import Api, Json
from scheduling.backends.protocol import BackendError

logger = logging.getLogger(__name__)

T = TypeVar("T")

# A quiet watch looks just like a hung one until the server ends it. So each is short, and within SILENCE_S.
WATCH_S = 4
# The most that a mirror may be behind: the last whole watch, the one under way, and some slack.
TRUSTED_S = 10.0
UNUSED_S = 60.0

_mirrors: dict[Hashable, "Mirror[Any]"] = {}


def mirrored(
    api: Api, path: str, parse: Callable[[Json], T], *, labels: str = "", fields: str = ""
) -> list[T]:
    """As `Api.collect`, but it may be up to TRUSTED_S behind."""
    # A changed kubeconfig and a forked process each have a connection of their own.
    key = (api.http, path, parse, labels, fields)
    mirror = _mirrors.get(key)
    if mirror is None or not mirror.is_trusted:
        mirror = _mirrors[key] = Mirror(api, path, parse, labels, fields)
        threading.Thread(target=_keep, args=(key, mirror), name=f"watch {path}", daemon=True).start()
    return mirror.read()


class Mirror(Generic[T]):
    def __init__(self, api: Api, path: str, parse: Callable[[Json], T], labels: str, fields: str) -> None:
        self._api, self._path, self._parse, self._labels, self._fields = api, path, parse, labels, fields
        self._lock = threading.Lock()
        # It has every change that was made before then.
        self._complete_at = time.monotonic()
        items, self._version = api.versioned_list(
            path, lambda item: (_name_of(item), parse(item)), labels, fields
        )
        self._items = dict(items)
        self._read_at = time.monotonic()

    @property
    def is_trusted(self) -> bool:
        return time.monotonic() - self._complete_at < TRUSTED_S

    @property
    def is_used(self) -> bool:
        return time.monotonic() - self._read_at < UNUSED_S

    def read(self) -> list[T]:
        """In a list's order, so that an unchanged cluster gives every dispatcher the same answer."""
        self._read_at = time.monotonic()
        with self._lock:
            return [self._items[name] for name in sorted(self._items)]

    def follow_one_watch(self) -> None:
        began = time.monotonic()
        watch = self._api.watch(self._path, self._labels, self._version, seconds=WATCH_S, fields=self._fields)
        for change, item in watch:
            with self._lock:
                if change == "DELETED":
                    self._items.pop(_name_of(item), None)
                elif change != "BOOKMARK":
                    self._items[_name_of(item)] = self._parse(item)
            self._version = item["metadata"]["resourceVersion"]
        # A server that is stopping, or has given up on a slow reader, ends a watch early and with no error.
        if time.monotonic() - began < WATCH_S * 0.9:
            raise BackendError("The watch ended early.")
        self._complete_at = began


def _keep(key: Hashable, mirror: Mirror[Any]) -> None:
    try:
        while _mirrors.get(key) is mirror and mirror.is_used:
            mirror.follow_one_watch()
    except Exception as error:  # the next list mends it, or reports it
        logger.debug("A watch has failed: %s", error)
    finally:
        # At worst this drops a successor that has just arrived, which costs one more list.
        if _mirrors.get(key) is mirror:
            _mirrors.pop(key, None)


def _name_of(item: Json) -> str:
    metadata = item["metadata"]
    return f"{metadata.get('namespace', '')}/{metadata['name']}"
