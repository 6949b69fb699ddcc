"""The loans of an allocation that lie ahead."""

from dataclasses import dataclass

from budgets.accounting.periods import Period
from budgets.accounting.timeline import Span
from budgets.accounting.weights import loans_of
from budgets.models import Account, Allocation
from gpuportal.core import clock
from gpuportal.core.clock import from_seconds, to_seconds


@dataclass(frozen=True)
class Loan:
    other: Account
    period: Period
    weight: float
    # Otherwise it is borrowed.
    is_lent: bool


def loans_ahead(allocation: Allocation) -> list[Loan]:
    by_other, found = loans_of(allocation), []
    for other in Allocation.objects.filter(pk__in=by_other).select_related("account").order_by("id"):
        spans: list[Span] = []
        for step in by_other[other.pk].steps(to_seconds(clock.now()), to_seconds(allocation.ends_at)):
            start = spans.pop().start if spans and spans[-1].level == step.level else step.start
            spans.append(step._replace(start=start))
        found += [
            Loan(
                other.account, Period.covering(from_seconds(start), from_seconds(end)), abs(level), level < 0
            )
            for start, end, level in spans
            if level
        ]
    return found
