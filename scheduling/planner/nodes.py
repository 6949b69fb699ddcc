"""A node during a pass: who holds its GPUs, who was promised them, and what room that leaves."""

from collections.abc import Container, Iterable
from dataclasses import dataclass

from .ordering.shares import Share
from .placement.resources import Load, gpus_left
from .snapshot import AccountId, Job, JobId, Node, Placement, Run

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


class NodeState:
    __slots__ = (
        "closes_at",
        "free",
        "held_for",
        "holders",
        "id",
        "in_service",
        "is_uneven",
        "kept",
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
        # The gang that this node is kept for, while the gang's lost node is replaced.
        self.held_for: JobId | None = None
        # How many of the free GPUs are kept for quick jobs.
        self.kept = 0
        # When the last long protection here ends. Until then the node cannot be emptied.
        self.protected_until = now
        self.promises: dict[JobId, Promise] = {}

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
        """How many GPUs the job can have here once `gone` have left, with every promise kept."""
        job = ask.job
        if ask.free_by > self.closes_at or (self.held_for is not None and self._is_held_against(job)):
            return 0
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
        loads = self._promised_at(promise.at, but=promise.job)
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
        loads = self._promised_at(promise.at, but=job)
        for holder, gpus in self.holders.items():
            stays = holder.free_by > promise.at or (others_stay and not holder.leaving)
            if stays and holder not in gone:
                loads.append((holder.job, gpus))
        return gpus_left(self.spec, loads, job)

    def _promised_at(self, time: int, *, but: Job) -> list[Load]:
        return [
            (promise.job, promise.placement[self.id])
            for promise in self.promises.values()
            if promise.at <= time < promise.free_by and promise.job is not but
        ]
