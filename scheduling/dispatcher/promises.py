"""Storing reservations, and telling owners when a promise cannot be kept."""

from budgets.models import Pool
from gpuportal.core.clock import from_seconds, to_seconds
from gpuportal.core.models import Notification
from gpuportal.core.services.notifications import notify
from scheduling.explanations.sentences import Explainer
from scheduling.models import Job, Reservation
from scheduling.planner.decisions import Decisions
from scheduling.selectors.snapshots import planned_reservation, stored_placement

from .error_isolation import isolating_errors


def store_reservations(pool: Pool, decisions: Decisions) -> None:
    stored = Reservation.objects.filter(Job.in_pool(pool))
    before = list(stored.order_by("position"))
    if [planned_reservation(reservation) for reservation in before] == decisions.reservations:
        return

    _tell_of_void_promises(before, decisions)
    stored.delete()
    Reservation.objects.bulk_create(
        Reservation(
            job_id=reservation.job,
            placement=stored_placement(reservation.placement),
            promised_at=from_seconds(reservation.promised_at),
            earmarked=reservation.earmarked,
            displaced=sorted(reservation.displaced),
            booking_id=reservation.booking,
            position=position,
        )
        for position, reservation in enumerate(decisions.reservations)
    )


def _tell_of_void_promises(before: list[Reservation], decisions: Decisions) -> None:
    promised_now = {reservation.job: reservation.promised_at for reservation in decisions.reservations}
    for old in before:
        reason = decisions.voided.get(old.job_id)
        # A job that starts, or is promised as early a start elsewhere, has lost nothing.
        kept = promised_now.get(old.job_id, float("inf")) <= to_seconds(old.promised_at)
        if reason is None or kept or old.job.state != Job.State.WAITING:
            continue
        with isolating_errors(old.job, "void the promise to"):
            text = f"The start promised to {old.job} no longer holds. {Explainer([reason]).void(reason)}"
            notify([old.job.owner], Notification.Kind.PROMISE_VOIDED, text, link=old.job.get_absolute_url())
