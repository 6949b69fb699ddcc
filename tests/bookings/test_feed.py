"""The iCalendar feed, read as a calendar program would."""

import pytest
from django.test import Client
from icalendar import Calendar

from budgets.services import accounts
from budgets.services.booking_feeds import make_feed_address, revoke_feed_address
from gpuportal.core.models import User
from scheduling.services.bookings.releasing import give_back_booking, shorten_booking

from .office import ask, at, book


@pytest.fixture(autouse=True)
def hours(lab):
    lab.fund_halves()


def events(address):
    answer = Client().get(address)
    assert answer["Content-Type"] == "text/calendar; charset=utf-8"
    return Calendar.from_ical(answer.content).events


def test_an_event_keeps_its_uid_while_it_is_shortened_and_cancelled(lab):
    address, booking = make_feed_address(actor=lab.alice), book(lab, 4, "thu 9:00", "18:00")
    seen = events(address)
    shorten_booking(actor=lab.alice, booking=booking, ends_at=at("thu 12:00"))
    seen += events(address)
    give_back_booking(actor=lab.alice, booking=booking)
    seen += events(address)

    assert len({each.uid for each in seen}) == 1
    assert [(each.sequence, each["status"], each.start, each.end.hour) for each in seen] == [
        (0, "CONFIRMED", at("thu 9:00"), 18),
        (1, "CONFIRMED", at("thu 9:00"), 12),
        (2, "CANCELLED", at("thu 9:00"), 18),
    ]


def test_it_has_ones_own_bookings_or_a_whole_pools_and_no_purpose(lab):
    name = "a;b,c\r\nEND:VEVENT"
    accounts.rename_account(actor=lab.director, account=lab.vision, name=name)
    book(lab, 4, "thu", "4h", purpose="Unpublished.")
    book(lab, 1, "fri", "4h", by=lab.bob)
    ask(lab, 2, "sat", "4h")
    address = {
        each: make_feed_address(actor=each) for each in (lab.amir, lab.manager, lab.director, lab.on_call)
    }

    assert [len(events(each)) for each in address.values()] == [1, 1, 2, 0]
    assert [each["summary"] for each in events(f"{address[lab.on_call]}?pool=h100")] == [
        "1 GPU of h100: a;b,c\nEND:VEVENT",
        "4 GPUs of h100: language/chat",
    ]
    assert "Unpublished" not in Client().get(address[lab.amir]).text
    assert Client().get(f"{address[lab.amir]}?pool=none").status_code == 404


def test_an_address_stops_when_it_is_replaced_or_revoked_or_its_person_leaves(lab):
    def works(*addresses):
        return [Client().get(each).status_code == 200 for each in addresses]

    old, new, bobs = (make_feed_address(actor=each) for each in (lab.alice, lab.alice, lab.bob))
    assert works(old, new, bobs) == [False, True, True]
    secret = new.rpartition("/")[2].removesuffix(".ics")
    assert Client().get("/api/v1/bookings/", headers={"Authorization": f"Bearer {secret}"}).status_code == 401

    revoke_feed_address(actor=lab.alice)
    User.objects.filter(pk=lab.bob.pk).update(is_active=False)
    assert works(new, bobs) == [False, False]
