"""Each size is built once, in a database of its own that is kept. What changes it works on a copy."""

import hashlib
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import psycopg
import time_machine
from django.conf import settings
from django.db import connections
from django.db.backends.postgresql.base import DatabaseWrapper

from .lab.building import build
from .lab.size import NOW, Size
from .lab.sql import execute

ROOT = Path(__file__).resolve().parents[2]


def built(size: Size, *, afresh: bool = False) -> str:
    """The name of its database. A comment on it says that it is complete, and from which migrations."""
    name = f"gpuportal_lab_{size.scale}"
    kept = _on_server(
        "SELECT shobj_description(oid, 'pg_database') FROM pg_database WHERE datname = %s", name
    )
    if afresh or kept in ([], [(None,)]):
        print(f"Building the lab at {size}", flush=True)
        _on_server(f"DROP DATABASE IF EXISTS {name} WITH (FORCE)")
        _on_server(f"CREATE DATABASE {name}")
        with connected(name), time_machine.travel(NOW, tick=False):
            build(size)
        _on_server(f"COMMENT ON DATABASE {name} IS '{_digest_of_migrations()}'")
    elif kept != [(_digest_of_migrations(),)]:
        warnings.warn(f"The migrations have changed since {name} was built. Run `build`.", stacklevel=1)
    return name


@contextmanager
def copy_of(size: Size) -> Iterator[str]:
    original, name = built(size), "gpuportal_lab_copy"
    _on_server(f"DROP DATABASE IF EXISTS {name} WITH (FORCE)")
    _on_server(f"CREATE DATABASE {name} TEMPLATE {original} STRATEGY FILE_COPY")
    try:
        with connected(name):
            yield name
    finally:
        _on_server(f"DROP DATABASE {name} WITH (FORCE)")


@contextmanager
def connected(name: str) -> Iterator[DatabaseWrapper]:
    """Django uses this database meanwhile."""
    connections["default"] = connection = DatabaseWrapper(settings.DATABASES["default"] | {"NAME": name})
    try:
        yield connection
    finally:
        connection.close()


def url_of(name: str) -> str:
    return urlsplit(os.environ["DATABASE_URL"])._replace(path=name).geturl()


def version_of_plan() -> str:
    """It changes with each cycle of the dispatcher, which a time in whole seconds may not."""
    return execute("SELECT xmin FROM scheduling_plan")[0][0]


def _on_server(sql: str, *parameters: object) -> list[tuple]:
    with psycopg.connect(os.environ["DATABASE_URL"], autocommit=True) as server:
        cursor = server.execute(sql, parameters or None)
        return cursor.fetchall() if cursor.description else []


def _digest_of_migrations() -> str:
    patterns = ["*/migrations/*.py", "gpuportal/core/migrations/*.py"]
    files = sorted(path for pattern in patterns for path in ROOT.glob(pattern))
    return hashlib.sha256(b"".join(path.read_bytes() for path in files)).hexdigest()
