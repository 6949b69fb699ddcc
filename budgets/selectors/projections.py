"""Where an allocation is heading: the day on which it will run out, or the hours that will lapse."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from gpuportal.core import clock
from gpuportal.core.lib.durations import DAY

from .balances import Balance, use_against

# The pace is the mean use over this long, or over the allocation's life if that is shorter.
# Bookings are no part of it: those ahead are already paid.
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
    now = clock.now()
    recent = use_against([balance.allocation for balance in balances], now - RECENT, now)
    return {
        balance.allocation.pk: _project(balance, recent[balance.allocation.pk], now) for balance in balances
    }


def _project(balance: Balance, recent_use: int, now: datetime) -> Projection:
    allocation, left = balance.allocation, max(0, balance.left)
    if now >= allocation.ends_at:
        return Projection(0, lapsing=left)
    began_at = max(allocation.starts_at, allocation.created_at, now - RECENT)
    pace = recent_use / max(SHORTEST_PACE_S, clock.seconds_between(began_at, now))
    needed = round(pace * clock.seconds_between(now, allocation.ends_at))
    if needed <= left:
        return Projection(pace, lapsing=left - needed)
    return Projection(pace, runs_out_at=now + timedelta(seconds=left // pace), lacking=needed - left)
