from typing import Any

from django.db.models import Sum

from metrics.models import RunActivity
from scheduling.models import Job


def activity_of(job: Job) -> dict[str, Any]:
    """The GPU-seconds that all of its runs have held, as busy, idle and unknown."""
    sums = RunActivity.objects.filter(run__job=job).aggregate(
        busy=Sum("busy_gpu_seconds", default=0), idle=Sum("idle_gpu_seconds", default=0)
    )
    held = job.gpus * sum(run.length_s for run in job.runs.only("job", "started_at", "ended_at"))
    return sums | {"unknown": max(0, held - sums["busy"] - sums["idle"])}
