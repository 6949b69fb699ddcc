"""Applying a rollover table, whole or not at all."""

from collections.abc import Mapping

from django.db import transaction

from budgets import permissions
from budgets.accounting.capacity import require_children_fit, require_hours_fit
from budgets.accounting.periods import Period
from budgets.locking import lock_pool
from budgets.models import Account, Allocation, FundedInterval, Pool, Rate
from budgets.money.funding_codes import code_to_follow
from budgets.rollover.table import Row, Table, draw_up
from gpuportal.core import audit, clock
from gpuportal.core.errors import Conflict, Refused, require
from gpuportal.core.lib.amounts import format_gpus
from gpuportal.core.models import User

from . import adjusting, booking_charges, charging
from .allocations import end_replaced
from .checks import check_period
from .notifying import tell_account


def require_planner(actor: User, account: Account) -> None:
    is_allowed = not account.is_project and permissions.manages(actor, account)
    require(is_allowed, f"Only a manager of {account} can plan the budgets of the accounts in it.")


def preview_rollover(
    *, actor: User, account: Account, pool: Pool, period: Period, weights: Mapping[int, float]
) -> Table:
    require_planner(actor, account)
    check_period(period)
    return draw_up(actor=actor, account=account, pool=pool, period=period, weights=weights)


@transaction.atomic
def apply_rollover(
    *,
    actor: User,
    account: Account,
    pool: Pool,
    period: Period,
    weights: Mapping[int, float],
    fingerprint: str | None = None,
) -> list[Allocation]:
    """Grant the whole table, in place of an earlier plan for that period, and return what is new."""
    pool = lock_pool(pool.pk)
    table = preview_rollover(actor=actor, account=account, pool=pool, period=period, weights=weights)
    if table.errors:
        raise Refused(" ".join(table.errors))
    if fingerprint not in (None, table.fingerprint):
        raise Conflict("Nothing was applied: the table is not as you last saw it. Check it, then apply it.")

    changed = [row for row in table.rows if not row.is_as_planned_before]
    now, note = charging.settle(pool, clock.now()), "The plan for this period was replaced."
    paid = FundedInterval.objects.filter(allocation__in=[each for row in changed for each in row.replaced])
    booked = booking_charges.uncharge(paid, actor, now, note=note)
    for row in changed:
        for earlier in row.replaced:
            end_replaced(earlier, actor, "Replaced by a new plan for this period.")
            if not row.gpu_seconds:
                tell_account(earlier, actor, f"planned nothing for {row.account}, {period}", "")
    granted = [_grant(actor, row, table) for row in changed if row.gpu_seconds]
    booking_charges.pay_again(booked, actor, now, note=note)
    for group in [account, *(row.account for row in table.rows if not row.account.is_project)]:
        require_hours_fit(group, pool, period, grants=len(table.rows))
        if not group.is_root:
            # The table leaves loans out, and a group must still cover its children on days that it lends.
            require_children_fit(group, pool)
    weights_by_path = {row.account.path: row.weight for row in table.rows}
    audit.record(
        "account.rollover", account, actor=actor, pool=pool.name, period=str(period), weights=weights_by_path
    )
    return granted


def _grant(actor: User, row: Row, table: Table) -> Allocation:
    period = table.period
    allocation = adjusting.open_allocation(
        row.account,
        table.pool,
        period.starts_at,
        period.ends_at,
        is_planned=True,
        funding_code=code_to_follow(row.replaced, period.first_day),
    )
    adjusting.give(allocation, row.to_grant, row.gpu_seconds, Rate.Kind.GRANT, actor, "Rollover.")
    audit.record("allocation.grant", allocation, actor=actor, gpu_seconds=row.gpu_seconds, weight=row.weight)
    what = f"planned a weight of {format_gpus(row.weight)} for {row.account}, {period}"
    tell_account(allocation, actor, what, "")
    return allocation
