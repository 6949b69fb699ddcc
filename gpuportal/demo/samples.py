"""Made-up samples of the demo's virtual GPUs. They take the same way through the portal as real ones."""

import random
from collections import defaultdict
from datetime import datetime

from gpuportal.core import clock
from gpuportal.core.database import Seconds
from gpuportal.core.lib.durations import HOUR
from metrics.collector.batch import SAMPLE_EVERY_S, Batch, GpuSample, Sample
from metrics.models.samples import NodeHour, NodeSample, pack
from metrics.telemetry.receiving import receive
from scheduling.models import Gpu, Holding, Node

from . import cast
from .traffic import PARKED_JOB, UNDERUSED_JOB

MEMORY_MB = 81_920


def post_made_up_samples() -> None:
    now = clock.to_seconds(clock.now())
    chance = random.Random(now)
    busy = _busy_gpus(chance)
    for node in Node.objects.filter(cluster__name=cast.POOL).prefetch_related("gpus"):
        gpus = [_sample(gpu, chance.randint(70, 100) if gpu.pk in busy else 0) for gpu in node.gpus.all()]
        receive(Batch(node.name, [Sample(now, gpus)], cast.POOL))


def store_past_samples(began_at: datetime) -> None:
    """For sparklines and the map of the past. The runs' own sums are already stored."""
    chance, now = random.Random(1), clock.to_seconds(clock.now())
    idle_share = {project.path: project.idle for project in cast.PROJECTS}
    stays = defaultdict(list)
    for gpu_id, start, end, path in Holding.objects.values_list(
        "gpu", Seconds("run__started_at"), Seconds("run__ended_at"), "run__job__project__path"
    ):
        stays[gpu_id].append((start, end, idle_share[path]))

    def packed(node: Node, at: int) -> str:
        def utilization(gpu: Gpu) -> int:
            idle = next((share for start, end, share in stays[gpu.pk] if start < at <= end), 1)
            return chance.randint(70, 100) if chance.random() >= idle else 0

        return pack(_sample(gpu, utilization(gpu)) for gpu in node.gpus.all())

    # Hourly means, up to the hour in which a sparkline begins.
    first_hour, last_hour = (at - at % HOUR for at in (clock.to_seconds(began_at) + HOUR, now - HOUR))
    for node in Node.objects.filter(cluster__name=cast.POOL).prefetch_related("gpus"):
        NodeHour.objects.bulk_create(
            NodeHour(
                node=node,
                at=clock.from_seconds(at),
                until=clock.from_seconds(at + HOUR - SAMPLE_EVERY_S),
                packed=packed(node, at + HOUR // 2),
            )
            for at in range(first_hour, last_hour, HOUR)
        )
        NodeSample.objects.bulk_create(
            NodeSample(node=node, at=clock.from_seconds(at), packed=packed(node, at), digested=True)
            for at in range(last_hour, now - SAMPLE_EVERY_S, SAMPLE_EVERY_S)
        )


def _busy_gpus(chance: random.Random) -> set[int]:
    idle_share = {project.path: project.idle for project in cast.PROJECTS}
    busy, seen_runs = set(), set()
    holdings = Holding.objects.filter(released=False).order_by("id")
    for gpu_id, run_id, name, path in holdings.values_list(
        "gpu", "run", "run__job__name", "run__job__project__path"
    ):
        is_wasted = name == PARKED_JOB or (name == UNDERUSED_JOB and run_id in seen_runs)
        if not is_wasted and chance.random() >= idle_share.get(path, 0):
            busy.add(gpu_id)
        seen_runs.add(run_id)
    return busy


def _sample(gpu: Gpu, utilization: int) -> GpuSample:
    return GpuSample(
        gpu.index,
        utilization,
        memory_used_mb=MEMORY_MB * utilization // 120,
        memory_total_mb=MEMORY_MB,
        power_w=70 + 6 * utilization,
        temperature_c=32 + utilization * 2 // 5,
        uuid=gpu.uuid,
    )
