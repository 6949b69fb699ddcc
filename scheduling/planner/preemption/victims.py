"""The cheapest victims that make room for a job, and no more of them than it needs (rule 5)."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from heapq import heapify, heappop, heappush
from math import inf

from .board import Board
from .claims import Claim
from .nodes import Ask, Holder, NodeState
from .placement import lay_out, rooms_in
from .resources import whole_size
from .shapes import Shape, Tally, fewest_switches
from .shares import Share
from .snapshot import Job, Placement


@dataclass(slots=True)
class Room:
    placement: Placement
    # Includes the runs that are leaving anyway, where the job needs their GPUs.
    victims: dict[Holder, Claim]
    price: float


def cheapest_room_now(
    board: Board, job: Job, claims: Mapping[Holder, Claim], *, may_take_kept: bool = False
) -> Room | None:
    """The cheapest room that notices given now would make."""
    if not claims:
        return None
    start = max(board.now + board.settings.handover_s, *map(board.free_after_notice, claims))
    room = cheapest_room(board, board.ask(job, start, may_take_kept=may_take_kept), claims)
    return room if room and room.victims else None


def cheapest_room(board: Board, ask: Ask, claims: Mapping[Holder, Claim]) -> Room | None:
    found: list[Room] = []
    for shape, rooms in _most_room(board, ask, claims):
        for groups in fewest_switches(shape, ask.job, rooms):
            tried = [_Search(board, ask, shape, claims, group).run() for group in groups]
            if any(tried):
                found += filter(None, tried)
                break
    return min(found, key=lambda room: room.price, default=None)


def might_fit(board: Board, ask: Ask, claims: Mapping[Holder, Claim]) -> bool:
    """Whether the job would fit if every claimed run left."""
    return any(_most_room(board, ask, claims))


def _most_room(
    board: Board, ask: Ask, claims: Mapping[Holder, Claim]
) -> Iterator[tuple[Shape, dict[NodeState, int]]]:
    """Each cluster in which the job would fit if every claimed run left, with the room on its nodes."""
    nodes = dict(board.roomy)
    for holder in claims:
        for node_id in holder.run.placement:
            nodes[node_id] = board.nodes[node_id]
    for shape in board.shapes.of(ask.job):
        rooms = rooms_in(shape, nodes.values(), ask, claims)
        if shape.fits(ask.job, rooms):
            yield shape, rooms


class _Search:
    """Evicts on paper, the cheapest node first, and then puts back whoever was not needed."""

    def __init__(
        self,
        board: Board,
        ask: Ask,
        shape: Shape,
        claims: Mapping[Holder, Claim],
        most_room: Mapping[NodeState, int],
    ) -> None:
        self._board = board
        self._ask = ask
        self._shape = shape
        self._claims = claims
        self._most_room = most_room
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
        return Room(lay_out(shape, job, rooms), victims, sum(claim.price for claim in victims.values()))

    def _clear(self, nodes: Iterable[NodeState], gpus: int, count: int, still_needed: int) -> bool:
        """Makes room for `gpus` on each of `count` of the nodes."""
        left = {node.id: node for node in nodes}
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
            # A gang leaves all of its nodes, which makes the others cheaper.
            for victim in victims if count else ():
                for other in filter(None, map(left.get, victim.run.placement)):
                    heappush(heap, (self._quote(other, gpus, still_needed)[0], other.id))
        return count == 0

    def _quote(self, node: NodeState, gpus: int, still_needed: int) -> tuple[float, list[Holder]]:
        """The further victims that make room on a node, and the part of their price that it bears."""
        claims = self._claims
        victims = [holder for holder in node.holders if holder in claims and holder not in self._victims]
        if victims and gpus < node.spec.gpus:
            gone = {holder for holder in node.holders if holder in claims}
            for holder in sorted(victims, key=lambda holder: -claims[holder].price):
                gone.remove(holder)
                if node.room(self._ask, gone) < gpus:
                    gone.add(holder)
            victims = [holder for holder in victims if holder in gone]

        price = 0.0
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
            for node in self._board.nodes_of(holder.run.placement):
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
