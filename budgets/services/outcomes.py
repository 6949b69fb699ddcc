"""Recording the outcomes that an account reports for an allocation."""

from django.db import transaction

from budgets import permissions
from budgets.models import Allocation, Outcome
from gpuportal.core import audit
from gpuportal.core.changes import save_valid
from gpuportal.core.errors import require
from gpuportal.core.models import User


@transaction.atomic
def record_outcome(*, actor: User, allocation: Allocation, kind: str, title: str, link: str = "") -> Outcome:
    _require_involved(actor, allocation)
    outcome = Outcome(allocation=allocation, kind=kind, title=title, link=link, author=actor)
    save_valid(outcome)
    audit.record("outcome.record", outcome, actor=actor, allocation=allocation.pk, link=link)
    return outcome


@transaction.atomic
def remove_outcome(*, actor: User, outcome: Outcome) -> None:
    _require_involved(actor, outcome.allocation)
    audit.record("outcome.remove", outcome, actor=actor)
    outcome.delete()


def _require_involved(actor: User, allocation: Allocation) -> None:
    account = allocation.account
    require(
        permissions.is_involved(actor, account),
        f"Only the people and managers of {account} report its outcomes.",
    )
