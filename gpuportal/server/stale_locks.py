"""A portal that freezes, or whose machine drops off the network, must not keep its locks from another.

PostgreSQL would wait for it for ever. budgets/locking.py has a shorter limit for a pool's lock, and this is
for all other locks. Commands are left alone, since a person may be reading their output.
"""

from typing import Any

from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.backends.signals import connection_created

# Far longer than any transaction thinks between two statements.
LONGEST_S = 60


def limit_stale_locks() -> None:
    """For all connections that this process opens from now on."""
    connection_created.connect(_set_limits)


def _set_limits(connection: BaseDatabaseWrapper, **_: Any) -> None:
    if connection.vendor == "postgresql":
        with connection.cursor() as cursor:
            # The second is for a client that stops in the middle of reading an answer.
            cursor.execute(
                f"SET idle_in_transaction_session_timeout = '{LONGEST_S}s'; "
                f"SET tcp_user_timeout = '{LONGEST_S}s'"
            )
