"""Finds the time zones that stored budgets were made in, and books moved hours to their new parents."""

from datetime import UTC, datetime, time
from itertools import takewhile
from typing import Any
from zoneinfo import ZoneInfo, available_timezones

from django.apps.registry import Apps
from django.conf import settings
from django.db import migrations, models
from django.db.models import F, Max, Sum
from django.utils import timezone


def fix_days(apps: Apps, schema_editor: object) -> None:
    """The zone was not stored, and may have been changed since. But a grant begins and ends at its midnight."""
    grants = apps.get_model("budgets", "Rate").objects.filter(kind="grant")
    # One that came with a move begins when it was made.
    whole_days = grants.exclude(note__endswith="which moved in.")
    midnights = sorted(
        {*grants.values_list("ends_at", flat=True), *whole_days.values_list("starts_at", flat=True)}
    )
    zones = [ZoneInfo(name) for name in (settings.TIME_ZONE, "UTC", *sorted(available_timezones()))]
    rows = apps.get_model("budgets", "FixedDays").objects
    while midnights:
        zone = max(zones, key=lambda zone: _leading_midnights(midnights, zone))
        count = _leading_midnights(midnights, zone)
        until = midnights[max(0, count - 1)].astimezone(zone).date()
        if not rows.filter(until__gte=until).exists():
            rows.create(until=until, zone=zone.key)
        midnights = midnights[max(1, count) :]


def _leading_midnights(moments: list[datetime], zone: ZoneInfo) -> int:
    def begins_a_day(moment: datetime) -> bool:
        return datetime.combine(moment.astimezone(zone).date(), time.min, zone).astimezone(UTC) == moment

    return len(list(takewhile(begins_a_day, moments)))


def book_moved_hours(apps: Apps, schema_editor: object) -> None:
    """A move took only the weight times the time left to the new parent, though all could be spent there."""
    rates, now = apps.get_model("budgets", "Rate").objects, timezone.now().replace(microsecond=0)
    moved = apps.get_model("budgets", "Allocation").objects.filter(ends_at__gt=now).select_related("account")
    for allocation in moved.filter(
        pk__in=rates.exclude(parent=F("allocation__account__parent")).values("allocation")
    ):
        own, parent_id = rates.filter(allocation=allocation), allocation.account.parent_id
        stayed = (
            own.exclude(parent=parent_id)
            .values_list("parent")
            .annotate(Sum("gpu_seconds"))
            .order_by("parent")
        )
        unspent = round(sum(amount for _, amount in stayed)) - _charged_before_last_move(
            apps, allocation, now
        )
        span = {"starts_at": max(now, allocation.starts_at), "ends_at": allocation.ends_at, "made_at": now}
        for old_parent_id, amount in stayed:
            if (part := min(round(amount), unspent)) > 0:
                for side, hours in [(old_parent_id, -part), (parent_id, part)]:
                    rates.create(
                        allocation=allocation,
                        kind="move",
                        weight=0,
                        gpu_seconds=hours,
                        parent_id=side,
                        **span,
                    )
                unspent -= part


def _charged_before_last_move(apps: Apps, allocation: Any, now: datetime) -> int:
    """For a group, all that was charged below it."""
    moves = apps.get_model("core", "AuditEvent").objects.filter(
        action="account.move", subject_id=allocation.account_id
    )
    moved_at = moves.aggregate(at=Max("at", default=now))["at"]
    charges = apps.get_model("budgets", "LedgerEntry").objects.filter(kind="charge", at__lte=moved_at)
    if allocation.account.is_project:
        charges = charges.filter(allocation=allocation)
    else:
        below = apps.get_model("budgets", "FundedInterval").objects.filter(
            lineage__contains=f"/{allocation.account_id}/"
        )
        charges = charges.filter(
            allocation__pool=allocation.pool_id,
            at__gt=allocation.starts_at,
            run_id__in=below.values("run_id"),
        )
    return -charges.aggregate(total=Sum("gpu_seconds", default=0))["total"]


class Migration(migrations.Migration):
    dependencies = [("budgets", "0003_refunded_time"), ("core", "0001_initial")]

    operations = [
        migrations.CreateModel(
            "FixedDays",
            [
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("until", models.DateField(db_index=True)),
                ("zone", models.CharField(max_length=100)),
            ],
            options={"verbose_name_plural": "fixed days"},
        ),
        migrations.AddField(
            "account", "former_paths", models.JSONField(blank=True, default=list, editable=False)
        ),
        migrations.RunPython(fix_days, migrations.RunPython.noop),
        migrations.RunPython(book_moved_hours, migrations.RunPython.noop),
    ]
