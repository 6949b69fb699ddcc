"""What a job would cost, and when it would start, before it is submitted."""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import cached_property

from budgets.accounting.funds import load_funds
from budgets.models import Booking
from budgets.money.amounts import Money
from budgets.money.price_book import PriceBook
from gpuportal.core import clock
from gpuportal.core.errors import Refused
from gpuportal.core.lib.durations import HOUR
from scheduling.bookings.job_warnings import warning_outside
from scheduling.bookings.prospects import Prospect, prospect_of
from scheduling.cpu_jobs.terms import why_it_would_wait
from scheduling.explanations.waiting import Outlook
from scheduling.jobs.protection import limit_left_s
from scheduling.jobs.running_out import budget_warning, warning_in_pool
from scheduling.models import Job
from scheduling.planner.decisions import Why
from scheduling.services.job_checks import check_times

from .estimates import estimate


@dataclass(frozen=True)
class Choice:
    """A job as uninterrupted or as sliced, and when it would then start."""

    draft: Job
    outlook: Outlook | None


@dataclass(frozen=True)
class Quote:
    """Amounts are GPU-seconds."""

    draft: Job
    free_balance: int
    outlook: Outlook | None
    warning: str
    # The draft with a slice if it is uninterrupted, and the reverse. None if spare, or if that is refused.
    other_way: Choice | None
    # For a draft with several pools, the quote in each. The rest is then of the one that would start it.
    by_pool: Sequence["Quote"] = ()
    prospect: Prospect | None = None

    @property
    def booking(self) -> Booking | None:
        """The one that it would run in, if it were submitted now."""
        return self.prospect.booking if self.prospect and self.prospect.takes_it_now else None

    @property
    def can_be_funded(self) -> bool:
        return self.is_covered or bool(self.prospect and self.prospect.is_open)

    @property
    def both_ways(self) -> list[Choice]:
        """The draft and its alternative, if it has one, with the uninterrupted one first."""
        ways = [Choice(self.draft, self.outlook), *filter(None, [self.other_way])]
        return sorted(ways, key=lambda way: not way.draft.protection.is_uninterrupted)

    @property
    def protected_cost(self) -> int:
        return self.draft.gpus * self.draft.protection.seconds

    @property
    def cost(self) -> Money | None:
        """Of `protected_cost`, in money."""
        return self._cost_of(self.draft.protection.seconds)

    @property
    def hourly_cost(self) -> Money | None:
        return self._cost_of(HOUR)

    def _cost_of(self, seconds: int) -> Money | None:
        """At the prices from when it should start."""
        if not (self.draft.funded and self.draft.gpus):
            return None
        start = max(clock.now(), (self.outlook and self.outlook.starts_at) or clock.now())
        held = (self.draft.pool_id, start, start + timedelta(seconds=seconds), self.draft.gpus)
        return self._prices.cost_of([held])

    @cached_property
    def _prices(self) -> PriceBook:
        return PriceBook()

    @property
    def is_covered(self) -> bool:
        return bool(self.booking) or not self.draft.gpus or self.draft.set_aside <= self.free_balance

    @property
    def left_afterwards(self) -> int:
        return self.free_balance - self.protected_cost

    @property
    def is_quick_sized(self) -> bool:
        job, settings = self.draft, self.draft.pool.settings
        return job.gpus <= settings.quick_max_gpus and job.protection.seconds <= settings.quick_max_slice_s


def quote(draft: Job, *, slice_to_compare_s: int | None = None) -> Quote:
    if not draft.pool_list_id:
        return _quote_in_pool(draft, slice_to_compare_s)
    quotes = [_quote_in_pool(draft.as_in(pool), slice_to_compare_s) for pool in draft.pools]
    if draft.funded and any(each.can_be_funded for each in quotes):
        unused = Outlook(None, clock.now(), obstacle=Why.FUNDED_ELSEWHERE)
        quotes = [
            each if each.can_be_funded else replace(each, outlook=unused, warning="") for each in quotes
        ]
    return replace(min(quotes, key=_soonest_first), by_pool=quotes, warning=budget_warning(draft))


def _soonest_first(each: Quote) -> tuple[float, bool]:
    # Two pools' answers that both say "at once" may be seconds apart.
    at = each.outlook and each.outlook.starts_at
    has_no_date = bool(each.outlook and each.outlook.obstacle)
    return max(at, clock.now()).timestamp() if at else float("inf"), has_no_date


def _quote_in_pool(draft: Job, slice_to_compare_s: int | None) -> Quote:
    project_funds = load_funds(draft.pool, clock.now(), project=draft.project)[draft.project_id]
    if not draft.gpus:
        now = clock.now()
        why = why_it_would_wait(draft, now)
        soonest = Outlook(None, now, obstacle=why) if why else Outlook(now, now, now)
        return Quote(draft, project_funds.free_balance, soonest, budget_warning(draft), other_way=None)
    outlook, other = estimate(draft), _the_other_way(draft, slice_to_compare_s)
    other_way = Choice(other, estimate(other)) if other else None
    warning, prospect = warning_in_pool(draft, project_funds), prospect_of(draft)
    if (
        prospect
        and prospect.fits
        and not prospect.takes_it_now
        and project_funds.free_balance < draft.set_aside
    ):
        warning = warning_outside(draft, prospect)
    return Quote(draft, project_funds.free_balance, outlook, warning, other_way, prospect=prospect)


def _the_other_way(draft: Job, slice_s: int | None) -> Job | None:
    other, settings = copy(draft), draft.pool.settings
    if not draft.protection.is_uninterrupted:
        other.slice_s = None
    elif slice_s and slice_s <= settings.max_slice_s:
        other.slice_s = slice_s
    else:
        needed_s = max(limit_left_s(draft) or settings.usual_slice_s, settings.min_slice_s)
        other.slice_s = min(settings.usual_slice_s, needed_s)
    try:
        check_times(other, settings)
    except Refused:
        return None
    return other if draft.funded else None
