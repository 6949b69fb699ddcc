"""The cache in Redis. All in it can be worked out again, so a silent Redis is taken for an empty one."""

import json
import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from django.core.cache.backends import redis
from redis import RedisError

logger = logging.getLogger(__name__)

# After a failure this process leaves Redis alone for so long, or every page would wait for it anew.
REST_S = 5


class RedisCache(redis.RedisCache):
    _rests_until = 0.0

    def __init__(self, server: str, params: dict[str, Any]) -> None:
        # Not pickle, by which whoever can write to Redis could run code in the portal.
        options = {"serializer": json, "socket_timeout": 0.25, "socket_connect_timeout": 0.25}
        super().__init__(server, params | {"OPTIONS": options})

    def get(self, key: str, default: Any = None, version: int | None = None) -> Any:
        if time.monotonic() >= RedisCache._rests_until:
            with _resting_on_failure():
                return super().get(key, default, version)
        return default

    def set(self, *arguments: Any, **options: Any) -> None:
        if time.monotonic() >= RedisCache._rests_until:
            with _resting_on_failure():
                super().set(*arguments, **options)


@contextmanager
def _resting_on_failure() -> Iterator[None]:
    try:
        yield
    except RedisError as error:
        RedisCache._rests_until = time.monotonic() + REST_S
        logger.warning("The cache cannot be used: %s", error)
