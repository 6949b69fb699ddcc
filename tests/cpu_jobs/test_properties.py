"""Seeded random traffic through the plan for CPU jobs, beside GPU runs that come and go as they please."""

import random
from copy import deepcopy
from dataclasses import replace

import pytest

from scheduling.cpu_jobs.amounts import Amount, part_per_gpu
from scheduling.cpu_jobs.hosts import Guest, Host, Needs, Waiting
from scheduling.cpu_jobs.planning import HURRIED_GRACE_S, WhyStop, plan_cpu_jobs

STEP_S, GRACE_S, GPUS = 10, 30, 4


class World:
    def __init__(self, seed):
        self.random = dice = random.Random(seed)
        sizes = [
            Amount(dice.choice([16, 24, 64]), dice.choice([64_000, 250_000]))
            for _ in range(dice.randint(1, 3))
        ]
        self.hosts = [Host(id, size, size, dice.choice([1, 2])) for id, size in enumerate(sizes)]
        self.waiting, self.running, self.last_runs, self.finished = {}, {}, {}, set()
        self.now = self.jobs = self.runs = 0

    def submit(self, owner):
        self.jobs += 1
        needs = Needs(self.random.choice([1, 1, 3, 16]), self.random.choice([0, 0, 60_000]), length_s=100)
        self.waiting[self.jobs] = Waiting(self.jobs, owner, needs)
        return self.jobs

    def change_gpu_runs(self, host, *, greedy):
        terms = {"kept_percent": 5, "threads_per_core": host.threads_per_core}
        part = part_per_gpu(host.size, GPUS, **terms, is_enforced=True, is_wanted=True)
        held = self.random.randint(0, GPUS)
        host.held_with_gpus, host.of_free_gpus = host.size if greedy else part * held, part * (GPUS - held)
        host.has_starting_gpu_run = True

    def step(self):
        self.now += STEP_S
        for host in self.hosts:
            for guest in list(host.guests):
                job, ends_at = self.running[guest.run]
                if min(ends_at, guest.kill_at or ends_at) <= self.now:
                    host.guests.remove(guest)
                    if ends_at <= self.now:
                        self.finished.add(job.job)
                    else:
                        self.waiting[job.job] = job
        waiting = sorted(self.waiting.values(), key=lambda each: each.job)
        plan = plan_cpu_jobs(deepcopy(self.hosts), waiting, self.last_runs, self.now, paused=False)
        for host in self.hosts:
            host.has_starting_gpu_run = False
            host.guests = [
                replace(each, kill_at=plan.stops[each.run][1]) if each.run in plan.stops else each
                for each in host.guests
            ]
        for job_id, (node, amount) in plan.starts.items():
            job, self.runs = self.waiting.pop(job_id), self.runs + 1
            self.hosts[node].guests.append(Guest(self.runs, job.owner, amount, GRACE_S))
            self.running[self.runs] = job, self.now + job.needs.length_s
            self.last_runs[job.owner] = self.runs
        return plan


@pytest.mark.parametrize("seed", range(10))
def test_gpu_runs_always_get_their_room_and_no_start_overfills_a_node(seed):
    world, stops = World(seed), 0
    for _ in range(100):
        if len(world.waiting) < 8:
            world.submit(world.random.randint(1, 3))
        if world.random.random() < 0.3:
            world.change_gpu_runs(world.random.choice(world.hosts), greedy=world.random.random() < 0.2)
        plan = world.step()
        stops += len(plan.stops)

        for host in world.hosts:
            room, soon = host.size - host.held_with_gpus, world.now + HURRIED_GRACE_S
            staying = [each.amount for each in host.guests if not each.kill_at or each.kill_at > soon]
            assert sum(staying, Amount()).fits_in(room)
            assert host.used.fits_in(room) or all(node != host.id for node, _ in plan.starts.values())
            for guest in host.guests:
                if guest.run in plan.stops and plan.stops[guest.run][0] == WhyStop.GPU_JOB:
                    assert not host.used.fits_in(room)
    assert stops
    assert world.finished


@pytest.mark.parametrize("seed", range(10))
def test_a_flood_delays_nobody_else_by_more_than_a_time_limit_each(seed):
    world = World(seed)
    for _ in range(150):
        world.submit(owner=1)
    for _ in range(world.random.randint(1, 15)):
        world.step()
    others = {world.submit(owner) for owner in (2, 3)}
    for _ in range(3 * 100 // STEP_S + 3):
        world.step()

    assert others <= world.finished
