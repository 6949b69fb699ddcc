"""Asking an engine whether it would start a job, before any run is preempted for that job.

Once a rule of the engine's has kept a job waiting, room made for it may be made for nothing. So the job is
first offered on the nodes that the planner would clear. Slurm judges its limits even while those are busy,
and gives their being busy as its reason only if nothing else is in the way.
"""

from datetime import datetime, timedelta

from django.db.models import F, Q, QuerySet

from budgets.models import Pool
from scheduling.jobs.variables import review_variables
from scheduling.models import Job, Offer, Run
from scheduling.planner.decisions import Decisions
from scheduling.planner.snapshot import Snapshot
from scheduling.several_pools.moving import move_to

from .making import make_offer, withdraw

# For how long the engine's word counts. If no room has been found for the job by then, it is asked again.
CLEARED_FOR = timedelta(minutes=10)
# How long a job stands back for another of its project's, which may use up the same limit.
STANDS_BACK = timedelta(minutes=1)


def probe_first(pool: Pool, snapshot: Snapshot, decisions: Decisions, now: datetime) -> set[int]:
    """Probe the doubted jobs that this plan makes room for. If there are any, return all that are doubted."""
    had_room = {each.job for each in snapshot.reservations}
    rooms = {each.job: each.placement for each in decisions.reservations if each.job not in had_room}
    if not rooms:
        return set()
    uncleared = _put_off(pool.pk).filter(Q(cleared_at=None) | Q(cleared_at__lte=now - CLEARED_FOR))
    doubted = set(uncleared.values_list("job", flat=True)) - had_room
    if doubted.isdisjoint(rooms):
        return set()
    nodes = {node.id: node for node in snapshot.nodes}
    for job in Job.objects.filter(pk__in=doubted & rooms.keys()).order_by("id"):
        if not review_variables([job]):
            room = [(nodes[each], gpus) for each, gpus in rooms[job.pk].items()]
            move_to(job, pool, room[0][0].cluster, now)
            make_offer(job, room, now, is_probe=True)
    return doubted


def clear(probe: Offer, now: datetime) -> None:
    """The engine would start the job if it had the GPUs, so the planner may now make room for it."""
    job, runs = probe.job, _put_off(probe.job.pool_id)
    if runs.filter(job__project=job.project_id, cleared_at__gt=now - CLEARED_FOR).exclude(job=job).exists():
        Job.objects.filter(pk=job.pk).update(not_before=now + STANDS_BACK)
    else:
        Run.objects.filter(job=job, number=job.run_count).update(cleared_at=now)
    withdraw(probe)


def _put_off(pool_id: int) -> QuerySet[Run]:
    """The last runs of waiting jobs, where a rule of the engine's kept them from starting."""
    waiting = Run.objects.filter(cluster__pool=pool_id, job__state=Job.State.WAITING)
    return waiting.filter(was_put_off=True, number=F("job__run_count"))
