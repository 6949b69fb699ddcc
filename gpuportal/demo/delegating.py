"""The made-up lab's standing approval, starter allocation, deputy and overdue request."""

from datetime import timedelta

from django.db.models import QuerySet
from django.utils import timezone

from budgets.accounting.periods import Period
from budgets.models import Account, Pool, Remark, Request
from budgets.services import accounts, deputies, escalation, requests
from budgets.services.standing_approvals import set_standing_approval
from gpuportal.core import clock
from gpuportal.core.models import User

WEEK = timedelta(days=7)


def delegate(everyone: dict[str, User], tree: dict[str, Account], pool: Pool) -> None:
    manager, vision, today = everyone["manager"], tree["vision"], timezone.localdate()
    set_standing_approval(
        actor=manager, account=vision, pool=pool, gpu_hours=200, starter_gpu_hours=100, starter_days=14
    )
    project = accounts.create_account(actor=manager, parent=vision, name="tracking", is_project=True)
    accounts.set_member(actor=manager, account=project, user=everyone["eve"])
    requests.submit_request(
        actor=everyone["dev"],
        account=tree["vision/video"],
        pool=pool,
        period=Period(today, today + WEEK),
        gpu_hours=48,
        purpose="A check of the new data loader.",
    )
    deputies.name_deputy(actor=everyone["lea"], user=manager, last_day=today + 2 * WEEK)


def let_a_request_be_overdue() -> None:
    """The services only ever ask now, so the demo writes its past itself."""
    oldest, at = Request.objects.filter(state=Request.State.PENDING).earliest("id"), clock.now() - WEEK / 2
    Request.objects.filter(pk=oldest.pk).update(created_at=at, sent_at=at)
    QuerySet(Remark).filter(request=oldest).update(at=at)
    escalation.follow_overdue_requests()
