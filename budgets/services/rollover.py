"""Applying a rollover table, whole or not at all."""

from collections.abc import Mapping

from django.db import transaction

from budgets import roles
from budgets.locking import lock_pool
from budgets.models import Account, Allocation, LedgerEntry, Pool, Rate
from budgets.periods import Period
from budgets.rollover.table import Row, Table, draw_up
from budgets.room import room_in
from gpuportal.core import audit
from gpuportal.core.amounts import format_gpus, format_hours
from gpuportal.core.errors import Conflict, Refused, require
from gpuportal.core.models import User

from . import adjusting
from .allocations import lower_to, tell_account
from .checks import check_period


def require_planner(actor: User, account: Account) -> None:
    is_allowed = not account.is_project and roles.manages(actor, account)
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
    """Grant the whole table, in place of an earlier plan for that period. `fingerprint` is the preview's."""
    pool = lock_pool(pool.pk)
    table = preview_rollover(actor=actor, account=account, pool=pool, period=period, weights=weights)
    if table.errors:
        raise Refused(" ".join(table.errors))
    if fingerprint not in (None, table.fingerprint):
        raise Conflict("Nothing was applied: the table is not as you last saw it. Check it, then apply it.")

    for row in reversed(table.rows):  # children first, so that their hours are back in their parent
        for earlier in row.replaced:
            lower_to(0, earlier, actor, "Replaced by a new plan for this period.")
    granted = [_grant(actor, row, table) for row in table.rows if row.gpu_seconds]
    for parent in {allocation.account.parent for allocation in granted}:
        assert parent is not None
        # Each grant is rounded to a whole second.
        if (lacking := -room_in(parent, pool, period).ungranted_seconds) > len(granted):
            raise Refused(f"{parent} lacks {format_hours(lacking)} GPU-hours for this plan.")
    weights_by_path = {row.account.path: row.weight for row in table.rows}
    audit.record(
        "account.rollover", account, actor=actor, pool=pool.name, period=str(period), weights=weights_by_path
    )
    return granted


def _grant(actor: User, row: Row, table: Table) -> Allocation:
    period = table.period
    allocation = adjusting.open_allocation(row.account, table.pool, period.starts_at, period.ends_at)
    adjusting.add_weight(allocation, row.to_grant, Rate.Kind.GRANT)
    adjusting.add_hours(allocation, row.gpu_seconds, LedgerEntry.Kind.GRANT, actor, "Rollover.")
    audit.record("allocation.grant", allocation, actor=actor, gpu_seconds=row.gpu_seconds, weight=row.weight)
    what = f"planned a weight of {format_gpus(row.weight)} for {row.account}, {period}"
    tell_account(allocation, actor, what, "")
    return allocation
