"""A report on each week, Monday to Sunday, for the managers who ask for one."""

from datetime import timedelta

from django.db import transaction
from django.db.models import Q
from django.utils import timezone

from budgets import permissions
from budgets.accounting.periods import Period
from budgets.models import Account, Pool
from gpuportal.core import audit, clock
from gpuportal.core.background import run_after_commit
from gpuportal.core.errors import require
from gpuportal.core.lib.amounts import format_gpu_hours, format_hours, format_number
from gpuportal.core.models import Notification, User
from gpuportal.core.services.notifications import tell
from metrics.models import Subscription

from . import causes
from .figures import format_percent
from .job_uses import notable_jobs
from .report import LevelFigure, Report
from .totals import StillSumming

# Into Monday, so that samples and endings that come late are in.
DELAY = timedelta(hours=6)
MOST_NAMED = 3


def may_subscribe(user: User, account: Account) -> bool:
    return user.is_active and (user.is_superuser or permissions.oversees(user, account))


@transaction.atomic
def subscribe(*, actor: User, pool: Pool, account: Account) -> Subscription:
    """The first report, on last week, is sent at once."""
    require(may_subscribe(actor, account), f"Only a manager of {account} can have its weekly report.")
    subscription, is_new = Subscription.objects.get_or_create(user=actor, pool=pool, account=account)
    if is_new:
        audit.record("report.subscribe", subscription, actor=actor)
        run_after_commit("metrics.report")
    return subscription


@transaction.atomic
def unsubscribe(*, actor: User, subscription: Subscription) -> None:
    require(subscription.user_id == actor.pk, "That is someone else's weekly report.")
    audit.record("report.unsubscribe", subscription, actor=actor)
    subscription.delete()


def send_due() -> None:
    """Someone who no longer manages the account is sent nothing."""
    today = timezone.localdate(clock.now() - DELAY)
    monday = today - timedelta(days=today.weekday())
    week = Period(monday - timedelta(days=7), monday - timedelta(days=1))
    due = Subscription.objects.filter(Q(sent_until=None) | Q(sent_until__lt=week.last_day))
    for subscription in due.select_related("user", "pool", "account").order_by("id"):
        if subscription.account.archived_at or not may_subscribe(subscription.user, subscription.account):
            continue
        try:
            report = Report(subscription.pool, subscription.account, week)
        except StillSumming:
            continue
        text = _text_of(report)
        with transaction.atomic():
            # Of two workers, only one changes the row.
            if due.filter(pk=subscription.pk).update(sent_until=week.last_day):
                tell(
                    [subscription.user], Notification.Kind.WEEKLY_REPORT, text, link=report.get_absolute_url()
                )


def _text_of(report: Report) -> str:
    figures, preemptions = report.figures, report.preemptions
    title = f"Weekly report on {report}, {report.period}."
    if not figures.installed:
        return f"{title}\nNothing was recorded in that week."
    parts = ", ".join(
        f"{format_hours(amount)} {name.lower()}" for name, amount in figures.parts.items() if amount
    )
    lines = [
        title,
        "",
        *map(_line_of, report.levels),
        "",
        f"Of {format_gpu_hours(figures.installed)} installed: {parts}.",
        f"Of {format_hours(figures.held)} held: {format_hours(figures.busy)} busy, "
        f"{format_hours(figures.idle)} idle, {format_hours(figures.unknown)} unknown.",
        f"Preemptions: {format_number(preemptions.count)}, "
        f"with {format_gpu_hours(preemptions.grace)} of grace.",
    ]
    named: dict[str, list[tuple[str, float]]] = {
        "Down": [(use.node.name, use.down) for use in causes.nodes_down(report)],
        "Short of what was owed": [(str(each.account), each.short) for each in causes.deliveries(report)],
        "Thrown away": [(str(project), amount) for project, amount in causes.projects_that_lost_work(report)],
        "Booked and left idle": sorted(
            ((str(each.account), each.booked_idle) for each in figures.projects), key=lambda each: -each[1]
        ),
        "Idle": [(use.name, use.idle) for use in notable_jobs(report)],
    }
    for heading, amounts in named.items():
        if worst := [f"{name}, {format_hours(amount)}" for name, amount in amounts[:MOST_NAMED] if amount]:
            lines.append(f"{heading}, in GPU-hours: {'; '.join(worst)}.")
    return "\n".join(lines)


def _line_of(figure: LevelFigure) -> str:
    before = "" if figure.change is None else f" ({format_percent(figure.percent_before)} the week before)"
    return f"{figure.level.name.capitalize()}: {format_percent(figure.percent)}{before}."
