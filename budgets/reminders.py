"""What people are told because time has passed. Each thing is told once, however often this runs."""

from collections import defaultdict
from datetime import timedelta

from django.db import transaction
from django.utils import formats

from gpuportal.core import clock
from gpuportal.core.lib.amounts import format_hours
from gpuportal.core.models import Notification, User
from gpuportal.core.services.notifications import announce, notify, tell

from . import permissions
from .locking import lock_root
from .models import Allocation, Deputy
from .selectors.balances import Balance, balances
from .services.deputies import tell_what_waits
from .services.escalation import follow_overdue_requests

NEARLY_SPENT = 0.8
ENDING_SOON = timedelta(days=7)
# Someone who is told of one ending is told of the next week's too, so that a week's endings make one mail.
TOLD_TOGETHER = timedelta(days=14)
Kind = Notification.Kind


@transaction.atomic
def send_reminders() -> None:
    """One transaction, so that all that a person is told goes out in one mail."""
    lock_root()
    current = balances(Allocation.objects.active(clock.now()))
    for balance in current:
        _remind_of_use(balance)
    _remind_of_endings(
        [balance for balance in current if balance.allocation.ends_at <= clock.now() + TOLD_TOGETHER]
    )
    for deputy in Deputy.objects.acting().select_related("manager", "user"):
        tell_what_waits(deputy)
    follow_overdue_requests()


def _remind_of_use(balance: Balance) -> None:
    allocation = balance.allocation
    budget = f"The allocation of {allocation.account} in {allocation.pool}, {allocation.period},"
    if balance.used == 0:
        return
    if allocation.spent_at or balance.left <= 0:
        kind, text = Kind.BUDGET_SPENT, f"{budget} is spent."
    elif balance.used >= NEARLY_SPENT * allocation.granted:
        used = balance.used * 100 // allocation.granted
        kind, text = (
            Kind.BUDGET_LOW,
            f"{budget} is {used}% used: {format_hours(balance.left)} GPU-hours are left.",
        )
    else:
        return
    # The amount is in the key, so that it is told afresh after a top-up.
    key = f"{kind} {allocation.pk} {allocation.granted}"
    notify(permissions.people_in(allocation.account), kind, text, link=allocation.get_absolute_url(), key=key)


def _remind_of_endings(ending: list[Balance]) -> None:
    soon = clock.now() + ENDING_SOON
    told = set(Notification.objects.filter(key__in=map(_ending_key, ending)).values_list("recipient", "key"))
    untold: dict[User, list[Balance]] = defaultdict(list)
    for balance in ending:
        if balance.allocation.ends_at <= soon:
            announce(
                _ending_text(balance), link=balance.allocation.get_absolute_url(), key=_ending_key(balance)
            )
        for person in permissions.people_in(balance.allocation.account):
            if (person.pk, _ending_key(balance)) not in told:
                untold[person].append(balance)

    for person, theirs in untold.items():
        if any(balance.allocation.ends_at <= soon for balance in theirs):
            for balance in theirs:
                link = balance.allocation.get_absolute_url()
                tell([person], Kind.BUDGET_ENDING, _ending_text(balance), link=link, key=_ending_key(balance))


def _ending_key(balance: Balance) -> str:
    return f"{Kind.BUDGET_ENDING} {balance.allocation.pk} {balance.allocation.period.last_day}"


def _ending_text(balance: Balance) -> str:
    allocation = balance.allocation
    return (
        f"The allocation of {allocation.account} in {allocation.pool} ends on "
        f"{formats.date_format(allocation.period.last_day)}, with {format_hours(max(0, balance.left))} "
        "GPU-hours unspent so far."
    )
