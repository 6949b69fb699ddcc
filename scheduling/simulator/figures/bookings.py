"""Whether a replay kept its bookings, worked out from its runs alone."""

from collections.abc import Iterator, Sequence

from ..replay import GRACE_S
from ..workload import Workload, WorkloadBooking
from .arithmetic import Span, Steps, percent
from .history import JobHistory
from .rules import HANDOVER_S


def bookings_kept_pct(workload: Workload, funded: Sequence[JobHistory]) -> float | None:
    begun = [booking for booking in workload.bookings if booking.start_s < workload.until_s]
    return percent(sum(not any(breaches(booking, funded)) for booking in begun), len(begun))


def breaches(booking: WorkloadBooking, funded: Sequence[JobHistory]) -> Iterator[str]:
    """Each job that was preempted in the booking, or that waited for over a grace while it had room."""
    own = [history for history in funded if history.job.account == booking.account]
    spans = []
    for run in (run for history in own for run in history.runs):
        for since, until in run.booked:
            if booking.start_s <= since < booking.end_s:
                spans.append(Span(since, until, run.job.gpus))
                if run.outcome == "preempted" and since <= run.end_s - GRACE_S < until:
                    yield f"Job {run.job.name} is preempted in a booking."

    used = Steps(spans)
    with_room = {
        gpus: list(used.stretches_up_to(booking.gpus - gpus, booking.start_s, booking.end_s))
        for gpus in {history.job.gpus for history in own}
    }
    for history in own:
        for began_s, length_s, _ in history.waits():
            for start, end in with_room[history.job.gpus]:
                if (waited_s := min(end, began_s + length_s) - max(start, began_s)) > HANDOVER_S:
                    yield f"Job {history.job.name} waits {waited_s} s while its booking has room."
