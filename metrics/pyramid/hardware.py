"""How many GPU-seconds were installed, and how many of those that nobody held were down."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from django.db.models import Min

from budgets.accounting.timeline import Span, Timeline
from budgets.models import Pool
from scheduling.models import NodeState

from .holdings import Held
from .spans import Window, area
from .sums import POOL, Sums


def count_hardware(
    sums: Sums, pool: Pool, window: Window, holders: Sequence[Held], waiting: Timeline
) -> None:
    """`waiting` is the GPUs that funded jobs were waiting for."""
    held_on: dict[int, list[Span]] = defaultdict(list)
    for holder in holders:
        for node_id, gpus in holder.placement.items():
            held_on[node_id].append(span := holder.span._replace(level=gpus))
            sums[f"node:{node_id}"]["held"] += area(span)

    recorded, assumed, down = [], [], []
    states = NodeState.objects.during(window.period.starts_at, window.period.ends_at)
    for state in states.filter(node__cluster__pool=pool).defer("reason"):
        recorded.append(installed := window.cut(state.starts_at, state.ends_at, state.installed_gpus))
        counts = sums[f"node:{state.node_id}"]
        counts["installed"] += area(installed)
        if state.out_of_service_gpus:
            # A GPU that a run still holds on a draining node is held, and not yet down.
            for step in Timeline(held_on[state.node_id]).steps(installed.start, installed.end):
                unheld = max(0, state.installed_gpus - step.level)
                down.append(span := step._replace(level=min(state.out_of_service_gpus, unheld)))
                counts[state.cause] += area(span)
    for node_id, span in _before_the_records(pool, window):
        assumed.append(span)
        sums[f"node:{node_id}"]["installed"] += area(span)

    lines = Timeline(recorded), Timeline(assumed), Timeline(down), Timeline(each.span for each in holders)
    for seconds, levels in window.steps(*lines, waiting):
        recorded_gpus, assumed_gpus, down_gpus, held_gpus, waiting_gpus = map(int, levels)
        # Work on nodes that the portal never saw shows that they were there.
        installed_gpus = max(recorded_gpus + assumed_gpus, down_gpus + held_gpus)
        empty_gpus = installed_gpus - down_gpus - held_gpus
        sums[POOL].update(
            installed=seconds * installed_gpus,
            assumed=seconds * (installed_gpus - recorded_gpus),
            down=seconds * down_gpus,
            empty_while_waiting=seconds * min(empty_gpus, waiting_gpus),
        )


def _before_the_records(pool: Pool, window: Window) -> Iterator[tuple[int, Span]]:
    """For work from before the portal first saw a cluster, it is taken to have had the nodes seen then."""
    states = NodeState.objects.filter(node__cluster__pool=pool)
    first_seen = dict(states.values_list("node__cluster").annotate(Min("starts_at")))
    later = {cluster_id: at for cluster_id, at in first_seen.items() if at > window.period.starts_at}
    for cluster in pool.clusters.filter(pk__in=later):
        seen_at = later[cluster.pk]
        firsts = (runs.aggregate(at=Min("started_at"))["at"] for runs in (cluster.runs, cluster.outside_runs))
        worked_since = min(filter(None, firsts), default=seen_at)
        first_states = states.filter(node__cluster=cluster, starts_at=seen_at)
        for node_id, gpus in first_states.values_list("node", "installed_gpus"):
            yield node_id, window.cut(worked_since, seen_at, gpus)
