"""Marks the runs that had already lost their work, and has their days summed again."""

from django.apps.registry import Apps
from django.db import migrations
from django.db.models import F, Min, Q
from django.utils import timezone


def mark_thrown_away(apps: Apps, schema_editor: object) -> None:
    runs, revisions = (
        apps.get_model("scheduling", "Run").objects,
        apps.get_model("budgets", "Revision").objects,
    )
    unsaved = runs.filter(
        Q(saved=False) | Q(saved=None, job__resumable=False),
        outcome="preempted",
        saved_at=None,
        thrown_away_since=None,
    )
    # One that left in good order may have saved where the portal cannot see it.
    undone = unsaved.exclude(
        Q(exit_code=0) | Q(exit_code=None), job__resumable=True, ended_at__lt=F("kill_at")
    )
    undone.update(thrown_away_since=F("started_at"))

    marked = runs.exclude(thrown_away_since=None).order_by()
    for pool_id, since in marked.values_list("cluster__pool").annotate(Min("thrown_away_since")):
        revisions.create(pool_id=pool_id, day=timezone.localdate(since))


class Migration(migrations.Migration):
    dependencies = [
        ("budgets", "0002_initial"),
        ("metrics", "0001_initial"),
        ("scheduling", "0003_typed_waits_and_saves"),
    ]

    operations = [migrations.RunPython(mark_thrown_away, migrations.RunPython.noop)]
