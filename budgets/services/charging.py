"""Charging runs to allocations. The dispatcher calls these while it holds the pool's lock."""

from collections.abc import Mapping
from datetime import datetime, timedelta

from django.db.models import F

from budgets.accounting import ledger
from budgets.accounting.funds import ProjectFunds, load_funds
from budgets.accounting.metering import Switch, meter
from budgets.accounting.weights import effective_weight
from budgets.models import Account, Allocation, FundedInterval, LedgerEntry, Pool, Rate, Revision
from budgets.selectors.balances import balance_of
from gpuportal.core.clock import from_seconds, seconds_between, to_seconds


def start_charging(
    project_funds: ProjectFunds,
    *,
    project: Account,
    run_id: int,
    user_id: int,
    gpus: int,
    slice_ends_at: datetime,
    grace_s: int,
) -> None:
    """Start charging a run at `project_funds.at`, which must be the moment that the pool is settled to."""
    FundedInterval.objects.create(
        allocation_id=project_funds.payer_for(gpus).allocation_id,
        run_id=run_id,
        user_id=user_id,
        lineage=project.lineage,
        gpus=gpus,
        starts_at=from_seconds(project_funds.at),
        slice_ends_at=slice_ends_at,
        grace_s=grace_s,
    )


def stop_charging(run_id: int, *, at: datetime) -> None:
    """For a run that goes on. `at` must be the moment that the pool is settled to."""
    for interval in FundedInterval.objects.filter(run_id=run_id, ends_at=None):
        _close(interval, at)


def extend_set_aside(run_id: int, *, slice_ends_at: datetime) -> bool:
    """Move the end of the slice that hours are set aside for. Return False if the run is not charged."""
    return bool(
        FundedInterval.objects.filter(run_id=run_id, ends_at=None).update(slice_ends_at=slice_ends_at)
    )


def shorten_set_aside(run_id: int, *, slice_ends_at: datetime) -> None:
    intervals = FundedInterval.objects.filter(run_id=run_id, ends_at=None, slice_ends_at__gt=slice_ends_at)
    intervals.update(slice_ends_at=slice_ends_at)


def begin_later(run_id: int, *, at: datetime, by: timedelta) -> None:
    """Start the run's charge at `at`, when the engine really gave it GPUs. Refund what was charged before."""
    for interval in FundedInterval.objects.filter(run_id=run_id):
        starts_at = max(interval.starts_at, min(at, interval.ends_at or at))
        if interval.ends_at:
            entry = ledger.charge_for(interval)
            entry.kind, entry.note = LedgerEntry.Kind.REFUND, "The run had not started yet."
            entry.gpu_seconds = interval.cost_until(starts_at)
            ledger.post([entry])
        interval.starts_at, interval.slice_ends_at = starts_at, interval.slice_ends_at + by
        interval.save(update_fields=["starts_at", "slice_ends_at"])


def charge_afterwards(
    pool: Pool, *, project: Account, run_id: int, user_id: int, gpus: int, since: datetime, until: datetime
) -> int:
    """Charge for time that is already settled, and return how much. What no allocation can pay was spare.

    Running slices keep what was set aside for them.
    """
    project_funds = load_funds(pool, pool.settled_at, project=project)[project.pk]
    left = {fund.allocation_id: fund.left for fund in project_funds.funds}
    for holder in project_funds.holders:
        left[holder.fund.allocation_id] -= holder.set_aside(project_funds.at)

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

    for project_funds in load_funds(pool, since).values():
        if project_funds.holders:
            _settle_project(project_funds, until, ended)
    pool.settled_at = until
    pool.save(update_fields=["settled_at"])
    return until


def refund(run_id: int, *, since: datetime, note: str) -> int:
    """Give back what an ended run was charged for its time after `since`, and return how much.

    That time no longer counts as use, but stays on record as refunded: it was never spare.
    """
    charged = FundedInterval.objects.filter(run_id=run_id, ends_at__gt=since)
    charged.filter(refunded_until=None).update(refunded_until=F("ends_at"))
    return _uncharge(run_id, since, note)


def revive(allocation_id: int, at: datetime) -> None:
    """A spent allocation has hours again. It gives weight from `at`, and not for the time in between."""
    allocation = Allocation.objects.select_related("account").get(pk=allocation_id)
    spent_at, allocation.spent_at = allocation.spent_at, None
    if spent_at is None:
        return
    allocation.save(update_fields=["spent_at"])
    assert allocation.account.parent_id  # the root has no allocations
    Rate.objects.bulk_create(
        Rate(
            allocation=allocation,
            kind=Rate.Kind.SPENT,
            starts_at=from_seconds(step.start),
            ends_at=from_seconds(step.end),
            weight=-step.level,
            parent_id=allocation.account.parent_id,
            made_at=spent_at,
        )
        for step in effective_weight([allocation]).steps(to_seconds(spent_at), to_seconds(at))
        if step.level
    )


def restart_intervals_under(account: Account, pool: Pool) -> None:
    """After a move in the tree, count running jobs' further use under their projects' new ancestors."""
    running = FundedInterval.objects.filter(
        ends_at=None, allocation__pool=pool, allocation__account__lineage__startswith=account.lineage
    )
    for interval in running.select_related("allocation__account"):
        _close(interval, pool.settled_at)
        interval.lineage = interval.allocation.account.lineage
        _continue(interval, interval.allocation_id, pool.settled_at)


def _settle_project(project_funds: ProjectFunds, until: datetime, ended: Mapping[int, datetime]) -> None:
    for holder in project_funds.holders:
        if holder.run_id in ended:
            holder.ended_at = to_seconds(min(ended[holder.run_id], until))
    unspent = [fund for fund in project_funds.funds if fund.spent_at is None]

    running = FundedInterval.objects.filter(ends_at=None)
    for switch in meter(project_funds.funds, project_funds.holders, project_funds.at, to_seconds(until)):
        _switch_payer(running.get(run_id=switch.run_id), switch)
    if run_ids := [holder.run_id for holder in project_funds.holders if holder.run_id in ended]:
        for interval in running.filter(run_id__in=run_ids).order_by("run_id"):
            _close(interval, min(ended[interval.run_id or 0], until))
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
    _uncharge(run_id, ended_at, "The run had already ended.")


def _uncharge(run_id: int, since: datetime, note: str) -> int:
    """Cut the run's intervals back to `since`, and return the GPU-seconds that this gives back."""
    refunds = []
    for interval in FundedInterval.objects.filter(run_id=run_id, ends_at__gt=since):
        entry = ledger.charge_for(interval)
        entry.kind, entry.note = LedgerEntry.Kind.REFUND, note
        entry.gpu_seconds = -entry.gpu_seconds - interval.cost_until(since)
        refunds.append(entry)
        interval.ends_at = max(interval.starts_at, since)
        interval.save(update_fields=["ends_at"])
    ledger.post(refunds)
    payers = Allocation.objects.filter(pk__in=[entry.allocation_id for entry in refunds if entry.gpu_seconds])
    for payer in payers.select_related("pool", "account"):
        Revision.note(payer.pool_id, since)
        # An allocation that a cut has overdrawn may still have no hours after the refund.
        if payer.spent_at and balance_of(payer).left > 0:
            revive(payer.pk, payer.pool.settled_at)
    return sum(entry.gpu_seconds for entry in refunds)


def _close(interval: FundedInterval, at: datetime) -> None:
    interval.ends_at = max(at, interval.starts_at)
    interval.save(update_fields=["ends_at"])
    ledger.post([ledger.charge_for(interval)])


def _continue(closed: FundedInterval, allocation_id: int, at: datetime) -> None:
    """Store the run's next interval, reusing the object of the one just closed."""
    closed.pk, closed._state.adding = None, True
    closed.allocation_id, closed.starts_at, closed.ends_at = allocation_id, at, None
    closed.save()
