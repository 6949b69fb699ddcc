"""Choosing a booking's nodes: at first, when one fails, and when its jobs run on others."""

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace

from scheduling.planner.decisions import Booked
from scheduling.planner.nodes import Hold, NodeState
from scheduling.planner.pool_state import PoolState
from scheduling.planner.reservations import promises
from scheduling.planner.snapshot import Booking, NodeId, Placement, Snapshot

from .offers import Offer


@dataclass(frozen=True, slots=True)
class Trial:
    """The best that a pool could do for a new booking."""

    placement: Placement
    # From when the protections and promises that stand now let it have all of those GPUs.
    ready_at: int
    # It has all of its GPUs for all of its time, and on whole nodes if it asked for those.
    is_sound: bool


def place_booking(snapshot: Snapshot, booking: Booking) -> Trial:
    """Chooses nodes for a booking that is not in the snapshot. Other bookings stay where they are."""
    state = PoolState(snapshot)
    promises.restore(state, snapshot.reservations, snapshot.waiting)
    hold = state.add_hold(replace(booking, placement={}))
    placement: Counter[NodeId] = Counter()
    sound = _fill(state, hold, placement, keeps_useless=True)[0]
    is_whole = all(placement[node.id] == node.spec.installed_gpus for node in state.nodes_of(placement))
    is_sound = sound == booking.gpus and (is_whole or not booking.whole_nodes)
    ready = (Offer(state, hold, node).ready_at(placement[node.id]) for node in state.nodes_of(placement))
    return Trial(dict(placement), max(ready, default=booking.starts_at), is_sound)


def in_use(state: PoolState, hold: Hold) -> Counter[NodeId]:
    """The booking's GPUs that its runs hold, or that its jobs were promised."""
    used: Counter[NodeId] = Counter()
    for holder in (*state.runs_in(hold), *hold.joining):
        used.update(holder.run.placement)
    for promise in state.promises.values():
        if promise.job.booking == hold.booking.id:
            used.update(promise.placement)
    return used


def keep_whole(state: PoolState, hold: Hold) -> None:
    """Gives the booking what it uses, then its other GPUs that are sound, and then the best of the pool."""
    booking, used = hold.booking, in_use(state, hold)
    placement = used.copy()
    # Nodes that are wholly unused come first, so that they stay whole if the booking has GPUs elsewhere.
    for node in sorted(
        state.nodes_of(hold.placement), key=lambda n: (used[n.id] - hold.placement[n.id], n.id)
    ):
        unused = min(hold.placement[node.id] - used[node.id], booking.gpus - placement.total())
        is_sound = unused > 0 and not _is_part(hold, node, node.spec.gpus)
        if is_sound and not Offer(state, hold, node).lost_s(used[node.id] + unused):
            placement[node.id] += unused

    sound = placement.total()
    if sound < booking.gpus:
        # Its jobs are only owed a start within a grace.
        allowed_s = state.free_by(0, state.settings.max_grace_s)
        sound += sum(gpus for lost_s, gpus in _fill(state, hold, placement).items() if lost_s <= allowed_s)
        damaged = (node for node in state.nodes_of(placement) if _is_part(hold, node, node.spec.gpus))
        sound = min(sound, placement.total() - sum(placement[node.id] - used[node.id] for node in damaged))
    state.move_hold(hold, dict(sorted(placement.items())))
    state.decisions.booked[booking.id] = Booked(hold.placement, max(booking.gpus - sound, 0))


def _is_part(hold: Hold, node: NodeState, gpus: int) -> bool:
    return hold.booking.whole_nodes and gpus < node.spec.installed_gpus


def _fill(
    state: PoolState, hold: Hold, placement: Counter[NodeId], *, keeps_useless: bool = False
) -> Counter[int]:
    """Adds what the placement lacks, as far as it can. Returns those GPUs, by the seconds that they lose."""
    offers = [Offer(state, hold, node) for node in state.nodes.values()]
    ranking = _Ranking(hold, offers, placement, keeps_useless=keeps_useless)
    added: Counter[int] = Counter()
    while (lacking := hold.booking.gpus - placement.total()) > 0 and (best := ranking.best_first(lacking)):
        for offer, gpus in best:
            placement[offer.node.id] += gpus
            added[offer.lost_s(placement[offer.node.id])] += gpus
            lacking -= gpus
            if lacking < state.largest_node:
                break  # the rest may fit better elsewhere
    return added


class _Ranking:
    """Prefers GPUs that come on time, and then the layout that one job of all of them would have."""

    def __init__(
        self, hold: Hold, offers: list[Offer], placement: Counter[NodeId], *, keeps_useless: bool
    ) -> None:
        self._hold, self._offers, self._placement = hold, offers, placement
        self._keeps_useless = keeps_useless
        self._clusters = self._ranked({offer: offer.node.spec.cluster for offer in offers})
        self._switches = self._ranked({offer: offer.node.spec.switch for offer in offers})

    def best_first(self, lacking: int) -> list[tuple[Offer, int]]:
        """Each node that has something to add, with how many GPUs."""
        options = [min(each) for offer in self._offers if (each := list(self._options(offer, lacking)))]
        return [(offer, gpus) for *_, offer, gpus in sorted(options)]

    def _options(self, offer: Offer, lacking: int) -> Iterator[tuple[tuple, Offer, int]]:
        node, placed = offer.node, self._placement[offer.node.id]
        is_new = node.id not in self._hold.placement
        for total in {min(amount, placed + lacking) for amount in offer.amounts()}:
            # A booking that finds nothing better stays where it is: a silent cluster may well come back.
            if total > placed and (self._keeps_useless or not (is_new and offer.is_useless(total))):
                is_part = _is_part(self._hold, node, total)
                worth = offer.is_useless(total), is_part, offer.lost_s(total), self._clusters[offer]
                fit = placed - total, is_new, self._switches[offer], offer.on_time, -node.free, node.id
                yield (*worth, *fit), offer, total - placed

    def _ranked(self, groups: Mapping[Offer, Hashable]) -> dict[Offer, tuple[int, int, str]]:
        """The groups in which the booking has most come first, and then those with most to give."""
        has = _sum_by_group((groups[offer], self._placement[offer.node.id]) for offer in groups)
        gives = _sum_by_group((groups[offer], max(offer.on_time, 0)) for offer in groups)
        return {offer: (-has[group], -gives[group], str(group)) for offer, group in groups.items()}


def _sum_by_group(amounts: Iterable[tuple[Hashable, int]]) -> Counter[Hashable]:
    sums: Counter[Hashable] = Counter()
    for group, amount in amounts:
        sums[group] += amount
    return sums
