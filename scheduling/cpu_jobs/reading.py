"""Reads a pool's nodes and CPU jobs from the database for planning.py, in a fixed number of queries."""

from collections import Counter
from collections.abc import Collection
from datetime import datetime, timedelta
from typing import Any

from django.db.models import Max, Q

from budgets.models import Pool
from gpuportal.core.clock import to_seconds
from scheduling.jobs.protection import limit_left_s
from scheduling.models import Job, Node, Pause, PoolSettings, Reservation, Run
from scheduling.selectors.rows import live_run_rows, read_rows
from scheduling.selectors.snapshots import PLANNED_FIELDS, Hardware
from scheduling.several_pools.places import STALLED_AFTER

from .amounts import Amount, part_per_gpu
from .hosts import Guest, Host, Needs, Waiting
from .planning import CpuPlan, plan_cpu_jobs
from .several_pools import May, OtherPools

RUN_FIELDS = (
    *("pk", "placement", "launched", "kill_at"),
    *("cpus", "memory_mb", "cpus_per_gpu", "memory_mb_per_gpu"),
)
# For how long a start puts its owner behind others.
TURNS_REMEMBERED = timedelta(days=1)


def has_cpu_jobs(pool: Pool) -> bool:
    """Whether any runs, or waits for nothing but room."""
    states = (Job.State.WAITING, Job.State.RUNNING)
    jobs = Job.objects.filter(Job.not_blocked(), Job.naming(pool.pk), state__in=states, gpus=0)
    return jobs.filter(Q(pool=pool) | Q(state=Job.State.WAITING)).exists()


def part_on(node: Node, settings: PoolSettings, *, is_wanted: bool, is_whole: bool = False) -> Amount:
    return part_per_gpu(
        Amount(node.cpus, node.memory_mb),
        node.usable_gpus,
        kept_percent=0 if is_whole else settings.kept_for_cpu_jobs_percent,
        threads_per_core=node.threads_per_core,
        is_enforced=node.cluster.kind.enforces_resources,
        is_wanted=is_wanted,
    )


class CpuPool:
    def __init__(self, pool: Pool) -> None:
        self._pool, self._hardware = pool, Hardware(pool)
        self._nodes = {node.pk: node for node in self._hardware.stored}

    def plan(
        self,
        now: datetime,
        *,
        contended: Collection[int] = (),
        locked: Collection[int] | None = None,
        draft: Job | None = None,
    ) -> CpuPlan:
        """`contended` are clusters: see `Host.is_contended`. A draft comes last, with the id 0."""
        pool, others = self._pool, OtherPools(self._pool.pk, now, locked)
        jobs = Job.objects.filter(Job.is_ready(now), Job.naming(pool.pk), gpus=0)
        fields = ("pk", "failed_starts", *PLANNED_FIELDS)
        rows = read_rows(jobs.order_by("-priority", Job.by_place(), "id"), fields, series=(pool.pk, "cpu"))
        waiting = [
            Waiting(job.pk, job.owner_id, self.needs_of(job), may_preempt=may is May.PREEMPT)
            for job in rows
            if (may := others.allow(job)) is not May.NOTHING
        ]
        if draft:
            waiting.append(Waiting(0, draft.owner_id, self.needs_of(draft)))
        recent = Q(ended_at=None) | Q(ended_at__gt=now - TURNS_REMEMBERED)
        runs = Run.objects.without_gpus().filter(recent, cluster__pool=pool)
        last_runs = dict(runs.values_list("job__owner").annotate(Max("id")).order_by())
        paused = Pause.objects.filter(pool=pool).exists()
        plan = plan_cpu_jobs(self._hosts_now(contended), waiting, last_runs, to_seconds(now), paused=paused)
        if any(job.pool_list_id for job in rows):
            # Another pool may be paused, or stall, with no change to this one.
            soon = to_seconds(now + STALLED_AFTER)
            plan.wake_at = min(soon, plan.wake_at or soon)
        return plan

    def needs_of(self, job: Job) -> Needs:
        length_s = (limit_left_s(job) or 0) + self._pool.settings.grace_of(job.grace_s, funded=False)
        excluded = self._hardware.excluded_nodes(job)
        return Needs(job.cpus, job.cpu_amount.memory_mb, length_s, frozenset(job.labels), excluded)

    def empty_hosts(self) -> list[Host]:
        hosts = []
        for planned in self._hardware.nodes:
            node = self._nodes[planned.id]
            size, part = Amount(node.cpus, node.memory_mb), part_on(node, self._pool.settings, is_wanted=True)
            hosts.append(
                Host(
                    node.pk,
                    size,
                    full_size=size + Amount(node.outside_cpus, node.outside_memory_mb),
                    threads_per_core=node.threads_per_core,
                    labels=planned.labels,
                    is_reachable=planned.reachable,
                    is_open=planned.reachable and not (planned.draining or node.is_closed_by_fault),
                    is_draining=planned.draining,
                    maintenance=planned.maintenance,
                    kept=size - part * node.usable_gpus,
                )
            )
        return hosts

    def _hosts_now(self, contended: Collection[int]) -> list[Host]:
        pool, hosts = self._pool, {host.id: host for host in self.empty_hosts()}
        gpus_held: Counter[int] = Counter()
        for run in live_run_rows(pool.pk, RUN_FIELDS, of_job=("owner_id", "grace_s", "submission_id")):
            for node_id, gpus in run.placement:
                if host := hosts.get(node_id):
                    gpus_held[node_id] += gpus
                    self._add(run, gpus, host)
        placements = Reservation.objects.filter(Job.in_pool(pool)).values_list("placement", flat=True)
        promised = {node_id for placement in placements for node_id, _ in placement}
        for host in hosts.values():
            node = self._nodes[host.id]
            free = max(0, node.usable_gpus - gpus_held[host.id])
            host.is_promised, host.is_contended = host.id in promised, node.cluster_id in contended
            # What waits in an engine's line has asked already, and leaves no CPUs.
            host.of_free_gpus = part_on(node, pool.settings, is_wanted=not host.is_contended) * free
        return list(hosts.values())

    def _add(self, run: Any, gpus: int, host: Host) -> None:
        if gpus:
            host.held_with_gpus += _held_by(run, gpus, host, self._nodes[host.id])
            host.has_starting_gpu_run |= not (run.launched or run.kill_at)
            return
        grace_s = self._pool.settings.grace_of(run.job.grace_s, funded=False)
        kill_at = to_seconds(run.kill_at) if run.kill_at else None
        host.guests.append(Guest(run.pk, run.job.owner_id, Amount(run.cpus, run.memory_mb), grace_s, kill_at))


def _held_by(run: Run, gpus: int, host: Host, node: Node) -> Amount:
    each = Amount(run.cpus_per_gpu, run.memory_mb_per_gpu)
    if each == Amount():  # the engine started it, and it may have the whole proportion
        each = Amount(*(amount // max(gpus, node.usable_gpus) for amount in (node.cpus, node.memory_mb)))
    held = (each * gpus).in_whole_cores(host.threads_per_core)
    if not run.job.submission_id:
        return held
    # What an sbatch job asks for is rounded down to each GPU if it is nearly all, as with --exclusive.
    cpus = host.size.cpus if held.cpus + gpus > host.size.cpus else held.cpus
    memory_mb = host.size.memory_mb if held.memory_mb + gpus > host.size.memory_mb else held.memory_mb
    return Amount(cpus, memory_mb)
