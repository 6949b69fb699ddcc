"""The GPUs of a booking that its project cannot have at this moment. It does not pay for those."""

from scheduling.planner.pool_state import PoolState
from scheduling.planner.snapshot import Booking

from .holding import in_use
from .offers import Offer


def withheld_from(state: PoolState, booking: Booking, *, paused: bool) -> int:
    if not booking.starts_at <= state.now < booking.ends_at:
        return 0
    hold = state.holds[booking.id]
    has = in_use(state, hold)
    # Its jobs are only owed a start within a grace.
    soon = state.free_by(state.now, state.settings.max_grace_s)
    for node in () if paused else state.nodes_of(hold.placement):
        has[node.id] = max(has[node.id], min(Offer(state, hold, node).gpus_by(soon), hold.placement[node.id]))
    return max(booking.gpus - has.total(), 0)
