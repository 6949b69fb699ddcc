"""A node during a pass: who holds its GPUs, who was promised them, and what room that leaves."""

from collections.abc import Container, Iterable
from dataclasses import dataclass, field

from .bookings.room import beside_bookings, within_booking
from .ordering.shares import Share
from .placement.resources import Load, gpus_left
from .snapshot import AccountId, Booking, BookingId, Job, JobId, Node, Placement, Run

NEVER = 2**62
ALWAYS = -NEVER


@dataclass(slots=True, eq=False)
class Holder:
    """A run as the planner sees it."""

    run: Run
    job: Job
    project: Share
    # False if one of its nodes is silent or gone.
    reachable: bool = True
    grace_s: int = 0
    # True if the run may be given notice now: its slice is over and its nodes are reachable.
    open: bool = False
    # It has had its notice.
    leaving: bool = False
    # The earliest start that can be promised on its GPUs.
    free_by: int = NEVER

    @property
    def is_stuck(self) -> bool:
        """Nobody can tell when it will leave: its node is silent, or it has outstayed its grace."""
        return self.free_by == NEVER


@dataclass(slots=True, eq=False)
class Promise:
    """A reservation as the planner sees it."""

    job: Job
    placement: Placement
    at: int
    # The earliest start that could be promised to another job on the same GPUs.
    free_by: int
    earmarked: bool = False
    displaced: frozenset[AccountId] = frozenset()


@dataclass(slots=True, eq=False)
class Hold:
    """A booking as the planner sees it: a promise to a project, which lasts as a maintenance window does."""

    booking: Booking
    # Stands for the jobs that will use it.
    job: Job
    placement: Placement
    # The earliest start that could be promised on its GPUs, since a slice may begin in its last second.
    free_by: int
    # The runs that have joined it in this pass.
    joining: set[Holder] = field(default_factory=set)


@dataclass(slots=True)
class Ask:
    """A request for room: a job, its start, and the time by which its GPUs would be free again."""

    job: Job
    start: int
    free_by: int
    # Whether it may take the GPUs that are kept for quick jobs.
    may_take_kept: bool = False
    # True when asking for a promise, which must fit beside every other promise, however late that is.
    is_promise: bool = False
    # A spare run has no protection, so it may take booked GPUs.
    is_spare: bool = False


class NodeState:
    __slots__ = (
        "booked_at",
        "closes_at",
        "free",
        "held_for",
        "holders",
        "holds",
        "id",
        "in_service",
        "is_uneven",
        "kept",
        "now",
        "promises",
        "protected_until",
        "spec",
    )

    def __init__(self, spec: Node, now: int) -> None:
        self.spec = spec
        self.id = spec.id
        # When its next maintenance begins, or the present one began.
        self.closes_at = NEVER
        if spec.maintenance:
            self.closes_at = next((start for start, end in spec.maintenance if end > now), NEVER)
        self.in_service = spec.reachable and not spec.draining and now < self.closes_at
        # Negative when the node has lost GPUs that a run still holds.
        self.free = spec.gpus
        # Whether a run here named its CPUs or memory. If none did, every free GPU has its proportion.
        self.is_uneven = False
        self.holders: dict[Holder, int] = {}
        self.reset(now)

    def reset(self, now: int) -> None:
        """Clears what each pass works out anew."""
        self.now = now
        # The gang that this node is kept for, while the gang's lost node is replaced.
        self.held_for: JobId | None = None
        # How many of the free GPUs are kept for quick jobs.
        self.kept = 0
        # When the last long protection here ends. Until then the node cannot be emptied.
        self.protected_until = now
        self.promises: dict[JobId, Promise] = {}
        self.holds: dict[BookingId, Hold] = {}
        # When the first of those bookings starts, or started.
        self.booked_at = NEVER

    def all_promised_from(self) -> int:
        """From when the whole node is promised: ALWAYS if it is all earmarked, NEVER if a GPU is left."""
        promises = self.promises.values()
        if sum(promise.placement[self.id] for promise in promises) < self.spec.gpus:
            return NEVER
        return max((promise.at for promise in promises if not promise.earmarked), default=ALWAYS)

    def usable_free(self) -> int:
        """The free GPUs that still have their proportion of the CPUs and memory."""
        if not self.is_uneven:
            return self.free
        return max(gpus_left(self.spec, [(holder.job, gpus) for holder, gpus in self.holders.items()]), 0)

    def room(self, ask: Ask, gone: Container[Holder] = ()) -> int:
        """How many GPUs the job can have here once `gone` have left, with every promise and booking kept."""
        job = ask.job
        if self.held_for is not None and self._is_held_against(job):
            return 0
        if ask.free_by > self.booked_at or ask.free_by > self.closes_at or job.booking is not None:
            most = self.room_by_calendar(ask, gone)
            return min(most, self._room_by_promises(ask, gone)) if most > 0 else 0
        return self._room_by_promises(ask, gone)

    def room_by_calendar(self, ask: Ask, gone: Container[Holder] = ()) -> int:
        """The most that maintenance and bookings leave the job here, whoever holds the GPUs now."""
        if (booking := ask.job.booking) is not None:
            return within_booking(self, self.holds[booking], ask) if booking in self.holds else 0
        if ask.free_by > self.closes_at:
            return 0
        if ask.is_spare or ask.free_by <= self.booked_at:
            return self.spec.gpus
        return beside_bookings(self, ask, gone)

    def is_booked_against(self, project: AccountId, before: int) -> bool:
        bookings = (hold.booking for hold in self.holds.values())
        return any(booking.project != project and booking.starts_at < before for booking in bookings)

    def room_to_stay(self, ask: Ask, gone: Container[Holder] = ()) -> int:
        """How many GPUs a job that is already placed here may keep, with every promise kept."""
        due = [each for each in self.promises.values() if each.at < ask.free_by and each.job.id != ask.job.id]
        return min([self._room_beside(each, ask.job, gone) for each in due], default=self.spec.gpus)

    def _room_by_promises(self, ask: Ask, gone: Container[Holder]) -> int:
        job = ask.job
        if self.promises or self.is_uneven or job.cpus_per_gpu or job.memory_mb_per_gpu:
            room = self._room_at_start(ask, gone)
        else:
            room = self.free
            if gone:
                for holder, gpus in self.holders.items():
                    if holder in gone:
                        room += gpus

        # The GPUs kept for quick jobs never stop a job that needs the whole node, or a job as
        # large as the pool would never start. The next pass keeps others.
        if self.kept and not ask.may_take_kept and (job.gpus_per_node or job.gpus) < self.spec.gpus:
            room -= self.kept

        for promise in self.promises.values():
            if room <= 0:
                break
            if promise.job is not job and (promise.earmarked or ask.is_promise or promise.at < ask.free_by):
                room = min(room, self._room_beside(promise, job, gone))
        return room

    def room_when_due(self, promise: Promise, gone: Container[Holder]) -> int:
        """How many GPUs the promised job finds here, if `gone` and every run that can leave in time do."""
        loads = self.promised_at(promise.at, but=promise.job)
        for holder, gpus in self.holders.items():
            if holder.free_by > promise.at and holder not in gone:
                loads.append((holder.job, gpus))
        return gpus_left(self.spec, loads, promise.job)

    def room_after(self, job: Job, arrivals: Iterable[Job]) -> int:
        """How many GPUs the job can have here if every run stays, and these jobs start here too."""
        loads = [(holder.job, gpus) for holder, gpus in self.holders.items()]
        return gpus_left(self.spec, loads + [(other, other.gpus) for other in arrivals], job)

    def holds_every_promise(self, gone: Container[Holder]) -> bool:
        """Whether all the promised jobs fit at once, with no run but `gone` leaving."""
        loads = [(holder.job, gpus) for holder, gpus in self.holders.items() if holder not in gone]
        loads += [(promise.job, promise.placement[self.id]) for promise in self.promises.values()]
        return all(gpus_left(self.spec, loads, promise.job) >= 0 for promise in self.promises.values())

    def _is_held_against(self, job: Job) -> bool:
        return job.id != self.held_for and job.id not in self.promises

    def _room_at_start(self, ask: Ask, gone: Container[Holder]) -> int:
        loads = [(holder.job, gpus) for holder, gpus in self.holders.items() if holder not in gone]
        if ask.job.id not in self.promises or gone:
            loads += [
                (promise.job, promise.placement[self.id])
                for promise in self.promises.values()
                if promise.at <= ask.start and promise.job is not ask.job
            ]
        return gpus_left(self.spec, loads, ask.job)

    def _room_beside(self, promise: Promise, job: Job, gone: Container[Holder]) -> int:
        """What is left for a job that would still be here when the promise falls due (rule 8)."""
        # A job without a promise here may not take GPUs freed for an earmark: more runs would have to yield.
        others_stay = promise.earmarked and job.id not in self.promises
        loads = self.promised_at(promise.at, but=job)
        for holder, gpus in self.holders.items():
            stays = holder.free_by > promise.at or (others_stay and not holder.leaving)
            if stays and holder not in gone:
                loads.append((holder.job, gpus))
        return gpus_left(self.spec, loads, job)

    def promised_at(self, time: int, *, but: Job) -> list[Load]:
        return [
            (promise.job, promise.placement[self.id])
            for promise in self.promises.values()
            if promise.at <= time < promise.free_by and promise.job is not but
        ]
