"""A pool's real jobs as a workload for the simulator."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from datetime import datetime

from django.db.models import Q, QuerySet
from django.db.models.functions import Coalesce

from budgets.models import Pool, ids_in
from gpuportal.core.clock import seconds_between
from scheduling.jobs.protection import protection_of
from scheduling.models import Job, Node, Run
from scheduling.selectors.snapshots import UNPLANNED_FIELDS
from scheduling.simulator.workload import Workload, WorkloadJob


def path_of(lineage: str) -> str:
    """Ids below the root. Unlike names, they do not change when an account is renamed."""
    return "/".join(map(str, ids_in(lineage)[1:]))


def recent_workload(pool: Pool, since: datetime, until: datetime, weights: Mapping[str, float]) -> Workload:
    """`weights` has groups' own weights too, by `path_of`."""
    nodes, node_size = uniform_nodes(Node.objects.filter(cluster__pool=pool))

    ran_s: Counter[int] = Counter()
    runs = Run.objects.filter(
        Q(ended_at=None) | Q(ended_at__gt=since), cluster__pool=pool, started_at__lt=until
    )
    # Work that was thrown away was done again, and is no part of how long the job takes.
    for job_id, started_at, kept_until in runs.values_list(
        "job", "started_at", Coalesce("thrown_away_since", "ended_at")
    ):
        ran_s[job_id] += max(0, seconds_between(max(started_at, since), min(kept_until or until, until)))

    length_s = seconds_between(since, until)
    # A job that has since gone on in another of its pools counts for as long as it ran here.
    is_here = Q(pool=pool) | Q(pk__in=runs.filter(job__pool_list__isnull=False).values("job"))
    recent = Job.objects.filter(Q(ended_at=None) | Q(ended_at__gt=since), is_here, submitted_at__lt=until)
    recent = recent.exclude(state=Job.State.HELD).filter(
        Job.not_blocked(), gpus__range=(1, nodes * node_size)
    )
    settings = pool.settings.for_planner()
    jobs = []
    for job in recent.select_related("project").defer(*UNPLANNED_FIELDS).order_by("id"):
        protection, limit_s = protection_of(job, settings), job.time_limit_s or job.engine_limit_s
        # Its protection is only what is left of its limit, which would make a long job look quick.
        slice_s = (protection.is_uninterrupted and limit_s) or protection.seconds
        # Nobody knows how long a job that has not ended will take, so it outlasts the replay if it may.
        has_ended = (job.ended_at and job.ended_at <= until) or job.pool_id != pool.pk
        jobs.append(
            WorkloadJob(
                name=str(job.pk),
                submit_s=max(0, seconds_between(since, job.queued_at)),
                duration_s=ran_s[job.pk] if has_ended else min(length_s, limit_s or length_s),
                gpus=job.gpus,
                account=path_of(job.project.lineage),
                user=str(job.owner_id),
                slice_s=slice_s if job.funded else 0,
                priority=job.priority,
                limit_s=limit_s,
                saves=not protection.is_uninterrupted,
            )
        )
    return Workload([job for job in jobs if job.duration_s], own_parts(weights), nodes, node_size, length_s)


def uniform_nodes(nodes: QuerySet[Node]) -> tuple[int, int]:
    """How many, and their size. The simulator's nodes are all alike, so they get the most common one."""
    sizes = Counter(nodes.filter(installed_gpus__gt=0).values_list("installed_gpus", flat=True))
    node_size = sizes.most_common(1)[0][0] if sizes else 1
    return max(1, round(sum(sizes.elements()) / node_size)), node_size


def own_parts(weights: Mapping[str, float]) -> dict[str, float]:
    """The simulator adds children up to get their parent, so a group is given what it has not granted on."""
    in_children: dict[str, float] = defaultdict(float)
    for path, weight in weights.items():
        in_children[path.rpartition("/")[0]] += weight
    return {path: max(0.0, weight - in_children[path]) for path, weight in weights.items()}
