"""Bookings in the dispatcher. chat has few hours and no claim, and it is Monday, 9:00."""

from dataclasses import replace
from datetime import timedelta

import pytest

from budgets.services import allocations
from gpuportal.core import clock
from gpuportal.core.errors import Conflict, Refused
from scheduling.bookings.placing import booked_nodes, missing_gpus
from scheduling.dispatcher import dispatch
from scheduling.explanations.run_history import summarise_runs
from scheduling.explanations.waiting import waits_of
from scheduling.models import BookedRun, Node
from scheduling.services import clusters, jobs, runs
from scheduling.services.bookings.releasing import give_back_booking, shorten_booking
from scheduling.services.repairs.maintenance import plan_maintenance
from scheduling.services.repairs.nodes import drain_node
from tests.bookings.office import at, book
from tests.lab import HOUR, charged, days, last_run, news, state


@pytest.fixture
def hours(lab):
    """chat's allocation."""
    lab.fund(lab.vision, 15)
    lab.fund(lab.language, 1)
    return lab.fund(lab.chat, hours=100)


def booked(lab, gpus=8, start="11:00", end="15:00", **options):
    return book(lab, gpus, start, end, **options)


def wait_until(lab, moment):
    lab.wait(f"{clock.seconds_between(clock.now(), at(moment))}s")


def node_names(booking):
    return [node.name for node, _ in booked_nodes(booking)]


def test_in_a_full_pool_a_job_starts_with_its_booking_and_is_not_charged_again(lab, cluster, hours):
    others = [lab.start(lab.bob, 8), lab.start(lab.bob, 8)]
    for job in others:
        cluster.save(job)
    booking, job = booked(lab), lab.submit(lab.alice, 8)

    wait_until(lab, "10:50")
    lab.wait("9m", every="30s")
    [victim] = [other for other in others if last_run(other).kill_at]
    assert f"booking {booking.pk}" in summarise_runs([last_run(victim)])[0].why_stopped
    cluster.exit(victim)
    lab.wait("59s")
    assert state(job) == "waiting"
    lab.wait("1s")

    run = last_run(job)
    assert (run.started_at, run.slice_ends_at, run.booking) == (booking.starts_at, booking.ends_at, booking)
    lab.wait("3h", every="1h")
    cluster.exit(job)
    lab.dispatch()
    assert (state(job), charged(hours)) == ("finished", 8 * 4 * HOUR)
    assert BookedRun.objects.get().ends_at == clock.now()


def test_a_job_starts_in_it_though_the_booking_took_the_last_hour(lab, hours):
    booked(lab, 4, "9:00", "tomorrow 10:00")

    job = lab.start(lab.alice, 4)
    lab.wait("2h")

    assert (last_run(job).phase, charged(hours)) == ("in_slice", 100 * HOUR)
    assert not [text for text in news(lab.alice) if "spare" in text]


@pytest.mark.parametrize("late", ["1s", "50m"])
def test_a_run_pays_before_and_after_its_booking_however_late_the_dispatcher_is(lab, cluster, hours, late):
    booking, job = booked(lab, 2), lab.start(lab.alice, 2, "1h")
    wait_until(lab, "11:00")
    assert last_run(job).slice_ends_at == booking.ends_at

    lab.sleep("4h")
    lab.wait(late)
    assert (last_run(job).booking, last_run(job).phase) == (None, "past_slice")
    wait_until(lab, "16:00")
    cluster.exit(job)
    lab.dispatch()

    assert charged(hours) == 2 * 7 * HOUR


def test_a_run_turns_spare_after_its_booking_if_the_project_has_no_hours(lab, hours):
    booked(lab, 4, "9:00", "tomorrow 10:00")
    job = lab.start(lab.alice, 4)

    lab.wait("26h")

    assert (last_run(job).phase, charged(hours)) == ("spare", 100 * HOUR)


@pytest.mark.parametrize("others", [0, 2])
def test_a_run_stays_when_a_second_booking_continues_the_first(lab, cluster, hours, others):
    crowd = [lab.start(lab.bob, 8, "5m") for _ in range(others)]
    _, second = booked(lab, 8, "9:10", "13:00"), booked(lab, 8, "13:00", "15:00")
    wait_until(lab, "9:10")
    job = lab.submit(lab.alice, 4)
    lab.dispatch()
    for other in crowd:
        if last_run(other).kill_at:
            cluster.save(other)
            cluster.exit(other)
    lab.wait("1s")
    lab.submit(lab.amir, 8, "8h", priority=1, excluded_nodes=list({"n1", "n2"} - set(node_names(second))))

    wait_until(lab, "12:50")
    lab.wait("12m", every="2m")

    run = last_run(job)
    assert (run.number, run.kill_at, run.booking, run.slice_ends_at) == (1, None, second, second.ends_at)


@pytest.mark.parametrize("first_to_cycle", [0, 1])
@pytest.mark.parametrize("prefers_booked", [True, False])
def test_a_job_of_two_pools_counts_its_booking_as_free_gpus(lab, hours, prefers_booked, first_to_cycle):
    options = {"virtual_nodes": 2, "virtual_gpus": 8}
    idle = clusters.add_cluster(
        actor=lab.director, pool="a100", name="a100", backend="local", options=options, governed=True
    ).pool
    for account in (lab.language, lab.chat):
        allocations.grant(
            actor=lab.funder_of(account), account=account, pool=idle, period=days(30), gpu_hours=99
        )
    others, _ = [lab.start(lab.bob, 8), lab.start(lab.bob, 8)], booked(lab)
    wait_until(lab, "11:00")
    dispatch(idle.pk)
    pools = [lab.pool, idle] if prefers_booked else [idle, lab.pool]

    job = jobs.submit_job(actor=lab.alice, project=lab.chat, pool=pools, gpus=8, command="train")
    for turn in range(3):
        dispatch(pools[(first_to_cycle + turn) % 2].pk)

    assert (state(job), job.pool) == ("waiting" if prefers_booked else "running", pools[0])
    assert len([other for other in others if last_run(other).kill_at]) == prefers_booked


def test_a_slow_launch_does_not_push_its_protection_past_the_end(lab, cluster, hours):
    booking, job = booked(lab, 8, "9:00"), lab.submit(lab.alice, 8)
    lab.dispatch()
    lab.sleep("40s")
    key = last_run(job).key
    cluster.reports[key] = replace(cluster.reports[key], started_at=clock.now(), engine_run="7")

    lab.dispatch()

    assert (last_run(job).started_at, last_run(job).slice_ends_at) == (clock.now(), booking.ends_at)
    assert BookedRun.objects.get().starts_at == clock.now()


@pytest.mark.parametrize("by_s", [-1800, 1800])
def test_setting_the_clock_leaves_a_run_protected_to_its_bookings_end(lab, hours, by_s):
    booking, job = booked(lab, 8, "9:00"), lab.start(lab.alice, 8)
    lab.wait("2h")

    lab.set_clock(by_s=by_s)
    lab.dispatch()

    assert last_run(job).slice_ends_at == booking.ends_at
    assert BookedRun.objects.get().starts_at == last_run(job).started_at


def test_shortening_it_cuts_a_runs_protection_but_not_its_slice(lab, hours):
    booking, job = booked(lab, 8, "9:00"), lab.start(lab.alice, 8, "2h")

    shorten_booking(actor=lab.alice, booking=booking, ends_at=at("12:00"))
    lab.dispatch()
    assert last_run(job).slice_ends_at == at("12:00")

    booking.refresh_from_db()
    give_back_booking(actor=lab.alice, booking=booking)
    lab.dispatch()
    assert (last_run(job).slice_ends_at, last_run(job).booking, last_run(job).funded) == (
        at("11:00"),
        None,
        True,
    )


def test_a_long_job_keeps_off_its_nodes_and_is_told_why(lab, hours):
    booking = booked(lab)
    lab.start(lab.bob, 8, "8h")

    job = lab.submit(lab.bob, 4, "8h")
    lab.dispatch()

    assert state(job) == "waiting"
    assert f"would run into booking {booking.pk}" in waits_of([job])[job.pk].sentence
    assert last_run(lab.start(lab.bob, 4, "1h")).funded


def test_idle_booked_gpus_go_to_spare_jobs(lab, cluster, hours):
    booked(lab, 8, "9:00")
    lab.start(lab.bob, 8)
    spare = lab.start(lab.bob, 8, None, funded=False)

    job = lab.submit(lab.alice, 8)
    lab.dispatch()
    cluster.exit(spare)
    lab.dispatch()

    assert (state(spare), state(job)) == ("waiting", "running")


def test_a_run_in_it_is_not_extended_and_keeps_its_protection_if_parked(lab, hours):
    booked(lab, 8, "9:00")
    job = lab.start(lab.alice, 8, None, time_limit_s=2 * HOUR)

    with pytest.raises(Conflict, match="runs in a booking"):
        runs.extend_slice(actor=lab.alice, job=job, by_s=HOUR)
    assert not runs.unprotect_parked_run(run=last_run(job))


def test_a_drained_node_is_replaced(lab, hours):
    booking = booked(lab)
    [was] = node_names(booking)

    drain_node(actor=lab.on_call, node=Node.objects.get(name=was), reason="A fan failed.")
    lab.dispatch()

    assert (node_names(booking), missing_gpus(booking)) == (sorted({"n1", "n2"} - {was}), 0)


def test_people_are_told_once_when_no_node_can_take_its_place(lab, cluster, hours):
    booking = booked(lab)
    lab.configure(auto_drain_percent=0)
    for name in cluster.nodes:
        cluster.change_gpus(name, range(5), healthy=False)

    lab.wait("5m", every="30s")

    assert missing_gpus(booking) == 2
    for person in (lab.alice, lab.on_call):
        assert len([text for text in news(person) if "lacks 2 of its 8 GPUs" in text]) == 1


def test_a_job_is_not_told_that_a_booking_which_lacks_its_gpus_has_room(lab, hours):
    booking = booked(lab, 8, "9:00")
    lab.start(lab.bob, 8, "8h")
    drain_node(actor=lab.on_call, node=Node.objects.get(name=node_names(booking)[0]), reason="A fan failed.")

    job = lab.submit(lab.alice, 8)
    lab.dispatch()

    assert f"booking {booking.pk} lacks 8 GPUs" in waits_of([job])[job.pk].sentence


def test_it_is_refused_while_a_protection_is_in_the_way_and_says_when_it_could_start(lab, hours):
    lab.start(lab.bob, 16, "3h")

    with pytest.raises(Refused, match=r"protected or promised\. It could start at .*12:02"):
        booked(lab)
    assert booked(lab, start="12:02").starts_at == at("12:02")


def test_it_is_refused_across_maintenance_and_on_part_of_a_whole_node(lab, hours):
    with pytest.raises(Refused, match="Each node has 8 GPUs, so ask for a multiple, such as 8"):
        booked(lab, 6, whole_nodes=True)

    starts_at = at("12:00")
    plan_maintenance(
        actor=lab.on_call,
        pool=lab.pool,
        starts_at=starts_at,
        ends_at=starts_at + timedelta(hours=1),
        reason="Power.",
    )
    with pytest.raises(Refused, match="have maintenance"):
        booked(lab)
