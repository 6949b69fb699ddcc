"""Summing one of a pool's days from its records. Every figure of a report comes from here."""

from datetime import date

from budgets.accounting.periods import Period
from budgets.models import Pool

from .bookings import count_bookings
from .demand import asks_during, count_deliveries, waiting_gpus
from .hardware import count_hardware
from .holdings import held_by_runs, held_outside, outside_runs_during, runs_during
from .spans import Window
from .sums import Sums
from .waits import count_preemptions, count_waits


def sum_day(pool: Pool, day: date) -> Sums:
    """Today is summed up to now."""
    period, sums = Period(day, day), Sums()
    window = Window.of(period)
    holders = [
        *held_by_runs(runs_during(pool, period), window).values(),
        *held_outside(pool, outside_runs_during(pool, period), window).values(),
    ]
    asks = asks_during(pool, window)

    for holder in holders:
        sums[holder.subject].update(holder.counts)
    count_hardware(sums, pool, window, holders, waiting_gpus(asks, holders))
    count_deliveries(sums, pool, window, asks, holders)
    count_bookings(sums, pool, window, holders)
    count_waits(sums, pool, period)
    count_preemptions(sums, pool, period)
    return sums
