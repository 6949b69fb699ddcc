"""One cycle of the dispatcher. It can be killed at any line, and the next cycle carries on."""

from datetime import datetime

from django.db import transaction

from budgets.locking import lock_pool
from gpuportal.core import clock
from scheduling.alerts import tell_of_emptied_nodes
from scheduling.backends.submissions import Submission

from .acting import act
from .clock_steps import ClockReading, allow_for_step
from .containing import contained
from .deciding import decide
from .history import record_history
from .intake import take_in
from .inventory import Sighting, observe, store_inventory
from .lease import Lease
from .outside import record_outside_work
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
    """Return whether work is left for another pass, which the planner does to keep each pass short."""
    # Backends can be slow, so they are never called inside the transaction.
    sightings = observe(pool_id)

    with transaction.atomic():
        pool = lock_pool(pool_id)
        # A dispatcher that froze may have been replaced.
        if not lease.renew():
            return False
        reading = ClockReading.take()
        sightings = allow_for_step(pool, reading, sightings)
        # Before runs are settled, so that one that died with its GPU is not taken to have failed.
        sightings = store_inventory(pool, sightings)
        now = settle_runs(pool, sightings, reading.now)
        refusals = {sighting.cluster: _take_stock(sighting, now) for sighting in sightings}
        tell_of_emptied_nodes(pool)
        record_history(pool, sightings, now)
        decisions = decide(pool, now)
        if decisions:
            record(pool, decisions, now)

    for sighting in sightings:
        if sighting.observation and sighting.cluster.takes_orders:
            act(sighting.cluster, sighting.observation, refusals[sighting.cluster], lease, reading)
    return decisions is None or (decisions.wake_at is not None and decisions.wake_at <= clock.to_seconds(now))


def _take_stock(sighting: Sighting, now: datetime) -> dict[Submission, str]:
    """Store what a cluster has that the portal did not put there, and return the refusals to show in it."""
    cluster, observation = sighting.cluster, sighting.observation
    if observation:
        with contained(cluster, "take stock of"):
            record_outside_work(sighting, observation.outside, now)
            if observation.intake and cluster.is_governed:
                return take_in(cluster, observation.intake.submissions, now)
    return {}
