"""An allocation's statement, and who used it."""

from collections.abc import Iterator
from dataclasses import dataclass

from django.db.models import Case, CharField, Sum, Value, When

from budgets.models import Allocation, LedgerEntry
from gpuportal.core import clock
from gpuportal.core.models import User

from .balances import Balance
from .usage import intervals_against, use_between


@dataclass(frozen=True)
class Line:
    label: str
    gpu_seconds: int


def statement(balance: Balance) -> list[Line]:
    """The ledger's entries summed by kind, and use that has no entry. The lines add up to what is left."""
    allocation = balance.allocation
    label = Case(When(booking=None, then="kind"), default=Value("booking"), output_field=CharField())
    sums = dict(allocation.entries.values_list(label).annotate(Sum("gpu_seconds")))
    kinds = [*LedgerEntry.Kind.choices, ("booking", "Booking")]
    lines = [Line(f"{name}s", sums[kind]) for kind, name in kinds if kind in sums]
    if not allocation.account.is_project:
        lines.append(Line("Charged to its projects", -balance.used))
    elif running := balance.used - allocation.charged:
        lines.append(Line("Running now", -running))
    return lines


def statement_rows(balance: Balance) -> Iterator[tuple[object, ...]]:
    """Every entry, and the use that has none yet. The amounts add up to what is left."""
    allocation, not_entered = balance.allocation, balance.left
    entries = allocation.entries.order_by("id")
    for row in entries.values_list(
        "at", "kind", "gpu_seconds", "actor__username", "run_id", "note"
    ).iterator():
        not_entered -= row[2]
        yield row
    if not_entered:
        note = "Runs that have not ended." if allocation.account.is_project else "Charged to its projects."
        yield clock.now(), "use", not_entered, None, None, note


def use_by_member(allocation: Allocation) -> list[tuple[User, int]]:
    """GPU-seconds, most first. Bookings count for no member."""
    now = clock.now()
    # A project's last slice may outlast its allocation, and is still charged to it.
    until = now if allocation.account.is_project else min(now, allocation.ends_at)
    used = dict(
        intervals_against(allocation)
        .filter(booking=None)
        .values_list("user")
        .annotate(use=use_between(allocation.starts_at, until))
    )
    people = User.objects.in_bulk([user_id for user_id in used if used[user_id]])
    return sorted(((person, int(used[person.pk])) for person in people.values()), key=lambda row: -row[1])
