"""How a waiting job with several pools stands in each. A pool plans it only if nothing here is in the way."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from copy import copy
from datetime import datetime, timedelta
from functools import cached_property
from typing import Any

from budgets.accounting.funds import ProjectFunds, load_funds
from budgets.models import Booking, Pool
from gpuportal.core.clock import to_seconds
from scheduling.jobs.protection import protection_of
from scheduling.jobs.waiting_for import WaitKind, WaitsFor
from scheduling.models import Cluster, Job, Pause, Plan, Reservation
from scheduling.planner.ordering.balance import set_aside
from scheduling.planner.snapshot import Settings

# A pool whose last plan is this much older than another's has a dispatcher that is down or stuck.
STALLED_AFTER = timedelta(seconds=15)


class Places:
    """Each part is read when it is first needed, so jobs with one pool cost no query. A job may be a row."""

    def __init__(self, now: datetime) -> None:
        self._now = now
        self._has_cluster: dict[tuple[object, ...], bool] = {}
        self._funds: dict[int, dict[int, ProjectFunds]] = {}

    def to_plan(
        self, pool_id: int, rows: Sequence[Job], locked: Collection[int] | None
    ) -> Iterator[tuple[Job, dict[str, Any]]]:
        """The jobs as they would be in this pool, each with what the planner is told of its other pools."""
        for row in rows:
            if not row.pool_list_id:
                yield row, {}
            elif (locked is None or set(row.pool_ids) <= set(locked)) and not self.obstacle(row, pool_id):
                promise = self._promise_elsewhere(row, pool_id)
                told = {
                    "promised_elsewhere": promise and to_seconds(promise.promised_at),
                    "funded_elsewhere": self.is_funded_elsewhere(row, pool_id),
                }
                yield _with_terms_in(row, pool_id), told

    def obstacle(self, job: Job, pool_id: int) -> WaitsFor | None:
        if lasting := self._lasting_obstacle(job, pool_id):
            return lasting
        if (promise := self._promise_elsewhere(job, pool_id)) and promise.earmarked:
            return WaitsFor(WaitKind.OTHER_POOL, self.pools[job.pool_id].name)
        return self._kept_back.get((pool_id, job.pk))

    def is_funded_elsewhere(self, job: Job, pool_id: int) -> bool:
        return job.funded and any(
            not self._lasting_obstacle(job, other) and self._can_fund(_with_terms_in(job, other), other)
            for other in job.pool_ids
            if other != pool_id and self.is_in_the_running(other, seen_from=pool_id)
        )

    def is_in_the_running(self, pool_id: int, *, seen_from: int) -> bool:
        """Whether it is worth waiting for: it can start jobs, and its dispatcher keeps up."""
        return pool_id in self._open and self._keeps_up(pool_id, seen_from)

    @cached_property
    def pools(self) -> dict[int, Pool]:
        return Pool.objects.select_related("settings").in_bulk()

    @cached_property
    def planned_at(self) -> dict[int, datetime]:
        return dict(Plan.objects.values_list("pool", "made_at"))

    def _keeps_up(self, pool_id: int, seen_from: int) -> bool:
        return self.planned_at[pool_id] >= self.planned_at[seen_from] - STALLED_AFTER

    def _promise_elsewhere(self, job: Job, pool_id: int) -> Reservation | None:
        counts = job.pool_id != pool_id and self._keeps_up(job.pool_id, pool_id)
        return self._promises.get(job.pk) if counts else None

    def _lasting_obstacle(self, job: Job, pool_id: int) -> WaitsFor | None:
        if job.terms_by_pool:
            refusal = job.refusal_in(pool_id)
            return WaitsFor(WaitKind.UNFIT, refusal) if refusal else None
        kind = pool_id, job.cluster_id, bool(job.image), job.built_in
        if kind not in self._has_cluster:
            ran_on = self._clusters.get(job.cluster_id or 0)
            alike = Job(pool_list_id=job.pool_list_id, cluster=ran_on, image=job.image, built_in=job.built_in)
            here = (cluster for cluster in self._clusters.values() if cluster.pool_id == pool_id)
            self._has_cluster[kind] = any(map(alike.can_run_on, here))
        if self._has_cluster[kind]:
            return None
        if job.cluster_id and pool_id in self._governed:
            return WaitsFor(WaitKind.SAVES_ELSEWHERE, self._clusters[job.cluster_id].name)
        return WaitsFor(WaitKind.UNFIT, "The portal governs no cluster here that could run it.")

    def _can_fund(self, job: Job, pool_id: int) -> bool:
        if pool_id not in self._funds:
            self._funds[pool_id] = load_funds(self.pools[pool_id], self._now)
        cost = set_aside(job.gpus, protection_of(job, self._settings[pool_id]).covered_s, job.grace_s)
        is_booked = job.gpus <= self._booked.get((pool_id, job.project_id), -1)
        return is_booked or cost <= self._funds[pool_id][job.project_id].free_balance

    @cached_property
    def _booked(self) -> dict[tuple[int, int], int]:
        """By pool and project, the GPUs of its largest booking that is under way."""
        begun = Booking.objects.not_over(self._now).filter(starts_at__lte=self._now).order_by("gpus")
        return {(pool, project): gpus for pool, project, gpus in begun.values_list("pool", "project", "gpus")}

    @cached_property
    def _settings(self) -> dict[int, Settings]:
        return {pool_id: pool.settings.for_planner() for pool_id, pool in self.pools.items()}

    @cached_property
    def _clusters(self) -> dict[int, Cluster]:
        return Cluster.objects.in_bulk()

    @cached_property
    def _governed(self) -> set[int]:
        return {cluster.pool_id for cluster in self._clusters.values() if cluster.is_governed}

    @cached_property
    def _open(self) -> set[int]:
        taking_orders = {cluster.pool_id for cluster in self._clusters.values() if cluster.takes_orders}
        return taking_orders - set(Pause.objects.values_list("pool", flat=True))

    @cached_property
    def _promises(self) -> dict[int, Reservation]:
        return Reservation.objects.only("promised_at", "earmarked").in_bulk()

    @cached_property
    def _kept_back(self) -> dict[tuple[int, int], WaitsFor]:
        return {
            (pool_id, job_id): cause
            for pool_id, groups in Plan.objects.values_list("pool", "kept_back")
            for kind, subject, job_ids in groups
            if (cause := WaitsFor(WaitKind(kind), subject))
            for job_id in job_ids
        }


def attach_pools(jobs: Iterable[Job]) -> None:
    """Fill in `pools` for a whole list of jobs, in one query at most."""
    if several := [job for job in jobs if job.pool_list_id and "pools" not in vars(job)]:
        pools = Pool.objects.select_related("settings").in_bulk()
        for job in several:
            job.pools = [pools[pool_id] for pool_id in job.pool_ids if pool_id in pools]


def _with_terms_in(job: Job, pool_id: int) -> Job:
    if not (terms := job.terms_by_pool and job.terms_in(pool_id)):
        return job
    there = copy(job)
    vars(there).update(terms, last_planned=None)  # see `Hardware.job_of_row`
    return there
