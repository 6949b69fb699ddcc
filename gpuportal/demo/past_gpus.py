"""Which GPUs the made-up runs held. The simulator says only how many on each node."""

from collections import defaultdict
from datetime import datetime

from budgets.models import Pool
from scheduling.models import Gpu, Holding, Run


def assign_past_gpus(pool: Pool) -> None:
    gpus_of = defaultdict(list)
    for gpu in Gpu.objects.filter(node__cluster__pool=pool).order_by("index"):
        gpus_of[gpu.node_id].append(gpu)

    held_until: dict[Gpu, datetime] = {}
    holdings = []
    for run in Run.objects.filter(cluster__pool=pool).order_by("started_at", "ended_at"):
        for node_id, count in run.placement:
            free = [gpu for gpu in gpus_of[node_id] if held_until.get(gpu, run.started_at) <= run.started_at]
            for gpu in free[:count]:
                held_until[gpu] = run.ended_at or run.started_at
                holdings.append(Holding(run=run, gpu=gpu, released=True))
    Holding.objects.bulk_create(holdings)
