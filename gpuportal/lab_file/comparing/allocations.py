"""First allocations. Once an account has one, its budget is its managers' affair, and no file changes it."""

from collections import defaultdict
from functools import partial

from budgets.accounting.periods import Period
from budgets.models import Account, Allocation, Pool
from budgets.services.checks import check_period, checked_funding_code
from gpuportal.core import clock
from gpuportal.core.errors import Refused
from gpuportal.core.lib.amounts import format_gpus
from gpuportal.core.lib.plurals import counted
from gpuportal.core.lib.tables import quoted
from gpuportal.core.models import User
from gpuportal.lab_file.changes import Section
from gpuportal.lab_file.services.granting import grant_described

from .comparison import Comparison


def compare_allocations(comparison: Comparison) -> None:
    if not comparison.lab.allocations:
        return
    held: dict[tuple[int, int], list[Allocation]] = defaultdict(list)
    for stored in Allocation.objects.filter(ends_at__gt=clock.now()):
        held[stored.account_id, stored.pool_id].append(stored)

    grants: list[tuple[Account, Pool, Period, float, str]] = []
    left_alone: list[str] = []
    for wanted in comparison.lab.allocations:
        with comparison.about(f"allocation of {wanted.account}", wanted.place):
            account, period = comparison.account(wanted.account), Period(wanted.first_day, wanted.last_day)
            if (pool := comparison.pools.get(wanted.pool.casefold())) is None:
                hint = comparison.hint(wanted.pool, comparison.pools)
                raise Refused(f"There is no pool {quoted(wanted.pool)}.{hint}")
            if period.first_day <= period.last_day and period.is_over:
                comparison.note(
                    f"The allocation of {account} for {period} is not granted, since that is over."
                )
                continue
            check_period(period, may_have_begun=True)
            period = period.from_today()
            if any(_overlaps(each, period) for each in held[account.pk, pool.pk]):
                left_alone.append(f"{account} in {pool}")
            elif wanted.weight and not account.archived_at:
                grants.append(
                    (account, pool, period, wanted.weight, checked_funding_code(wanted.funding_code or ""))
                )

    # A parent must have its hours before it can pass them on.
    for account, pool, period, weight, code in sorted(grants, key=lambda grant: grant[0].tree_order):
        detail = f"{format_gpus(weight)} of {pool}, {period}" + (code and f", billed to {code}")
        comparison.add(
            Section.ALLOCATIONS, account, detail, partial(_grant, account, pool, period, weight, code)
        )
    if left_alone:
        comparison.note(
            f"Not granted: {counted(len(left_alone), 'allocation')}, such as that of {left_alone[0]}, since "
            "the account already has one then. Change that on the account's page."
        )


def _overlaps(allocation: Allocation, period: Period) -> bool:
    return allocation.starts_at < period.ends_at and period.starts_at < allocation.ends_at


def _grant(account: Account, pool: Pool, period: Period, weight: float, code: str, actor: User) -> None:
    grant_described(actor=actor, account=account, pool=pool, period=period, weight=weight, funding_code=code)
