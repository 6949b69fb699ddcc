"""Where an allocation is heading: the day on which it will run out, or the hours that will lapse."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from gpuportal.core import clock
from gpuportal.core.lib.durations import DAY

from .balances import Balance, booked_against, use_against

# The pace is the mean use over this long, or over the allocation's life if that is shorter.
# Booked time is a part of it, but what is booked ahead is already paid, and is not paid again.
RECENT = timedelta(days=7)
# A first hour of heavy use says little about a month, so a pace is spread over at least this.
SHORTEST_PACE_S = DAY


@dataclass(frozen=True)
class Projection:
    """Amounts are GPU-seconds."""

    pace_gpus: float
    runs_out_at: datetime | None = None
    # What it would need beyond its balance to keep this pace to its end.
    lacking: int = 0
    lapsing: int = 0


def projection(balance: Balance) -> Projection:
    return projections([balance])[balance.allocation.pk]


def projections(balances: Sequence[Balance]) -> dict[int, Projection]:
    """By allocation, in a fixed number of queries."""
    now, allocations = clock.now(), [balance.allocation for balance in balances]
    used, booked = (each(allocations, now - RECENT, now) for each in (use_against, booked_against))
    ahead = booked_against(allocations, now, max((each.ends_at for each in allocations), default=now))
    return {
        each.pk: _project(balance, now, used=used[each.pk], booked=booked[each.pk], ahead=ahead[each.pk])
        for each, balance in zip(allocations, balances, strict=True)
    }


def prepaid_gpus(booked_gpus: float, ahead: int, seconds: int) -> float:
    """How much of a pace of bookings the GPU-seconds that are booked ahead pay for, over so many seconds."""
    return min(booked_gpus, ahead / seconds)


def _project(balance: Balance, now: datetime, *, used: int, booked: int, ahead: int) -> Projection:
    allocation, left = balance.allocation, max(0, balance.left)
    if (left_s := clock.seconds_between(now, allocation.ends_at)) <= 0:
        return Projection(0, lapsing=left)
    began_at = max(allocation.starts_at, allocation.created_at, now - RECENT)
    recent_s = max(SHORTEST_PACE_S, clock.seconds_between(began_at, now))
    pace = (used + booked) / recent_s
    paying = pace - prepaid_gpus(booked / recent_s, ahead, left_s)
    needed = round(paying * left_s)
    if needed <= left:
        return Projection(pace, lapsing=left - needed)
    return Projection(pace, runs_out_at=now + timedelta(seconds=left // paying), lacking=needed - left)
