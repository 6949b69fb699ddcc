"""One cycle of the dispatcher. It can be killed at any line, and the next cycle carries on."""

from datetime import datetime

from django.db import transaction

from budgets.locking import lock_pool
from gpuportal.core import clock
from scheduling.backends.submissions import Submission
from scheduling.intake.syncing import take_in
from scheduling.monitoring.alerts import tell_of_emptied_nodes

from .acting import act
from .clock_steps import ClockReading, allow_for_step
from .deciding import decide
from .error_isolation import isolating_errors
from .lease import Lease
from .observing import ClusterReport, observe, store_inventory
from .recording import record
from .settling.runs import settle_runs
from .taking_stock.history import record_history
from .taking_stock.outside import record_outside_work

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
    """Run one cycle. Return whether another is needed at once, as when the planner cut its pass short."""
    # Backends can be slow, so they are never called inside the transaction.
    cluster_reports = observe(pool_id)

    with transaction.atomic():
        pool = lock_pool(pool_id)
        # If this worker stalled, another may have taken over the lease.
        if not lease.renew():
            return False
        reading = ClockReading.take()
        cluster_reports = allow_for_step(pool, reading, cluster_reports)
        # Store faults before settling runs, so that a run that died with its GPU counts as lost, not failed.
        cluster_reports = store_inventory(pool, cluster_reports)
        now = settle_runs(pool, cluster_reports, reading.now)
        refusals = {
            cluster_report.cluster: _take_stock(cluster_report, now) for cluster_report in cluster_reports
        }
        tell_of_emptied_nodes(pool)
        record_history(pool, cluster_reports, now)
        decisions = decide(pool, now)
        if decisions:
            record(pool, decisions, now)

    for cluster_report in cluster_reports:
        if cluster_report.observation and cluster_report.cluster.takes_orders:
            act(
                cluster_report.cluster,
                cluster_report.observation,
                refusals[cluster_report.cluster],
                lease,
                reading,
            )
    return decisions is None or (decisions.wake_at is not None and decisions.wake_at <= clock.to_seconds(now))


def _take_stock(cluster_report: ClusterReport, now: datetime) -> dict[Submission, str]:
    """Store the cluster's outside work and adopt its submissions. Return the refusals to show there."""
    cluster, observation = cluster_report.cluster, cluster_report.observation
    if observation:
        with isolating_errors(cluster, "take stock of"):
            record_outside_work(cluster_report, observation.outside, now)
            if observation.intake and cluster.is_governed:
                return take_in(cluster, observation.intake.submissions, now)
    return {}
