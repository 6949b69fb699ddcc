"""Keeping a gang's place while one of its nodes is replaced. See also planner/replacing.py."""

from datetime import timedelta

from django.db.models import Q

from gpuportal.core import clock

from .models import Replacement, Run


def why_not_replaceable(run: Run) -> str:
    if not run.is_gang:
        return f"{run.job} runs on one node, so it has no others to keep."
    if not run.job.resumable:
        return f"{run.job} is not resumable."
    return "" if run.funded else f"{run.job} runs as spare, so it has no place to keep."


def keep_healthy_nodes(run: Run) -> bool:
    """From the end of the run, or of its grace. Return whether any are kept: only if another is out."""
    is_healthy = Q(reachable=True, drained_at=None, closed_because="") & ~Q(name=run.failed_node)
    healthy = list(run.nodes().filter(is_healthy).values_list("id", flat=True))
    if len(healthy) in (0, len(run.placement)) or why_not_replaceable(run):
        return False
    free_at = run.kill_at if run.kill_at and not run.ended_at else clock.now()
    until = free_at + timedelta(seconds=run.job.pool.settings.replacement_s)
    Replacement.objects.update_or_create(job=run.job, defaults={"healthy_nodes": healthy, "until": until})
    return True
