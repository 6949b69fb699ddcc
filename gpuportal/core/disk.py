"""The disk that the database is on."""

import shutil
import sqlite3
from typing import NamedTuple

from django.conf import settings
from django.db import DatabaseError
from django.template.defaultfilters import filesizeformat

IS_FULL = "The database's disk is full"
# PostgreSQL stops when it has no room for one more segment of its log.
FULL_BYTES = 16 * 2**20
# A disk is low when it has less than both of these free.
LOW_SHARE, LOW_BYTES = 0.1, 10 * 2**30
POSTGRESQL_DISK_FULL = "53100"


class DiskSpace(NamedTuple):
    free: int
    total: int

    @property
    def is_full(self) -> bool:
        return self.free < FULL_BYTES

    @property
    def low_mark(self) -> float:
        return max(FULL_BYTES, min(self.total * LOW_SHARE, LOW_BYTES))

    def __str__(self) -> str:
        sizes = f"{filesizeformat(self.free)} of {filesizeformat(self.total)}".replace("\xa0", " ")
        return f"{settings.DATABASE_DISK} has {sizes} free"


def room() -> DiskSpace | None:
    """None if the disk cannot be seen from this machine. No query tells a database server's free space."""
    try:
        usage = shutil.disk_usage(settings.DATABASE_DISK)
    except OSError:
        return None
    return DiskSpace(usage.free, usage.total)


def is_full() -> bool:
    return bool((found := room()) and found.is_full)


def is_cause_of(error: BaseException | None) -> bool:
    """A database does not always say so: SQLite may give "disk I/O error", and PostgreSQL may be gone."""
    if not isinstance(error, DatabaseError):
        return False
    return (
        getattr(error.__cause__, "sqlite_errorcode", None) == sqlite3.SQLITE_FULL
        or getattr(error.__cause__, "sqlstate", None) == POSTGRESQL_DISK_FULL
        or is_full()
    )
