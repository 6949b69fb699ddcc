"""A project does not pay for booked GPUs that it could not have. It is Monday, 9:00."""

from dataclasses import replace

import pytest

from scheduling.bookings.use import refunded_for_lack
from scheduling.bookings.withheld import LATE
from scheduling.models import Node
from scheduling.services.bookings.releasing import call_off_booking, give_back_booking
from scheduling.services.repairs.maintenance import pause_pool, plan_maintenance, resume_pool
from scheduling.services.repairs.nodes import drain_node
from tests.bookings.office import at, book
from tests.bookings.test_dispatching import node_names
from tests.bookings.test_reports import booked_hours
from tests.lab import HOUR, charged, last_run, news, state
from tests.reports.test_pyramid import report


@pytest.fixture
def chat(lab):
    return lab.fund_halves()[0]


@pytest.fixture
def real_delays(lab, monkeypatch):
    monkeypatch.setattr("scheduling.bookings.withheld.LATE", LATE)


def drain(lab, booking):
    drain_node(actor=lab.on_call, node=Node.objects.get(name=node_names(booking)[0]), reason="A fan failed.")
    lab.dispatch()


def test_each_number_of_failed_gpus_is_refunded_for_its_own_time(lab, cluster, chat, browse, api):
    booking = book(lab, 8, "9:00", "15:00")
    lab.configure(auto_drain_percent=0)
    lab.wait("1h")

    for failed, length in ((5, "2h"), (6, "1h")):  # the two nodes then have 6, and 4
        for name in cluster.nodes:
            cluster.change_gpus(name, range(failed), healthy=False)
        lab.dispatch()
        lab.wait(length)
    lab.wait("5h")

    lacked = 2 * 2 + 4 * 3
    assert charged(chat) == (48 - lacked) * HOUR
    assert browse(lab.alice).get(booking.get_absolute_url()).context["refunded_for_lack"] == lacked * HOUR
    assert (
        api(lab.alice).get(f"/api/v1/bookings/{booking.pk}/use/").json()["lacked_gpu_seconds"]
        == lacked * HOUR
    )


def test_a_node_that_is_replaced_within_a_grace_costs_and_refunds_nothing(lab, chat):
    booking, _ = book(lab, 8, "9:00", "15:00"), lab.start(lab.bob, 8, "5m")
    lab.wait("1h")

    drain(lab, booking)
    lab.wait("6h")

    assert charged(chat) == 48 * HOUR


def test_it_is_refunded_until_the_slice_in_its_way_is_about_to_end(lab, chat):
    booking, _ = book(lab, 8, "9:00", "15:00"), lab.start(lab.bob, 8, "3h")
    lab.wait("1h")

    drain(lab, booking)
    lab.wait("6h", every="1h")

    assert (refunded_for_lack(booking), charged(chat)) == (16 * HOUR, 32 * HOUR)


def test_a_run_that_goes_on_on_a_drained_node_is_still_paid_for(lab, chat):
    booking, _ = book(lab, 8, "9:00", "15:00"), lab.start(lab.bob, 8, "8h")
    job = lab.start(lab.alice, 3)

    drain(lab, booking)
    lab.wait("5h")
    assert state(job) == "running"
    lab.wait("1h")

    assert refunded_for_lack(booking) == 5 * 6 * HOUR
    assert booked_hours(report(lab).figures) == [18, 18, 0]


def test_a_pause_refunds_what_no_job_had_and_a_lack_before_the_start_nothing(lab, chat):
    book(lab, 8, "10:00", "15:00")
    pause_pool(actor=lab.on_call, pool=lab.pool, reason="Storage is slow.")
    lab.wait("2h", every="1h")
    resume_pool(actor=lab.on_call, pool=lab.pool)
    lab.dispatch()

    assert charged(chat) == (40 - 8) * HOUR


def test_maintenance_of_the_whole_pool_is_refunded_and_so_is_the_rest_if_it_is_called_off(lab, chat):
    booking = book(lab, 8, "9:00", "15:00")
    window = {"starts_at": at("11:00"), "ends_at": at("14:00")}
    plan_maintenance(actor=lab.on_call, pool=lab.pool, reason="Power.", **window)
    lab.wait("3h", every="1h")

    call_off_booking(actor=lab.on_call, booking=booking, reason="No use now.")
    lab.wait("1h")

    assert (refunded_for_lack(booking), charged(chat)) == (8 * HOUR, 16 * HOUR)


def test_a_node_that_is_due_for_maintenance_is_paid_for_until_then(lab, chat):
    booking, _ = book(lab, 8, "9:00", "19:00"), lab.start(lab.bob, 8, "4h")
    window = {"starts_at": at("14:00"), "ends_at": at("19:00"), "nodes": node_names(booking)}
    plan_maintenance(actor=lab.on_call, pool=lab.pool, reason="Power.", **window)

    lab.wait("11h", every="1h")

    assert charged(chat) == 80 * HOUR


def test_giving_back_gpus_that_it_lacks_costs_no_more_than_keeping_them(lab, chat):
    booking, _ = book(lab, 8, "9:00", "15:00"), lab.start(lab.bob, 8, "8h")
    lab.wait("1h")
    drain(lab, booking)
    lab.wait("2h")

    assert give_back_booking(actor=lab.alice, booking=booking).refunded == 24 * HOUR
    lab.dispatch()

    assert charged(chat) == 8 * HOUR
    assert booking.request.remarks.latest("id").step.startswith("refunded 16 GPU-hours: it lacked 8 GPUs")


def test_on_whole_nodes_parts_of_two_are_a_lack_until_one_is_whole(lab, cluster, chat):
    booking, other = (
        book(lab, 8, "9:00", "15:00", whole_nodes=True),
        lab.start(lab.bob, 2, "8h", excluded_nodes=["n1"]),
    )
    lab.configure(auto_drain_percent=0)
    assert node_names(booking) == ["n1"]
    cluster.change_gpus("n1", [0], healthy=False)
    lab.dispatch()
    lab.wait("2h", every="1h")
    assert any("lacks 7 of its 8 GPUs" in text for text in news(lab.alice))

    cluster.exit(other)
    lab.dispatch()

    assert (node_names(booking), charged(chat)) == (["n2"], 32 * HOUR)


def test_a_run_whose_node_had_died_is_refunded_from_then(lab, cluster, chat, real_delays):
    book(lab, 8, "9:00", "15:00")
    job = lab.start(lab.alice, 6)
    lab.wait("15m", every="1m")

    cluster.lose(job)
    key = last_run(job).key
    cluster.reports[key] = replace(cluster.reports[key], ended_at=at("9:05"))
    lab.dispatch()

    assert charged(chat) == (48 - 1) * HOUR


@pytest.mark.parametrize("is_paused", [False, True])
def test_while_the_portal_is_down_only_its_runs_gpus_are_paid_for(lab, cluster, chat, real_delays, is_paused):
    bookings = book(lab, 8, "9:00", "15:00"), book(lab, 4, "16:00", "17:00")
    short, _ = lab.start(lab.alice, 2), lab.start(lab.alice, 1)
    if is_paused:
        pause_pool(actor=lab.on_call, pool=lab.pool, reason="Storage is slow.")
    lab.dispatch()

    lab.sleep("1h")
    cluster.exit(short)
    lab.sleep("8h")
    for _ in range(2):
        lab.full_cycle()

    assert [refunded_for_lack(each) / HOUR for each in bookings] == [48 - 2 * 1 - 1 * 6, 4]
