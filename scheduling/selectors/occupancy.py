"""A pool's nodes, and how many of its GPUs are held. For each GPU by itself, see `gpu_map`."""

from dataclasses import dataclass

from django.db.models import Count, Exists, OuterRef, Q, QuerySet, Sum
from django.db.models.functions import Length

from budgets.models import Pool
from scheduling.models import Gpu, Holding, Node, Run


@dataclass(frozen=True)
class Occupancy:
    """A pool's GPUs by what they are doing. The parts add up to `installed`."""

    installed: int
    funded: int
    spare: int
    outside: int
    free: int
    virtual: bool

    @property
    def held(self) -> int:
        return self.funded + self.spare

    @property
    def unavailable(self) -> int:
        return self.installed - self.held - self.outside - self.free


def nodes_of(pool: Pool) -> QuerySet[Node]:
    """Shorter names first, so that n2 comes before n10."""
    nodes = Node.objects.filter(cluster__pool=pool).select_related("cluster", "drained_by")
    return nodes.order_by("cluster", Length("name"), "name")


def occupancy(pool: Pool) -> Occupancy:
    gpus = Gpu.objects.filter(node__cluster__pool=pool)
    held = Run.objects.live().filter(cluster__pool=pool).values_list("funded").annotate(gpus=Sum("job__gpus"))
    by_funding = dict(held)
    in_service = Q(node__in=Node.objects.in_service(), node__cluster__error="")
    in_service &= ~Q(node__in=Node.objects.closed_by_faults())
    without_a_run = gpus.filter(
        ~Exists(Holding.objects.filter(gpu=OuterRef("pk"), released=False))
    ).aggregate(
        outside=Count("id", filter=~Q(outside_holder="")),
        free=Count("id", filter=in_service & Q(healthy=True, outside_holder="")),
    )
    return Occupancy(
        installed=gpus.count(),
        funded=by_funding.get(True, 0),
        spare=by_funding.get(False, 0),
        virtual=gpus.filter(virtual=True).exists(),
        **without_a_run,
    )
