"""Made-up samples of the demo's virtual GPUs. They take the same way through the portal as real ones."""

import random

from gpuportal.core import clock
from metrics.collector.batch import Batch, GpuSample, Sample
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
