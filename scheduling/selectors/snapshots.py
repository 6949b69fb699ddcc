"""Reads a pool from the database into the planner's `Snapshot`, in a fixed number of queries."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import fields, replace
from datetime import datetime, timedelta
from functools import cached_property
from typing import Any

from django.db.models import Count, Q, Sum

from budgets.accounting.funds import load_funds
from budgets.models import Account, Booking, Pool
from budgets.selectors.shares import shares
from gpuportal import job_spec
from gpuportal.core import clock
from gpuportal.core.clock import to_seconds
from scheduling.cpu_jobs.amounts import MB_PER_GB
from scheduling.jobs.protection import limit_left_s, protection_of
from scheduling.models import (
    Job,
    Maintenance,
    Node,
    Pause,
    PoolSettings,
    Replacement,
    Reservation,
    Run,
    Sweep,
)
from scheduling.planner import needs_per_gpu
from scheduling.planner import snapshot as planner
from scheduling.several_pools.places import Places

from .rows import live_run_rows, node_rows, read_rows

# These can be large, and the planner has no use for them.
UNPLANNED_FIELDS = (
    *("command", "working_directory", "note", "engine_error", "terms_note"),
    *("variable_names", "encrypted_variables", "encrypted_log_masks"),
)
_ASKED = [field.attribute for field in job_spec.FIELDS if field.is_planned and field.name != "cluster"]
PLANNED_FIELDS = (
    *_ASKED,
    *("project_id", "owner_id", "cluster_id", "sweep_id", "built_in", "submitted_at", "requeued_at"),
    *("avoided_nodes", "engine_limit_s", "ran_s", "has_saved", "lost_run_s", "in_reservation", "ready_at"),
    *("pool_id", "pool_list_id", "terms_by_pool", "run_count"),
)
# The planner gets these as they are. `planned_job` works out the others.
_COPIED = {*_ASKED} & {field.name for field in fields(planner.Job)} - {"slice_s", "labels", "excluded_nodes"}
PLANNED_RUN_FIELDS = (
    *("placement", "started_at", "slice_ends_at", "funded", "quick", "kill_at", "displaced"),
    *("parked_since", "cpus_per_gpu", "memory_mb_per_gpu", "protection_s", "saved", "saved_at", "launched"),
    "booking_id",
)
# How long a job keeps off a node that failed it. Not for ever: that node may become the only one in service.
AVOIDANCE = timedelta(minutes=10)


class Hardware:
    """A pool's governed nodes as the planner sees them, and jobs in terms of those nodes.

    Each part is read when it is first needed, since a large pool's nodes take long to read.
    With `most_nodes`, it is as if the pool had only its first few.
    """

    def __init__(self, pool: Pool, *, most_nodes: int | None = None) -> None:
        self._pool, self._most_nodes = pool, most_nodes
        self._clusters = {cluster.pk: cluster for cluster in pool.clusters.all() if cluster.is_governed}
        self._off_limits: dict[tuple[object, ...], frozenset[int]] = {}

    @cached_property
    def settings(self) -> planner.Settings:
        return self._pool.settings.for_planner()

    @cached_property
    def nodes(self) -> list[planner.Node]:
        windows = _maintenance_by_node(self._pool)
        shared = {pk for pk, cluster in self._clusters.items() if cluster.is_left_to_slurm}
        return [
            planned_node(node, windows[node.pk], bookable=node.cluster_id not in shared)
            for node in self.stored
        ]

    @cached_property
    def in_service(self) -> int:
        """GPUs. A cluster that does not answer is unknown, so it counts as it last stood."""
        takes_work = Q(pk__in=Node.objects.in_service())
        nodes = Node.objects.filter(cluster__in=self._clusters)
        found = nodes.aggregate(nodes=Count("id"), gpus=Sum("usable_gpus", filter=takes_work, default=0))
        # A pool that is only watched has not shrunk.
        return int(found["gpus"]) if found["nodes"] else self._pool.gpus

    @cached_property
    def open_clusters(self) -> list[int]:
        """Those in which the portal can start a job now."""
        if Pause.objects.filter(pool=self._pool).exists():
            return []
        return sorted(cluster.pk for cluster in self._clusters.values() if cluster.takes_orders)

    @cached_property
    def ids_by_name(self) -> dict[str, list[int]]:
        ids = defaultdict(list)
        for node in self.stored:
            ids[node.name].append(node.pk)
        return ids

    @cached_property
    def stored(self) -> list[Node]:
        nodes = node_rows(self._pool.pk, most=self._most_nodes)
        return [node for node in nodes if node.cluster_id in self._clusters]

    @cached_property
    def _on_engines(self) -> dict[int, planner.Node]:
        """Only an engine holds a run to its CPUs and memory."""
        return {node.id: node for node in self.nodes if self._clusters[node.cluster].kind.enforces_resources}

    def at_full_size(self) -> list[planner.Node]:
        """As the nodes are once outside work and maintenance have ended."""
        return [
            replace(
                node,
                cpus=node.cpus + stored.outside_cpus,
                memory_mb=node.memory_mb + stored.outside_memory_mb,
            )
            for node, stored in zip(map(planned_node, self.stored), self.stored, strict=True)
        ]

    def running_job(self, run: Run) -> planner.Job:
        """With what it was given, if outside work has since made the node's proportion smaller than that."""
        job, node = self.job_of_row(run.job), self._on_engines.get(run.node_ids[0])
        if node is None:
            return job
        cpus, memory_mb = needs_per_gpu(job, node)
        if run.cpus_per_gpu <= cpus and run.memory_mb_per_gpu <= memory_mb:
            return job
        return replace(job, cpus_per_gpu=run.cpus_per_gpu, memory_mb_per_gpu=run.memory_mb_per_gpu)

    def job(self, job: Job) -> planner.Job:
        return planned_job(job, self.settings, self.excluded_nodes(job))

    def job_of_row(self, row: Any, **more: Any) -> planner.Job:
        """As `job`, but kept on the row, and so not made again in the next cycle."""
        terms, last = (self.settings, self.excluded_nodes(row), more), getattr(row, "last_planned", None)
        if last is None or last[0] != terms:
            last = row.last_planned = terms, planned_job(row, *terms[:2], **more)
        return last[1]

    def excluded_nodes(self, job: Job) -> frozenset[int]:
        is_avoiding = job.requeued_at is not None and clock.now() < job.requeued_at + AVOIDANCE
        excluded = self._off_limits_to(job)
        if names := [*job.excluded_nodes, *(job.avoided_nodes if is_avoiding else [])]:
            excluded = excluded.union(*(self.ids_by_name.get(name, ()) for name in names))
        return excluded

    @cached_property
    def _excluded_by_sweep(self) -> dict[int, list[str]]:
        open_jobs = Job.objects.filter(Job.not_blocked(), Job.naming(self._pool.pk), state__in=Job.OPEN)
        return dict(
            Sweep.objects.filter(pk__in=open_jobs.values("sweep")).values_list("id", "excluded_nodes")
        )

    def _off_limits_to(self, job: Job) -> frozenset[int]:
        """The nodes of other clusters, and those that its sweep excludes. Like jobs share one set."""
        names = self._excluded_by_sweep.get(job.sweep_id, []) if job.sweep_id else []
        pool_list = None if job.terms_by_pool else job.pool_list_id
        kind = job.cluster_id, pool_list, bool(job.image), bool(job.built_in), job.sweep_id if names else None
        if kind not in self._off_limits:
            alike = Job(
                cluster_id=job.cluster_id, pool_list_id=pool_list, image=job.image, built_in=job.built_in
            )
            others = {cluster.pk for cluster in self._clusters.values() if not alike.can_run_on(cluster)}
            nodes = self.stored if others else []
            elsewhere = frozenset(node.pk for node in nodes if node.cluster_id in others)
            self._off_limits[kind] = elsewhere.union(*(self.ids_by_name.get(name, ()) for name in names))
        return self._off_limits[kind]


def planned_job(
    job: Job, settings: planner.Settings, excluded_nodes: frozenset[int] = frozenset(), **more: Any
) -> planner.Job:
    protection = protection_of(job, settings)
    return planner.Job(
        id=job.pk or 0,
        project=job.project_id,
        user=job.owner_id,
        slice_s=protection.seconds,
        queued_at=to_seconds(job.queued_at),
        memory_mb_per_gpu=round(job.memory_gb_per_gpu * MB_PER_GB),
        labels=frozenset(job.labels),
        excluded_nodes=excluded_nodes,
        requeued_at=to_seconds(job.requeued_at) if job.requeued_at else None,
        covered_s=protection.covered_s if protection.is_uninterrupted else None,
        saves=job.has_saved,
        limit_s=limit_left_s(job),
        in_reservation=job.in_reservation,
        **{name: getattr(job, name) for name in _COPIED},
        **more,
    )


def take_snapshot(
    pool: Pool, now: datetime, *, newest_job: int | None = None, locked: Collection[int] | None = None
) -> planner.Snapshot:
    """With `locked`, it leaves out the waiting jobs that have any other pool than those."""
    hardware = Hardware(pool)
    settings = hardware.settings = PoolSettings.objects.get(pool=pool).for_planner()
    runs = live_run_rows(pool.pk, PLANNED_RUN_FIELDS, of_job=("pk", *PLANNED_FIELDS))
    waiting = Job.objects.filter(Job.could_start(now), Job.naming(pool.pk))
    if newest_job is not None:
        waiting = waiting.filter(pk__lte=newest_job)
    waiting_rows = read_rows(waiting.order_by("id"), ("pk", *PLANNED_FIELDS), series=pool.pk)
    reservations = Reservation.objects.filter(Job.in_pool(pool)).order_by("position")
    return planner.Snapshot(
        now=to_seconds(now),
        settings=settings,
        accounts=_accounts(pool, now, settings.standing_window_s, hardware.in_service),
        nodes=hardware.nodes,
        runs=[_run(run, hardware.running_job(run), to_seconds(now)) for run in runs if run.job.gpus],
        waiting=[
            hardware.job_of_row(row, **told)
            for row, told in Places(now).to_plan(pool.pk, waiting_rows, locked)
        ],
        reservations=[planned_reservation(reservation) for reservation in reservations],
        replacements=[
            planner.Replacement(each.job_id, frozenset(each.healthy_nodes), to_seconds(each.until))
            for each in Replacement.objects.filter(Job.in_pool(pool), until__gt=now).order_by("until")
        ],
        paused=Pause.objects.filter(pool=pool).exists(),
        bookings=_bookings(pool, now),
    )


def _bookings(pool: Pool, now: datetime) -> list[planner.Booking]:
    # One that ended while it lacked GPUs stays until a plan has found that it no longer does.
    current = Booking.objects.not_over(now) | Booking.objects.filter(nodes__withheld__gt=0)
    rows = current.filter(pool=pool).order_by("id")
    return [
        planner.Booking(
            pk, project, gpus, to_seconds(start), to_seconds(end), is_whole, dict(placement or ())
        )
        for pk, project, gpus, start, end, is_whole, placement in rows.values_list(
            "id", "project", "gpus", "starts_at", "ends_at", "whole_nodes", "nodes__placement"
        )
    ]


def planned_reservation(reservation: Reservation) -> planner.Reservation:
    return planner.Reservation(
        job=reservation.job_id,
        placement=dict(reservation.placement),
        promised_at=to_seconds(reservation.promised_at),
        earmarked=reservation.earmarked,
        displaced=frozenset(reservation.displaced),
        booking=reservation.booking_id,
    )


def stored_placement(placement: Mapping[int, int]) -> list[list[int]]:
    """Pairs, because JSON objects have text keys and PostgreSQL does not keep their order."""
    return [[node_id, gpus] for node_id, gpus in placement.items()]


def _accounts(pool: Pool, now: datetime, window_s: int, in_service: int) -> list[planner.Account]:
    """The root competes with nobody, so the planner's tree starts at its children."""
    share_of, funds_of = shares(pool, now, window_s, in_service=in_service), load_funds(pool, now)
    rows = Account.objects.exclude(parent=None).order_by("id")
    return [
        planner.Account(
            id=account_id,
            parent=parent_id if grandparent_id else None,
            weight=share_of[account_id].weight,
            used=share_of[account_id].used,
            entitled=share_of[account_id].entitled,
            free_balance=funds_of[account_id].free_balance if is_project else None,
            used_by_member=share_of[account_id].used_by_member,
        )
        for account_id, parent_id, grandparent_id, is_project in rows.values_list(
            "id", "parent", "parent__parent", "is_project"
        )
    ]


def _maintenance_by_node(pool: Pool) -> dict[int, list[tuple[int, int]]]:
    windows = defaultdict(list)
    for node_id, starts_at, ends_at in (
        Maintenance.objects.not_over().filter(pool=pool).values_list("nodes", "starts_at", "ends_at")
    ):
        windows[node_id].append((to_seconds(starts_at), to_seconds(ends_at)))
    return windows


def planned_node(
    node: Node, maintenance: Iterable[tuple[int, int]] = (), *, bookable: bool = True
) -> planner.Node:
    return planner.Node(
        id=node.pk,
        cluster=node.cluster_id,
        gpus=node.usable_gpus,
        installed_gpus=node.installed_gpus,
        cpus=node.cpus,
        memory_mb=node.memory_mb,
        labels=frozenset(node.labels),
        switch=node.switch,
        draining=node.is_draining,
        reachable=node.reachable and node.cluster.takes_orders,
        maintenance=tuple(sorted([*maintenance, *map(tuple, node.reserved)])),
        reserved=tuple(map(tuple, node.reserved)),
        bookable=bookable,
    )


def _run(run: Run, job: planner.Job, now: int) -> planner.Run:
    started_at, slice_ends_at = to_seconds(run.started_at), to_seconds(run.slice_ends_at)
    if run.booking_id:
        job = replace(job, booking=run.booking_id)
    elif not run.launched and now > started_at:
        # Its slice will count from when it really begins, which a slow engine puts off.
        started_at, slice_ends_at = now, slice_ends_at + now - started_at
    due_until = (
        started_at + run.protection_s if run.protection_s and run.funded and not run.parked_since else 0
    )
    return planner.Run(
        job=replace(job, saves=True) if not job.saves and (run.saved or run.saved_at) else job,
        placement=dict(run.placement),
        started_at=started_at,
        # At its time limit it gets its notice, whatever is left of its slice.
        slice_ends_at=min(slice_ends_at, started_at + job.limit_s) if job.limit_s else slice_ends_at,
        funded=run.funded,
        quick=run.quick,
        kill_at=to_seconds(run.kill_at) if run.kill_at else None,
        displaced=frozenset(run.displaced),
        parked=run.parked_since is not None,
        protection_due_until=due_until if due_until > max(slice_ends_at, now) else None,
    )
