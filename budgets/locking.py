"""The locks that keep budgets right under concurrent changes. Take the tree's before a pool's.

On SQLite these lock nothing: there, every transaction already holds the one write lock.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

from django.db import connection, transaction
from django.db.models import Q

from gpuportal.core.database import watching_for_changes

from .models import Account, Pool, raise_version

# A holder that froze, or whose machine lost power, would otherwise keep its lock for hours.
LONGEST_SILENCE = timedelta(seconds=30)


def lock_pool(pool_id: int) -> Pool:
    """Wait for sole use of a pool's budgets and runs until the transaction ends, and reread the pool.

    It raises the pool's version, so that no change can forget to.
    """
    pool = lock_pool_at_same_version(pool_id)
    raise_version(pool_id)
    return pool


@contextmanager
def routine_look_at(pool_id: int) -> Iterator[Pool]:
    """A transaction with the pool's lock, which raises the version only if a row is changed."""
    with transaction.atomic(), watching_for_changes() as changes:
        yield lock_pool_at_same_version(pool_id)
        if changes:
            raise_version(pool_id)


def lock_pool_at_same_version(pool_id: int) -> Pool:
    """For those that only read, or call `raise_version` themselves."""
    _let_go_if_silent()
    # no_key lets others go on inserting rows that refer to the pool, such as new jobs.
    return Pool.objects.select_for_update(no_key=True).get(pk=pool_id)


def lock_pools_at_same_version(which: Q) -> dict[int, Pool]:
    """By id. They are taken in the order of `lock_tree`, so that no two holders wait for each other."""
    _let_go_if_silent()
    return {
        pool.pk: pool for pool in Pool.objects.select_for_update(no_key=True).filter(which).order_by("pk")
    }


def lock_tree() -> None:
    """Wait for sole use of the tree's shape, which matters to every pool."""
    lock_root()
    raise_version(*(pool.pk for pool in Pool.objects.select_for_update(no_key=True).order_by("pk")))


def lock_root() -> None:
    """Enough for work that must only not run twice at once. It holds up no dispatcher."""
    _let_go_if_silent()
    list(Account.objects.select_for_update(no_key=True).filter(parent=None))


def _let_go_if_silent() -> None:
    """Have PostgreSQL roll this transaction back if it waits that long for the next query."""
    if connection.vendor == "postgresql":
        with connection.cursor() as cursor:
            timeout = f"{LONGEST_SILENCE.total_seconds():.0f}s"
            cursor.execute("SELECT set_config('idle_in_transaction_session_timeout', %s, true)", [timeout])
