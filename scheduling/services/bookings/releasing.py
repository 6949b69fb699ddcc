"""Shortening a booking, giving it back and calling it off. The dispatcher then frees its GPUs."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from django.db import transaction

from budgets import permissions
from budgets.accounting.booking_terms import BookingTerms
from budgets.locking import lock_pool
from budgets.models import Booking, Remark
from budgets.services import booking_charges, charging
from budgets.services.checks import checked_text
from gpuportal.core import audit, clock
from gpuportal.core.background import wake_dispatcher
from gpuportal.core.errors import Conflict, Refused, require
from gpuportal.core.lib.amounts import format_gpu_hours
from gpuportal.core.models import Notification, User
from gpuportal.core.moments import JUST_PASSED
from gpuportal.core.services.notifications import notify

from .asking import in_whole_seconds


@dataclass(frozen=True)
class Release:
    """The booking as it is afterwards. Amounts are GPU-seconds."""

    booking: Booking
    released: int
    refunded: int

    @property
    def still_paid(self) -> int:
        return max(0, self.released - self.refunded)


def may_release(user: User, booking: Booking) -> bool:
    is_asker = user.pk == booking.request.requester_id and permissions.is_member(user, booking.project)
    return is_asker or permissions.may_give_up(user, booking.project)


def may_call_off(user: User, booking: Booking) -> bool:
    return user.is_operator or permissions.may_fund(user, booking.project)


def require_releaser(user: User, booking: Booking) -> None:
    who = f"the person who asked for it, and those who run {booking.project},"
    require(may_release(user, booking), f"Only {who} can shorten a booking or give it back.")


def require_caller_off(user: User, booking: Booking) -> None:
    who = f"a manager of {booking.project.parent}, or on-call,"
    require(may_call_off(user, booking), f"Only {who} can call a booking off.")


@transaction.atomic
def shorten_booking(
    *,
    actor: User,
    booking: Booking,
    starts_at: datetime | None = None,
    ends_at: datetime | None = None,
    reason: str = "",
    version: int | None = None,
) -> Release:
    """Let it start later, or end sooner."""
    booking, now = _settled(actor, booking, version, require_releaser)
    start, end = (
        in_whole_seconds(starts_at or booking.starts_at),
        in_whole_seconds(ends_at or booking.ends_at),
    )
    if start != booking.starts_at and booking.starts_at <= now:
        raise Refused("It has begun, so only its end can move.", field="starts_at")
    longer = f"Stay within {booking.terms.span}. For more time, ask for another booking."
    if not booking.starts_at <= start < booking.ends_at:
        raise Refused(longer, field="starts_at")
    if end > booking.ends_at:
        raise Refused(longer, field="ends_at")
    if end < now - JUST_PASSED:
        raise Refused("That time has passed. Write “now” to end it at once.", field="ends_at")
    terms = replace(booking.terms, starts_at=start, ends_at=max(end, now))
    if terms.seconds <= 0:
        raise Refused("That leaves nothing of it. Give it back instead.", field="ends_at")
    if terms == booking.terms:
        raise Conflict("Give a later start or an earlier end.")
    refunded = _refund_in_time(actor, booking, terms, now, "Shortened.")
    return _release(actor, booking, terms, refunded, "shorten", "shortened", reason)


@transaction.atomic
def give_back_booking(
    *, actor: User, booking: Booking, reason: str = "", version: int | None = None
) -> Release:
    """Release all of it that has not passed."""
    booking, now = _settled(actor, booking, version, require_releaser)
    terms = _ended(booking, now)
    refunded = _refund_in_time(actor, booking, terms, now, "Given back.")
    return _release(actor, booking, terms, refunded, "give_back", "gave back", reason)


@transaction.atomic
def call_off_booking(*, actor: User, booking: Booking, reason: str, version: int | None = None) -> Release:
    """It is not the project's choice, so all that it has paid for time ahead is refunded."""
    booking, now = _settled(actor, booking, version, require_caller_off)
    checked_text(reason, "reason", needed_because="Say why, so that the project's people know.")
    last = booking.request.booking_terms.ends_at
    refunded = booking_charges.refund(booking, now, last, actor, now, note="Called off.")
    return _release(actor, booking, _ended(booking, now), refunded, "call_off", "called off", reason)


def tried(release: Callable[[], Release]) -> Release:
    """What one of the above would do, found by doing it and taking it back. It raises what that raises."""
    with transaction.atomic():
        result = release()
        transaction.set_rollback(True)
    return result


def _settled(
    actor: User, booking: Booking, version: int | None, require_role: Callable[[User, Booking], None]
) -> tuple[Booking, datetime]:
    """Lock its pool, charge runs up to now on the old balance, and reread it."""
    now = charging.settle(lock_pool(booking.pool_id), clock.now())
    booking = Booking.objects.select_related("project__parent", "pool__settings", "request").get(
        pk=booking.pk
    )
    require_role(actor, booking)
    if not booking.terms.from_on(now).seconds:
        raise Conflict("Nothing was changed: this booking is already over.")
    if version not in (None, booking.version):
        raise Conflict(
            "Nothing was changed: the booking was shortened after you opened it. Look at it again."
        )
    return booking, now


def _ended(booking: Booking, now: datetime) -> BookingTerms:
    return replace(booking.terms, ends_at=max(now, booking.starts_at))


def _refund_in_time(actor: User, booking: Booking, kept: BookingTerms, now: datetime, note: str) -> int:
    in_time = now + timedelta(seconds=booking.pool.settings.booking_notice_s)
    released = [(booking.starts_at, kept.starts_at), (kept.ends_at, booking.ends_at)]
    refunded = sum(
        booking_charges.refund(booking, max(start, in_time), end, actor, now, note=note)
        for start, end in released
    )
    # Giving up GPUs that it does not have must not cost more than keeping them.
    return refunded + booking_charges.refund_gpus(
        booking, booking.nodes.withheld, kept.ends_at, booking.ends_at, now
    )


def _release(
    actor: User, booking: Booking, kept: BookingTerms, refunded: int, action: str, verb: str, reason: str
) -> Release:
    old, reason = booking.terms, checked_text(reason, "reason")
    booking.starts_at, booking.ends_at = kept.starts_at, kept.ends_at
    booking.version, booking.changed_at = booking.version + 1, clock.now()
    booking.save()
    wake_dispatcher(booking.pool_id)
    audit.record(f"booking.{action}", booking, actor=actor, refunded=refunded, reason=reason, **vars(kept))

    what = f"{verb} the booking of {old.described(booking.pool)}"
    what += f". It is now {kept.span}" if kept.ends_at > max(kept.starts_at, clock.now()) else ""
    what += (
        f". {format_gpu_hours(refunded)} went back to {booking.project}"
        if refunded
        else ". Nothing was refunded"
    )
    Remark.objects.create(request=booking.request, author=actor, step=what, text=reason)
    told = set(permissions.people_in(booking.project)) - {actor}
    text = f"{actor} {what}. {reason}".strip()
    notify(told, Notification.Kind.BUDGET_CHANGED, text, link=booking.get_absolute_url())
    return Release(booking, old.gpu_seconds - kept.gpu_seconds, refunded)
