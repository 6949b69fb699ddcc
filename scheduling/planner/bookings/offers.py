"""What one node can give a booking, and from when."""

from functools import cached_property

from scheduling.planner.nodes import NEVER, Hold, NodeState
from scheduling.planner.pool_state import PoolState

from .room import for_booking, is_committed, unbooked


class Offer:
    def __init__(self, state: PoolState, hold: Hold, node: NodeState) -> None:
        self.node = node
        self._hold = hold
        self._start, self._end = max(hold.booking.starts_at, state.now), hold.booking.ends_at
        # No protection, promise or other booking is in the way of this many.
        self.on_time = for_booking(node, hold, self._start, hold.joining)

    def amounts(self) -> set[int]:
        """What it has on time, and what it has once the protections in the way are over."""
        return {self.on_time, self._most()}

    def lost_s(self, gpus: int) -> int:
        """For how much of its time the booking would lack some of this many GPUs here."""
        spec, start, end = self.node.spec, self._start, self._end
        if not (spec.reachable and spec.bookable) or spec.draining:
            return end - start
        closed_s = sum(max(min(end, until) - max(start, since), 0) for since, until in spec.maintenance)
        return min(closed_s + self.ready_at(gpus) - start, end - start)

    def is_useless(self, gpus: int) -> bool:
        return self.lost_s(gpus) == self._end - self._start

    def ready_at(self, gpus: int) -> int:
        if gpus <= self.on_time:
            return self._start
        room = self._most() - sum(held for _, held in self._in_the_way)
        for free_by, held in self._in_the_way:
            room += held
            if room >= gpus:
                return free_by
        return NEVER

    def gpus_by(self, time: int) -> int:
        """For a booking that has begun: what it has here, or can have by then."""
        if not (self.node.in_service and self.node.spec.bookable):
            return 0
        kept_from_it = sum(held for free_by, held in self._in_the_way if free_by > time)
        return max(self.on_time, self._most() - kept_from_it)

    def _most(self) -> int:
        return unbooked(self.node, self._start, self._end, but=self._hold.booking.id)

    @cached_property
    def _in_the_way(self) -> list[tuple[int, int]]:
        """When each protected run or promised job would be gone, and its GPUs. Earliest first."""
        node = self.node
        runs = [
            (holder.free_by, gpus)
            for holder, gpus in node.holders.items()
            if is_committed(node, holder, self._start) and holder not in self._hold.joining
        ]
        promised = [
            (promise.free_by, promise.placement[node.id])
            for promise in node.promises.values()
            if promise.job.booking is None and promise.at < self._hold.free_by
        ]
        return sorted(each for each in runs + promised if each[0] > self._start)
