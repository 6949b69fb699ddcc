"""What a booking is charged and refunded, and how the rest of the books see it."""

import pytest
from django.core.exceptions import PermissionDenied

from budgets.accounting.capacity import room_in
from budgets.models import Allocation, Booking, FundedInterval
from budgets.selectors.balances import balance_of
from budgets.selectors.projections import projection
from budgets.selectors.shares import shares
from budgets.selectors.statements import statement, use_by_member
from budgets.services import accounts, moving
from budgets.services.rollover import apply_rollover
from gpuportal.core import clock
from gpuportal.core.errors import Conflict, Refused
from gpuportal.core.lib.durations import DAY
from metrics.advice.transfers import advice_for
from metrics.series import allocation_use, pool_use
from scheduling.bookings.use import payers_of
from scheduling.monitoring.reconciliation import differences_in
from scheduling.services.bookings.releasing import call_off_booking, give_back_booking, shorten_booking
from tests.lab import HOUR, charged, days, news

from .office import at, book


@pytest.fixture
def chat(lab):
    return lab.fund_halves()[0]


def used(lab, account):
    return shares(lab.pool, clock.now(), 7 * DAY)[account.pk].used


def test_each_second_is_paid_by_an_active_allocation_lapsing_first(lab):
    long = lab.fund(lab.vision, hours=1000)
    small = lab.fund(lab.vision, hours=8, period=days(4))
    later = lab.fund(lab.vision, hours=20, period=days(1, after=4))

    booking = book(lab, 4, "thu 20:00", "fri 8:00", by=lab.bob)

    assert payers_of(booking) == [(long, 20 * HOUR), (small, 8 * HOUR), (later, 20 * HOUR)]
    paid = booking.funded_intervals.order_by("starts_at")
    assert [(each.allocation, each.ends_at.hour) for each in paid] == [
        (small, 22),
        (long, 0),
        (later, 5),
        (long, 8),
    ]


def test_it_can_take_the_last_hour_and_no_more(lab):
    allocation = lab.fund(lab.vision, hours=40, period=days(5))
    with pytest.raises(Refused, match=r"costs 44 GPU-hours.*pays for 40, until Thu 4 Mar 2027, 10:00"):
        book(lab, 4, "thu", "11h", by=lab.bob)
    with pytest.raises(Refused, match="no allocation in h100 on Sat 6 Mar 2027, 00:00"):
        book(lab, 4, "fri 23:00", "2h", by=lab.bob)
    book(lab, 4, "thu", "10h", by=lab.bob)
    assert balance_of(allocation).left == 0


def test_it_leaves_what_running_slices_have_set_aside(lab):
    allocation = lab.fund(lab.vision, hours=40)
    lab.start(lab.bob, gpus=4, slice="8h")
    with pytest.raises(Refused, match=r"pays for 7.93"):
        book(lab, 4, "thu", "2h", by=lab.bob)
    book(lab, 4, "thu", "119m", by=lab.bob)
    lab.wait("9h", every="3h")
    assert balance_of(allocation).left == 0


def test_balances_drop_at_once_and_standing_counts_it_as_it_passes(lab, chat):
    parent = lab.language.allocations.get()
    book(lab, 4, "tue 9:00", "10h")

    for pause, hours in [("1h", 0), ("28h", 20), ("1d", 40)]:
        lab.sleep(pause)
        assert used(lab, lab.chat) == used(lab, lab.language) == hours * HOUR
        assert balance_of(chat).used == balance_of(parent).used == 40 * HOUR
        assert allocation_use(chat).left[-1] == balance_of(chat).left
    assert not shares(lab.pool, clock.now(), 7 * DAY)[lab.chat.pk].used_by_member
    assert use_by_member(chat) == []
    lines = [(line.label, line.gpu_seconds) for line in statement(balance_of(chat))]
    assert lines == [("Grants", chat.granted), ("Bookings", -40 * HOUR)]


def test_past_bookings_set_a_pace_and_those_ahead_are_not_paid_twice(lab, chat):
    def lapsing_hours():
        [advised] = advice_for(lab.language, lab.pool).lapsing
        projected = [projection(balance_of(each)).lapsing for each in (chat, lab.language.allocations.get())]
        assert projected == [advised.gpu_seconds] * 2
        return advised.gpu_seconds / HOUR

    book(lab, 7, "tue 9:00", "1d")
    lab.sleep("7d")
    # Its pace is 1 GPU, and 22 days and 15 hours are left.
    left, at_pace = chat.granted / HOUR - 168, 22 * 24 + 15
    assert (projection(balance_of(chat)).pace_gpus, lapsing_hours()) == (1, left - at_pace)
    book(lab, 7, "tue 9:00", "1d")
    assert lapsing_hours() == left - at_pace
    book(lab, 8, "thu 9:00", "4d")
    assert lapsing_hours() == left - 168 - 768


def test_its_jobs_are_not_charged_again_and_are_plotted_as_funded(lab, chat):
    since = book(lab, 8, "now", "4h").starts_at
    job = lab.start(lab.alice, gpus=2)
    lab.start(lab.bob, gpus=3, funded=False)
    lab.wait("2h")
    lab.cluster.exit(job)
    lab.dispatch()

    plot = pool_use(lab.pool, since)

    assert (charged(chat), set(plot.funded[lab.language]), set(plot.spare)) == (32 * HOUR, {2}, {3})


def test_a_parent_shows_it_in_the_period_that_it_lies_in(lab):
    first, second = (lab.fund(lab.language, 8, period=days(3, after=after)) for after in (0, 3))
    lab.fund(lab.chat, 8, period=days(6))
    book(lab, 2, "wed 22:00", "5h")
    assert [balance_of(each).used for each in (first, second)] == [4 * HOUR, 6 * HOUR]


def test_only_what_is_released_with_notice_is_refunded(lab, chat):
    booking = book(lab, 2, "tue 5:00", "tue 20:00")

    later = shorten_booking(actor=lab.alice, booking=booking, starts_at=at("tue 12:00"))
    sooner = shorten_booking(actor=lab.alice, booking=booking, ends_at=at("tue 18:00"))

    assert (later.released, later.refunded, sooner.refunded) == (14 * HOUR, 6 * HOUR, 4 * HOUR)
    assert charged(chat) == 20 * HOUR
    assert news(lab.amir)[-1].endswith("12:00 to 18:00. 4 GPU-hours went back to language/chat.")
    lab.sleep("12h")
    late = give_back_booking(actor=lab.alice, booking=booking)
    assert (late.refunded, late.booking.state, charged(chat)) == (0, "cancelled", 20 * HOUR)
    with pytest.raises(Conflict, match="already over"):
        give_back_booking(actor=lab.alice, booking=booking)


def test_one_that_has_begun_ends_now_at_the_earliest(lab, chat):
    booking = book(lab, 2, "now", "2d")
    lab.sleep("3h")
    for change, message in [
        ({"starts_at": at("13:00")}, "only its end can move"),
        ({"ends_at": at("today 10:00")}, "has passed"),
        ({"ends_at": at("fri")}, "ask for another booking"),
        ({}, "a later start or an earlier end"),
    ]:
        with pytest.raises(Refused, match=message):
            shorten_booking(actor=lab.alice, booking=booking, **change)

    release = shorten_booking(actor=lab.alice, booking=booking, ends_at=at("11:55"))

    assert (release.booking.ends_at, release.refunded) == (clock.now(), 2 * 21 * HOUR)


def test_calling_off_refunds_all_that_lies_ahead(lab, chat):
    booking = book(lab, 2, "now", "10h")
    shorten_booking(actor=lab.alice, booking=booking, ends_at=at("15:00"))
    lab.sleep("1h")
    with pytest.raises(PermissionDenied):
        call_off_booking(actor=lab.alice, booking=booking, reason="Cheaper.")
    with pytest.raises(Refused, match="Say why"):
        call_off_booking(actor=lab.on_call, booking=booking, reason=" ")
    call_off_booking(actor=lab.on_call, booking=booking, reason="Cooling.")
    assert charged(chat) == 2 * HOUR


def test_where_a_project_has_a_manager_a_member_releases_only_their_own(lab, chat):
    accounts.set_member(actor=lab.director, account=lab.chat, user=lab.sam, role="manager")
    booking = book(lab, 2, "thu", "4h")
    with pytest.raises(PermissionDenied):
        give_back_booking(actor=lab.amir, booking=booking)
    assert give_back_booking(actor=lab.alice, booking=booking).refunded == 8 * HOUR


def test_a_refund_revives_a_spent_allocation(lab):
    allocation = lab.fund(lab.vision, hours=20)
    booking = book(lab, 4, "thu", "3h", by=lab.bob)
    lab.start(lab.bob, gpus=4)
    lab.wait("3h")
    assert Allocation.objects.get(pk=allocation.pk).state == "spent"
    give_back_booking(actor=lab.bob, booking=booking)
    assert (Allocation.objects.get(pk=allocation.pk).state, balance_of(allocation).left) == (
        "active",
        12 * HOUR,
    )


def test_its_hours_cannot_be_taken_and_its_payer_cannot_be_ended(lab):
    allocation = lab.fund(lab.vision, hours=100)
    booking = book(lab, 4, "thu", "10h", by=lab.bob)
    moving.hand_back(actor=lab.bob, allocation=allocation)
    assert (balance_of(allocation).allocation.granted, balance_of(allocation).left) == (40 * HOUR, 0)
    with pytest.raises(Refused, match=f"pays for booking {booking.pk}.*Call that off first"):
        lab.cut(allocation, 0)
    call_off_booking(actor=lab.director, booking=booking, reason="Closing.")
    assert lab.cut(allocation, 0).state == "ended"


def test_in_a_move_the_time_ahead_goes_to_the_new_parent(lab):
    applied = lab.add_account("applied", lab.root, manager=lab.outsider)
    old, new = lab.fund(lab.language, hours=720), lab.fund(applied, hours=720)
    chat = lab.fund(lab.chat, hours=360)
    booking = book(lab, 4, "now", "50h")
    lab.sleep("10h")

    accounts.move_account(actor=lab.director, account=lab.chat, parent=applied)

    assert [balance_of(each).used / HOUR for each in (old, new, chat)] == [40, 160, 200]
    assert room_in(applied, lab.pool, days(30)).ungranted_seconds == 400 * HOUR
    lab.sleep("5h")
    assert (used(lab, lab.language), used(lab, applied)) == (40 * HOUR, 20 * HOUR)
    give_back_booking(actor=lab.alice, booking=booking)
    assert [balance_of(each).used / HOUR for each in (old, new)] == [40, 20 + 96]


def test_a_new_plan_pays_for_what_the_old_one_did(lab):
    plan = {"actor": lab.director, "account": lab.root, "pool": lab.pool, "period": days(10, after=5)}
    [first] = apply_rollover(**plan, weights={lab.vision.pk: 2})
    booking = book(lab, 8, "9 Mar", "1d", by=lab.bob)

    with pytest.raises(Refused, match=f"{booking} could no longer be paid"):
        apply_rollover(**plan, weights={lab.vision.pk: 0.5})
    [second] = apply_rollover(**plan, weights={lab.vision.pk: 1})

    assert (charged(first), payers_of(booking)) == (0, [(second, 192 * HOUR)])


def test_setting_the_clock_moves_no_booking(lab, chat):
    booking = book(lab, 4, "thu", "4h")
    lab.start(lab.alice)
    lab.set_clock(by_s=HOUR)
    lab.dispatch()
    assert Booking.objects.get().terms == booking.terms
    assert booking.funded_intervals.get().starts_at == booking.starts_at


def test_verify_names_a_booking_that_is_not_paid_just_once(lab, chat):
    booking = book(lab, 4, "thu", "4h")
    Booking.objects.update(ends_at=at("thu 5:00"))
    assert list(differences_in(lab.pool)) == [f"{booking} has not paid for 3,600 seconds of its time."]
    Booking.objects.update(ends_at=booking.ends_at)

    twin = FundedInterval.objects.get()
    twin.pk = None
    twin.save()
    assert f"{booking} is charged twice for the same time, in allocation {chat.pk}." in differences_in(
        lab.pool
    )
    twin.delete()
