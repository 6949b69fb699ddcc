"""What lies behind a report's levels: which nodes and which accounts."""

from dataclasses import dataclass

from django.db.models import QuerySet

from budgets.models import Account
from scheduling.models import Node, NodeState

from .figures import OwedAndDelivered, percent
from .report import Report


@dataclass(frozen=True)
class NodeUse:
    node: Node
    installed: int
    # By anyone, whichever account the report is on.
    held: int
    # GPU-seconds by the value of a `NodeState.Cause`, with all of them.
    down_by_cause: dict[str, int]

    @property
    def down(self) -> int:
        return sum(self.down_by_cause.values())

    @property
    def empty(self) -> int:
        return max(0, self.installed - self.down - self.held)

    @property
    def occupancy(self) -> float | None:
        return percent(self.held, self.held + self.empty)


def node_uses(report: Report) -> list[NodeUse]:
    nodes = Node.objects.filter(cluster__pool=report.pool).only("name", "cluster").prefetch_related("cluster")
    return [
        NodeUse(
            node,
            counts["installed"],
            counts["held"],
            {cause: counts[cause] for cause in NodeState.Cause.values},
        )
        for node in nodes.order_by("id")
        if any((counts := report.sums[f"node:{node.pk}"]).values())
    ]


def nodes_down(report: Report) -> list[NodeUse]:
    return sorted((use for use in node_uses(report) if use.down), key=lambda use: -use.down)


def nodes_empty(report: Report) -> list[NodeUse]:
    return sorted((use for use in node_uses(report) if use.empty), key=lambda use: -use.empty)


def outages(report: Report) -> QuerySet[NodeState]:
    """The latest first."""
    states = NodeState.objects.during(report.period.starts_at, report.period.ends_at)
    out_of_service = states.filter(node__cluster__pool=report.pool, out_of_service_gpus__gt=0)
    return out_of_service.select_related("node").order_by("-starts_at", "id")


def deliveries(report: Report) -> list[OwedAndDelivered]:
    """Those that lack most come first."""
    return sorted(report.figures.deliveries, key=lambda delivery: -delivery.short)


def projects_that_lost_work(report: Report) -> list[tuple[Account, int]]:
    """Each with the funded and spare GPU-seconds that were thrown away. Those that lost most come first."""
    counts = ((account, report.sums[f"project:{account.pk}"]) for account in report.accounts)
    lost = ((account, own["funded_thrown_away"] + own["spare_thrown_away"]) for account, own in counts)
    return sorted((pair for pair in lost if pair[1]), key=lambda pair: -pair[1])
