"""What a backup holds, and how its kind is told."""

from pathlib import Path

from django.core.management import CommandError

# Their rows are as good as passwords, or are of no use later.
TABLES_LEFT_EMPTY = ("django_session", "core_keyedcall")
FIRST_BYTES = {"SQLite": b"SQLite format 3\0", "PostgreSQL": b"PGDMP"}


def require_kind(path: Path, kind: str) -> None:
    with path.open("rb") as file:
        start = file.read(16)
    found = next((name for name, first_bytes in FIRST_BYTES.items() if start.startswith(first_bytes)), None)
    if found is None:
        raise CommandError(
            f"{path} was not made by `gpuportal backup`. For a file from dumpdata, use loaddata."
        )
    if found != kind:
        raise CommandError(
            f"{path} is a backup of {found}, and this portal uses {kind}. "
            "Restore it there, and move it with dumpdata and loaddata."
        )
