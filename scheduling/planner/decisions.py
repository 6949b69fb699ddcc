"""What the planner answers, with the reason and the figures behind each decision."""

from dataclasses import dataclass, field
from enum import StrEnum

from .snapshot import AccountId, BookingId, JobId, NodeId, Placement, Reservation


class Why(StrEnum):
    """The kinds of reason. Each comment names the fields of `Reason` that the kind fills."""

    # A job starts.
    FREE_GPUS = "free_gpus"  # its turn came and GPUs were free: own
    QUICK = "quick"  # it is a quick job; also why a run is preempted: other_job
    RESERVED = "reserved"  # it got the GPUs that were kept for it: at (the promise)
    BACKFILL = "backfill"  # it yields before a promise is due: other_job, at
    SPARE = "spare"  # no funded job could use the GPUs
    # A gang restarts after losing a node. Also why a run yields to such a gang, or a promise is void:
    # other_job. And why the gang waits: at (until when its healthy nodes are kept).
    REPLACEMENT = "replacement"
    # It runs in its project's booking: booking. Also why a run yields to such a job: other_job. And why a
    # job waits, a promise is void or a slice is not extended: at (the start of the booking in the way).
    BOOKING = "booking"

    # A run is preempted. All but the first two fill other_job, the job that it yields to.
    DRAIN = "drain"  # node
    # node, at (the window's start). Also why a job waits, a promise is void or a slice is not extended.
    MAINTENANCE = "maintenance"
    PARKED = "parked"  # its GPUs are idle, so it yields to any funded job
    # The job's promise is due, and none of the claims below holds any longer: at. Also own and other, if
    # the job's account has the lower standing, or is within its share while this one is not.
    PROMISE = "promise"
    SHARE = "share"  # the other account is within its share and this one is not: own, other
    STANDING = "standing"  # the other account's standing is lower by the gap: own, other
    NO_OTHER_ROOM = "no_other_room"  # within its share, but no other room can be made: own, other
    OWN_SHARE = "own_share"  # the job is within its project's share, and no other room can be made: other
    PRIORITY = "priority"  # a job of the same project has a higher priority
    MEMBER_USE = "member_use"  # a colleague has used less, by the gap: own_use, other_use
    OVERTOOK = "overtook"  # it went ahead of a larger job of its project, which has now waited for the gap
    REPACK = "repack"  # it moves to GPUs kept for it on another node, so that a large job gets this one
    WAS_SPARE = "was_spare"  # spare runs yield to any funded job

    # A job waits.
    BEING_FREED = "being_freed"  # runs have their notice: at (when the last grace ends)
    # at (the promise), and other_job and slice_ends_at (the last slice in its way) if one still runs
    PROMISED = "promised"
    PATIENCE = "patience"  # GPUs may come free without a victim: at (when it stops waiting for that)
    BEHIND_ACCOUNT = "behind_account"  # another account goes first: other_job, own, other
    BEHIND_IN_PROJECT = "behind_in_project"  # other_job, own_use, other_use
    SLICES_RUNNING = "slices_running"  # it has a claim, but slices run: other_job, slice_ends_at
    NO_CLAIM = "no_claim"  # it has no claim on the GPUs' holders: other_job, own, other
    SOONER_ELSEWHERE = "sooner_elsewhere"  # another of its pools starts it before room could be made here
    FUNDED_ELSEWHERE = "funded_elsewhere"  # it would be spare here, and another of its pools can fund it
    NO_SPARE_GPUS = "no_spare_gpus"  # it is spare, and nothing is free for it
    # It is uninterrupted, and its project holds all the GPUs that it may that way: own, gpus (those held so)
    PROTECTION_CAP = "protection_cap"
    NO_NODES = "no_nodes"  # the nodes in service that suit it cannot hold it
    # explanations/obstacles.py puts these in place of NO_NODES or PROTECTION_CAP, if they are the cause.
    OUTSIDE_WORK = "outside_work"  # at (when enough of it will have ended), if its engine knows
    HANDED_BACK = "handed_back"  # node (one of that cluster's)
    UNREACHABLE = "unreachable"  # node (one of that cluster's)
    PAUSED = "paused"  # also why a promise is void

    # A promise is void.
    NODE_LOST = "node_lost"  # a reserved node is lost, draining, or has outside work on it: node
    JOB_CHANGED = "job_changed"  # the job changed, lost its funding or left the queue
    OUTAGE = "outage"  # no pass came in time to give notice, so a later promise replaces it: at (the new one)

    # A slice is not extended. DRAIN, PROMISE, PROTECTION_CAP and BEING_FREED (after a notice) serve too,
    # and QUICK, with no fields: it began as a quick job, and an ordinary job could not have its GPUs.
    BETTER_CLAIM = "better_claim"  # other_job, and own and other if it is another project's
    OUT_OF_BUDGET = "out_of_budget"


@dataclass(frozen=True, slots=True)
class ShareFigures:
    """An account as the planner saw it."""

    account: AccountId
    weight: float
    # Funded GPUs, counting earmarked ones and, for the account that asks, the asking job.
    held: int
    # Infinite for an account without weight.
    standing: float
    within_share: bool


@dataclass(frozen=True, slots=True)
class Reason:
    why: Why
    other_job: JobId | None = None
    # The two accounts compared: the children of the two jobs' lowest common ancestor.
    own: ShareFigures | None = None
    other: ShareFigures | None = None
    # Inside a project, the two members' use.
    own_use: int | None = None
    other_use: int | None = None
    gpus: int | None = None
    node: NodeId | None = None
    at: int | None = None
    slice_ends_at: int | None = None
    booking: BookingId | None = None


@dataclass(frozen=True, slots=True)
class Start:
    job: JobId
    placement: Placement
    # False for a spare job, and for one whose balance does not cover its slice and grace.
    funded: bool
    reason: Reason
    quick: bool = False
    displaced: frozenset[AccountId] = frozenset()


@dataclass(frozen=True, slots=True)
class Entry:
    """A run enters a booking: as it starts, or while it runs. It is not charged while the booking lasts."""

    booking: BookingId
    protected_until: int


@dataclass(frozen=True, slots=True)
class Booked:
    """The GPUs that are kept for a booking."""

    placement: Placement
    # How many of its GPUs it cannot have for all of its time.
    missing: int = 0


@dataclass(frozen=True, slots=True)
class Preemption:
    job: JobId
    # When its grace ends.
    kill_at: int
    reason: Reason


@dataclass(slots=True)
class Decisions:
    starts: list[Start] = field(default_factory=list)
    preemptions: list[Preemption] = field(default_factory=list)
    # Runs that are protected again, to their `protection_due_until`.
    protected_again: list[JobId] = field(default_factory=list)
    # Every reservation that stands after this pass, to be stored and passed back.
    reservations: list[Reservation] = field(default_factory=list)
    voided: dict[JobId, Reason] = field(default_factory=dict)
    # Every booking that is not over, to be stored and passed back.
    booked: dict[BookingId, Booked] = field(default_factory=dict)
    # For every booking of the snapshot, the GPUs that its project cannot have now or within a grace.
    withheld: dict[BookingId, int] = field(default_factory=dict)
    entries: dict[JobId, Entry] = field(default_factory=dict)
    # Why each job that did not start waits, in queue order. Jobs may share one Reason.
    waits: dict[JobId, Reason] = field(default_factory=dict)
    # Every account after this pass.
    figures: dict[AccountId, ShareFigures] = field(default_factory=dict)
    # When time alone may next change the answer.
    wake_at: int | None = None
