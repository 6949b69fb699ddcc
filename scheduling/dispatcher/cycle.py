"""One cycle of the dispatcher. It can be killed at any line, and the next cycle carries on."""

from collections.abc import Collection, Sequence
from datetime import datetime

from django.db import transaction

from budgets.models import Pool, merge_version_steps, raise_version, version_of
from gpuportal.core import clock
from gpuportal.core.background import wake_dispatcher
from gpuportal.core.database import watching_for_changes
from scheduling.backends.submissions import Submission
from scheduling.bookings.withheld import refund_outage
from scheduling.intake.engine_limits import apply_limits, store_kept_back
from scheduling.intake.forgetting import allow_for_forgetting
from scheduling.intake.queues import Queues
from scheduling.intake.syncing import take_in
from scheduling.jobs.waiting_for import WaitsFor
from scheduling.models import Dispatcher, Plan
from scheduling.monitoring.alerts import tell_of_emptied_nodes
from scheduling.several_pools.contest import awaits_another_pool
from scheduling.several_pools.locks import lock_for_cycle
from scheduling.several_pools.moving import take_jobs_won
from scheduling.several_pools.submissions import own_part

from .acting import act
from .clock_steps import ClockReading, allow_for_step
from .cpu_jobs import dispatch_cpu_jobs
from .deciding import decide
from .error_isolation import isolating_errors
from .fail_open import renew_switches
from .lease import Lease
from .observing import ClusterReport, note_answers, observe, store_inventory
from .offers.following import follow_offers
from .recording import record
from .resting import digest_of, end_rest, go_on_resting, rest
from .settling.runs import settle_runs
from .sharing import portals_part, preferred_to
from .taking_stock.history import record_history
from .taking_stock.outside import record_outside_work

MOST_ROUNDS = 5
# Every cycle updates these, to say how far it has come. They give the next cycle no work.
BOOKKEEPING = (Pool, Plan, Dispatcher)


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
    asked_at, version = clock.now(), version_of(pool_id)
    # Backends can be slow, so they are never called inside the transaction.
    cluster_reports = observe(pool_id)
    digest = digest_of(version, cluster_reports)
    if go_on_resting(pool_id, digest, cluster_reports, asked_at):
        renew_switches(cluster_reports)
        return False

    with transaction.atomic():
        locked = lock_for_cycle(pool_id, also=_pools_of_submissions(cluster_reports))
        pool, shares_jobs = locked[pool_id], len(locked) > 1
        # If this worker stalled, another may have taken over the lease.
        if not lease.renew():
            return False
        end_rest(pool_id)
        reading = ClockReading.take()
        with watching_for_changes(but_updates_of=BOOKKEEPING) as changes:
            cluster_reports = allow_for_step(pool, reading, cluster_reports)
            # Faults are stored first, so that a run that died with its GPU counts as lost, not failed.
            cluster_reports = store_inventory(pool, cluster_reports)
            now = settle_runs(pool, cluster_reports, reading.now)
            follow_offers(pool, cluster_reports, now)
            refusals = {
                each.cluster: _take_stock(each, cluster_reports, now, locked) for each in cluster_reports
            }
            kept_back = _apply_engine_limits(cluster_reports, now)
            if shares_jobs:
                store_kept_back(pool, kept_back)
            tell_of_emptied_nodes(pool)
            last_cycle_at = Plan.objects.values_list("made_at", flat=True).get(pool=pool)
            record_history(pool, cluster_reports, last_cycle_at, now)
            decisions = decide(pool, now, locked)
            if decisions and shares_jobs:
                take_jobs_won(pool, decisions, now)
            if decisions:
                refund_outage(pool, last_cycle_at, now)
                record(pool, decisions, now)
                decisions = dispatch_cpu_jobs(pool, cluster_reports, decisions, now, locked)
        note_answers(cluster_reports)
        if changes:
            _note_change(pool_id, locked)
        merge_version_steps(pool_id)

    needed_no_orders = [
        act(each.cluster, each.observation, refusals[each.cluster], lease, reading)
        for each in cluster_reports
        if each.observation and (each.cluster.takes_orders or each.has_offers)
    ]
    renew_switches(cluster_reports)
    if decisions is None or (decisions.wake_at is not None and decisions.wake_at <= clock.to_seconds(now)):
        return True
    if shares_jobs and awaits_another_pool(decisions, now):
        return False
    # `now` is ahead of a clock that is slow after a reboot.
    if not changes and all(needed_no_orders) and now == reading.now:
        rest(pool, digest, decisions, now)
    return False


def _pools_of_submissions(cluster_reports: Sequence[ClusterReport]) -> set[int]:
    """Two pools that can both see a new submission must not both take it in."""
    answered = [(each.cluster, each.observation) for each in cluster_reports if each.observation]
    return {pool_id for cluster, seen in answered for pool_id in Queues(cluster).pool_ids_in(seen)}


def _note_change(pool_id: int, locked: Collection[int]) -> None:
    """The other pools may have gained or lost a job that they share with this one."""
    raise_version(*locked)
    for other in set(locked) - {pool_id}:
        wake_dispatcher(other)


def _take_stock(
    cluster_report: ClusterReport,
    cluster_reports: Sequence[ClusterReport],
    now: datetime,
    locked: Collection[int],
) -> dict[Submission, str]:
    """Store the cluster's outside work and adopt its submissions. Return the refusals to show there."""
    cluster, observation = cluster_report.cluster, cluster_report.observation
    if observation:
        with isolating_errors(cluster, "take stock of"):
            observation, unsettled = own_part(cluster, observation, locked, now)
            intake = allow_for_forgetting(cluster, observation, now)
            record_outside_work(cluster_report, observation.outside, now)
            if intake and cluster.is_governed:
                preferred = preferred_to(cluster, cluster_reports)
                submissions = portals_part(cluster, intake, observation.nodes, preferred, now)
                return take_in(cluster, submissions, now, unsettled=unsettled)
    return {}


def _apply_engine_limits(cluster_reports: Sequence[ClusterReport], now: datetime) -> dict[int, WaitsFor]:
    kept_back: dict[int, WaitsFor] = {}
    for each in cluster_reports:
        if each.observation and each.observation.intake:
            with isolating_errors(each.cluster, "apply the limits of"):
                kept_back |= apply_limits(each.cluster, each.observation, now)
    return kept_back
