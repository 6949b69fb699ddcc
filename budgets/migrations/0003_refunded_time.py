"""Finds in the ledger the time that refunds had cut from funded intervals, and has its days summed again."""

from datetime import datetime, timedelta

from django.apps.registry import Apps
from django.db import migrations, models
from django.utils import timezone

# These put a charge right: the run did not hold its GPUs then.
CORRECTIONS = ["The run had already ended.", "The run had not started yet."]


def restore_refunded_time(apps: Apps, schema_editor: object) -> None:
    entries, intervals, revisions = (
        apps.get_model("budgets", name).objects for name in ("LedgerEntry", "FundedInterval", "Revision")
    )
    refunds = entries.filter(kind="refund").exclude(note__in=CORRECTIONS).order_by("-id")
    earliest: dict[int, datetime] = {}
    for run_id, payer_id, pool_id, at, amount in refunds.values_list(
        "run_id", "allocation", "allocation__pool", "at", "gpu_seconds"
    ):
        # A refund is dated where its interval ended until then, and its amount says how far that moved.
        for interval in intervals.filter(run_id=run_id, allocation=payer_id):
            since = at - timedelta(seconds=amount // interval.gpus)
            if (interval.refunded_until or interval.ends_at) == since:
                intervals.filter(pk=interval.pk).update(refunded_until=at)
                earliest[pool_id] = min(since, earliest.get(pool_id, since))
                break
    for pool_id, since in earliest.items():
        revisions.create(pool_id=pool_id, day=timezone.localdate(since))


class Migration(migrations.Migration):
    dependencies = [("budgets", "0002_initial")]

    operations = [
        migrations.AddField("fundedinterval", "refunded_until", models.DateTimeField(blank=True, null=True)),
        migrations.RunPython(restore_refunded_time, migrations.RunPython.noop),
    ]
