from typing import Any

from django.core.management.commands import migrate
from django.db import connections

# Any number will do that no other program uses in this database.
LOCK = int.from_bytes(b"migrate")


class Command(migrate.Command):
    """Django's own, but portals that start together on one PostgreSQL take turns."""

    def handle(self, *args: Any, **options: Any) -> None:
        database = connections[options["database"]]
        if database.vendor != "postgresql":
            super().handle(*args, **options)
            return
        # On a connection of its own, so that closing that lets go whatever state a failure left the other in.
        lock = database.copy()
        try:
            lock.cursor().execute("SELECT pg_advisory_lock(%s)", [LOCK])
            super().handle(*args, **options)
        finally:
            lock.close()
