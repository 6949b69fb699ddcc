"""Finding nodes for a new booking, and keeping a record of where the planner has each."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from budgets.models import Booking, Pool
from gpuportal.core import clock
from gpuportal.core.clock import format_moment, from_seconds, to_seconds
from gpuportal.core.errors import Refused
from gpuportal.core.lib.amounts import format_gpus
from gpuportal.core.models import Notification
from gpuportal.core.services.notifications import notify
from scheduling.models import BookedNodes, Node
from scheduling.monitoring import troubles
from scheduling.planner import place_booking
from scheduling.planner import snapshot as planner
from scheduling.planner.bookings.holding import Trial
from scheduling.planner.decisions import Booked
from scheduling.planner.nodes import NEVER
from scheduling.selectors.snapshots import stored_placement, take_snapshot

# A booking that lacks GPUs is reported once it has for this long, and starts within this long.
PATIENCE = timedelta(minutes=2)
NEAR = timedelta(days=7)
NEW = 0


@dataclass(frozen=True)
class Fit:
    # Why the pool could not keep the booking, or "" if it can.
    refusal: str
    nodes: list[tuple[Node, int]]


def fit(
    pool: Pool, *, project_id: int, gpus: int, starts_at: datetime, ends_at: datetime, whole_nodes: bool
) -> Fit:
    """Where a booking would go if it were approved now. It changes nothing."""
    return _fit(
        pool, planner.Booking(NEW, project_id, gpus, to_seconds(starts_at), to_seconds(ends_at), whole_nodes)
    )


def hold_nodes(booking: Booking) -> None:
    """Keep nodes for a booking that has just been made, or raise Refused. Hold the pool's lock."""
    times = to_seconds(booking.starts_at), to_seconds(booking.ends_at)
    found = _fit(
        booking.pool,
        planner.Booking(booking.pk, booking.project_id, booking.gpus, *times, booking.whole_nodes),
    )
    if found.refusal:
        raise Refused(found.refusal)
    BookedNodes.objects.create(booking=booking, placement=[[node.pk, gpus] for node, gpus in found.nodes])


def booked_nodes(booking: Booking) -> list[tuple[Node, int]]:
    stored = BookedNodes.objects.filter(booking=booking).first()
    return _nodes_of(dict(stored.placement)) if stored else []


def missing_gpus(booking: Booking) -> int:
    """How many of its GPUs it cannot have for all of its remaining time, as things stand."""
    stored = BookedNodes.objects.filter(booking=booking, booking__ends_at__gt=clock.now()).first()
    return stored.missing if stored else 0


def store_nodes(booked: Mapping[int, Booked], now: datetime) -> None:
    whole = {}
    for stored in BookedNodes.objects.filter(booking__in=booked).select_related("booking"):
        booking, decided = stored.booking, booked[stored.booking_id]
        if decided.missing and booking.starts_at < now + NEAR:
            _report_lack(booking, decided.missing)
        elif stored.missing and not decided.missing:
            whole[_trouble_of(booking)] = f"{booking} in {booking.pool} has all of its GPUs again."
        if Booked(dict(stored.placement), stored.missing) != decided:
            stored.placement, stored.missing = stored_placement(decided.placement), decided.missing
            stored.save()
    if whole:
        troubles.end(whole)


def _report_lack(booking: Booking, missing: int) -> None:
    text = (
        f"{booking} of {booking.project} in {booking.pool} lacks {missing} of its "
        f"{format_gpus(booking.gpus)} for some of its time. It gets the first others that come free, "
        "and is refunded for those that it goes without."
    )
    link = booking.get_absolute_url()
    if troubles.note(_trouble_of(booking), text, link=link, patience=PATIENCE):
        notify([booking.request.requester], Notification.Kind.PROMISE_VOIDED, text, link=link)


def _trouble_of(booking: Booking) -> str:
    return f"booking-{booking.pk}"


def _fit(pool: Pool, booking: planner.Booking) -> Fit:
    snapshot = take_snapshot(pool, clock.now())
    snapshot = replace(snapshot, bookings=[other for other in snapshot.bookings if other.id != booking.id])
    trial = place_booking(snapshot, booking)
    if trial.is_sound:
        return Fit("", _nodes_of(trial.placement))
    return Fit(_refusal(pool, snapshot, booking, trial), [])


def _refusal(pool: Pool, snapshot: planner.Snapshot, booking: planner.Booking, trial: Trial) -> str:
    bookable = [node for node in snapshot.nodes if node.bookable]
    usable = [node for node in bookable if node.reachable and not node.draining]
    if not bookable:
        return (
            f"{pool} has no cluster in which the portal schedules every job, so it could not keep a booking."
        )
    if (gpus := sum(node.gpus for node in usable)) < booking.gpus:
        return f"{pool} has only {format_gpus(gpus)} in service that can be booked."
    if booking.whole_nodes and (advice := _on_whole_nodes(usable, booking.gpus)):
        return advice

    chosen = [node for node in usable if node.id in trial.placement]
    start = max(booking.starts_at, snapshot.now)
    windows = [
        each for node in chosen for each in node.maintenance if each[0] < booking.ends_at and start < each[1]
    ]
    if windows:
        since, until = (format_moment(from_seconds(time)) for time in min(windows))
        return f"It needs nodes that have maintenance, or are reserved in Slurm, from {since} to {until}."
    if sum(trial.placement.values()) == booking.gpus and start < trial.ready_at < NEVER:
        # Rounded up, since people book by the minute.
        moment = format_moment(from_seconds(-(-trial.ready_at // 60) * 60))
        return f"It needs GPUs that are protected or promised. It could start at {moment}."
    wanted = "whole nodes" if booking.whole_nodes else "GPUs"
    return f"{pool} has too few {wanted} then, beside other bookings and the nodes that are out of service."


def _on_whole_nodes(nodes: Sequence[planner.Node], gpus: int) -> str:
    sizes = {node.installed_gpus for node in nodes}
    if len(sizes) > 1 or gpus % (size := sizes.pop()) == 0:
        return ""
    return f"Each node has {format_gpus(size)}, so ask for a multiple, such as {-(-gpus // size) * size}."


def _nodes_of(placement: planner.Placement) -> list[tuple[Node, int]]:
    nodes = Node.objects.filter(pk__in=placement).select_related("cluster").order_by("id")
    return [(node, placement[node.pk]) for node in nodes]
