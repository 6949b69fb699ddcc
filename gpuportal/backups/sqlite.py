"""A backup of SQLite is a database file."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

from django.core.management import CommandError
from django.db import connection

from gpuportal.server.data_folder import replacing

from .contents import TABLES_LEFT_EMPTY, require_kind


def back_up(target: Path) -> None:
    """It reads one snapshot, holds up no writer, and leaves out what deleted rows have left in the file."""
    with connection.cursor() as cursor:
        cursor.execute("VACUUM INTO %s", [str(target)])
    with closing(sqlite3.connect(target)) as copy, copy:
        copy.execute("PRAGMA secure_delete=ON")
        for table in _tables(copy) & set(TABLES_LEFT_EMPTY):
            copy.execute(f"DELETE FROM {table}")


def check(source: Path) -> None:
    require_kind(source, "SQLite")
    try:
        with closing(sqlite3.connect(f"{source.resolve().as_uri()}?mode=ro", uri=True)) as backup:
            verdict, tables = backup.execute("PRAGMA quick_check").fetchone()[0], _tables(backup)
    except sqlite3.DatabaseError as error:
        raise CommandError(f"{source} is damaged: {error}") from error
    if verdict != "ok":
        raise CommandError(f"{source} is damaged: {verdict}")
    if "scheduling_job" not in tables:
        raise CommandError(f"{source} is not a portal's database.")


def is_in_use() -> bool:
    """Every connection to a database in WAL mode holds a lock that this one would need."""
    connection.close()
    try:
        with closing(sqlite3.connect(_path(), timeout=0)) as own:
            own.executescript("PRAGMA locking_mode=EXCLUSIVE; BEGIN EXCLUSIVE; COMMIT")
    except sqlite3.DatabaseError as error:
        return error.sqlite_errorcode == sqlite3.SQLITE_BUSY
    return False


def keep_present(target: Path) -> None:
    """As a plain copy, since a damaged database is the usual reason for a restore.

    `is_in_use` has been the last to close it, and so has emptied its write-ahead log into it.
    """
    shutil.copyfile(_path(), target)


def restore(source: Path) -> None:
    connection.close()
    with replacing(_path()) as draft, closing(sqlite3.connect(source)) as backup:
        with closing(sqlite3.connect(draft)) as copy:
            backup.backup(copy)
        for suffix in ("-wal", "-shm"):
            Path(f"{_path()}{suffix}").unlink(missing_ok=True)


def _path() -> Path:
    return Path(connection.settings_dict["NAME"])


def _tables(database: sqlite3.Connection) -> set[str]:
    return {name for (name,) in database.execute("SELECT name FROM sqlite_master WHERE type = 'table'")}
