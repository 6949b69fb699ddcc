"""Which GPUs a run holds, where the engine picks them and not the portal."""

from collections.abc import Mapping, Sequence
from datetime import datetime

from django.db.models import Exists, OuterRef

from scheduling.jobs.lifecycle import give_notice
from scheduling.models import Gpu, Holding, Run


def assign_gpus(run: Run, indices_by_node: Mapping[str, Sequence[int]], now: datetime) -> None:
    """Give the run the GPUs that the engine reports, in place of those that the portal had assumed."""
    on_its_nodes = Gpu.objects.filter(node__cluster=run.cluster_id, node__name__in=indices_by_node)
    gpus = [gpu for gpu in on_its_nodes.select_related("node") if gpu.index in indices_by_node[gpu.node.name]]
    if not gpus:
        return
    run.holdings.all().delete()
    in_the_way = Holding.objects.filter(gpu__in=gpus, released=False)
    displaced = list(in_the_way.select_related("run", "gpu"))
    in_the_way.delete()

    rank_of = {node_id: rank for rank, (node_id, _) in enumerate(run.placement)}
    gpus.sort(key=lambda gpu: (rank_of.get(gpu.node_id, len(rank_of)), gpu.index))
    Holding.objects.bulk_create(Holding(run=run, gpu=gpu) for gpu in gpus)
    nodes = [gpu.node_id for gpu in gpus]
    run.placement = [[node_id, nodes.count(node_id)] for node_id in dict.fromkeys(nodes)]
    run.save(update_fields=["placement"])
    for holding in displaced:
        _assign_another_gpu(holding, now)


def _assign_another_gpu(holding: Holding, now: datetime) -> None:
    held = Holding.objects.filter(gpu=OuterRef("pk"), released=False)
    free = Gpu.objects.filter(~Exists(held), node=holding.gpu.node_id, healthy=True)
    if gpu := free.order_by("outside_holder", "index").first():
        Holding.objects.create(run=holding.run, gpu=gpu)
    elif not holding.run.launched and not holding.run.stop:
        holding.run.error = "The engine gave its GPUs to another run."
        give_notice(holding.run, Run.Stop.FAILED_START, now=now, kill_at=now, note=holding.run.error)
