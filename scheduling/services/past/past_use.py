"""Loading a lab's past use. It is outside work, so no budget is charged and no standing changes."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from itertools import islice

from django.db import transaction

from budgets.locking import lock_pool
from budgets.models import Revision
from gpuportal.core import audit, clock
from gpuportal.core.errors import require
from gpuportal.core.models import User
from scheduling.models import Cluster, OutsideRun
from scheduling.sacct.runs import PastRun, temporary_database

# Each batch holds the pool's lock, which the dispatcher must not wait long for.
BATCH = 2000


def import_past_use(*, actor: User | None, cluster: Cluster, runs: Iterable[PastRun]) -> int:
    """Store past runs and return how many were new. To finish an interrupted import, run it again."""
    require(actor is None or actor.is_superuser, "Only an administrator can import past use.")
    added, new = 0, (_outside_run(cluster, run) for run in _not_recorded(cluster, runs))
    while batch := list(islice(new, BATCH)):
        added += _store(actor, cluster, batch)
    return added


def _not_recorded(cluster: Cluster, runs: Iterable[PastRun]) -> Iterator[PastRun]:
    """Yield the runs not yet stored. Match by id and overlap, since a spreadsheet may drop the seconds."""
    with closing(temporary_database()) as known:
        known.execute("CREATE TABLE runs (job_id, started, ended)")
        known.executemany("INSERT INTO runs VALUES (?, ?, ?)", _recorded(cluster))
        known.execute("CREATE INDEX by_id ON runs (job_id)")
        overlapping = "SELECT 1 FROM runs WHERE job_id IN (?, ?) AND started < ? AND ? < ended"
        for run in runs:
            values = run.job_id, run.raw_id, run.ended_at.timestamp(), run.started_at.timestamp()
            if not known.execute(overlapping, values).fetchone():
                yield run


def _recorded(cluster: Cluster) -> Iterator[tuple[str, float, float]]:
    """Yield each stored run's times under each of its Slurm ids. sacct lists the portal's own runs too."""
    outside = cluster.outside_runs.values_list("key", "name", "started_at", "ended_at")
    own = cluster.runs.exclude(engine_run="").values_list(
        "engine_run", "job__submission_id", "started_at", "ended_at"
    )
    for rows in (outside, own):
        for key, name, started_at, ended_at in rows.iterator():
            for job_id in {key.partition("@")[0], name.removeprefix("job ")}:
                yield job_id, started_at.timestamp(), (ended_at or clock.now()).timestamp()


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
