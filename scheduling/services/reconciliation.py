"""Checking that a pool's ledger and runs agree, on request and every night."""

from itertools import islice

from django.conf import settings
from django.db import transaction
from django.urls import reverse
from django.utils import timezone

from budgets.models import Pool
from gpuportal.core import audit, clock
from gpuportal.core.background import for_each
from gpuportal.core.errors import require
from gpuportal.core.models import User
from scheduling.monitoring.alerts import alert
from scheduling.monitoring.reconciliation import differences_in

ACTION = "pool.verify"
MOST_KEPT = 20


def verify_books(*, actor: User | None, pool: Pool) -> list[str]:
    """Return the first differences, which go in the audit trail too. An actor of None is the portal."""
    require(actor is None or actor.is_operator, "Only on-call can have the books verified.")
    differences = list(islice(differences_in(pool), MOST_KEPT))
    with transaction.atomic():
        audit.record(ACTION, pool, actor=actor, differences=differences)
        if differences and actor is None:
            verify = f"{settings.MANAGE_COMMAND} verify"
            text = f"The books of {pool} do not add up. {differences[0]} `{verify}` lists all."
            alert(text, link=f"{reverse('repairs')}?pool={pool.name}")
    return differences


def verify_once_a_day() -> None:
    for_each(Pool.objects.all(), _verify_unless_done_today)


def _verify_unless_done_today(pool: Pool) -> None:
    midnight = clock.start_of(timezone.localdate())
    if not audit.history(pool).filter(action=ACTION, actor=None, at__gte=midnight).exists():
        verify_books(actor=None, pool=pool)
