"""What the newest samples show to be going to waste."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import timedelta

from budgets.models import Pool
from gpuportal.core import clock
from metrics.models import Exemption, Flag, NodeWatch
from metrics.models.watches import GpuWatch
from metrics.telemetry.readings import STALE_AFTER_S
from scheduling.backends import registry
from scheduling.models import Gpu, OutsideRun, Run

# Long enough for a run's last process to go, and for the dispatcher to learn of a new run.
STRAY_AFTER_S = 120
# An underused job has a GPU that has worked this lately. Otherwise it is on its way to being parked.
WORKING_WITHIN = timedelta(minutes=10)


def findings(pool: Pool) -> list[Flag]:
    """The flags that are due now, unsaved."""
    now = clock.now()
    recently = now - timedelta(seconds=STALE_AFTER_S)
    # Without a recent look at its cluster, a run that seems idle may have ended.
    rows = NodeWatch.objects.filter(
        node__cluster__pool=pool, node__cluster__observed_at__gte=recently, at__gte=recently
    )
    held: dict[tuple[str, int], list[GpuWatch]] = defaultdict(list)
    strays: list[Flag] = []
    for row in rows:
        for index, watch in row.unpack().items():
            if watch.holder:
                held[watch.holder].append(watch)
            strays += _strays(row, index, watch) if watch.strays else []
    return [*_idle_work(pool, held, clock.to_seconds(now) - pool.settings.parked_after_s), *strays]


def _idle_work(pool: Pool, held: dict[tuple[str, int], list[GpuWatch]], idle_by: int) -> Iterator[Flag]:
    suspects: dict[str, list[int]] = defaultdict(list)
    for (field, pk), watches in held.items():
        if any(watch.idle_since and watch.idle_since <= idle_by for watch in watches):
            suspects[field].append(pk)

    runs = Run.objects.live().filter(pk__in=suspects["run"])
    runs = runs.exclude(job__in=Exemption.objects.in_force().values("job"))
    for pk, cluster_id, gpus in runs.values_list("id", "cluster", "job__gpus"):
        if flag := _judge(held["run", pk], gpus, idle_by):
            flag.run_id, flag.cluster_id = pk, cluster_id
            yield flag
    # On this machine, outside work is flagged as stray processes.
    outside = OutsideRun.objects.live().filter(pk__in=suspects["outside_run"])
    outside = outside.exclude(cluster__backend__in=registry.on_portal_host())
    for pk, cluster_id, gpus in outside.values_list("id", "cluster", "gpus"):
        if flag := _judge(held["outside_run", pk], gpus, idle_by):
            flag.outside_run_id, flag.cluster_id = pk, cluster_id
            yield flag


def _judge(watches: Sequence[GpuWatch], gpus: int, idle_by: int) -> Flag | None:
    """A GPU that has no watch here, or no reading, is unknown, and so not idle."""
    idle = [watch.idle_since for watch in watches if watch.idle_since and watch.idle_since <= idle_by]
    if len(watches) > gpus or 2 * len(idle) < gpus:
        return None
    kind = Flag.Kind.PARKED if len(idle) == gpus else Flag.Kind.UNDERUSED
    last_worked = clock.from_seconds(max(watch.busy_at or 0 for watch in watches))
    if kind == Flag.Kind.UNDERUSED and last_worked < clock.now() - WORKING_WITHIN:
        return None
    return Flag(kind=kind, idle_gpus=len(idle), since=clock.from_seconds(max(idle)))


def _strays(row: NodeWatch, index: int, watch: GpuWatch) -> Iterator[Flag]:
    for process, since in watch.strays:
        if clock.to_seconds(row.at) - since >= STRAY_AFTER_S:
            for gpu_id, cluster_id in Gpu.objects.filter(node=row.pk, index=index).values_list(
                "id", "node__cluster"
            ):
                yield Flag(
                    kind=Flag.Kind.STRAY,
                    cluster_id=cluster_id,
                    gpu_id=gpu_id,
                    pid=process.pid,
                    unix_account=process.owner,
                    program=process.name,
                    since=clock.from_seconds(since),
                )
