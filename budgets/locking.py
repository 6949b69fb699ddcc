"""The locks that keep budgets right under concurrent changes. Take the tree's before a pool's.

On SQLite these only read: there, every transaction already holds the one write lock.
"""

from .models import Account, Pool


def lock_pool(pool_id: int) -> Pool:
    """Wait for sole use of a pool's budgets and runs until the transaction ends, and reread the pool."""
    # no_key lets others go on inserting rows that refer to the pool, such as new jobs.
    return Pool.objects.select_for_update(no_key=True).get(pk=pool_id)


def lock_tree() -> None:
    """Wait for sole use of the tree's shape, which matters to every pool."""
    lock_root()
    list(Pool.objects.select_for_update(no_key=True).order_by("pk"))


def lock_root() -> None:
    """Enough for work that must only not run twice at once. It holds up no dispatcher."""
    list(Account.objects.select_for_update(no_key=True).filter(parent=None))
