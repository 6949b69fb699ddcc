"""Fills what 0002 added. PostgreSQL cannot change a table's rows and its columns in one transaction."""

import re

from django.apps.registry import Apps
from django.db import migrations
from django.db.models import Q

WAITS = {
    r"Its array runs (\d+) at a time": "array_limit",
    r"Its dependency (.*) can never be met": "failed_dependency",
    r"It waits for its dependency (.*)\.$": "dependency",
    r"()An administrator": "administrator",
    r"()Slurm makes a requeued job wait": "requeue_delay",
    r"()Its --begin time": "begin_time",
    r"()It is being put back": "requeue",
    r"()": "last_run",
}


def type_waits(apps: Apps, schema_editor: object) -> None:
    jobs = apps.get_model("scheduling", "Job").objects
    for sentence in set(jobs.exclude(wait_subject="").values_list("wait_subject", flat=True)):
        match, kind = next((m, kind) for pattern, kind in WAITS.items() if (m := re.match(pattern, sentence)))
        jobs.filter(wait_kind="", wait_subject=sentence).update(wait_kind=kind, wait_subject=match[1])


def note_saves(apps: Apps, schema_editor: object) -> None:
    jobs, runs = (apps.get_model("scheduling", name).objects for name in ("Job", "Run"))
    # These were submitted under the rule that any exit after a notice is a preemption.
    jobs.filter(resumable=True).update(says_resumable=True)
    saved = runs.filter(Q(saved=True) | Q(saved_at__isnull=False), ended_at__isnull=False)
    jobs.filter(pk__in=saved.values("job")).update(has_saved=True)


def forget_long_slice_waits(apps: Apps, schema_editor: object) -> None:
    """The dispatcher's next cycle explains the queue anew."""
    for plan in apps.get_model("scheduling", "Plan").objects.all():
        if any(reason["why"] == "long_slice_cap" for reason in plan.reasons):
            plan.queue, plan.reasons = [], []
            plan.save(update_fields=["queue", "reasons"])


class Migration(migrations.Migration):
    dependencies = [("scheduling", "0002_uninterrupted_jobs")]

    operations = [
        migrations.RunPython(type_waits),
        migrations.RunPython(note_saves),
        migrations.RunPython(forget_long_slice_waits),
    ]
