"""The GPUs of a booking that its project cannot have at this moment. It does not pay for those."""

from scheduling.planner.pool_state import PoolState
from scheduling.planner.snapshot import Booking

from .holding import in_use
from .offers import Offer


def withheld_from(state: PoolState, booking: Booking, *, paused: bool) -> int:
    if not booking.starts_at <= state.now < booking.ends_at:
        return 0
    if not (paused or state.decisions.booked[booking.id].missing):
        return 0
    hold = state.holds[booking.id]
    used = in_use(state, hold)
    lacking = booking.gpus - used.total()
    # Its jobs are only owed a start within a grace.
    soon = state.free_by(state.now, state.settings.max_grace_s)
    # Other nodes count too: one that is due for maintenance is not kept for it, and can serve it until then.
    for node in (
        () if paused else sorted(state.nodes.values(), key=lambda each: each.id not in hold.placement)
    ):
        if lacking <= 0:
            break
        gpus = Offer(state, hold, node).gpus_by(soon)
        if gpus == node.spec.installed_gpus or not booking.whole_nodes:
            lacking -= max(gpus - used[node.id], 0)
    return max(lacking, 0)
