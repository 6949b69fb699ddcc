"""How long things are kept, and the tidying of old notifications and deliveries."""

from collections.abc import Callable
from datetime import datetime, timedelta
from typing import Any

from django.db.models import Q, QuerySet

from gpuportal.core import clock
from gpuportal.core.models import Delivery, Notification, SiteSettings

# Each write is of so few rows that nobody waits long for SQLite's one write lock.
ROWS_PER_WRITE = 500
MOST_WRITES = 100
KEYS_KEPT = timedelta(days=730)


def cutoff(site: SiteSettings, days: int | None) -> datetime | None:
    """What ended by this moment has outlived a retention of so many days. None if nothing can have."""
    if days is None:
        return None
    moment = clock.now() - timedelta(days=days)
    return None if site.retention_since and moment < site.retention_since else moment


def kept_until(site: SiteSettings, days: int | None, ended_at: datetime) -> datetime | None:
    return None if days is None else max(ended_at, site.retention_since or ended_at) + timedelta(days=days)


def in_batches(rows: QuerySet[Any], change: Callable[[QuerySet[Any]], object]) -> None:
    """`change` must take its rows out of `rows`. What is left over waits for the next call."""
    ids = list(rows.values_list("pk", flat=True)[: ROWS_PER_WRITE * MOST_WRITES])
    for start in range(0, len(ids), ROWS_PER_WRITE):
        change(rows.filter(pk__in=ids[start : start + ROWS_PER_WRITE]))


def delete_in_batches(rows: QuerySet[Any]) -> None:
    in_batches(rows, lambda batch: batch.delete())


def forget_old_messages() -> None:
    site = SiteSettings.load()
    _forget(Notification.objects.all(), cutoff(site, site.keep_notifications_days), read_at=clock.now())
    _forget(Delivery.objects.filter(due_at=None), cutoff(site, site.keep_deliveries_days), error="")


def _forget(messages: QuerySet[Any], made_by: datetime | None, **emptied: object) -> None:
    """One with a key leaves that key behind for a while, so that what it told of is not told again."""
    if made_by:
        old = messages.filter(created_at__lte=made_by)
        delete_in_batches(old.filter(Q(key="") | Q(created_at__lte=clock.now() - KEYS_KEPT)))
        in_batches(old.exclude(text=""), lambda batch: batch.update(text="", link="", **emptied))
