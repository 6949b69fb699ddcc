"""The cheapest victims that make room for a job, and no more of them than it needs (rule 5)."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from heapq import heapify, heappop, heappush
from math import inf

from scheduling.planner.nodes import Ask, Holder, NodeState
from scheduling.planner.ordering.shares import Share
from scheduling.planner.placement.packing import lay_out, rooms_in
from scheduling.planner.placement.resources import whole_size
from scheduling.planner.placement.shapes import Shape, Tally, fewest_switches
from scheduling.planner.pool_state import PoolState
from scheduling.planner.snapshot import Job, Placement

from .claims import Claim

# Added to a node's price if a small job under long protection would be the first such run there, since it
# keeps large jobs off the node for days. It is about the price of preempting a dozen small runs.
PINNING_PRICE = 3000.0


@dataclass(slots=True)
class Room:
    placement: Placement
    # Includes the runs that are leaving anyway, where the job needs their GPUs.
    victims: dict[Holder, Claim]
    price: float


def cheapest_room_now(
    state: PoolState, job: Job, claims: Mapping[Holder, Claim], *, may_take_kept: bool = False
) -> Room | None:
    """The cheapest room that notices given now would make."""
    if not claims:
        return None
    start = max(state.now + state.settings.handover_s, *map(state.free_after_notice, claims))
    room = cheapest_room(state, state.ask(job, start, may_take_kept=may_take_kept), claims)
    return room if room and room.victims else None


def cheapest_room(state: PoolState, ask: Ask, claims: Mapping[Holder, Claim]) -> Room | None:
    found: list[Room] = []
    for shape, rooms in _most_room(state, ask, claims):
        for groups in fewest_switches(shape, ask.job, rooms):
            tried = [_Search(state, ask, shape, claims, group).run() for group in groups]
            if any(tried):
                found += filter(None, tried)
                break
    return min(found, key=lambda room: room.price, default=None)


def might_fit(state: PoolState, ask: Ask, claims: Mapping[Holder, Claim]) -> bool:
    """Whether the job would fit if every claimed run left."""
    return any(_most_room(state, ask, claims))


def _most_room(
    state: PoolState, ask: Ask, claims: Mapping[Holder, Claim]
) -> Iterator[tuple[Shape, dict[NodeState, int]]]:
    """Each cluster in which the job would fit if every claimed run left, with the room on its nodes."""
    nodes = dict(state.roomy)
    for holder in claims:
        for node_id in holder.run.placement:
            nodes[node_id] = state.nodes[node_id]
    for shape in state.shapes.of(ask.job):
        rooms = rooms_in(shape, nodes.values(), ask, claims)
        if shape.fits(ask.job, rooms):
            yield shape, rooms


class _Search:
    """Picks victims, the cheapest node first, and then drops those that turn out not to be needed."""

    def __init__(
        self,
        state: PoolState,
        ask: Ask,
        shape: Shape,
        claims: Mapping[Holder, Claim],
        most_room: Mapping[NodeState, int],
    ) -> None:
        self._state = state
        self._ask = ask
        self._shape = shape
        self._claims = claims
        self._most_room = most_room
        self._is_long = state.long_protection_until(ask.job) > state.now
        self._cleared: set[NodeState] = set()
        self._victims: dict[Holder, None] = {}
        # For each rival: the GPUs taken from it, and its largest victim.
        self._taken: dict[Share, tuple[int, int]] = {}

    def run(self) -> Room | None:
        job, shape = self._ask.job, self._shape
        still_needed = shape.nodes
        for size, count in shape.whole.items():
            whole = [n for n, room in self._most_room.items() if room == size == whole_size(n.spec, job)]
            if not self._clear(whole, size, count, still_needed):
                return None
            still_needed -= count
        others = [node for node in self._most_room if node not in self._cleared]
        if not self._clear(others, shape.part, still_needed, still_needed):
            return None

        rooms = self._put_back_unneeded()
        victims = {holder: self._claims[holder] for holder in self._victims}
        return Room(
            lay_out(self._state, shape, job, rooms), victims, sum(claim.price for claim in victims.values())
        )

    def _clear(self, nodes: Iterable[NodeState], gpus: int, count: int, still_needed: int) -> bool:
        """Makes room for `gpus` on each of `count` of the nodes."""
        left = {node.id: node for node in nodes}
        if self._shape.nodes == 1:
            # Each node is quoted when it comes to the top, so a floor finds the same one with fewer quotes.
            heap = [(self._least_price(node, gpus), node.id) for node in left.values()]
        else:
            heap = [(self._quote(node, gpus, still_needed)[0], node.id) for node in left.values()]
        heapify(heap)
        while count and heap:
            quoted, node_id = heappop(heap)
            if node_id not in left:
                continue
            price, victims = self._quote(left[node_id], gpus, still_needed)
            if price > quoted:
                heappush(heap, (price, node_id))
                continue
            node = left.pop(node_id)
            if not self._evict(victims):
                continue
            self._cleared.add(node)
            count -= 1
            still_needed -= 1
            # A victim on several nodes frees GPUs on all of them, so price its other nodes again.
            for victim in victims if count else ():
                for other in filter(None, map(left.get, victim.run.placement)):
                    heappush(heap, (self._quote(other, gpus, still_needed)[0], other.id))
        return count == 0

    def _least_price(self, node: NodeState, gpus: int) -> float:
        """A floor under a one-node job's quote: unless enough GPUs are free, some run must go."""
        if node.free >= gpus:
            return 0.0
        claims = self._claims
        return min([claims[holder].price for holder in node.holders if holder in claims], default=0.0)

    def _quote(self, node: NodeState, gpus: int, still_needed: int) -> tuple[float, list[Holder]]:
        """The price of making room on a node, and the extra victims. A gang's price is split by node."""
        claims = self._claims
        victims = [holder for holder in node.holders if holder in claims and holder not in self._victims]
        if victims and gpus < node.spec.gpus:
            gone = {holder for holder in node.holders if holder in claims}
            for holder in sorted(victims, key=lambda holder: -claims[holder].price):
                gone.remove(holder)
                if node.room(self._ask, gone) < gpus:
                    gone.add(holder)
            victims = [holder for holder in victims if holder in gone]

        pins_node = self._is_long and gpus < node.spec.gpus and node.protected_until <= self._state.now
        price = PINNING_PRICE if pins_node else 0.0
        for holder in victims:
            price += claims[holder].price / min(len(holder.run.placement), still_needed)
        return price, victims

    def _evict(self, victims: list[Holder]) -> bool:
        """Adds victims, unless that would take a run from an account that is by then within its share."""
        taken: dict[Share, tuple[int, int]] = {}
        for holder in victims:
            _, _, rival, surplus = self._claims[holder]
            if rival and surplus < inf:
                gpus, largest = taken.get(rival) or self._taken.get(rival, (0, 0))
                gpus, largest = gpus + holder.job.gpus, max(largest, holder.job.gpus)
                if gpus - largest >= surplus:
                    return False
                taken[rival] = gpus, largest
        self._taken.update(taken)
        self._victims.update(dict.fromkeys(victims))
        return True

    def _put_back_unneeded(self) -> dict[NodeState, int]:
        """Spares each victim that the job can do without, dearest first. Returns the room that is left."""
        ask, victims = self._ask, self._victims
        rooms = {node: node.room(ask, victims) for node in self._most_room}
        tally = Tally(self._shape, ask.job)
        for node, room in rooms.items():
            tally.count(node, room)

        def recount(holder: Holder) -> None:
            for node in self._state.nodes_of(holder.run.placement):
                if node in rooms:
                    tally.count(node, rooms[node], times=-1)
                    rooms[node] = node.room(ask, victims)
                    tally.count(node, rooms[node])

        for holder in sorted(victims, key=lambda holder: -self._claims[holder].price):
            del victims[holder]
            recount(holder)
            if not tally.is_enough():
                victims[holder] = None
                recount(holder)
        return rooms
