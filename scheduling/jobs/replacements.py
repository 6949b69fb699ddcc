"""Keeping a gang's place while one of its nodes is replaced. See also planner/reservations/replacing.py."""

from datetime import timedelta

from django.db.models import Q

from gpuportal.core import clock
from scheduling.models import Replacement, Run
from scheduling.models.hardware import IS_UP


def why_not_replaceable(run: Run) -> str:
    if not run.is_gang:
        return f"{run.job} runs on one node, so it has no others to keep."
    if not run.job.resumable:
        return f"{run.job} is not resumable."
    return "" if run.funded else f"{run.job} runs as spare, so it has no place to keep."


def keep_healthy_nodes(run: Run) -> bool:
    """Keep a gang's healthy nodes for it if some, but not all, are out. Return whether any are kept.

    They are kept for `replacement_s` from now or, if the run is still leaving, from the end of its grace.
    """
    is_healthy = IS_UP & Q(faults={}) & ~Q(name=run.failed_node)
    healthy = list(run.nodes().filter(is_healthy).values_list("id", flat=True))
    if len(healthy) in (0, len(run.placement)) or why_not_replaceable(run):
        return False
    free_at = run.kill_at if run.kill_at and not run.ended_at else clock.now()
    until = free_at + timedelta(seconds=run.job.pool.settings.replacement_s)
    Replacement.objects.update_or_create(job=run.job, defaults={"healthy_nodes": healthy, "until": until})
    return True
