"""The pyramid's figures for one period, and the definition of each level. Amounts are whole GPU-seconds."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from budgets.accounting.periods import Period
from budgets.models import Account
from scheduling.delivery import Delivery, delivered_percent


class Level(NamedTuple):
    name: str
    question: str
    definition: str
    # What its own page shows.
    cause: str


# From the bottom up.
LEVELS = {
    level.name: level
    for level in [
        Level(
            "availability",
            "Is the hardware healthy?",
            "Healthy GPU-hours, of those installed. A GPU is down while nobody holds it and it is faulty, or "
            "its node is unreachable, drained or in maintenance.",
            "Which nodes were down",
        ),
        Level(
            "occupancy",
            "Is it given out?",
            "Held GPU-hours, of the pool's healthy ones. Funded, spare and outside work all hold GPUs.",
            "Which nodes stood empty",
        ),
        Level(
            "impact",
            "Did it go where managers decided?",
            "Delivered GPU-hours, of those owed. A project is owed, moment by moment, the lesser of its "
            "weight and its funded demand. None counts above 100%, and work that a preemption threw away "
            "is not delivered.",
            "Which accounts got less than owed",
        ),
        Level(
            "utilization",
            "Did the GPUs work?",
            "Busy GPU-hours, of those held. Time without samples is unknown, which is neither busy nor idle.",
            "Which jobs were idle",
        ),
    ]
}


def percent(part: float, whole: float) -> float | None:
    return 100 * part / whole if whole else None


def format_percent(value: float | None) -> str:
    """Only all is 100%, and only nothing is 0%."""
    if value is None:
        return "unknown"
    return f"{value:.0f}%" if value in (0, 100) else f"{min(max(value, 0.1), 99.9):.1f}%"


@dataclass(frozen=True)
class BookedUse:
    # The time that bookings paid for, and the part that their runs held. That part is funded use.
    booked: int
    booked_used: int

    @property
    def booked_idle(self) -> int:
        return self.booked - self.booked_used


@dataclass(frozen=True)
class OwedAndDelivered(BookedUse, Delivery):
    account: Account
    # Funded use that is not in `delivered`, because a preemption undid its work.
    thrown_away: int
    # The part of `delivered` whose charge was given back.
    refunded: int


@dataclass(frozen=True)
class Figures(BookedUse):
    period: Period

    # These are the whole pool's, whichever account is asked about.
    installed: int
    # Installed, but with no record of its health.
    assumed: int
    down: int
    empty: int
    empty_while_waiting: int

    # These are the account's. With `down` and `empty`, the first five add up to `installed`.
    held_by_others: int
    funded: int
    # It ran as funded, and its charge was then given back.
    refunded: int
    spare: int
    outside: int
    # The parts of `funded` and `spare` whose work a preemption undid.
    funded_thrown_away: int
    spare_thrown_away: int
    busy: int
    idle: int
    # The account and all below it, in the order of the tree.
    deliveries: Sequence[OwedAndDelivered]

    @property
    def healthy(self) -> int:
        return self.installed - self.down

    @property
    def held(self) -> int:
        return self.funded + self.refunded + self.spare + self.outside

    @property
    def thrown_away(self) -> int:
        return self.funded_thrown_away + self.spare_thrown_away

    @property
    def unknown(self) -> int:
        return self.held - self.busy - self.idle

    @property
    def parts(self) -> dict[str, int]:
        """These add up to `installed`."""
        rare = {
            "Thrown away": self.thrown_away,
            "Refunded": self.refunded,
            "Outside work": self.outside,
            "Held by others": self.held_by_others,
        }
        return {
            "Funded": self.funded - self.funded_thrown_away,
            "Spare": self.spare - self.spare_thrown_away,
            **{name: amount for name, amount in rare.items() if amount},
            "Empty": self.empty,
            "Down": self.down,
        }

    @property
    def held_parts(self) -> dict[str, int]:
        """These add up to `held`."""
        return {"Busy": self.busy, "Idle": self.idle, "Unknown": self.unknown}

    @property
    def projects(self) -> list[OwedAndDelivered]:
        return [each for each in self.deliveries if each.account.is_project]

    @property
    def groups(self) -> list[OwedAndDelivered]:
        return [each for each in self.deliveries if not each.account.is_project]

    @property
    def owed(self) -> float:
        return sum(each.owed for each in self.projects)

    @property
    def delivered(self) -> float:
        return sum(each.delivered for each in self.projects)

    @property
    def short(self) -> float:
        return sum(each.short for each in self.projects)

    @property
    def met(self) -> float:
        return sum(each.met for each in self.projects)

    @property
    def availability(self) -> float | None:
        return percent(self.healthy - self.assumed, self.installed - self.assumed)

    @property
    def occupancy(self) -> float | None:
        return percent(self.held, self.healthy)

    @property
    def impact(self) -> float | None:
        return delivered_percent(self.projects)

    @property
    def utilization(self) -> float | None:
        return percent(self.busy, self.held) if self.busy or self.idle else None

    @property
    def funded_share(self) -> float | None:
        return percent(self.funded + self.refunded, self.held)

    @property
    def thrown_away_share(self) -> float | None:
        return percent(self.thrown_away, self.held)

    @property
    def unknown_share(self) -> float | None:
        return percent(self.unknown, self.held)

    @property
    def worst_served(self) -> OwedAndDelivered | None:
        return min(
            (each for each in self.deliveries if each.owed), key=lambda each: each.percent or 0, default=None
        )
