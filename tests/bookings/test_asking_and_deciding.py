"""From a request to a booking."""

import pytest
from django.core.exceptions import PermissionDenied

from budgets import permissions, tasks
from budgets.models import Booking, Request
from budgets.services import accounts, decisions, requests
from budgets.services.deputies import name_deputy
from budgets.services.standing_approvals import set_standing_approval
from gpuportal.core.errors import Conflict, Refused
from metrics.models import WhatIf
from metrics.what_if import replays
from metrics.what_if.bookings import start_booking_what_if
from scheduling.bookings.placing import booked_nodes
from scheduling.services import clusters
from scheduling.services.bookings.asking import edit_booking_request
from scheduling.services.bookings.deciding import approve_booking
from scheduling.services.bookings.releasing import give_back_booking
from tests.budgets.together import together
from tests.lab import HOUR, charged, days, news

from .office import approve, ask, at, book


@pytest.fixture
def chat(lab):
    return lab.fund_halves()[0]


def test_an_approval_books_charges_and_holds_nodes(lab, chat):
    asked = ask(lab, 8, "thu 9:00", "18:00", whole_nodes=True)
    words = "a booking of 8 GPUs of h100 on whole nodes, Thu 4 Mar 2027, 09:00 to 18:00"
    assert permissions.inbox(lab.manager) == [asked]
    assert news(lab.manager) == [f"alice asks for {words}, for language/chat."]
    assert charged(chat) == 0

    booking = approve(lab, asked)

    assert (charged(chat), [gpus for _, gpus in booked_nodes(booking)]) == (72 * HOUR, [8])
    assert news(lab.alice) == news(lab.amir) == [f"manager approved {words}, for language/chat."]
    with pytest.raises(Conflict, match="already approved"):
        approve(lab, asked)


def test_what_could_never_be_approved_cannot_be_asked(lab):
    for terms, field, message in [
        ((9, "thu", "thu"), "gpus", "At most 8 GPUs of h100, 50% of its 16"),
        ((0, "thu", "thu"), "gpus", "1 GPU or more"),
        ((1, "today 8:00", "2h"), "starts_at", "has passed"),
        ((1, "1 Dec", "2h"), "starts_at", "over 180 days ahead"),
        ((1, "thu", "15d"), "ends_at", "to 14 days"),
        ((1, "thu", "tomorrow"), "ends_at", "before it starts"),
    ]:
        with pytest.raises(Refused, match=message) as refusal:
            ask(lab, *terms)
        assert refusal.value.field == field
    with pytest.raises(Refused, match="is a group"):
        ask(lab, 1, "thu", "1h", by=lab.manager, project=lab.language)
    ask(lab, 1, "thu", "1h")
    with pytest.raises(Conflict, match="already asks for just that"):
        ask(lab, 1, "thu", "1h", by=lab.amir)
    ask(lab, 1, "thu 0:10", "1h")
    ask(lab, 1, "now", "1h")
    lab.sleep("20s")
    with pytest.raises(Conflict, match="already asks for just that"):
        ask(lab, 1, "now", "1h")
    lab.configure(bookable_percent=0)
    with pytest.raises(Refused, match="takes no bookings"):
        ask(lab, 1, "fri", "1h")


def test_the_cap_is_for_each_moment(lab, chat):
    first = book(lab, 6, "thu 9:00", "12:00")
    book(lab, 6, "thu 12:00", "15:00")
    book(lab, 2, "thu 8:00", "16:00", by=lab.bob)
    late = ask(lab, 1, "thu 7:00", "10:00")
    with pytest.raises(Refused, match="Other bookings leave none on Thu 4 Mar 2027, 09:00"):
        approve(lab, late)
    give_back_booking(actor=lab.alice, booking=first)
    assert approve(lab, late).gpus == 1


@pytest.mark.django_db(transaction=True)
def test_two_managers_at_once_with_room_for_one(lab, chat):
    first, second = ask(lab, 6, "thu", "4h"), ask(lab, 6, "thu", "4h", by=lab.bob)

    results = together(lambda: approve(lab, first), lambda: approve(lab, second))

    assert Booking.objects.count() == 1
    assert ["leave 2" in str(each) for each in results if isinstance(each, Refused)] == [True]


def test_each_pool_has_its_own_cap_and_hours(lab, chat):
    other = clusters.add_cluster(
        actor=lab.director,
        pool="a100",
        name="a100",
        backend="local",
        options={"virtual_nodes": 2, "virtual_gpus": 8},
        governed=True,
    ).pool
    book(lab, 8, "thu", "4h")
    with pytest.raises(Refused, match="language/chat has no allocation in a100"):
        book(lab, 8, "thu", "4h", pool=other)
    assert charged(chat) == 32 * HOUR


def test_a_refusal_for_lack_of_nodes_charges_nothing(lab, chat):
    lab.start(lab.bob, gpus=16, slice="8h")
    asked = ask(lab, 4, "10:00", "2h")
    with pytest.raises(Refused, match="protected"):
        approve(lab, asked)
    assert (charged(chat), Booking.objects.count(), Request.objects.get().state) == (0, 0, "pending")


def test_a_start_that_has_passed_is_approved_from_now(lab, chat):
    asked = ask(lab, 4, "10:00", "14:00")
    lab.sleep("2h")
    assert (approve(lab, asked).starts_at, charged(chat)) == (at("now"), 12 * HOUR)


def test_a_manager_can_approve_less_and_never_more(lab, chat):
    asked = ask(lab, 4, "thu 9:00", "18:00")
    for more in ({"gpus": 5}, {"starts_at": at("thu 8:00")}, {"ends_at": at("thu 19:00")}):
        with pytest.raises(Refused, match="asked"):
            approve(lab, asked, **more)
    with pytest.raises(PermissionDenied):
        approve_booking(actor=lab.alice, request=asked)
    approve(lab, asked, gpus=2, ends_at=at("thu 12:00"))
    assert charged(chat) == 6 * HOUR


def test_changes_are_asked_for_and_made(lab, chat):
    asked = ask(lab, 8, "thu 9:00", "18:00")
    decisions.ask_for_changes(actor=lab.manager, request=asked, reason="Half will do.")
    edit_booking_request(actor=lab.alice, request=asked, gpus=4)
    with pytest.raises(Conflict, match="edited after you opened it"):
        approve(lab, asked, version=asked.version)
    assert approve(lab, asked).gpus == 4


def test_nothing_for_hours_acts_on_a_booking(lab, chat):
    asked = ask(lab, 4, "thu", "4h")
    for act in (
        lambda: decisions.approve_request(actor=lab.manager, request=asked),
        lambda: decisions.pass_up(actor=lab.manager, request=asked),
        lambda: replays.start_what_if(actor=lab.manager, request=asked),
        lambda: requests.edit_request(actor=lab.alice, request=asked, gpu_hours=1),
        lambda: lab.ask(lab.alice, lab.chat, kind="booking", based_on=chat),
    ):
        with pytest.raises(Refused, match="A booking has GPUs and times"):
            act()
    with pytest.raises(Refused, match="not for a booking"):
        approve(lab, lab.ask(lab.alice, lab.chat))


def test_no_standing_approval_grants_it_and_a_deputy_can(lab, chat):
    set_standing_approval(actor=lab.manager, account=lab.language, pool=lab.pool, gpu_hours=100)
    name_deputy(actor=lab.manager, user=lab.outsider, last_day=days(3).last_day)
    asked = ask(lab, 4, "thu", "4h")
    assert (asked.state, charged(chat)) == ("pending", 0)
    approve_booking(actor=lab.outsider, request=asked)
    assert asked.remarks.latest("id").step.endswith("as deputy for manager")


def test_deciders_are_reminded_before_its_start_and_it_lapses_at_its_end(lab, chat):
    asked = ask(lab, 4, "wed 9:00", "2h")
    for pause, reminders in [("23h", 0), ("1h", 1), ("1h", 1)]:
        lab.sleep(pause)
        tasks.follow_booking_requests()
        assert lab.manager.notifications.filter(kind="request_overdue").count() == reminders
    lab.sleep("25h")
    with pytest.raises(Refused, match="is over"):
        approve(lab, asked)

    tasks.follow_booking_requests()

    assert (permissions.inbox(lab.manager), charged(chat)) == ([], 0)
    assert news(lab.alice)[-1].endswith("has lapsed: its time went by undecided.")
    with pytest.raises(Conflict, match="has lapsed"):
        requests.withdraw_request(actor=lab.alice, request=asked)


def test_an_archived_project_gets_no_booking(lab):
    asked = ask(lab, 4, "thu", "4h")
    decisions.ask_for_changes(actor=lab.manager, request=asked, reason="Later.")
    accounts.archive_account(actor=lab.manager, account=lab.chat)
    with pytest.raises(Refused, match="archived"):
        edit_booking_request(actor=lab.alice, request=asked, gpus=2)


def test_the_what_if_shows_who_waits_with_the_booking_and_without(lab, monkeypatch):
    monkeypatch.setattr(replays, "REPLAYS", 2)
    lab.fund(lab.vision, 15, period=days(60))
    lab.fund(lab.language, 1, period=days(60))
    lab.fund(lab.chat, 1, period=days(60))
    lab.submit(lab.bob, gpus=16, slice="8h")
    lab.sleep("2d")
    asked = ask(lab, 8, "16 Mar 9:00", "12h")

    started = start_booking_what_if(actor=lab.manager, request=asked)
    replays.simulate(started.pk)

    # On the replay's last Tuesday, which was yesterday.
    assert [each["start_s"] for each in started.bookings] == [13 * 24 * HOUR]
    effects = {each.account.name: each for each in replays.effects(WhatIf.objects.get())}
    assert effects["chat"].mean_wait_after_s < 600 < effects["chat"].mean_wait_before_s
    assert effects["chat"].gpu_seconds_after == pytest.approx(96 * HOUR, rel=0.02)
