"""One account's statement for one month. Every total on it is a sum of its lines."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date, datetime

from django.conf import settings
from django.db.models import Q
from django.http import Http404

from budgets.models import Account, ClosedMonth, StatementLine, ids_in
from gpuportal.core import clock
from gpuportal.core.errors import require
from gpuportal.core.models import User

from .amounts import Money, totals_of
from .lines import open_lines
from .months import month_after
from .price_book import PriceBook
from .readers import Reader


@dataclass(frozen=True)
class Subtotal:
    # A funding code, which is empty for use without one, or an account's path.
    name: str
    account_id: int | None
    gpu_seconds: int
    totals: list[Money]


@dataclass(frozen=True)
class MonthlyStatement:
    month: date
    account_id: int
    account_name: str
    # None is all codes, and empty is the use that has none.
    funding_code: str | None
    starts_at: datetime
    ends_at: datetime
    time_zone: str
    currency: str
    closed_at: datetime | None
    lines: list[StatementLine]

    @property
    def gpu_seconds(self) -> int:
        return sum(line.gpu_seconds for line in self.lines)

    @property
    def totals(self) -> list[Money]:
        return totals_of((line.amount for line in self.lines), self.currency)

    @property
    def by_code(self) -> list[Subtotal]:
        return self._subtotals(lambda line: (line.funding_code, None))

    @property
    def by_account(self) -> list[Subtotal]:
        """For each account that was directly below it. A project has only itself."""

        def child(line: StatementLine) -> tuple[str, int]:
            ids = ids_in(line.lineage)
            depth = min(ids.index(self.account_id) + 1, len(ids) - 1)
            return "/".join(line.account_path.split("/")[:depth]), ids[depth]

        return self._subtotals(child)

    def _subtotals(self, group_of: Callable[[StatementLine], tuple[str, int | None]]) -> list[Subtotal]:
        groups = defaultdict(list)
        for line in self.lines:
            groups[group_of(line)].append(line)
        return [
            Subtotal(
                *group,
                gpu_seconds=sum(line.gpu_seconds for line in lines),
                totals=totals_of((line.amount for line in lines), self.currency),
            )
            for group, lines in sorted(groups.items(), key=lambda pair: (not pair[0][0], pair[0]))
        ]


def monthly_statement(
    *, actor: User, account: Account, month: date, funding_code: str | None = None
) -> MonthlyStatement:
    """It has the use that was below the account at the time, wherever those projects are now."""
    require(
        Reader(actor).may_read(account),
        f"The statements of {account} are for its people, the managers above it and administrators.",
    )
    book = PriceBook()
    if month not in book.months():
        raise Http404(f"There is no statement for {month:%B %Y}.")
    only = Q(allocation__account=account) if account.is_project else Q(lineage__contains=f"/{account.pk}/")
    closed = ClosedMonth.objects.get(month=month) if month in book.calendar.closed else None
    lines = closed.lines.filter(only).order_by("id") if closed else open_lines(book, month, only=only)
    return MonthlyStatement(
        month=month,
        account_id=account.pk,
        account_name=(closed and closed.account_names.get(str(account.pk))) or str(account),
        funding_code=funding_code,
        starts_at=clock.from_seconds(book.calendar.start_of(month)),
        ends_at=clock.from_seconds(book.calendar.start_of(month_after(month))),
        time_zone=closed.time_zone if closed else settings.TIME_ZONE,
        currency=book.currency_on(month),
        closed_at=closed.closed_at if closed else None,
        lines=[line for line in lines if funding_code in (None, line.funding_code)],
    )
