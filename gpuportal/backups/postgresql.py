"""A backup of PostgreSQL is an archive from pg_dump."""

import os
import subprocess
import tempfile
from pathlib import Path

from django.conf import settings
from django.core.management import CommandError
from django.db import connection

from .contents import TABLES_LEFT_EMPTY, require_kind

AS_ANY_USER = ("--no-owner", "--no-privileges")


def back_up(target: Path) -> None:
    left_empty = [f"--exclude-table-data={table}" for table in TABLES_LEFT_EMPTY]
    _run_on_database("pg_dump", "--format=custom", "--compress=1", f"--file={target}", *left_empty)


def check(source: Path) -> None:
    require_kind(source, "PostgreSQL")
    if " scheduling_job " not in _run(["pg_restore", "--list", str(source.resolve())], {}):
        raise CommandError(f"{source} is not a portal's database.")


def is_in_use() -> bool:
    with connection.cursor() as cursor:
        cursor.execute(
            "SELECT count(*) FROM pg_stat_activity "
            "WHERE datname = current_database() AND usename = current_user AND pid <> pg_backend_pid()"
        )
        return bool(cursor.fetchone()[0])


def keep_present(target: Path) -> None:
    back_up(target)


def restore(source: Path) -> None:
    """In one transaction, and only once the whole archive has been read."""
    # Not only those in the archive: a later release has added tables that refer to them.
    tables = ", ".join(map(connection.ops.quote_name, connection.introspection.table_names()))
    connection.close()
    with tempfile.NamedTemporaryFile(dir=settings.DATA_DIR) as script:
        unpack = ["pg_restore", "--clean", "--if-exists", *AS_ANY_USER, f"--file={script.name}"]
        _run([*unpack, str(source.resolve())], {})
        drop = [f"--command=DROP TABLE {tables} CASCADE"] if tables else []
        strictly = ["--no-psqlrc", "--single-transaction", "--set=ON_ERROR_STOP=1"]
        _run_on_database("psql", *strictly, *drop, f"--file={script.name}", "--command=ANALYZE")


def _run_on_database(program: str, *options: str) -> None:
    # Django knows how to tell psql where the database is, and pg_dump takes the same arguments.
    (_, *arguments), variables = connection.client.settings_to_cmd_args_env(connection.settings_dict, options)
    _run([program, "--no-password", *arguments], variables or {})


def _run(command: list[str], variables: dict[str, str]) -> str:
    try:
        done = subprocess.run(
            command, env=os.environ | variables, capture_output=True, text=True, check=False
        )
    except FileNotFoundError:
        raise CommandError(f"{command[0]} is missing. Install PostgreSQL's client programs.") from None
    if done.returncode:
        raise CommandError(f"{command[0]} failed, and nothing was changed: {done.stderr.strip()}")
    return done.stdout
