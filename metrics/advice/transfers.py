"""Which transfers among a group's accounts would put hours that lapse to use.

A giver is judged by its busier window and a taker by its quieter one, so that one odd week moves nothing.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime

from django.urls import reverse

from budgets.accounting.funds import load_funds
from budgets.accounting.timeline import Span, Timeline
from budgets.accounting.weights import own_weight, unlent_weight
from budgets.models import Account, Allocation, Pool, Request
from budgets.selectors.balances import Balance, balances
from budgets.selectors.projections import prepaid_gpus
from budgets.services import adjusting
from gpuportal.core import clock
from gpuportal.core.clock import to_seconds
from gpuportal.core.lib.amounts import format_gpus
from gpuportal.core.lib.durations import DAY, HOUR

from .appetites import WEEK, Appetite, Appetites

# A giver keeps this much of what it wants.
KEPT = 1.25
# Less can be moved with every second, so a proposal leaves out what this long will take.
GOOD_FOR_S = DAY
# Less than this is not worth a manager's time.
LEAST_GPU_SECONDS = 24 * HOUR
LEAST_WAITING_GPUS = 0.1
# What a group can give up takes queries of its own, so only those with most to lapse are asked.
MOST_GIVING_GROUPS = 5

# By account: its allocations that have not ended, the first to end first.
Held = dict[int, list[Balance]]


@dataclass(frozen=True)
class Lapsing:
    balance: Balance
    # The mean GPUs that its account used in the last week, and what would lapse at that pace.
    pace: float
    gpu_seconds: int
    # The GPUs that its account may want, and the GPU-seconds of this allocation that those would take.
    wanted: float
    needed: float


@dataclass(frozen=True)
class Waiting:
    account: Account
    appetite: Appetite
    weight: float
    wanted: float


@dataclass(frozen=True)
class Transfer:
    source: Lapsing
    to: Waiting
    gpu_hours: int

    @property
    def allocation(self) -> Allocation:
        return self.source.balance.allocation

    @property
    def reason(self) -> str:
        return (
            f"At its recent pace, {self.allocation.account} would leave these hours unused. "
            f"{self.to.account} has waited for {format_gpus(self.to.appetite.waiting)} on average."
        )

    @property
    def form_url(self) -> str:
        filled_in = {"to": self.to.account.pk, "gpu_hours": self.gpu_hours, "reason": self.reason}
        return reverse("transfer", args=[self.allocation.pk], query=filled_in)


@dataclass(frozen=True)
class Advice:
    """Each list has the largest first."""

    lapsing: list[Lapsing]
    waiting: list[Waiting]
    transfers: list[Transfer]


def advice_for(group: Account, pool: Pool) -> Advice:
    """The transfers can all be made, in any order. The number of queries is bounded."""
    now = clock.now()
    ahead = Allocation.objects.filter(pool=pool, account__parent=group, ends_at__gt=now)
    held: Held = defaultdict(list)
    for balance in balances(ahead.order_by("ends_at", "id")):
        held[balance.allocation.account_id].append(balance)
    children, appetites = list(group.children.filter(archived_at=None).order_by("path")), Appetites(pool, now)
    weights = {child.pk: _weight_now(held[child.pk], now) for child in children}
    usual_weight = max(1, sum(weights.values()) / max(1, len(children)))

    lapsing: list[Lapsing] = []
    waiting = []
    for child in children:
        recent = appetites.of(child.pk)
        quiet = min(recent, key=lambda each: each.wanted(usual_weight))
        lapsing += _lapsing(held[child.pk], recent, usual_weight, appetites.booked_ahead[child.pk], now)
        if quiet.waiting >= LEAST_WAITING_GPUS:
            waiting.append(Waiting(child, quiet, weights[child.pk], quiet.wanted(usual_weight)))
    lapsing.sort(key=lambda each: -each.gpu_seconds)
    waiting.sort(key=lambda each: each.weight - each.wanted)

    offers = list(_offers(lapsing, held, pool, now))
    givers = {source.balance.allocation.account for source, _ in offers}
    takers = [each for each in waiting if each.account not in givers]
    return Advice(lapsing, waiting, list(_matched(offers, takers, held, now)))


def _weight_now(held: Sequence[Balance], now: datetime) -> float:
    return sum(each.weight for each in held if each.allocation.starts_at <= now)


def _lapsing(
    held: Sequence[Balance], recent: Sequence[Appetite], usual_weight: float, booked_ahead: int, now: datetime
) -> Iterator[Lapsing]:
    active = [each for each in held if each.allocation.starts_at <= now]
    left_s = max([1, *(clock.seconds_between(now, each.allocation.ends_at) for each in active)])
    week, busy = recent[0], max(recent, key=lambda each: each.wanted(usual_weight) + each.booked)
    pace, wanted = week.used + week.booked, busy.wanted(usual_weight) + busy.booked
    at_pace = _spending(active, pace - prepaid_gpus(week.booked, booked_ahead, left_s), now)
    as_wanted = _spending(active, wanted - prepaid_gpus(busy.booked, booked_ahead, left_s), now)
    for balance, spent, needed in zip(active, at_pace, as_wanted, strict=True):
        # A younger one was given for work that may be yet to come.
        is_settled = max(balance.allocation.starts_at, balance.allocation.created_at) <= now - WEEK
        if is_settled and (unused := round(balance.left - spent)) >= LEAST_GPU_SECONDS:
            yield Lapsing(balance, pace, unused, wanted, needed)


def _spending(active: Sequence[Balance], gpus: float, now: datetime) -> Iterator[float]:
    """What each would pay for so many GPUs. They pay in the order of their ends."""
    paid = 0.0
    for each in active:
        spent = min(max(0, each.left), gpus * clock.seconds_between(now, each.allocation.ends_at) - paid)
        paid += spent
        yield spent


def _offers(
    lapsing: Sequence[Lapsing], held: Held, pool: Pool, now: datetime
) -> Iterator[tuple[Lapsing, float]]:
    """The GPU-seconds that each can give. An account offers once: its allocations share what is free."""
    funds = load_funds(pool, now)
    extending = Request.objects.filter(pool=pool, kind=Request.Kind.EXTENSION, state=Request.State.PENDING)
    to_be_kept = set(extending.values_list("based_on", flat=True))
    offered, groups_asked = set(), 0
    for each in lapsing:
        allocation, account = each.balance.allocation, each.balance.allocation.account
        spare = _spare(each, held[account.pk], now)
        if account in offered or allocation.pk in to_be_kept or spare < LEAST_GPU_SECONDS:
            continue
        if account.is_project:
            spare = min(spare, funds[account.pk].free_balance)
        elif (groups_asked := groups_asked + 1) <= MOST_GIVING_GROUPS:
            spare = min(spare, adjusting.movable(allocation, now) - each.balance.weight * GOOD_FOR_S)
        else:
            continue
        if spare >= LEAST_GPU_SECONDS:
            offered.add(account)
            yield each, spare


def _spare(lapsing: Lapsing, held: Sequence[Balance], now: datetime) -> float:
    """What can go and leave its account the hours and weight that it wants, and what it has lent."""
    allocation, start = lapsing.balance.allocation, to_seconds(now)
    end, own, unlent = to_seconds(allocation.ends_at), own_weight([allocation]), unlent_weight(allocation)
    # A transfer takes the same fraction of each day's weight.
    steps = [step for step in own.steps(start, end) if step.level > 0]
    fraction = min((unlent.lowest(step.start, step.end).level / step.level for step in steps), default=0)
    by_hours = lapsing.balance.left - KEPT * lapsing.needed
    weight = own_weight(each.allocation for each in held if not each.allocation.spent_at)
    by_weight = weight.area(start, end) - KEPT * lapsing.wanted * (end - start)
    return min(by_hours, by_weight, fraction * own.area(start + GOOD_FOR_S, end))


def _matched(
    offers: Sequence[tuple[Lapsing, float]],
    takers: Sequence[Waiting],
    held: Held,
    now: datetime,
) -> Iterator[Transfer]:
    start = to_seconds(now)
    promised: dict[Account, list[Span]] = defaultdict(list)
    for source, spare in offers:
        end = to_seconds(source.balance.allocation.ends_at)
        for taker in takers:
            if spare < LEAST_GPU_SECONDS:
                break
            has = sum(
                max(0, min(each.left, own_weight([each.allocation]).area(start, end)))
                for each in held[taker.account.pk]
            )
            lacking = taker.wanted * (end - start) - has - Timeline(promised[taker.account]).area(start, end)
            if (gpu_seconds := min(spare, lacking) // HOUR * HOUR) >= LEAST_GPU_SECONDS:
                spare -= gpu_seconds
                promised[taker.account].append(Span(start, end, gpu_seconds / (end - start)))
                yield Transfer(source, taker, int(gpu_seconds // HOUR))
