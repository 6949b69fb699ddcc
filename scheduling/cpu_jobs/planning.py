"""Which CPU jobs start and stop. It comes after the GPU planner, which never sees them. No Django or clock.

They get what runs on GPUs leave of a node, and give it back as soon as one needs it. People take turns.
"""

import heapq
from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum

from .amounts import Amount
from .hosts import Guest, Host, Needs, Waiting

# The grace of a run that is in a GPU job's way. It is well inside a promise's allowance for a handover.
HURRIED_GRACE_S = 10
# So that a large sweep does not hold up the orders for GPU jobs.
MOST_STARTS = 10


class WhyWait(Enum):
    """Each completes "It waits because …"."""

    PAUSED = "the pool is paused"
    NO_NODE = "no node that suits it is in service"
    MAINTENANCE = "its time limit runs into maintenance on each node that suits it. A shorter one may fit"
    GPU_JOBS = (
        "work on GPUs holds the CPUs or memory that it needs. It starts when enough of that has ended, "
        "and a smaller job would start sooner"
    )
    CPU_JOBS = "other jobs without GPUs hold the CPUs or memory that it needs, or are ahead of it"


class WhyStop(Enum):
    GPU_JOB = "A job with GPUs needed its CPUs or memory."
    DRAIN = "Its node was being drained."
    MAINTENANCE = "Its node was due for maintenance."
    TURN = "Its owner had other jobs without GPUs running, and someone who had none was waiting."


@dataclass
class CpuPlan:
    # By job: its node, and what it gets there.
    starts: dict[int, tuple[int, Amount]] = field(default_factory=dict)
    # By run: why, and when it is killed.
    stops: dict[int, tuple[WhyStop, int]] = field(default_factory=dict)
    waits: dict[int, WhyWait] = field(default_factory=dict)
    # When time alone may change the plan.
    wake_at: int | None = None


def plan_cpu_jobs(
    hosts: Sequence[Host], waiting: Sequence[Waiting], last_runs: Mapping[int, int], now: int, *, paused: bool
) -> CpuPlan:
    """`waiting` has each person's jobs in their order. `last_runs` is each one's latest run, if it is recent.

    The hosts are changed to how the plan leaves them.
    """
    planning = _Planning(hosts, now)
    for host in hosts:
        if host.guests and host.is_reachable:
            planning.make_way_for_gpus(host)
            if not paused:
                planning.empty_for_repairs(host)
    if paused:
        planning.plan.waits = dict.fromkeys((each.job for each in waiting), WhyWait.PAUSED)
    else:
        planning.take_turns(waiting, last_runs)
    return planning.plan


class _Planning:
    def __init__(self, hosts: Sequence[Host], now: int) -> None:
        self.plan, self._hosts, self._now = CpuPlan(), hosts, now
        # Nodes on which room is being gathered for a job whose turn has come.
        self._awaited: set[int] = set()
        self._unplaced: dict[Needs, WhyWait] = {}

    def make_way_for_gpus(self, host: Host) -> None:
        # Only while a GPU job needs the room. Outside work can shrink a node, and harms none that runs.
        if not (host.has_starting_gpu_run or host.is_contended):
            return
        room = host.size - host.held_with_gpus - (host.of_free_gpus if host.is_contended else Amount())
        for guest in _in_the_way(host.guests, room):
            self._stop(host, guest, WhyStop.GPU_JOB, min(guest.grace_s, HURRIED_GRACE_S))

    def empty_for_repairs(self, host: Host) -> None:
        due_at = min((since for since, until in host.maintenance if until > self._now), default=None)
        for guest in [each for each in host.guests if each.kill_at is None]:
            if host.is_draining:
                self._stop(host, guest, WhyStop.DRAIN, guest.grace_s)
            elif due_at is not None and due_at - guest.grace_s <= self._now:
                self._stop(host, guest, WhyStop.MAINTENANCE, guest.grace_s)
            elif due_at is not None:
                self._wake_at(due_at - guest.grace_s)

    def take_turns(self, waiting: Sequence[Waiting], last_runs: Mapping[int, int]) -> None:
        """Whoever holds the fewest CPUs goes next. Of those, whoever has gone longest without a start."""
        lines: dict[int, deque[Waiting]] = defaultdict(deque)
        for each in waiting:
            lines[each.owner].append(each)
        held: Counter[int] = Counter()
        for guest in self._guests():
            held[guest.owner] += guest.amount.cpus
        turns = [(held[owner], last_runs.get(owner, 0), line[0].job, owner) for owner, line in lines.items()]
        heapq.heapify(turns)

        passed_over = set()
        while turns and len(self.plan.starts) < MOST_STARTS:
            *turn, owner = heapq.heappop(turns)
            job = lines[owner].popleft()
            if amount := self._start(job):
                turn[0] += amount.cpus
            elif owner not in passed_over and self.plan.waits[job.job] == WhyWait.CPU_JOBS:
                passed_over.add(owner)
                self._gather_room(job, may_preempt=job.may_preempt and not turn[0])
            if lines[owner]:
                heapq.heappush(turns, (turn[0], turn[1], turn[2], owner))

    def _start(self, job: Waiting) -> Amount | None:
        needs = job.needs
        if needs not in self._unplaced:
            hosts = [host for host in self._possible(needs) if host.id not in self._awaited]
            if roomy := [host for host in hosts if _has_room(host, needs, host.for_guests)]:
                # If it can, it borrows nothing. Otherwise the emptiest node is the last that GPU jobs fill.
                host = max(
                    roomy, key=lambda host: (_is_safe(host, needs), (host.for_guests - host.used).cpus)
                )
                amount = host.amount_for(needs)
                host.guests.append(Guest(0, job.owner, amount))
                self.plan.starts[job.job] = host.id, amount
                return amount
            self._unplaced[needs] = self._why_not(needs)
        self.plan.waits[job.job] = self._unplaced[needs]
        return None

    def _possible(self, needs: Needs) -> list[Host]:
        """Where it could start if no other CPU job were there."""
        return [
            host
            for host in self._hosts
            if host.is_open and host.suits(needs) and host.is_clear(self._now, self._now + needs.length_s)
            if host.amount_for(needs).fits_in(host.for_guests)
        ]

    def _why_not(self, needs: Needs) -> WhyWait:
        if self._possible(needs):
            return WhyWait.CPU_JOBS
        suitable = [host for host in self._hosts if host.is_open and host.suits(needs)]
        for _, until in (window for host in suitable for window in host.maintenance):
            self._wake_at(until)
        if any(host.is_clear(self._now, self._now + needs.length_s) for host in suitable):
            return WhyWait.GPU_JOBS
        is_in_service = any(host.is_clear(self._now, self._now + 1) for host in suitable)
        return WhyWait.MAINTENANCE if is_in_service else WhyWait.NO_NODE

    def _gather_room(self, job: Waiting, *, may_preempt: bool) -> None:
        """Keep later jobs off one node. For someone with no run, those who have several also yield."""
        hosts = [host for host in self._possible(job.needs) if host.id not in self._awaited]
        if not hosts:
            return
        staying = [guest for guest in self._guests() if guest.kill_at is None and guest.run]
        firsts = {guest.owner: guest.run for guest in sorted(staying, key=lambda guest: -guest.run)}
        extra = {guest.run for guest in staying if may_preempt} - set(firsts.values())

        def victims_on(host: Host) -> list[Guest] | None:
            stay = [each for each in host.guests if each.kill_at is None]
            room = host.for_guests - host.amount_for(job.needs)
            room -= sum((each.amount for each in stay if each.run not in extra), Amount())
            return _in_the_way([each for each in stay if each.run in extra], room) if _is_any(room) else None

        ways = [(victims, host) for host in hosts if (victims := victims_on(host)) is not None]
        emptiest = min(hosts, key=lambda host: host.used.cpus)
        victims, host = min(ways, key=lambda way: len(way[0]), default=([], emptiest))
        self._awaited.add(host.id)
        for guest in victims:
            self._stop(host, guest, WhyStop.TURN, guest.grace_s)

    def _stop(self, host: Host, guest: Guest, why: WhyStop, grace_s: int) -> None:
        kill_at = self._now + grace_s
        if guest.kill_at is None or kill_at < guest.kill_at:
            self.plan.stops[guest.run] = why, kill_at
            host.guests[host.guests.index(guest)] = replace(guest, kill_at=kill_at)

    def _guests(self) -> Iterable[Guest]:
        return (guest for host in self._hosts for guest in host.guests)

    def _wake_at(self, moment: int) -> None:
        if moment > self._now:
            self.plan.wake_at = min(moment, self.plan.wake_at or moment)


def _in_the_way(guests: Sequence[Guest], room: Amount) -> list[Guest]:
    """Those that must go for the rest to fit. The oldest stay, unless they are leaving anyway."""
    leaving = []
    for guest in sorted(guests, key=lambda guest: (guest.kill_at is not None, guest.run)):
        if guest.amount.fits_in(room):
            room -= guest.amount
        else:
            leaving.append(guest)
    return leaving


def _has_room(host: Host, needs: Needs, room: Amount) -> bool:
    return (host.used + host.amount_for(needs)).fits_in(room)


def _is_safe(host: Host, needs: Needs) -> bool:
    return _has_room(host, needs, host.size - host.held_with_gpus - host.of_free_gpus)


def _is_any(room: Amount) -> bool:
    return Amount().fits_in(room)
