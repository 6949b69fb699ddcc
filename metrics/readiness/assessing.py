"""Asking for a cluster's readiness, and working it out in the background."""

from collections.abc import Callable
from dataclasses import asdict
from datetime import timedelta
from typing import cast

from django.db import transaction

from budgets.locking import lock_pool
from gpuportal.core import audit, clock
from gpuportal.core.background import run_after_commit
from gpuportal.core.errors import Refused, require
from gpuportal.core.models import User
from metrics.models import Readiness
from scheduling.associations.comparison import with_summary
from scheduling.backends.engine_limits import Claim, LimitLister
from scheduling.backends.protocol import BackendError
from scheduling.connections import backend_of
from scheduling.intake.rehearsal import Rehearsal
from scheduling.models import Cluster
from scheduling.sacct.fetching import fetch_history
from scheduling.sacct.runs import PastRuns

from .causes import judge
from .last_weeks import replay_last_weeks
from .limits import accounts_kept_short, binding_limits

PAST = timedelta(days=28)


def require_administrator(user: User) -> None:
    require(user.is_superuser, "Only an administrator can see whether a cluster is ready to be governed.")


@transaction.atomic
def ask_for_readiness(*, actor: User, cluster: Cluster) -> Readiness:
    """Have a worker assess the cluster anew, unless one is at it. Nothing is changed in the cluster."""
    require_administrator(actor)
    if not cluster.kind.has_sacct:
        raise Refused(f"Readiness is for Slurm partitions, and {cluster} is none.")
    lock_pool(cluster.pool_id)
    if last := Readiness.objects.filter(cluster=cluster).first():
        if last.state == "running":
            return last
        last.delete()
    readiness = Readiness.objects.create(cluster=cluster)
    audit.record("cluster.assess", cluster, actor=actor)
    run_after_commit("metrics.readiness", readiness.pk)
    return readiness


def assess(readiness_id: int) -> None:
    row = Readiness.objects.filter(pk=readiness_id)
    if not row.filter(progress=0).update(progress=1):
        return  # it was replaced, or its message came twice

    def store(**parts: object) -> None:
        row.update(heard_at=clock.now(), **parts)

    try:
        _assess(row.get().cluster, store)
    except (BackendError, Refused) as error:
        store(error=str(error))
    except Exception:
        store(error="The assessment failed. The worker's log has the cause.")
        raise
    finally:
        store(progress=100)


def _assess(cluster: Cluster, store: Callable[..., None]) -> None:
    backend = backend_of(cluster)
    findings = with_summary(backend.check(governed=True), cluster)
    store(findings=[asdict(finding) for finding in findings], progress=5)
    observation, now = backend.observe([]), clock.now()
    intake = observation.intake
    today = (
        [*intake.submissions, *(intake.engine_side.submissions if intake.engine_side else ())]
        if intake
        else []
    )
    in_use = {Claim(each.unix_account, each.billed_to, 0, each.qos) for each in today if each.qos}
    limits, left_out = None, []
    try:
        limits_on = cast(LimitLister, backend).every_limit(in_use)
        limits = binding_limits(cluster, limits_on, observation.nodes, now)
    except BackendError as error:
        left_out.append(f"Slurm's limits are left out. {error}")
    store(limits=limits)
    try:
        past = fetch_history(cluster.options, now - PAST, now).runs
    except BackendError as error:
        past = PastRuns()
        left_out.append(f"The last weeks are left out. {error}")
    store(error="\n".join(left_out), progress=10)

    rehearsal = Rehearsal(cluster, {each.unix_account for each in today} | past.users(), now)
    kept_short = accounts_kept_short(limits or ())
    store(**judge(cluster, rehearsal, today, past, now, kept_short=kept_short), progress=20)
    if past:
        reach = _Progress(store).reach
        store(replay=replay_last_weeks(cluster, rehearsal, past, now - PAST, now, on_progress=reach))


class _Progress:
    """Writes once a second at most, which also shows that the worker is alive."""

    def __init__(self, store: Callable[..., None]) -> None:
        self._store, self._written_at = store, clock.now()

    def reach(self, fraction: float) -> None:
        if (now := clock.now()) > self._written_at + timedelta(seconds=1):
            self._written_at = now
            self._store(progress=20 + int(79 * fraction))
