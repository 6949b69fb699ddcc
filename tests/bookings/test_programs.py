"""Booking from the terminal and from Python, and so through the API."""

import io
from datetime import UTC, datetime, timedelta

import pytest

from budgets.models import Booking, Request
from gpuportal.client import Invalid
from tests.cli.conftest import gpuportal, wire  # noqa: F401
from tests.client.conftest import connect  # noqa: F401
from tests.lab import HOUR, charged

from .office import ask, book

# ruff: noqa: F811


@pytest.fixture
def chat(lab):
    return lab.fund_halves()[0]


def test_asking_approving_listing_and_shortening(lab, chat, gpuportal):
    terms = ["--gpus", 8, "--from", "thu 9am", "--until", "18:00"]
    assert "It costs 72 GPU-hours" in gpuportal(lab.alice, "book", *terms, "--dry-run").out
    assert "no allocation in h100" in gpuportal(lab.sam, "book", *terms, "--dry-run").err
    assert not Request.objects.exists()
    asked = gpuportal(lab.alice, "book", *terms, "A deadline.", "--json").json["id"]
    assert (
        "a booking of 8 GPUs of h100, Thu 4 Mar 2027, 09:00 to 18:00" in gpuportal(lab.manager, "approve").out
    )
    assert gpuportal(lab.manager, "approve", asked, "--gpu-hours", 1).code == 2

    approved = gpuportal(lab.manager, "approve", asked, "--gpus", 4, "--from", "10:00")

    pk = Booking.objects.get().pk
    assert approved.out.startswith(
        f"Approved booking {pk}: 4 GPUs of h100 for language/chat, Thu 4 Mar 2027, 10:00"
    )
    assert "upcoming" in gpuportal(lab.amir, "bookings").out
    assert gpuportal(lab.bob, "bookings").out == ""
    assert "with 24 GPU-hours refunded" in gpuportal(lab.alice, "shorten", pk, "--until", "2h").out
    assert "cancelled" in gpuportal(lab.on_call, "call-off", pk, "--reason", "Cooling.").out
    assert charged(chat) == 0


def test_a_terminal_shows_the_refund_and_asks_first(lab, chat, gpuportal, monkeypatch):
    booking, keyboard = book(lab, 2, "tue 5:00", "20:00"), io.StringIO("n\ny\n")
    keyboard.isatty = lambda: True
    monkeypatch.setattr("sys.stdin", keyboard)

    declined = gpuportal(lab.alice, "give-back", booking.pk)

    assert "with 22 GPU-hours refunded. Released too late for a refund: 8 GPU-hours." in declined.err
    assert (declined.code, charged(chat)) == (1, 30 * HOUR)
    assert (gpuportal(lab.alice, "give-back", booking.pk).code, charged(chat)) == (0, 8 * HOUR)


def test_an_address_is_not_replaced_by_accident(lab, gpuportal, client):
    address = gpuportal(lab.alice, "calendar-feed").out.strip()
    assert "--replace" in gpuportal(lab.alice, "calendar-feed").err
    assert client.get(address).status_code == 200
    gpuportal(lab.alice, "calendar-feed", "--revoke")
    assert client.get(address).status_code == 404


def test_from_python(lab, chat, connect, wire):
    portal, start = connect(lab.alice), datetime(2027, 3, 4, 9, tzinfo=UTC)
    with pytest.raises(Invalid, match="Write a time such as"):
        portal.book("Due.", gpus=4, start="soon", end="1h")
    wire.answers_to_lose = 1
    asked = portal.book("Due.", gpus=4, start=start, end=timedelta(hours=6))
    assert (asked.state, asked.booking()) == ("pending", None)
    connect(lab.manager).post(f"booking-requests/{asked.id}/approve/", {})

    [booking] = portal.bookings()

    assert (asked.refresh().state, asked.booking(), booking.starts_at) == ("approved", booking, start)
    assert booking.give_back(preview=True).refunded_gpu_hours == 24
    assert (booking.shorten(end="12:00").refunded_gpu_hours, booking.ends_at.hour) == (12, 12)
    assert portal.get(f"bookings/{booking.id}/use/")["charged_gpu_seconds"] == 12 * HOUR


def test_an_edit_keeps_what_it_leaves_out(lab, chat, api):
    asked = ask(lab, 4, "thu 9:00", "18:00", whole_nodes=True)
    route = f"/api/v1/booking-requests/{asked.pk}/"
    assert api(lab.alice).get(f"{route}fit/").json()["obstacles"]

    edited = api(lab.alice).patch(route, {"gpus": 8, "ends_at": "12:00"}).json()

    assert edited["summary"] == "a booking of 8 GPUs of h100 on whole nodes, Thu 4 Mar 2027, 09:00 to 12:00"
    assert api(lab.alice).get(f"{route}fit/").json()["obstacles"] == []
    refused = api(lab.manager).post(f"/api/v1/requests/{asked.pk}/approve/")
    assert (refused.status_code, "booking-requests/" in refused.text) == (400, True)
