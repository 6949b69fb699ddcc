"""A report on a pool, an account and a period."""

from collections import Counter
from dataclasses import dataclass
from datetime import date, timedelta
from functools import cached_property
from urllib.parse import urlencode

from django.urls import reverse
from django.utils import timezone

from budgets.accounting.periods import Period
from budgets.models import Account, Pool
from gpuportal.core.errors import Refused

from .figures import LEVELS, Figures, Level, OwedAndDelivered
from .scope import accounts_in, outside_keys_in
from .sums import POOL, Total
from .totals import LONGEST_MEMORY, ONE_DAY, totals_to
from .waits import Preemptions, SizeWaits, preemptions_in, waits_by_size

HELD = ("funded", "refunded", "spare", "outside")
USUAL_DAYS = 7
EARLIEST_DAY = date(2000, 1, 1)
# The longest periods whose trends go by the day, by the week and by the month. Longer ones go by the quarter.
MOST_DAYS, MOST_DAYS_IN_WEEKS, MOST_DAYS_IN_MONTHS = 31, 125, 731


@dataclass(frozen=True)
class LevelFigure:
    level: Level
    percent: float | None
    # In the period of the same length just before.
    percent_before: float | None

    @property
    def change(self) -> float | None:
        """In percentage points."""
        if self.percent is None or self.percent_before is None:
            return None
        return round(self.percent - self.percent_before, 1)


def period_between(first_day: date | None = None, last_day: date | None = None) -> Period:
    """A period that can be reported on: by default the last week, and never beyond today."""
    today = timezone.localdate()
    for field, day in (("first_day", first_day), ("last_day", last_day)):
        if day and day < EARLIEST_DAY:
            raise Refused(f"A report goes back to the year {EARLIEST_DAY.year} at most.", field=field)
    if first_day and first_day > today:
        raise Refused("The first day has not come yet.", field="first_day")
    last_day = min(last_day or today, today)
    period = Period(first_day or last_day - timedelta(days=USUAL_DAYS - 1), last_day)
    if period.days < 1:
        raise Refused("The last day is before the first.", field="last_day")
    if period.days > LONGEST_MEMORY.days:
        raise Refused(f"A report covers {LONGEST_MEMORY.days:,} days at most.", field="first_day")
    return period


class Report:
    """Raises `StillSumming` if the period's days are not ready, after helping to sum them for a while."""

    def __init__(self, pool: Pool, account: Account | None, period: Period, *, patience_s: float = 5) -> None:
        self.pool, self.period = pool, period
        # None for the whole pool, which is more than the root: some outside work is nobody's.
        self.account = None if account is None or account.is_root else account
        self.accounts = accounts_in(self.account)
        self._period_before = Period(
            period.first_day - timedelta(days=period.days), period.first_day - ONE_DAY
        )
        self.step, self._steps = _steps_of(period)

        ends = {self._period_before.first_day - ONE_DAY, *(step.last_day for step in self._steps)}
        bounds = {period.first_day - ONE_DAY, period.last_day}
        self._totals = totals_to(pool, ends | bounds, detailed=bounds, patience_s=patience_s)
        self.sums = self._sums_of(period)
        self.outside_keys = {each.removeprefix("outside:") for each in self.sums.subjects("outside")}
        if self.account:
            self.outside_keys = outside_keys_in(self.accounts, self.outside_keys)
        self.figures = self._figures(period, self.sums)

    def __str__(self) -> str:
        return f"{self.account} in {self.pool}" if self.account else str(self.pool)

    def get_absolute_url(self) -> str:
        return f"{reverse('report')}?{self.query}"

    @property
    def query(self) -> str:
        """Asks for this very report."""
        choice = {"pool": self.pool.name} | ({"account": self.account.pk} if self.account else {})
        return urlencode(choice | {"first_day": self.period.first_day, "last_day": self.period.last_day})

    @cached_property
    def levels(self) -> list[LevelFigure]:
        before = self._figures(self._period_before, self._sums_of(self._period_before))
        return [
            LevelFigure(level, getattr(self.figures, name), getattr(before, name))
            for name, level in LEVELS.items()
        ]

    @cached_property
    def trend(self) -> list[Figures]:
        return [self._figures(step, self._sums_of(step)) for step in self._steps]

    @cached_property
    def waits(self) -> list[SizeWaits]:
        return waits_by_size(self._own(self.sums, "waits"), self.pool, self.account, self.period)

    @cached_property
    def preemptions(self) -> Preemptions:
        return preemptions_in(self._own(self.sums, "project"))

    def _sums_of(self, period: Period) -> Total:
        return self._totals[period.last_day] - self._totals[period.first_day - ONE_DAY]

    def _own(self, sums: Total, kind: str) -> Counter[str]:
        return sums.together([f"{kind}:{account.pk}" for account in self.accounts])

    def _figures(self, period: Period, sums: Total) -> Figures:
        pool, own = sums[POOL], self._own(sums, "project")
        own.update(sums.together([f"outside:{key}" for key in self.outside_keys]))
        of_all = sums.together(sums.subjects("project") | sums.subjects("outside")) if self.account else own
        held_by_all = sum(of_all[kind] for kind in HELD)
        by_account = ((account, sums[f"account:{account.pk}"]) for account in self.accounts)
        return Figures(
            period=period,
            installed=pool["installed"],
            assumed=pool["assumed"],
            down=pool["down"],
            empty=pool["installed"] - pool["down"] - held_by_all,
            empty_while_waiting=pool["empty_while_waiting"],
            held_by_others=held_by_all - sum(own[kind] for kind in HELD),
            funded=own["funded"],
            refunded=own["refunded"],
            spare=own["spare"],
            outside=own["outside"],
            funded_thrown_away=own["funded_thrown_away"],
            spare_thrown_away=own["spare_thrown_away"],
            busy=own["busy"],
            idle=own["idle"],
            booked=own["booked"],
            booked_used=own["booked_used"],
            deliveries=[
                OwedAndDelivered(
                    account=account,
                    owed=counts["owed"],
                    delivered=counts["delivered"],
                    thrown_away=counts["thrown_away"],
                    refunded=counts["refunded"],
                    booked=counts["booked"],
                    booked_used=counts["booked_used"],
                )
                for account, counts in by_account
                if counts["owed"] or counts["delivered"] or counts["thrown_away"] or counts["booked"]
            ],
        )


def _steps_of(period: Period) -> tuple[str, list[Period]]:
    """The calendar's unit that its trend goes by, and its parts. The first and last may be cut short."""
    days = [period.first_day + timedelta(days=number) for number in range(1, period.days)]
    if period.days <= MOST_DAYS:
        unit, starts = "day", days
    elif period.days <= MOST_DAYS_IN_WEEKS:
        unit, starts = "week", [day for day in days if day.weekday() == 0]
    elif period.days <= MOST_DAYS_IN_MONTHS:
        unit, starts = "month", [day for day in days if day.day == 1]
    else:
        unit, starts = "quarter", [day for day in days if day.day == 1 and day.month % 3 == 1]
    lasts = [*(start - ONE_DAY for start in starts), period.last_day]
    return unit, [Period(*bounds) for bounds in zip([period.first_day, *starts], lasts, strict=True)]
