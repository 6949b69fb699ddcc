"""What test_books_hold.py does with bookings, and what must hold for them."""

from collections import Counter
from datetime import timedelta

from django.db import transaction
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, rule

from budgets.accounting.funds import load_funds
from budgets.locking import lock_pool
from budgets.models import Booking
from budgets.services import booking_charges, charging
from gpuportal.core import clock
from gpuportal.core.errors import Refused
from scheduling.bookings.cap import cap_of
from scheduling.bookings.quotes import quote_booking
from scheduling.bookings.use import refunded_for_lack
from scheduling.services.bookings import asking, deciding, releasing
from tests.lab import HOUR


def paid_for(booking):
    return -sum(booking.entries.values_list("gpu_seconds", flat=True))


def time_paid_until(books, moment):
    """Seconds, by booking and payer. A refund for a lack takes GPUs from that time, and none of the time."""
    paid = Counter()
    for each in (each for each in books.intervals if each.booking_id):
        length = min(clock.to_seconds(each.ends_at), moment) - clock.to_seconds(each.starts_at)
        paid[each.booking_id, each.allocation_id, each.lineage] += max(length, 0)
    return paid


def refunded_for_lacks():
    return sum(map(refunded_for_lack, Booking.objects.all()))


class BookingRules(RuleBasedStateMachine):
    def book_at_the_start(self):
        """So that every other change meets a booking."""
        assert self.try_to_book(self.lab.chat, 2, ahead_s=20 * HOUR, length_s=70 * HOUR)

    @rule(
        who=st.integers(0, 59),
        gpus=st.sampled_from([1, 3, 8]),
        ahead_s=st.sampled_from([30 * HOUR, 0, 5 * HOUR, 100 * HOUR]),
        length_s=st.integers(60, 72 * HOUR),
    )
    def book(self, who, gpus, ahead_s, length_s):
        self.try_to_book(self.any_account(who, is_project=True), gpus, ahead_s=ahead_s, length_s=length_s)

    def try_to_book(self, project, gpus, *, ahead_s, length_s):
        """It is approved just if its quote names no obstacle, and overdraws nothing."""
        lab, start = self.lab, clock.now() + timedelta(seconds=ahead_s)
        terms = {"gpus": gpus, "starts_at": start, "ends_at": start + timedelta(seconds=length_s)}
        try:
            asked = asking.ask_for_booking(
                actor=lab.asker, project=project, pool=lab.pool, purpose="Due.", **terms
            )
        except Refused:
            return None
        quote = quote_booking(project, lab.pool, asked.booking_terms)
        try:
            booking = deciding.approve_booking(actor=lab.director, request=asked)
        except Refused as refusal:
            booking, why = None, str(refusal)
        if booking is None:
            assert why in quote.obstacles
            return None
        assert (quote.obstacles, paid_for(booking)) == ([], gpus * length_s)
        funds = load_funds(lab.pool, clock.now(), project=project)[project.pk]
        payers = set(booking.entries.values_list("allocation", flat=True))
        assert all(fund.left >= 0 for fund in funds.funds if fund.allocation_id in payers)
        self.done["book"] += 1
        return booking

    @rule(
        which=st.integers(0, 59),
        how=st.sampled_from(["ends_at", "starts_at", "give back", "call off"]),
        part=st.sampled_from([0.5, 0.9, 0.1]),
    )
    def release(self, which, how, part):
        now, ahead = clock.now(), list(Booking.objects.not_over(clock.now()).order_by("id"))
        if not ahead:
            return
        old = ahead[which % len(ahead)]
        left, paid = old.terms.from_on(now), paid_for(old)
        asked = {"actor": self.lab.director, "booking": old, "reason": "Plans changed."}
        service = {"give back": releasing.give_back_booking, "call off": releasing.call_off_booking}.get(how)
        if service is None:
            service = releasing.shorten_booking
            asked[how] = left.starts_at + timedelta(seconds=int(part * left.seconds))
        try:
            shown = releasing.tried(lambda: service(**asked))
        except Refused:
            return
        done = service(**asked)
        assert (done.refunded, done.booking.terms) == (shown.refunded, shown.booking.terms)
        assert paid - paid_for(old) == done.refunded
        if how == "call off":
            assert not any(each.starts_at < each.ends_at > now for each in old.funded_intervals.all())
        else:
            in_time = now + timedelta(seconds=self.lab.pool.settings.booking_notice_s)
            kept = done.booking.terms.from_on(in_time)
            assert done.refunded == old.terms.from_on(in_time).gpu_seconds - kept.gpu_seconds
        self.done["release"] += 1

    @rule(which=st.integers(0, 59), gpus=st.integers(1, 8), for_s=st.integers(1, 48 * HOUR))
    def go_without_gpus(self, which, gpus, for_s):
        if not (begun := list(Booking.objects.filter(starts_at__lt=clock.now()).order_by("id"))):
            return
        booking = begun[which % len(begun)]
        paid = paid_for(booking)
        with transaction.atomic():
            now = charging.settle(lock_pool(booking.pool_id), clock.now())
            refunded = booking_charges.refund_gpus(booking, gpus, now - timedelta(seconds=for_s), now, now)
        assert paid - paid_for(booking) == refunded <= min(gpus * for_s, paid)


def bookings_hold(books, pool):
    now, bookings = clock.now(), list(Booking.objects.all())
    for booking in bookings:
        own = [each for each in books.intervals if each.booking_id == booking.pk]
        assert paid_for(booking) == sum(each.cost_until(each.ends_at) for each in own)
        assert paid_for(booking) + refunded_for_lack(booking) >= booking.gpu_seconds
        at_its_start = [each for each in bookings if each.starts_at <= booking.starts_at < each.ends_at]
        assert sum(each.gpus for each in at_its_start) <= cap_of(pool)
        # What lies ahead is paid by an allocation that will be active, and counts where the project now is.
        for each in own:
            if max(each.starts_at, booking.starts_at, now) < min(each.ends_at, booking.ends_at):
                payer = books.allocations[each.allocation_id]
                assert payer.starts_at <= each.starts_at < each.ends_at <= payer.ends_at
                assert each.lineage == payer.account.lineage
