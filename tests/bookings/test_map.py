"""Bookings on the map, on a node's page, and for on-call who plans maintenance."""

import pytest

from scheduling.bookings.placing import booked_nodes
from scheduling.models import Maintenance
from tests.cli.conftest import gpuportal, wire  # noqa: F401
from tests.gpu_map.looking import blocks, grow, legend, look, morning

from .office import book

# ruff: noqa: F811


@pytest.fixture(autouse=True)
def funded(lab):
    lab.fund_halves()


def test_booked_gpus_show_on_their_nodes_now_and_ahead(lab, browse, api, gpuportal):
    now, later = book(lab, 6, "now", "2h"), book(lab, 8, "wed", "wed", by=lab.bob)
    lab.start(lab.alice, 2)
    [(node, _)], client = booked_nodes(now), browse(lab.sam)

    page = look(client)
    assert legend(page) == {"language": 2, "Empty, and booked": 4, "Free": 10}
    assert "6 booked</a> for chat until" in page.text
    assert "8 booked</a> for vision from" in page.text
    assert blocks(look(client, only=f"booking-{now.pk}")) == [
        (node.name, "0–1", "alice"),
        (node.name, "2–3", "free"),
        (node.name, "4–7", "booked"),
    ]
    assert f"{now}</a> has 6 GPUs here" in client.get(node.get_absolute_url()).text
    gpus = api(lab.sam).get("/api/v1/gpus/").json()["results"]
    assert [gpu["holder"]["booking"] for gpu in gpus if gpu["holder"]] == [now.pk] * 2
    assert sum(gpu["kept_for_booking"] == now.pk for gpu in gpus) == 4
    kept = api(lab.sam).get(f"/api/v1/nodes/{booked_nodes(later)[0][0].pk}/").json()["bookings"][-1]
    assert (kept["booking"], kept["gpus"], kept["project_path"]) == (later.pk, 8, "vision")
    who = gpuportal(lab.sam, "who").out
    assert f"in booking {now.pk} until" in who
    assert f"kept for booking {now.pk}" in who
    grow(lab, 26)
    assert look(client).text.count('<em class="booking">') == 1


def test_at_a_past_moment_a_run_is_funded_by_its_booking_only_while_it_was_in_it(lab, browse):
    lab.start(lab.alice, 2, "30m")
    booking = book(lab, 4, "10:00", "11:00")
    lab.wait("3h", every="1h")
    for minutes, booking_id, phase in [
        (45, None, "past_slice"),
        (90, booking.pk, "in_slice"),
        (150, None, "past_slice"),
    ]:
        page = look(browse(lab.sam), at=morning(minutes=minutes))
        [hold] = {block.hold for drawn in page.context["nodes"] for block in drawn.blocks} - {None}
        assert (hold.funded, hold.booking_id, hold.phase) == (True, booking_id, phase)
        assert page.context["bookings"] == ([booking] if booking_id else [])


def test_maintenance_of_booked_nodes_is_planned_only_once_the_bookings_are_named(lab, browse, api):
    booking, client = book(lab, 8, "tue", "tue"), browse(lab.on_call)
    [(node, _)] = booked_nodes(booking)
    form = {"starts_at": "2027-03-02T12:00", "ends_at": "2027-03-02T13:00", "reason": "Cables."}
    elsewhere, afterwards = (
        {"nodes": ({"n1", "n2"} - {node.name}).pop()},
        {"starts_at": "2027-03-03T00:00", "ends_at": "2027-03-03T01:00"},
    )
    for harmless in (elsewhere, afterwards):
        assert client.post("/repairs/h100/maintenance/", form | harmless).status_code == 302

    assert f"{booking}</a>: 8 GPUs for language/chat" in client.post("/repairs/h100/maintenance/", form).text
    assert Maintenance.objects.count() == 2
    page = client.post("/repairs/h100/maintenance/", form | {"bookings_seen": booking.pk}, follow=True)

    assert page.text.count("It takes nodes from") == 1
    window = api(lab.on_call).get(f"/api/v1/maintenance/{Maintenance.objects.latest('id').pk}/").json()
    assert window["bookings"] == [booking.pk]
