"""What the planner is told: one pool at one instant.

Times are whole seconds on any fixed clock, durations are seconds, and amounts of use are GPU-seconds.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

HOUR = 3600
DAY = 24 * HOUR

AccountId = int
BookingId = int
JobId = int
NodeId = int
UserId = int

# How many GPUs on each node. The first node is rank 0.
Placement = Mapping[NodeId, int]


@dataclass(frozen=True, slots=True)
class Settings:
    """The numbers in the rules. A new pool starts with these, and the simulator uses them."""

    standing_window_s: int = 7 * DAY
    # Preempting on standing alone needs a lead of this many hours of weight.
    gap_hours: float = 5.0
    # While new runs come and go, a job waits up to this long for GPUs to come free before it preempts.
    # Within its share it waits a quarter of it.
    patience_s: int = 220
    # A gang within its share that would wait longer preempts one-node runs: see preemption/own_share.py.
    gang_wait_s: int = HOUR
    quick_max_gpus: int = 2
    quick_max_slice_s: int = 900
    # The part of the pool kept free for quick jobs, rounded down to whole GPUs.
    quick_reserve_percent: float = 0.5
    # Longer protection than this is capped: see ordering/protection_cap.py.
    max_slice_s: int = 8 * HOUR
    # How long an uninterrupted job is protected if it names no time limit.
    default_limit_s: int = 3 * DAY
    # The longest time limit that a job may ask for, or None for no maximum.
    max_limit_s: int | None = None
    # How much of an uninterrupted job's protection the budget must cover at its start.
    covered_s: int = HOUR
    # The part of an idle account's weight that other projects' long protection must leave available.
    kept_for_absent_percent: float = 25.0
    max_grace_s: int = 300
    spare_max_grace_s: int = 60
    # What a promise allows for the dispatcher to see that GPUs are free and to hand them over.
    handover_s: int = 30
    # A run still there this long after its grace is stuck, and its GPUs are no longer waited for.
    stuck_after_s: int = 120

    def protection_s(self, *, limit_s: int | None, lost_run_s: int = 0) -> int:
        """How long an uninterrupted job is protected: its time limit, or else the default.

        A job that lost a run needs longer than that run, so its default is at least twice as long.
        """
        seconds = limit_s or max(self.default_limit_s, 2 * lost_run_s)
        # A limit that was accepted stands, even if the pool's longest has since been lowered.
        return seconds if limit_s and not lost_run_s else min(seconds, self.max_limit_s or seconds)


@dataclass(frozen=True, slots=True)
class Account:
    """A place in the tree. Accounts without a parent compete with each other at the top."""

    id: AccountId
    parent: AccountId | None
    weight: float
    # Funded use in the window up to now, by the account and all below it. The planner adds the
    # rest of each running slice itself.
    used: int = 0
    # What the weight gave over the window.
    entitled: float = 0.0
    # For a project, what it may still set aside for slices. None means no limit.
    free_balance: int | None = None
    # For a project, `used` by member.
    used_by_member: Mapping[UserId, int] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Node:
    id: NodeId
    cluster: int
    # GPUs that the portal may use: healthy, and free of outside work. Includes those its runs hold.
    gpus: int
    # All GPUs in the node. A gang takes whole nodes, and a node with a GPU missing is not whole.
    installed_gpus: int
    cpus: int = 0
    memory_mb: int = 0
    labels: frozenset[str] = frozenset()
    switch: str = ""
    draining: bool = False
    # False when the node is silent or its cluster cannot be reached: nothing starts or stops there.
    reachable: bool = True
    # The start and end of each maintenance window, earliest first.
    maintenance: tuple[tuple[int, int], ...] = ()
    # Those of them that are reservations in its engine.
    reserved: tuple[tuple[int, int], ...] = ()
    # False if its engine starts jobs there by itself, so that no GPU can be kept.
    bookable: bool = True


@dataclass(frozen=True, slots=True)
class Job:
    id: JobId
    project: AccountId
    user: UserId
    gpus: int
    # How long a funded run of it is protected: its slice or, if it is uninterrupted, its time limit.
    slice_s: int
    grace_s: int
    # Its place in the queue, which a preemption keeps.
    queued_at: int
    # Whether it asks to be funded. If the balance does not cover it, it is planned as spare.
    funded: bool = True
    priority: int = 0
    resumable: bool = True
    # If set, the job has exactly this many GPUs on each of its nodes, and `gpus` is a multiple of it.
    # Otherwise it takes the fewest nodes.
    gpus_per_node: int = 0
    # Needs for each GPU, so that they divide over nodes as the GPUs do. 0 means the node's proportion.
    cpus_per_gpu: int = 0
    memory_mb_per_gpu: int = 0
    labels: frozenset[str] = frozenset()
    excluded_nodes: frozenset[NodeId] = frozenset()
    # When it came back to the queue after its last run. None for a job that has never run.
    requeued_at: int | None = None
    # How much of `slice_s` the budget must cover at its start. None for all of it.
    covered_s: int | None = None
    # False until the job is seen to save a checkpoint. Until then, preempting it loses its whole run.
    saves: bool = True
    # How long its next or present run may last. Only forecasts use it.
    limit_s: int | None = None
    # A workload can mark a job as quick although its time limit is longer than a quick job's slice.
    marked_quick: bool = False
    # Its engine has set nodes aside for it, and those are closed only to others.
    in_reservation: bool = False
    # These are for a job with several pools. Another has it start by then, so only sooner room is made here.
    promised_elsewhere: int | None = None
    # Another could fund it, so it does not run as spare here for lack of hours.
    funded_elsewhere: bool = False
    # The booking that it runs in. A waiting job has none: the planner chooses which jobs a booking takes.
    booking: BookingId | None = None

    @property
    def waiting_since(self) -> int:
        return self.queued_at if self.requeued_at is None else self.requeued_at


@dataclass(frozen=True, slots=True)
class Run:
    """A job that holds GPUs now. A job has one such run at most, so the job's id names it."""

    job: Job
    placement: Placement
    started_at: int
    # Equal to `started_at` for a run that began as spare.
    slice_ends_at: int
    # Whether it is being charged now.
    funded: bool
    # Whether it started as a quick job. That status ends with the slice.
    quick: bool = False
    # Set once it has had its notice, for any cause: when its grace ends.
    kill_at: int | None = None
    # Accounts whose within-share runs were preempted to start this one.
    displaced: frozenset[AccountId] = frozenset()
    # All of its GPUs have been idle for long.
    parked: bool = False
    # For an uninterrupted run that may have its lost protection back: when that protection would end.
    protection_due_until: int | None = None


@dataclass(frozen=True, slots=True)
class Reservation:
    """GPUs kept for a waiting job: promised to it, or being freed for it (earmarked).

    A run that is being moved has one too, from its notice until it restarts.
    """

    job: JobId
    placement: Placement
    # The latest start that the job was promised.
    promised_at: int
    # True once runs have had their notice for this job.
    earmarked: bool = False
    displaced: frozenset[AccountId] = frozenset()
    # The booking that the job will run in.
    booking: BookingId | None = None


@dataclass(frozen=True, slots=True)
class Booking:
    """GPUs that a project has paid for, from one time to another."""

    id: BookingId
    project: AccountId
    gpus: int
    starts_at: int
    ends_at: int
    whole_nodes: bool = False
    # As the last pass returned it. The planner chooses nodes for whatever this lacks.
    placement: Placement = field(default_factory=dict)

    def is_over(self, now: int) -> bool:
        return self.ends_at <= max(now, self.starts_at)


@dataclass(frozen=True, slots=True)
class Replacement:
    """A gang that has lost a node. For a time it keeps the others, and has first claim on one more."""

    job: JobId
    healthy_nodes: frozenset[NodeId]
    until: int


@dataclass(frozen=True, slots=True)
class Snapshot:
    now: int
    settings: Settings
    accounts: Sequence[Account]
    nodes: Sequence[Node]
    runs: Sequence[Run]
    # Jobs that could start now. Those on hold or backing off after a failed start are left out.
    waiting: Sequence[Job]
    # As the last pass returned them.
    reservations: Sequence[Reservation] = ()
    replacements: Sequence[Replacement] = ()
    # Nothing starts, and nobody is preempted.
    paused: bool = False
    bookings: Sequence[Booking] = ()
