"""Booking through the pages."""

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from budgets import tasks
from budgets.models import Booking, Request
from scheduling.services.repairs.maintenance import plan_maintenance
from tests.lab import HOUR, charged

from .office import ask, at, book

HTMX = {"headers": {"HX-Request": "true"}}


@pytest.fixture
def chat(lab):
    return lab.fund_halves()[0]


def as_drawn(page, **changes):
    return {field.name: field.value() or "" for field in page.context["form"]} | changes


def test_the_form_says_how_it_read_the_times_and_sends_once(lab, chat, browse):
    book(lab, 6, "thu 12:00", "2h", by=lab.bob)
    alice = browse(lab.alice)
    form = {"project": lab.chat.pk, "pool": lab.pool.pk, "gpus": 4, "starts_at": "thu 9am", "ends_at": "6pm"}

    shown = alice.post("/bookings/new/", form, **HTMX).text
    wrong = alice.post("/bookings/new/", form | {"purpose": "Due.", "ends_at": "03/09"})
    for _ in range(2):
        alice.post("/bookings/new/", form | {"purpose": "Due.", "form_key": "k"})

    for words in (
        "36 <small>",
        "Thu 4 Mar 2027, 09:00 to 18:00",
        "leave 2",
        "back by Wed 3 Mar, 09:00",
        "manager",
    ):
        assert words in shown
    assert list(wrong.context["form"].errors) == ["ends_at"]
    assert Request.objects.filter(account=lab.chat).count() == 1


def test_a_request_is_sent_back_edited_and_approved_on_the_usual_page(lab, chat, browse):
    url = ask(lab, 8, "thu 9:00", "18:00").get_absolute_url()
    manager = browse(lab.manager)
    assert "Thu 4 Mar 2027, 09:00 to 18:00" in manager.get("/requests/").text
    manager.post(url, as_drawn(manager.get(url), changes="", reason="Half."))
    editing = browse(lab.alice).get(f"{url}edit/", follow=True)
    browse(lab.alice).post(editing.redirect_chain[-1][0], as_drawn(editing, gpus=4))

    page = browse(lab.manager).get(url)
    assert "It fits" in page.text
    assert "Stay within" in manager.post(f"{url}booking/fit/", as_drawn(page, ends_at="20:00")).text
    done = manager.post(url, as_drawn(page, ends_at="12:00"), follow=True)

    assert "Approved: language/chat has 4 GPUs of h100, Thu 4 Mar 2027, 09:00 to 12:00." in done.text
    assert charged(chat) == 12 * HOUR
    assert "4 GPUs booked for language/chat" in browse(lab.amir).get("/").text


def test_a_request_that_has_begun_is_approved_as_it_is_drawn_and_one_that_is_over_says_so(lab, chat, browse):
    begun, over = ask(lab, 1, "10:00", "14:00"), ask(lab, 1, "10:00", "11:00")
    lab.sleep("3h")
    manager = browse(lab.manager)
    manager.post(begun.get_absolute_url(), as_drawn(manager.get(begun.get_absolute_url())))
    assert charged(chat) == 2 * HOUR

    assert "asked for is over" in manager.get(over.get_absolute_url()).text
    tasks.follow_booking_requests()
    assert "went by undecided" in manager.get(over.get_absolute_url()).text


def test_the_refund_is_shown_before_it_is_confirmed(lab, chat, browse):
    url, alice = book(lab, 2, "tue 5:00", "20:00").get_absolute_url(), browse(lab.alice)
    giving_back = as_drawn(alice.get(f"{url}give-back/"))
    shortening = as_drawn(alice.get(f"{url}shorten/"), ends_at="7:00")

    shown = alice.post(f"{url}shorten/", shortening, **HTMX).text

    assert "Refunded: 22 GPU-hours." in shown
    assert "4 GPU-hours will be freed for others and stay paid" in shown
    assert charged(chat) == 30 * HOUR
    assert "with 22 GPU-hours refunded" in alice.post(f"{url}shorten/", shortening, follow=True).text
    assert "shortened after you opened it" in alice.post(f"{url}give-back/", giving_back).text
    assert Booking.objects.get().state == "upcoming"


def test_its_page_lists_the_jobs_that_ran_in_it(lab, chat, browse):
    booking = book(lab, 4, "now", "4h")
    job = lab.start(lab.alice, gpus=2)
    lab.wait("90m")
    page = browse(lab.sam).get(booking.get_absolute_url())
    assert (page.context["used"], page.context["paid"]) == (3 * HOUR, 16 * HOUR)
    assert job.get_absolute_url() in page.text


def test_the_calendar_places_bookings_requests_and_maintenance(lab, chat, browse, settings):
    settings.TIME_ZONE = "America/New_York"  # its 14 March has 23 hours
    book(lab, 4, "14 Mar", "14 Mar")
    book(lab, 2, "20 Mar", "1h")
    ask(lab, 2, "8 Mar", "36h", by=lab.bob)
    plan_maintenance(actor=lab.on_call, pool=lab.pool, starts_at=at("thu"), ends_at=at("fri"), reason="Fans")

    page = browse(lab.sam).get("/bookings/")

    assert [(row.kind, place) for row, place in page.context["calendar"].rows] == [
        ("maintenance", "left: 21.43%; width: 7.14%"),
        ("pending", "left: 50.00%; width: 10.71%"),
        ("booked", "left: 92.86%; width: 7.14%"),
    ]
    assert (page.context["calendar"].most_booked, len(page.context["page"])) == (4, 1)
    assert [browse(lab.sam).get(f"/bookings/?from={day}").status_code for day in ("x", "9999-12-31")] == [
        404
    ] * 2


def test_its_pages_make_the_same_queries_with_more_bookings(lab, chat, browse):
    asked, client = ask(lab, 1, "thu", "1d"), browse(lab.manager)

    def count_after(hours):
        for hour in hours:
            book(lab, 1, f"thu {hour}:00", "1h")
            ask(lab, 2, f"thu {hour}:00", "1h")
        with CaptureQueriesContext(connection) as queries:
            for path in ("/bookings/", "/requests/", "/allocations/", asked.get_absolute_url()):
                assert client.get(path).status_code == 200
        return len(queries)

    assert count_after([1]) == count_after([2, 3, 4])
