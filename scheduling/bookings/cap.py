"""How much of a pool can be booked at any one moment, so that shares stay good."""

from collections.abc import Iterable

from budgets.accounting.booking_terms import BookingTerms
from budgets.accounting.timeline import Span, Timeline
from budgets.models import Pool
from gpuportal.core.clock import from_seconds, to_seconds
from gpuportal.core.lib.amounts import format_gpus, format_number
from gpuportal.core.moments import format_day_and_time


def cap_of(pool: Pool) -> int:
    return int(round(pool.gpus * pool.settings.bookable_percent / 100, 6))


def describe_cap(pool: Pool) -> str:
    if not pool.settings.bookable_percent:
        return f"{pool} takes no bookings."
    share = f"{format_number(pool.settings.bookable_percent)}% of its {pool.gpus:,}"
    return f"At most {format_gpus(cap_of(pool))} of {pool}, {share}, can be booked at once."


def gpus_over_time(bookings: Iterable[BookingTerms]) -> Timeline:
    return Timeline(
        Span(to_seconds(each.starts_at), to_seconds(each.ends_at), each.gpus) for each in bookings
    )


def over_cap(pool: Pool, terms: BookingTerms) -> str:
    """Why these terms do not fit beside the approved bookings, or nothing if they do."""
    others = pool.bookings.filter(starts_at__lt=terms.ends_at, ends_at__gt=terms.starts_at)
    steps = gpus_over_time(each.terms for each in others).steps(
        *map(to_seconds, (terms.starts_at, terms.ends_at))
    )
    fullest = max(steps, key=lambda step: step.level)
    if (left := max(0, cap_of(pool) - round(fullest.level))) >= terms.gpus:
        return ""
    if not fullest.level:
        return describe_cap(pool)
    when = format_day_and_time(from_seconds(fullest.start))
    return f"{describe_cap(pool)} Other bookings leave {left or 'none'} on {when}."
