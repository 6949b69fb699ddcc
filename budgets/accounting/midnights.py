"""When a budget's day begins: at midnight in the time zone in force when a budget first covered it.

So a new GPUPORTAL_TIME_ZONE applies only after the last existing budget ends, and no budget's dates shift.
"""

from datetime import UTC, date, datetime, time, timedelta
from functools import cache
from typing import Any
from zoneinfo import ZoneInfo

from django.apps import apps
from django.conf import settings
from django.core.signals import setting_changed
from django.dispatch import receiver

from gpuportal.core import clock


def start_of(day: date) -> datetime:
    zone = next((zone for until, zone in _earlier_zones() if day <= until), settings.TIME_ZONE)
    return datetime.combine(day, time.min, ZoneInfo(zone)).astimezone(UTC)


def day_at(moment: datetime) -> date:
    day = moment.astimezone(UTC).date() + timedelta(days=1)
    while start_of(day) > moment:
        day -= timedelta(days=1)
    return day


def today() -> date:
    return day_at(clock.now())


def fix_until(moment: datetime) -> None:
    """Record the time zone of the days up to this moment, so that a change of zone cannot shift them."""
    day = day_at(moment)
    if not _stored().filter(until__gte=day).exists():
        _stored().create(until=day, zone=settings.TIME_ZONE)


@receiver(setting_changed)
def forget(**_: object) -> None:
    _earlier_zones.cache_clear()


@cache
def _earlier_zones() -> list[tuple[date, str]]:
    """Each stored zone and its last day. Safe to cache: new rows only ever hold the current zone."""
    return list(_stored().order_by("until").values_list("until", "zone"))


def _stored() -> Any:
    # Looked up by name to avoid a circular import: the models import this module.
    return apps.get_model("budgets", "FixedDays").objects
