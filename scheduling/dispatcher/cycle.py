"""One cycle of the dispatcher. It can be killed at any line, and the next cycle carries on."""

from django.db import transaction

from budgets.locking import lock_pool
from gpuportal.core import clock
from scheduling.planner import plan
from scheduling.snapshots import take_snapshot

from .acting import act
from .inventory import observe, store_inventory
from .lease import Lease
from .recording import record
from .settling import settle_runs

MOST_ROUNDS = 5


def dispatch(pool_id: int) -> None:
    """Run a cycle unless another worker is in one, and go round again if woken meanwhile."""
    for _ in range(MOST_ROUNDS):
        lease = Lease.take(pool_id)
        if lease is None:
            return
        try:
            has_more_to_do = _cycle(pool_id, lease)
        finally:
            woken = lease.release()
        if not (woken or has_more_to_do):
            return


def _cycle(pool_id: int, lease: Lease) -> bool:
    """Return whether the planner left work for another pass, as it does to keep each pass short."""
    # Backends can be slow, so they are never called inside the transaction.
    sightings = observe(pool_id)

    with transaction.atomic():
        pool = lock_pool(pool_id)
        if not lease.is_held():
            return False
        store_inventory(sightings)
        now = settle_runs(pool, sightings, clock.now())
        decisions = plan(take_snapshot(pool, now))
        record(pool, decisions, now)

    act(sightings)
    return decisions.wake_at is not None and decisions.wake_at <= clock.to_seconds(now)
