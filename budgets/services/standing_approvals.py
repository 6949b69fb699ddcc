"""Setting and ending a standing approval. What it grants is in standing_grants.py."""

from decimal import Decimal
from typing import Any

from django.db import transaction

from budgets import permissions
from budgets.accounting import midnights
from budgets.locking import lock_pool
from budgets.models import Account, Pool, StandingApproval
from budgets.selectors.standing_approvals import standing_approvals
from gpuportal.core import audit, clock
from gpuportal.core.changes import assign, check_valid
from gpuportal.core.errors import Conflict, Refused, require
from gpuportal.core.models import Notification, User
from gpuportal.core.services.notifications import tell

from .checks import checked_amount

Hours = Decimal | float
TERMS = ("gpu_seconds", "every", "starter_gpu_seconds", "starter_days", "most_starters")


def require_setter(actor: User, account: Account, *, from_lab_file: bool = False) -> None:
    """An administrator who applies a lab file grants at every level, so may also set this."""
    require(
        actor.is_superuser if from_lab_file else permissions.manages(actor, account),
        f"Only a manager of {account} can set or end its standing approval.",
    )


@transaction.atomic
def set_standing_approval(
    *,
    actor: User,
    account: Account,
    pool: Pool,
    gpu_hours: Hours | None = None,
    starter_gpu_hours: Hours | None = None,
    from_lab_file: bool = False,
    **terms: Any,
) -> StandingApproval:
    """What is left out stays as it is. `terms` are `every`, `starter_days` and `most_starters`.

    The actor answers for it from now on. Requests that already wait stay with their deciders.
    """
    pool, account = lock_pool(pool.pk), Account.objects.get(pk=account.pk)
    require_setter(actor, account, from_lab_file=from_lab_file)
    if account.is_project or account.archived_at:
        raise Refused(f"{account} has no accounts to grant to. Choose a group.", field="account")

    place = {"account": account, "pool": pool}
    approval = StandingApproval.objects.filter(**place).first() or StandingApproval(**place)
    approval.set_by, approval.set_at = actor, clock.now()
    assign(approval, {name: value for name, value in terms.items() if value is not None}, allowed=TERMS)
    check_valid(approval)
    if gpu_hours is not None:
        approval.gpu_seconds = _checked_hours(approval, gpu_hours, "gpu_hours")
    if starter_gpu_hours is not None:
        approval.starter_gpu_seconds = _checked_hours(approval, starter_gpu_hours, "starter_gpu_hours")
    if not approval.gpu_seconds and not approval.starter_gpu_seconds:
        raise Refused(
            "Give hours for each account, or for a starter. To grant nothing, end it.", field="gpu_hours"
        )
    approval.save()

    stored = {name: getattr(approval, name) for name in TERMS}
    audit.record("standing_approval.set", account, actor=actor, pool=pool.name, **stored)
    _tell_managers(account, actor, f"set a standing approval in {account}: {approval.summary}")
    return standing_approvals().get(pk=approval.pk)


@transaction.atomic
def end_standing_approval(*, actor: User, approval: StandingApproval, from_lab_file: bool = False) -> None:
    """What it has granted stays granted, and counts if another is set."""
    pool, account = lock_pool(approval.pool_id), approval.account
    require_setter(actor, account, from_lab_file=from_lab_file)
    if not StandingApproval.objects.filter(pk=approval.pk).delete()[0]:
        raise Conflict("That standing approval has already been ended.")
    audit.record("standing_approval.end", account, actor=actor, pool=pool.name)
    _tell_managers(account, actor, f"ended the standing approval of {account} in {pool}")


def _checked_hours(approval: StandingApproval, hours: Hours, field: str) -> int:
    if hours == 0:
        return 0
    try:
        return checked_amount(hours, approval.pool, approval.period_around(midnights.today()))
    except Refused as refusal:
        raise Refused(str(refusal), field=field) from refusal


def _tell_managers(account: Account, actor: User, what: str) -> None:
    others = set(permissions.people_in(account)) - {actor}
    tell(others, Notification.Kind.BUDGET_CHANGED, f"{actor} {what}.", link=account.get_absolute_url())
