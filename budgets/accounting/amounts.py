"""Converts an amount between GPU-hours, GPUs and a percentage of the parent's weight."""

from dataclasses import dataclass
from decimal import Decimal

from gpuportal.core.errors import Refused
from gpuportal.core.lib.durations import HOUR

from .capacity import Room

UNITS = ("gpu_hours", "gpus", "percent")


@dataclass(frozen=True)
class Amount:
    gpu_hours: float
    # On average over the period.
    gpus: float
    # Of the parent's weight. None if the parent has none in the period.
    percent: float | None


def amount_from(value: Decimal | float, unit: str, room: Room) -> Amount:
    period_hours = room.period.seconds / HOUR
    if unit == "percent" and not room.offered_weight:
        raise Refused(f"{room.parent} has no weight in this period to take a percentage of.", field=unit)
    gpus_per_unit = {"gpu_hours": 1 / period_hours, "gpus": 1, "percent": room.offered_weight / 100}[unit]
    gpus = float(value) * gpus_per_unit
    return Amount(
        gpus * period_hours, gpus, 100 * gpus / room.offered_weight if room.offered_weight else None
    )
