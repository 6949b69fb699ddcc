"""Reading settings from the environment. A wrong one stops the start, by name, and is never quoted."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple, TypeVar
from urllib.parse import urlsplit
from zoneinfo import ZoneInfo

import environ
from django.core.exceptions import ImproperlyConfigured

from gpuportal import limits

Value = TypeVar("Value")

# By default PostgreSQL plans for a spinning disk, and would read every job ever run to join the live ones.
# It also compiles queries that seem costly, which takes longer than any of the portal's runs.
POSTGRESQL_OPTIONS = "-c random_page_cost=1.1 -c jit=off"


class Variable(NamedTuple):
    """`meaning` and `if_unset` are Markdown, with links that start from docs/reference/settings.md."""

    meaning: str
    default: str = ""
    # Describes a default that is worked out, or what happens without the variable.
    if_unset: str = ""


# Only these can be read, and the manual's table of settings is made from them.
VARIABLES = {
    "GPUPORTAL_DATA_DIR": Variable(
        "Database, secret key, queue, logs and checkpoints. It is kept private to its owner",
        default="~/.local/share/gpuportal",
    ),
    "DATABASE_URL": Variable(
        "The database, such as `postgres://user:password@host/name`. Connections ask for "
        "`random_page_cost=1.1` and `jit=off`. A pooler may refuse that: then set both on the server,"
        " and end the address with `?options=`",
        if_unset="SQLite in the data folder",
    ),
    "GPUPORTAL_DATABASE_DISK": Variable(
        "A folder on the database's disk, so that on-call is [warned before it is "
        "full](../internals/failures.md#a-full-disk)",
        if_unset="SQLite's folder, or `/var/lib/postgresql` if PostgreSQL is on this machine",
    ),
    "REDIS_URL": Variable(
        "The broker that wakes the workers, and the cache, such as `redis://127.0.0.1:6379/0`",
        if_unset="A queue in the data folder, and a cache in memory",
    ),
    "GPUPORTAL_URL": Variable(
        "Where people and jobs reach the portal, with no path. `https://` means that it is [behind a "
        "TLS proxy](../guides/install.md#tls)",
        if_unset="The address that `up` listens on, or `http://127.0.0.1:8000`",
    ),
    "GPUPORTAL_HSTS": Variable(
        "Behind a TLS proxy, where browsers refuse plain HTTP for a year: on the portal's own `host`,"
        " or on its `subdomains` too. `preload` also lets you enter it in browsers' built-in lists",
        default="host",
    ),
    "GPUPORTAL_ALLOWED_HOSTS": Variable(
        "Host names that the portal answers to, with commas between",
        if_unset="Loopback, and the host of `GPUPORTAL_URL`",
    ),
    "GPUPORTAL_SECRET_KEY": Variable(
        "[Signs sessions, and encrypts jobs' variables](../guides/secrets.md#the-secret-key). All "
        "parts must have the same",
        if_unset="Generated into the data folder",
    ),
    "GPUPORTAL_OLD_SECRET_KEYS": Variable(
        "Earlier keys, with spaces between. They only decrypt",
    ),
    "GPUPORTAL_TIME_ZONE": Variable(
        "Budgets' days begin and end in this zone, and pages and the API show times in it. [Budgets "
        "that exist keep their days](accounting.md) when it changes",
        default="UTC",
    ),
    "GPUPORTAL_JOB_MODE": Variable(
        "Which Unix user runs jobs on [the local backend](../guides/local-backend.md#two-modes): the "
        "portal's own (`shared`) or the job's owner (`isolated`)",
        default="shared",
    ),
    "GPUPORTAL_SERVICE_USER": Variable(
        "In isolated mode, the Unix user of all parts but the dispatch worker",
    ),
    "EMAIL_URL": Variable(
        "The mail server, such as `smtps://user:password@host:465`, which speaks TLS at once. "
        "`smtp+tls://` uses STARTTLS, usually on port 587, and `smtp://` is not encrypted",
        if_unset="No mail",
    ),
    "GPUPORTAL_MAIL_FROM": Variable(
        "The sender of mail",
        default="GPU Portal <gpuportal@localhost>",
    ),
    "GPUPORTAL_OIDC_ISSUER": Variable(
        "The address of [your OpenID provider](../guides/sign-in.md#openid-connect)",
        if_unset="Passwords only",
    ),
    "GPUPORTAL_OIDC_CLIENT_ID": Variable(
        "The portal's name at the provider",
    ),
    "GPUPORTAL_OIDC_CLIENT_SECRET": Variable(
        "The portal's secret at the provider",
    ),
    "GPUPORTAL_OIDC_SCOPES": Variable(
        "Add the scope that your provider needs to name groups",
        default="openid profile email",
    ),
    "GPUPORTAL_OIDC_GROUPS_CLAIM": Variable(
        "The claim that lists a person's groups",
        default="groups",
    ),
    "GPUPORTAL_OIDC_UNIX_CLAIM": Variable(
        "The claim that holds a person's Unix account. Name only one that people cannot edit",
        if_unset="Set by an administrator",
    ),
    "GPUPORTAL_REQUESTS_A_SECOND": Variable(
        "The [request rate](limits.md#request-rate) allowed to one person, or to one address that is "
        "not signed in",
        default=str(limits.REQUESTS_A_SECOND),
    ),
    "GPUPORTAL_DEBUG": Variable(
        "Django's debug pages",
        default="off",
    ),
    "GPUPORTAL_DEMO": Variable(
        "Set by `up --demo`. It lets anyone sign in, so never set it yourself",
        default="off",
    ),
}

# All that were asked for, so that `doctor` can name a misspelt one.
names_read: set[str] = set()


def setting(name: str, parse: Callable[[str], Value], default: str = "", *, must_be: str = "valid") -> Value:
    """An empty variable counts as unset. Give `default` only for one that has to be worked out."""
    default = VARIABLES[name].default or default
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
    return setting(name, lambda word: words[word.lower()], must_be="on or off")


def count(name: str) -> int:
    def parse(digits: str) -> int:
        if int(digits) < 1:
            raise ValueError
        return int(digits)

    return setting(name, parse, must_be="a whole number above 0")


def one_of(name: str, *choices: str) -> str:
    return setting(name, lambda word: choices[choices.index(word)], must_be=" or ".join(choices))


def time_zone(name: str) -> str:
    return setting(name, lambda key: ZoneInfo(key).key, must_be="a zone such as Europe/Paris")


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


def usual_folder_of(config: dict[str, Any]) -> str:
    """Where a database's files are, if on this machine. Only PostgreSQL's superusers may ask it that."""
    if "sqlite" in config["ENGINE"]:
        return str(Path(config["NAME"]).parent)
    host = config.get("HOST") or "localhost"
    return "/var/lib/postgresql" if host in ("localhost", "127.0.0.1", "::1") or host.startswith("/") else ""
