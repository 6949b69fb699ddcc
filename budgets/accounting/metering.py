"""Rule 6, holding is paying: which of a project's allocations pays for each second of its runs.

The payer at any second follows from the balances at that second alone. So metering an hour at once
gives the same answer as metering it second by second. Times are Unix seconds.
"""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass


@dataclass(eq=False)
class Fund:
    """An allocation, as metering draws it down."""

    allocation_id: int
    starts_at: int
    ends_at: int
    left: int
    spent_at: int | None = None

    def is_active(self, now: int) -> bool:
        return self.starts_at <= now < self.ends_at


@dataclass(eq=False)
class FundedRun:
    """A funded run."""

    run_id: int
    gpus: int
    fund: Fund
    slice_ends_at: int
    grace_s: int
    ended_at: int | None = None

    def in_slice(self, now: int) -> bool:
        return now < self.slice_ends_at

    def set_aside(self, now: int) -> int:
        return self.gpus * (self.slice_ends_at + self.grace_s - now) if self.in_slice(now) else 0


@dataclass(frozen=True)
class Switch:
    """From `at` on, another allocation pays for the run, or none does and it is spare."""

    run_id: int
    at: int
    allocation_id: int | None


def free_balance(funds: Iterable[Fund], holders: Iterable[FundedRun], now: int) -> int:
    """What is left once running slices are paid for. Only a cut can make it negative."""
    left = sum(fund.left for fund in funds if fund.is_active(now))
    return left - sum(holder.set_aside(now) for holder in holders)


def paying_order(funds: Iterable[Fund]) -> list[Fund]:
    """Hours that lapse first are spent first."""
    return sorted(funds, key=lambda fund: (fund.ends_at, fund.allocation_id))


def meter(funds: Sequence[Fund], holders: Sequence[FundedRun], since: int, until: int) -> list[Switch]:
    """Draw the funds down from `since` to `until`, and return every change of payer on the way."""
    funds = paying_order(funds)
    switches: list[Switch] = []
    now = since
    while True:
        holders = [holder for holder in holders if holder.ended_at is None or holder.ended_at > now]
        holders = _choose_payers(funds, holders, now, switches)
        if now >= until or not holders:
            return switches

        next_change = min([until, *moments_of_change(funds, holders, now)])
        for holder in holders:
            holder.fund.left -= holder.gpus * (next_change - now)
        now = next_change
        for holder in holders:
            # An allocation that cannot pay for one more second of this run counts as spent.
            if holder.fund.left < holder.gpus and holder.fund.spent_at is None:
                holder.fund.spent_at = now


def _choose_payers(
    funds: Sequence[Fund], holders: Sequence[FundedRun], now: int, switches: list[Switch]
) -> list[FundedRun]:
    """Find a fund for the next second of each run, and return the runs that stay funded."""
    free = free_balance(funds, holders, now)
    drawn: Counter[Fund] = Counter()
    funded = []
    for holder in sorted(holders, key=lambda holder: (not holder.in_slice(now), holder.run_id)):
        able = [fund for fund in funds if fund.left - drawn[fund] >= holder.gpus]
        payer = next((fund for fund in able if fund.is_active(now)), None)
        if holder.in_slice(now):
            # A run inside its slice stays funded, and overdraws after a cut. If its allocation has ended,
            # that still pays from what was set aside, unless the active ones can pay for all running slices.
            if payer is None or (free < 0 and not holder.fund.is_active(now)):
                payer = holder.fund
        elif payer is None or free < holder.gpus:
            switches.append(Switch(holder.run_id, now, None))
            continue
        else:
            free -= holder.gpus

        if payer is not holder.fund:
            switches.append(Switch(holder.run_id, now, payer.allocation_id))
            holder.fund = payer
        drawn[payer] += holder.gpus
        funded.append(holder)
    return funded


def moments_of_change(funds: Sequence[Fund], holders: Sequence[FundedRun], now: int) -> list[int]:
    """Later moments at which `_choose_payers` may choose differently."""
    moments = [moment for fund in funds for moment in (fund.starts_at, fund.ends_at)]
    moments += [holder.slice_ends_at for holder in holders]
    moments += [holder.ended_at for holder in holders if holder.ended_at is not None]

    drawn: Counter[Fund] = Counter()
    for holder in holders:
        drawn[holder.fund] += holder.gpus
    moments += [now + max(1, fund.left // gpus) for fund, gpus in drawn.items() if fund.left > 0]

    # Runs past their slice lower the free balance, and slices paid by an ended fund raise it.
    free = free_balance(funds, holders, now)
    if lowering := sum(holder.gpus for holder in holders if not holder.in_slice(now)):
        moments.append(now + max(1, free // lowering))
    if raising := sum(holder.gpus for holder in holders if not holder.fund.is_active(now)):
        moments.append(now + math.ceil(-free / raising))
    return [moment for moment in moments if moment > now]
