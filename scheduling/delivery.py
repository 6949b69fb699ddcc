"""How much of what accounts were owed they got. Reports on a real pool and on a replay both count it so."""

from collections.abc import Collection
from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Delivery:
    """One account's GPU-seconds in some period."""

    # Moment by moment, the lesser of its weight and its funded demand.
    owed: float
    # Funded use, less the work that a preemption threw away.
    delivered: float

    @property
    def met(self) -> float:
        """The part of `owed` that was delivered."""
        return min(self.delivered, self.owed)

    @property
    def short(self) -> float:
        return self.owed - self.met

    @property
    def percent(self) -> float | None:
        return delivered_percent([self])


def delivered_percent(deliveries: Collection[Delivery]) -> float | None:
    """What one got beyond its due does not make up for what another lacks. None if nothing was owed."""
    owed = sum(each.owed for each in deliveries)
    return 100 * sum(each.met for each in deliveries) / owed if owed else None
