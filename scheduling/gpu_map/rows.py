"""Each node's GPUs, with who had them."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import cached_property
from itertools import islice

from django.db.models import Exists, OuterRef, prefetch_related_objects

from gpuportal.core import clock
from scheduling.models import Gpu, Holding, Node, Pause

from .bookings import Kept, kept_by_node
from .conditions import Condition, conditions_of, forbids_outside_work
from .holds import Hold, holds_of_outside_work, holds_of_runs, outside_runs_at, runs_at
from .moments import Moment

# For a backend to kill a run, and report that.
TIME_TO_DIE = timedelta(minutes=1)


@dataclass(eq=False, slots=True)
class GpuSlot:
    """One GPU at the moment."""

    gpu_id: int
    index: int
    model: str
    is_faulty: bool
    hold: Hold | None
    # The records say how many of the node's GPUs the work had, but not which. This one stands in for any.
    is_pencilled: bool = False
    # For an empty one: the booking under way that it stands ready for.
    kept_for: int | None = None

    @property
    def state(self) -> str:
        if self.hold:
            return "taken" if self.hold.is_outside else "held"
        return "faulty" if self.is_faulty else "free"


@dataclass(eq=False)
class NodeRow:
    node: Node
    condition: Condition
    slots: list[GpuSlot]
    is_paused: bool = False
    # Those that are not over, the soonest first. None are known at a past moment.
    bookings: list[Kept] = field(default_factory=list)

    @property
    def near_bookings(self) -> list[Kept]:
        return [kept for kept in self.bookings if kept.is_near]

    @property
    def is_empty(self) -> bool:
        return not any(slot.hold for slot in self.slots)

    @property
    def empty_by(self) -> datetime | None:
        """For a draining node: when its last slice and grace will have ended, if that is known."""
        if self.drain_waits_for:
            return None
        return max(
            (slot.hold.gone_by for slot in self.slots if slot.hold and slot.hold.gone_by), default=None
        )

    @property
    def drain_waits_for(self) -> str:
        """For a draining node: whatever keeps it from emptying, and has no date."""
        cluster, holds = self.node.cluster, {slot.hold for slot in self.slots if slot.hold}
        is_notice_owed = any(not hold.is_outside and hold.phase != "stopping" for hold in holds)
        overdue_at = clock.now() - TIME_TO_DIE
        is_overdue = any(hold.gone_by and hold.gone_by < overdue_at for hold in holds)
        causes = {
            f"{cluster} to answer": holds and cluster.error,
            "the node to answer": holds and not self.node.reachable,
            f"{cluster} to be governed again": is_notice_owed and cluster.handed_back,
            "dispatching to be resumed, since a pause gives no notices": is_notice_owed and self.is_paused,
            "a run that has outlived its grace": is_overdue,
            "outside work to end, which the portal does not stop": any(hold.is_outside for hold in holds),
        }
        return next((cause for cause, applies in causes.items() if applies), "")

    @property
    def needs_a_look(self) -> bool:
        if self.condition.is_trouble or any(slot.is_faulty for slot in self.slots):
            return True
        return forbids_outside_work(self.node.cluster) and any(slot.state == "taken" for slot in self.slots)

    @property
    def unplaced(self) -> list[tuple[Hold, int]]:
        """Work whose GPUs here are not known by number, and how many it had."""
        return list(Counter(slot.hold for slot in self.slots if slot.hold and slot.is_pencilled).items())


def read_rows(nodes: Iterable[Node], moment: Moment, *, few: bool = False) -> list[NodeRow]:
    """In a number of queries that does not grow with the pool.

    `few` says that these are a small part of their clusters, so that other nodes' runs are best left unread.
    """
    listed = list(nodes)
    prefetch_related_objects(listed, "cluster")
    clusters = {node.cluster_id for node in listed}
    work = _Work(clusters, moment, only_on=listed if few else None)
    conditions = conditions_of(listed, moment)
    paused = set(Pause.objects.values_list("pool", flat=True)) if moment.is_now else set()
    rows = {
        node.pk: NodeRow(node, conditions[node.pk], [], node.cluster.pool_id in paused) for node in listed
    }

    gpus = Gpu.objects.filter(node__in=listed) if few else Gpu.objects.filter(node__cluster__in=clusters)
    columns = gpus.order_by("index").values_list("id", "node", "index", "model", "healthy", "outside_holder")
    for gpu_id, node_id, index, model, healthy, outside_holder in columns:
        if row := rows.get(node_id):
            hold = work.run_on(gpu_id)
            # A GPU's own row tells of the present alone.
            if moment.is_now and outside_holder and not hold:
                hold = work.outside_work_named(outside_holder, row.node)
            row.slots.append(GpuSlot(gpu_id, index, model, moment.is_now and not healthy, hold))

    if moment.is_now:
        kept = kept_by_node({node.cluster.pool_id for node in listed}, moment.at)
        for node_id in kept.keys() & rows.keys():
            rows[node_id].bookings = kept[node_id]
            mark_booked(rows[node_id], moment.at)
    else:
        for row in rows.values():
            _pencil_in(row, work.unplaced_on(row.node))
    return list(rows.values())


def slots_of(rows: Sequence[NodeRow]) -> Iterator[GpuSlot]:
    return (slot for row in rows for slot in row.slots)


class _Work:
    """All that had GPUs in some clusters at the moment, and as much as is known of where."""

    def __init__(self, clusters: set[int], moment: Moment, *, only_on: Sequence[Node] | None) -> None:
        runs = runs_at(moment).filter(cluster__in=clusters)
        holdings = Holding.objects.filter(released=False) if moment.is_now else Holding.objects.all()
        if only_on is not None:
            holdings = holdings.filter(gpu__node__in=only_on)
            is_here = Exists(holdings.filter(run=OuterRef("pk")))
            is_unplaced = ~Exists(Holding.objects.filter(run=OuterRef("pk")))
            runs = runs.filter(is_here if moment.is_now else is_here | is_unplaced)
        self._runs = holds_of_runs(runs, moment)
        # By their ids: as a subquery, PostgreSQL takes quadratic time whenever its statistics are behind.
        holdings = holdings.filter(run__in=list(self._runs))
        self._run_on = dict(holdings.order_by("id").values_list("gpu", "run"))

        outside = outside_runs_at(moment).filter(cluster__in=clusters).order_by("id")
        self._outside = holds_of_outside_work(list(outside))
        # A GPU names its outside holder in the words that the work's own record has.
        self._named = {(run.cluster_id, str(run)): hold for run, hold in self._outside.items()}

    def run_on(self, gpu_id: int) -> Hold | None:
        return self._runs[self._run_on[gpu_id]] if gpu_id in self._run_on else None

    def outside_work_named(self, name: str, node: Node) -> Hold:
        return self._named.setdefault((node.cluster_id, name), Hold("outside", owner=name))

    def unplaced_on(self, node: Node) -> list[tuple[Hold, int]]:
        return self._unplaced[node.cluster_id, node.name] + self._unplaced[node.pk]

    @cached_property
    def _unplaced(self) -> dict[object, list[tuple[Hold, int]]]:
        """Outside work, and runs that had ended before the portal heard of them."""
        unplaced: dict[object, list[tuple[Hold, int]]] = defaultdict(list)
        for run_id in sorted(self._runs.keys() - self._run_on.values()):
            for node_id, gpus in self._runs[run_id].placement.items():
                unplaced[node_id].append((self._runs[run_id], gpus))
        for run, hold in self._outside.items():
            for name, gpus in hold.placement.items():
                unplaced[run.cluster_id, name].append((hold, gpus))
        return unplaced


def mark_booked(row: NodeRow, now: datetime) -> None:
    """Any empty GPU would do for a booking's next job, so the last ones stand in."""
    for slot in row.slots:
        slot.kept_for = None
    empty = (slot for slot in reversed(row.slots) if slot.state == "free" and row.condition.takes_work)
    used = Counter(slot.hold.booking_id for slot in row.slots if slot.hold)
    for booking, gpus in row.bookings:
        if booking.starts_at <= now:
            for slot in islice(empty, max(0, gpus - used[booking.pk])):
                slot.kept_for = booking.pk


def _pencil_in(row: NodeRow, claims: Sequence[tuple[Hold, int]]) -> None:
    wanted = [hold for hold, count in claims for _ in range(min(count, len(row.slots)))]
    if not wanted:
        return
    unclaimed = [slot for slot in row.slots if not slot.hold]
    # Work that had all that was left of a node leaves no doubt.
    is_certain = len(claims) == 1 and len(wanted) >= len(unclaimed)
    for slot in unclaimed:
        slot.is_pencilled = not is_certain
    for slot, hold in zip(unclaimed, wanted, strict=False):
        slot.hold = hold
