"""Loading a lab's past use. It is outside work, so no budget is charged and no standing changes."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime

from django.db import transaction

from budgets.locking import lock_pool
from budgets.models import Revision
from gpuportal.core import audit, clock
from gpuportal.core.errors import require
from gpuportal.core.models import User
from scheduling.models import Cluster, OutsideRun
from scheduling.sacct.reading import PastRun

# Each batch holds the pool's lock, which the dispatcher must not wait long for.
BATCH = 2000


def import_past_use(*, actor: User | None, cluster: Cluster, runs: Sequence[PastRun]) -> int:
    """Return how many were new. An import that was cut short is completed by running it again."""
    require(actor is None or actor.is_superuser, "Only an administrator can import past use.")
    known: dict[str, list[tuple[datetime, datetime]]] = defaultdict(list)
    for job_id, started_at, ended_at in _recorded(cluster):
        known[job_id].append((started_at, ended_at or clock.now()))

    def is_known(run: PastRun) -> bool:
        # By overlap and not by equal times, which a spreadsheet may have cut to the minute.
        spans = [*known.get(run.job_id, ()), *known.get(run.raw_id, ())]
        return any(start < run.ended_at and run.started_at < end for start, end in spans)

    new = [_outside_run(cluster, run) for run in runs if not is_known(run)]
    added = 0
    for first in range(0, len(new), BATCH):
        added += _store(actor, cluster, new[first : first + BATCH])
    return added


def _recorded(cluster: Cluster) -> Iterator[tuple[str, datetime, datetime | None]]:
    """Under each of the ids that Slurm has for a job. The portal's own runs are in sacct's history too."""
    outside = cluster.outside_runs.values_list("key", "name", "started_at", "ended_at")
    own = cluster.runs.exclude(engine_run="").values_list(
        "engine_run", "job__submission_id", "started_at", "ended_at"
    )
    for rows in (outside, own):
        for key, name, started_at, ended_at in rows.iterator():
            for job_id in {key.partition("@")[0], name.removeprefix("job ")}:
                yield job_id, started_at, ended_at


@transaction.atomic
def _store(actor: User | None, cluster: Cluster, batch: Sequence[OutsideRun]) -> int:
    lock_pool(cluster.pool_id)
    # Another import, or the dispatcher, may have recorded some meanwhile.
    taken = set(cluster.outside_runs.filter(key__in=[run.key for run in batch]).values_list("key", flat=True))
    stored = OutsideRun.objects.bulk_create(run for run in batch if run.key not in taken)
    Revision.note(cluster.pool_id, min((run.started_at for run in stored), default=clock.now()))
    audit.record("cluster.import_use", cluster, actor=actor, runs=len(stored))
    return len(stored)


def _outside_run(cluster: Cluster, run: PastRun) -> OutsideRun:
    return OutsideRun(
        cluster=cluster,
        key=f"{run.raw_id[:80]}@{clock.to_seconds(run.started_at)}",
        name=f"job {run.job_id}",
        owner=run.user,
        account=run.account,
        gpus=run.gpus,
        nodes=list(run.nodes),
        started_at=run.started_at,
        ended_at=run.ended_at,
    )
