"""Charging runs to allocations. The dispatcher calls these while it holds the pool's lock."""

from collections.abc import Mapping
from datetime import datetime, timedelta

from budgets import ledger
from budgets.metering import Switch, meter
from budgets.models import Account, Allocation, FundedInterval, LedgerEntry, Pool, Revision
from budgets.purses import Purse, load_purses
from gpuportal.core.clock import from_seconds, seconds_between, to_seconds


def start_charging(
    purse: Purse,
    *,
    project: Account,
    run_id: int,
    user_id: int,
    gpus: int,
    slice_ends_at: datetime,
    grace_s: int,
) -> None:
    """Fund a run from the purse's moment on, which must be the moment that the pool is settled to."""
    FundedInterval.objects.create(
        allocation_id=purse.payer_for(gpus).allocation_id,
        run_id=run_id,
        user_id=user_id,
        lineage=project.lineage,
        gpus=gpus,
        starts_at=from_seconds(purse.at),
        slice_ends_at=slice_ends_at,
        grace_s=grace_s,
    )


def extend_set_aside(run_id: int, *, slice_ends_at: datetime) -> bool:
    """Return False if the run is not being charged any more."""
    return bool(
        FundedInterval.objects.filter(run_id=run_id, ends_at=None).update(slice_ends_at=slice_ends_at)
    )


def begin_later(run_id: int, *, at: datetime, slice_ends_at: datetime) -> None:
    """The engine gave the run its GPUs a little after the dispatcher asked, and only holding is paid for."""
    for interval in FundedInterval.objects.filter(run_id=run_id):
        starts_at = max(interval.starts_at, min(at, interval.ends_at or at))
        if interval.ends_at:
            entry = ledger.charge_for(interval)
            entry.kind, entry.note = LedgerEntry.Kind.REFUND, "The run had not started yet."
            entry.gpu_seconds = interval.cost_until(starts_at)
            ledger.post([entry])
        interval.starts_at, interval.slice_ends_at = starts_at, slice_ends_at
        interval.save(update_fields=["starts_at", "slice_ends_at"])


def charge_afterwards(
    pool: Pool, *, project: Account, run_id: int, user_id: int, gpus: int, since: datetime, until: datetime
) -> int:
    """Charge for time that is already settled, and return how much. What no allocation can pay was spare.

    Running slices keep what was set aside for them.
    """
    purse = load_purses(pool, pool.settled_at, project=project)[project.pk]
    left = {fund.allocation_id: fund.left for fund in purse.funds}
    for holder in purse.holders:
        left[holder.fund.allocation_id] -= holder.set_aside(purse.at)

    charged, unpaid = 0, [(since, until)]
    allocations = project.allocations.filter(pool=pool, starts_at__lt=until, ends_at__gt=since)
    for allocation in allocations.order_by("ends_at", "id"):
        affordable_s = max(0, left.get(allocation.pk, allocation.granted - allocation.charged) // gpus)
        still_unpaid = []
        for start, end in unpaid:
            paid_from = min(end, max(start, allocation.starts_at, allocation.created_at))
            paid_s = min(affordable_s, seconds_between(paid_from, min(end, allocation.ends_at)))
            paid_until = paid_from + timedelta(seconds=max(0, paid_s))
            still_unpaid += [(start, paid_from), (paid_until, end)]
            if paid_s > 0:
                interval = FundedInterval.objects.create(
                    allocation=allocation,
                    run_id=run_id,
                    user_id=user_id,
                    lineage=project.lineage,
                    gpus=gpus,
                    starts_at=paid_from,
                    ends_at=paid_until,
                    slice_ends_at=paid_from,
                    grace_s=0,
                )
                ledger.post([ledger.charge_for(interval)])
                affordable_s, charged = affordable_s - paid_s, charged + paid_s * gpus
        unpaid = [(start, end) for start, end in still_unpaid if start < end]
    return charged


def settle(pool: Pool, until: datetime, *, ended: Mapping[int, datetime] | None = None) -> datetime:
    """Work out who paid for every run up to `until`, given when runs ended. Return the moment settled to.

    That moment never goes back, even if the clock does.
    """
    since, until, ended = pool.settled_at, max(until, pool.settled_at), ended or {}
    Revision.note(pool.pk, min([since, *ended.values()]))
    for run_id, ended_at in ended.items():
        if ended_at <= since:
            _stop_charging_late(run_id, ended_at)

    for purse in load_purses(pool, since).values():
        if purse.holders:
            _settle_project(purse, until, ended)
    pool.settled_at = until
    pool.save(update_fields=["settled_at"])
    return until


def refund(run_id: int, *, since: datetime, note: str) -> int:
    """Give back what an ended run was charged for its time after `since`, and return how much.

    That time no longer counts as use either.
    """
    refunds = []
    for interval in FundedInterval.objects.filter(run_id=run_id, ends_at__gt=since):
        entry = ledger.charge_for(interval)
        entry.kind, entry.note = LedgerEntry.Kind.REFUND, note
        entry.gpu_seconds = -entry.gpu_seconds - interval.cost_until(since)
        refunds.append(entry)
        interval.ends_at = max(interval.starts_at, since)
        interval.save(update_fields=["ends_at"])
    ledger.post(refunds)
    revived = [entry.allocation_id for entry in refunds if entry.gpu_seconds]
    for pool_id, spent_at in Allocation.objects.filter(pk__in=revived).values_list("pool", "spent_at"):
        Revision.note(pool_id, min(since, spent_at or since))
    Allocation.objects.filter(pk__in=revived).update(spent_at=None)
    return sum(entry.gpu_seconds for entry in refunds)


def restart_intervals_under(account: Account, pool: Pool) -> None:
    """After a move in the tree, count running jobs' further use under their projects' new ancestors."""
    running = FundedInterval.objects.filter(
        ends_at=None, allocation__pool=pool, allocation__account__lineage__startswith=account.lineage
    )
    for interval in running.select_related("allocation__account"):
        _close(interval, pool.settled_at)
        interval.lineage = interval.allocation.account.lineage
        _continue(interval, interval.allocation_id, pool.settled_at)


def _settle_project(purse: Purse, until: datetime, ended: Mapping[int, datetime]) -> None:
    for holder in purse.holders:
        if holder.run_id in ended:
            holder.ended_at = to_seconds(min(ended[holder.run_id], until))
    unspent = [fund for fund in purse.funds if fund.spent_at is None]

    for switch in meter(purse.funds, purse.holders, purse.at, to_seconds(until)):
        _switch_payer(purse.intervals[switch.run_id], switch)
    for run_id, interval in purse.intervals.items():
        if run_id in ended and interval.ends_at is None:
            _close(interval, min(ended[run_id], until))
    for fund in unspent:
        if fund.spent_at is not None:
            Allocation.objects.filter(pk=fund.allocation_id).update(spent_at=from_seconds(fund.spent_at))


def _switch_payer(interval: FundedInterval, switch: Switch) -> None:
    _close(interval, from_seconds(switch.at))
    if switch.allocation_id is not None:
        _continue(interval, switch.allocation_id, from_seconds(switch.at))


def _stop_charging_late(run_id: int, ended_at: datetime) -> None:
    """The run ended in time that is already settled, because its backend was slow or out of reach."""
    for interval in FundedInterval.objects.filter(run_id=run_id, ends_at=None):
        _close(interval, ended_at)
    refund(run_id, since=ended_at, note="The run had already ended.")


def _close(interval: FundedInterval, at: datetime) -> None:
    interval.ends_at = max(at, interval.starts_at)
    interval.save(update_fields=["ends_at"])
    ledger.post([ledger.charge_for(interval)])


def _continue(closed: FundedInterval, allocation_id: int, at: datetime) -> None:
    """Store the run's next interval, reusing the object of the one just closed."""
    closed.pk, closed._state.adding = None, True
    closed.allocation_id, closed.starts_at, closed.ends_at = allocation_id, at, None
    closed.save()
