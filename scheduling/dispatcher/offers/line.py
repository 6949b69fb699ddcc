"""Putting a job that was submitted to the portal first in an engine's line, as an sbatch job can be."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property

from django.db.models import Q

from gpuportal.core.clock import to_seconds
from scheduling.dispatcher.error_isolation import isolating_errors
from scheduling.jobs.variables import review_variables
from scheduling.models import Cluster, Job
from scheduling.planner import needs_per_gpu
from scheduling.planner import snapshot as planner
from scheduling.planner.placement.resources import whole_size
from scheduling.planner.placement.shapes import needs_of, suits
from scheduling.selectors.snapshots import Hardware

from .making import make_offer, withdraw


@dataclass(frozen=True)
class Layout:
    """How a job divides over nodes. The engine may choose any that are as large, but for the excluded."""

    gpus_by_node: list[tuple[planner.Node, int]]
    excluded_nodes: list[str]


class Layouts:
    """Lays jobs out on a cluster as if it were empty, once for each kind of job."""

    def __init__(self, cluster: Cluster, now: datetime) -> None:
        self._cluster = cluster
        # To the minute, which is how often a resting pool is looked at.
        self._now = to_seconds(now) // 60 * 60
        self._known: dict[tuple[object, ...], Layout | None] = {}

    def of(self, job: Job) -> Layout | None:
        planned = self._hardware.job(job)
        kind = planned.gpus, planned.slice_s + planned.grace_s, needs_of(planned)
        if kind not in self._known:
            self._known[kind] = self._lay_out(planned)
        return self._known[kind]

    @cached_property
    def _hardware(self) -> Hardware:
        return Hardware(self._cluster.pool)

    @cached_property
    def _names(self) -> dict[int, str]:
        return dict(self._cluster.nodes.values_list("id", "name"))

    @cached_property
    def _open_nodes(self) -> list[planner.Node]:
        """The engine knows which it has closed itself, but not which the portal has."""
        closed = set(self._cluster.nodes.exclude(Q(drained_at=None, faults={})).values_list("id", flat=True))
        nodes = (replace(node, gpus=node.installed_gpus) for node in self._hardware.at_full_size())
        return [node for node in nodes if node.cluster == self._cluster.pk and node.id not in closed]

    def _lay_out(self, job: planner.Job) -> Layout | None:
        until = self._now + job.slice_s + job.grace_s
        closing = {
            node.id
            for node in self._hardware.nodes
            if any(start < until and self._now < end for start, end in {*node.maintenance} - {*node.reserved})
        }
        allowed = [node for node in self._open_nodes if suits(node, job) and node.id not in closing]
        most = job.gpus_per_node or job.gpus
        # The fewest nodes, and of those the ones with least for each GPU, so that the others will do too.
        allowed.sort(key=lambda node: (-min(most, whole_size(node, job)), needs_per_gpu(job, node), node.id))
        gpus_by_node, left = [], job.gpus
        for node in allowed:
            if (gpus := min(most, left, whole_size(node, job))) >= max(1, job.gpus_per_node):
                gpus_by_node.append((node, gpus))
                left -= gpus
        excluded = self._names.keys() - {node.id for node in allowed}
        return None if left else Layout(gpus_by_node, sorted(self._names[each] for each in excluded))


def keep_line(cluster: Cluster, first: Mapping[int, Layout], now: datetime) -> None:
    """Have an offer in the engine's line for each of these jobs, and for no other."""
    offered = set()
    for offer in cluster.offers.all():
        offered.add(offer.job_id)
        layout = first.get(offer.job_id)
        is_due = layout and layout.excluded_nodes == offer.excluded_nodes
        if not (is_due or offer.is_probe or offer.is_withdrawn):
            withdraw(offer)
    new = Job.objects.filter(pk__in=first.keys() - offered, offer=None)
    # Among those that go first, the engine takes the oldest.
    for job in new.select_related("owner", "pool__settings").order_by("-priority", Job.by_place(), "id"):
        with isolating_errors(job, "put in line"):
            job.waits_for = None  # or a missing secret would not replace its place as the reason
            if not review_variables([job]):
                layout = first[job.pk]
                make_offer(job, layout.gpus_by_node, now, excluded_nodes=layout.excluded_nodes)
