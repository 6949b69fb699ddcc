"""Reading settings from the environment. A wrong one stops the start, by name, and is never quoted."""

import os
from collections.abc import Callable
from typing import Any, TypeVar
from urllib.parse import urlsplit
from zoneinfo import ZoneInfo

import environ
from django.core.exceptions import ImproperlyConfigured

Value = TypeVar("Value")

# By default PostgreSQL plans for a spinning disk, and would read every job ever run to join the live ones.
# It also compiles queries that seem costly, which takes longer than any of the portal's runs.
POSTGRESQL_OPTIONS = "-c random_page_cost=1.1 -c jit=off"

# All that were asked for, so that `doctor` can name a misspelt one, and a test can check the manual's table.
names_read: set[str] = set()


def setting(name: str, parse: Callable[[str], Value], default: str = "", *, must_be: str = "valid") -> Value:
    """An empty variable counts as unset."""
    names_read.add(name)
    try:
        return parse(os.environ.get(name, "").strip() or default)
    except OSError as error:
        raise ImproperlyConfigured(f"{name} must be {must_be}: {error}") from None
    except (ValueError, KeyError, ImproperlyConfigured):
        raise ImproperlyConfigured(f"{name} must be {must_be}.") from None


def text(name: str, default: str = "") -> str:
    return setting(name, str, default)


def switch(name: str) -> bool:
    words = dict.fromkeys(["1", "true", "yes", "on"], True) | dict.fromkeys(
        ["0", "false", "no", "off"], False
    )
    return setting(name, lambda word: words[word.lower()], "off", must_be="on or off")


def count(name: str, default: int) -> int:
    def parse(digits: str) -> int:
        if int(digits) < 1:
            raise ValueError
        return int(digits)

    return setting(name, parse, str(default), must_be="a whole number above 0")


def one_of(name: str, *choices: str) -> str:
    """The first is the default."""
    return setting(name, lambda word: choices[choices.index(word)], choices[0], must_be=" or ".join(choices))


def time_zone(name: str) -> str:
    return setting(name, lambda key: ZoneInfo(key).key, "UTC", must_be="a zone such as Europe/Paris")


def address(
    name: str, schemes: tuple[str, ...], example: str, default: str = "", *, bare: bool = False
) -> str:
    """`bare` allows nothing after the host and port."""

    def parse(url: str) -> str:
        parts = urlsplit(url)
        has_place = parts.hostname and parts.port != 0  # reading the port checks it
        has_more = parts.path.strip("/") or parts.query or parts.fragment or parts.username
        if url and (parts.scheme not in schemes or not has_place or (bare and has_more)):
            raise ValueError
        return url.rstrip("/") if bare else url

    return setting(name, parse, default, must_be=f"an address such as {example}")


def database(name: str, sqlite_file: object) -> dict[str, Any]:
    def parse(url: str) -> dict[str, Any]:
        if not url:
            return {"ENGINE": "django.db.backends.sqlite3", "NAME": str(sqlite_file)}
        if urlsplit(url).scheme not in ("postgres", "postgresql", "psql", "pgsql", "sqlite"):
            raise ValueError
        if not (config := environ.Env.db_url_config(url))["NAME"]:
            raise ValueError
        if "postgresql" in config["ENGINE"]:
            config.setdefault("OPTIONS", {}).setdefault("options", POSTGRESQL_OPTIONS)
        return config

    return setting(name, parse, must_be="an address such as postgres://user:password@host/name")
