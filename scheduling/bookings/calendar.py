"""A pool's bookings, requests for them and maintenance over some days, laid out for drawing."""

from dataclasses import dataclass, field
from datetime import date, datetime, timedelta

from django.db.models import Count, F
from django.urls import reverse
from django.utils import timezone

from budgets.accounting.booking_terms import BookingTerms
from budgets.models import Account, Pool, Request
from gpuportal.core import clock
from gpuportal.core.clock import from_seconds, to_seconds
from gpuportal.core.lib.amounts import format_gpus
from gpuportal.core.lib.plurals import counted
from gpuportal.core.moments import format_span
from scheduling.models import Maintenance

from .cap import cap_of, gpus_over_time

USUAL_DAYS = 14
FEWEST_DAYS = 7
MOST_ROWS = 100
# The top of the strip of booked GPUs, as a multiple of its tallest part.
HEADROOM = 1.15


@dataclass(frozen=True)
class Row:
    # booked, pending, maintenance, or tried: the terms that are being asked for or decided
    kind: str
    title: str
    amount: str
    link: str
    starts_at: datetime
    ends_at: datetime
    colour: int | None = None

    @property
    def span(self) -> str:
        return format_span(self.starts_at, self.ends_at)


@dataclass
class Calendar:
    """A place is a style for an element, in percent of the calendar's width and the strip's height."""

    pool: Pool
    days: list[date]
    rows: list[tuple[Row, str]] = field(default_factory=list)
    rows_left_out: int = 0
    # The strip: each part's kind and place.
    blocks: list[tuple[str, str]] = field(default_factory=list)
    cap: int = 0
    cap_place: str = ""
    most_booked: int = 0

    @property
    def starts_at(self) -> datetime:
        return clock.start_of(self.days[0])

    @property
    def ends_at(self) -> datetime:
        return clock.start_of(self.days[-1] + timedelta(1))

    @property
    def now_place(self) -> str:
        return (
            f"left: {self._across(clock.now()):.2f}%" if self.starts_at <= clock.now() < self.ends_at else ""
        )

    def place(self, starts_at: datetime, ends_at: datetime) -> str:
        left = self._across(starts_at)
        return f"left: {left:.2f}%; width: {self._across(ends_at) - left:.2f}%"

    def _across(self, moment: datetime) -> float:
        """All days are equally wide, also one on which the clocks change."""
        day = timezone.localdate(moment)
        start, end = clock.start_of(day), clock.start_of(day + timedelta(1))
        days = (day - self.days[0]).days + (moment - start) / (end - start)
        return 100 * min(1, max(0, days / len(self.days)))


def calendar_of(pool: Pool, first_day: date) -> Calendar:
    return _filled(Calendar(pool, [first_day + timedelta(count) for count in range(USUAL_DAYS)]))


def calendar_around(pool: Pool, project: Account, terms: BookingTerms, request: Request | None) -> Calendar:
    """With terms that are being tried. They take the place of their request's own."""
    first_day = max(timezone.localdate(), timezone.localdate(terms.starts_at) - timedelta(2))
    count = max(FEWEST_DAYS, (timezone.localdate(terms.ends_at) - first_day).days + 2)
    calendar = Calendar(pool, [first_day + timedelta(each) for each in range(count)])
    return _filled(calendar, (project, terms), request)


def _filled(
    calendar: Calendar, tried: tuple[Account, BookingTerms] | None = None, request: Request | None = None
) -> Calendar:
    pool, within = calendar.pool, {"starts_at__lt": calendar.ends_at, "ends_at__gt": calendar.starts_at}
    bookings = list(pool.bookings.filter(**within).exclude(starts_at=F("ends_at")).select_related("project"))
    asked = pool.requests.filter(state=Request.State.PENDING, **within).filter(ends_at__gt=clock.now())
    asked = asked.exclude(pk=request.pk if request else 0).select_related("account")
    windows = Maintenance.objects.filter(pool=pool, called_off=False, **within).annotate(size=Count("nodes"))

    rows = [_row("booked", each.project, each.terms, each.get_absolute_url()) for each in bookings]
    rows += [_row("pending", each.account, each.booking_terms, each.get_absolute_url()) for each in asked]
    link = reverse("repairs", query={"pool": pool.name})
    rows += [
        Row("maintenance", "Maintenance", counted(size, "node"), link, starts_at, ends_at)
        for _, starts_at, ends_at, size in windows.values_list("id", "starts_at", "ends_at", "size")
    ]
    rows.sort(key=lambda row: (row.starts_at, row.ends_at, row.title))
    rows = [_row("tried", *tried, ""), *rows] if tried else rows
    calendar.rows = [(row, calendar.place(row.starts_at, row.ends_at)) for row in rows[:MOST_ROWS]]
    calendar.rows_left_out = len(rows[MOST_ROWS:])
    _add_strip(calendar, [each.terms for each in bookings], [tried[1]] if tried else [])
    return calendar


def _row(kind: str, project: Account, terms: BookingTerms, link: str) -> Row:
    return Row(
        kind, project.path, format_gpus(terms.gpus), link, terms.starts_at, terms.ends_at, project.colour
    )


def _add_strip(calendar: Calendar, bookings: list[BookingTerms], tried: list[BookingTerms]) -> None:
    booked, together = gpus_over_time(bookings), gpus_over_time([*bookings, *tried])
    steps = list(together.steps(to_seconds(calendar.starts_at), to_seconds(calendar.ends_at)))
    calendar.cap = cap = cap_of(calendar.pool)
    calendar.most_booked = round(max(booked.at(step.start) for step in steps))
    scale = 100 / (HEADROOM * max(1, cap, *(step.level for step in steps)))
    calendar.cap_place = f"bottom: {cap * scale:.2f}%"
    for step in steps:
        across, level = (
            calendar.place(from_seconds(step.start), from_seconds(step.end)),
            booked.at(step.start),
        )
        parts = [("booked", 0, level), ("over" if step.level > cap else "tried", level, step.level)]
        calendar.blocks += [
            (kind, f"{across}; bottom: {low * scale:.2f}%; height: {(high - low) * scale:.2f}%")
            for kind, low, high in parts
            if high > low
        ]
