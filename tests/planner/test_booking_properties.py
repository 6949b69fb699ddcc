"""On seeded random pools with bookings, no booking is broken, and none breaks a slice or a promise."""

from collections import Counter
from dataclasses import replace
from random import Random

import pytest

from scheduling.planner import place_booking, plan
from scheduling.planner.decisions import Why
from scheduling.planner.placement.shapes import suits
from scheduling.planner.snapshot import HOUR, Booking
from scheduling.simulator.cluster import Cluster

from .builders import HANDOVER, MINUTE
from .random_pools import random_world
from .test_properties import SEEDS
from .test_repairs import WorldWithWindows
from .test_upsets import upset_a_budget, upset_a_job, upset_a_node, upset_a_run
from .world import World, check_pass, check_settles

LONGEST_GRACE = 300


class WorldWithBookings(World):
    """Now and then a project asks for a booking, and gets it if the planner finds GPUs in time."""

    def __init__(self, first, **options):
        super().__init__(first, **options)
        self.chance = Random(len(options["arrivals"]) + len(first.nodes))
        self.projects = [job.project for job in self.arrivals]
        self.asks_at = [first.now + minutes * MINUTE for minutes in (0, 10, 40, 70)]
        self.approved, self.entries = [], []
        # Since when each waiting job could have had GPUs of its project's booking.
        self.owed_since = {}

    def step(self):
        if self.asks_at and self.asks_at[0] <= self.now:
            self._ask(self.asks_at.pop(0))
        in_bookings = {name for name, run in self.cluster.runs.items() if run.job.booking is not None}
        decisions = super().step()
        self.entries += decisions.entries.items()
        for notice in decisions.preemptions:
            assert notice.job not in in_bookings or notice.reason.why is Why.MAINTENANCE
        assert not any(booked.missing for booked in decisions.booked.values())
        self._check_nodes()
        self._check_jobs()
        return decisions

    def _ask(self, number):
        chance = self.chance
        follows = self.approved and chance.random() < 0.3
        starts_at = self.now + chance.choice([0, MINUTE, 20 * MINUTE, HOUR, 2 * HOUR])
        starts_at = max(self.approved[-1].ends_at, self.now) if follows else starts_at
        ends_at = starts_at + chance.choice([20 * MINUTE, HOUR, 2 * HOUR])
        gpus = chance.choice([1, 4, 8, 8, 12, 16, 24])
        booking = Booking(
            number, chance.choice(self.projects), gpus, starts_at, ends_at, chance.random() < 0.3
        )
        if follows and chance.random() < 0.6:
            booking = replace(self.approved[-1], id=number, starts_at=starts_at, ends_at=ends_at)
        trial = place_booking(self.cluster.snapshot(), booking)
        if trial.is_sound:
            self.approved.append(booking)
            snapshot = self.cluster.snapshot()
            bookings = [*snapshot.bookings, replace(booking, placement=trial.placement)]
            self.cluster = Cluster(replace(snapshot, bookings=bookings))

    def _check_nodes(self):
        """At each booking's start, and from then on, its GPUs are under nobody else's protection."""
        bookings, runs = self.cluster.bookings.values(), self.cluster.runs.values()
        for booking in bookings:
            time = max(booking.starts_at, self.now)
            present = {each.id: each for each in bookings if each.starts_at <= time < each.ends_at}
            taken = sum((Counter(each.placement) for each in present.values()), Counter())
            for run in runs:
                if run.slice_ends_at > time and run.kill_at is None and run.job.booking not in present:
                    taken.update(run.placement)
            assert sum(booking.placement.values()) == booking.gpus
            assert all(taken[number] <= self.nodes[number].gpus for number in booking.placement), booking
            assert not self._used(booking) - Counter(booking.placement)

    def _check_jobs(self):
        """A job that fits a node's unused booked GPUs starts within a grace."""
        owed = [
            job.id
            for booking in self.cluster.bookings.values()
            for job in self.cluster.waiting.values()
            if booking.starts_at <= self.now < booking.ends_at - LONGEST_GRACE - 2 * HANDOVER
            if job.project == booking.project and job.funded and self._fits(job, booking)
        ]
        self.owed_since = {name: self.owed_since.get(name, self.now) for name in owed}
        for name, since in self.owed_since.items():
            assert self.now - since <= LONGEST_GRACE + 2 * HANDOVER, f"{name} waits in its booking"

    def _fits(self, job, booking):
        unused = Counter(booking.placement) - self._used(booking)
        for reservation in self.cluster.snapshot().reservations:
            if reservation.booking == booking.id and reservation.job != job.id:
                unused -= Counter(reservation.placement)
        is_plain = not (job.cpus_per_gpu or job.memory_mb_per_gpu or job.gpus_per_node)
        greedy = [
            run for run in self.cluster.runs.values() if run.job.cpus_per_gpu or run.job.memory_mb_per_gpu
        ]
        return is_plain and any(
            gpus >= job.gpus
            and suits(self.nodes[number], job)
            and not any(number in run.placement and run.job.booking == booking.id for run in greedy)
            for number, gpus in unused.items()
        )

    def _used(self, booking):
        runs = [run for run in self.cluster.runs.values() if run.job.booking == booking.id]
        return sum((Counter(run.placement) for run in runs if run.kill_at is None), Counter())


class WorldWithBookingsAndWindows(WorldWithBookings, WorldWithWindows):
    pass


@pytest.mark.parametrize("late", [False, True])
@pytest.mark.parametrize("seed", range(SEEDS))
def test_no_booking_is_broken_and_none_breaks_a_slice_or_a_promise(seed, late):
    kind = WorldWithBookingsAndWindows if seed % 4 == 0 else WorldWithBookings
    world = random_world(seed, late=late, world=kind).run_for(3 * HOUR if late else 5 * HOUR)

    assert all(world.now - HANDOVER < at for at in world.promises.values())


def test_the_random_pools_do_put_jobs_in_bookings():
    worlds = [random_world(seed, world=WorldWithBookings).run_for(3 * HOUR) for seed in range(8)]

    assert sum(len(world.approved) for world in worlds) >= 8
    assert sum(len(world.entries) for world in worlds) >= 8


@pytest.mark.parametrize("seed", range(SEEDS // 2))
def test_a_stopped_clock_settles_with_bookings(seed):
    world = random_world(seed, world=WorldWithBookings).run_for(HOUR + seed % 60 * MINUTE)
    for job in world.arrivals:
        world.cluster.submit(replace(job, queued_at=world.now - HOUR))

    check_settles(world.cluster.snapshot())


def upset_a_booking(rng, snapshot):
    def shortened(booking):
        return replace(booking, ends_at=max(booking.starts_at, booking.ends_at - rng.choice([0, HOUR])))

    return replace(snapshot, bookings=[shortened(each) for each in snapshot.bookings if rng.random() < 0.9])


@pytest.mark.parametrize("seed", range(SEEDS))
def test_whatever_happens_in_between_a_booking_never_has_more_than_its_gpus(seed):
    rng = Random(seed)
    snapshot = random_world(seed, world=WorldWithBookings).run_for(75 * MINUTE).cluster.snapshot()
    upsets = [upset_a_node, upset_a_node, upset_a_budget, upset_a_run, upset_a_job, upset_a_booking]
    for _ in range(25):
        snapshot = rng.choice(upsets)(rng, snapshot)
        decisions = plan(snapshot)
        check_pass(snapshot, decisions)

        cluster = Cluster(snapshot)
        cluster.apply(decisions)
        for booking in cluster.bookings.values():
            runs = [run for run in cluster.runs.values() if run.job.booking == booking.id and not run.kill_at]
            assert sum(run.job.gpus for run in runs) <= sum(booking.placement.values()) <= booking.gpus
        cluster.advance(cluster.now + rng.choice([0, 1, 20, MINUTE, 10 * MINUTE]))
        for run in list(cluster.runs.values()):
            if rng.random() < (0.6 if run.kill_at else 0.1):
                cluster.end(run.job.id, requeue=True)
        snapshot = cluster.snapshot()
