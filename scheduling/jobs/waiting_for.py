"""Why a queued job is not offered to the planner. No Django, since backends report some of these."""

from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum


class WaitKind(StrEnum):
    # Reasons why an engine would not start the job. These are stored on the job.
    DEPENDENCY = "dependency"  # subject: the dependency, as the engine writes it
    FAILED_DEPENDENCY = "failed_dependency"  # subject: the same
    BEGIN_TIME = "begin_time"  # until
    ARRAY_LIMIT = "array_limit"  # subject: how many tasks may run at a time
    ADMINISTRATOR = "administrator"
    LOGIN = "login"
    LAST_RUN = "last_run"
    REQUEUE_DELAY = "requeue_delay"  # until
    REQUEUE = "requeue"
    # Where only some accounts are governed: see dispatcher/sharing.py.
    OTHER_ACCOUNTS = "other_accounts"
    FIRST_IN_LINE = "first_in_line"
    LIMIT = "limit"  # subject: the engine's reason, and the limit in words
    OVER_LIMIT = "over_limit"  # subject: the same. The job alone is more than the limit allows
    RESERVATION = "reservation"  # subject: its name, and the engine's reason in brackets once it has one
    RESERVATION_LIMIT = "reservation_limit"  # subject: the engine's reason

    # The portal's own reasons. These are stored on the job too.
    ANSWER = "answer"  # subject: the number of the run that may or may not have finished the job
    VARIABLES = "variables"  # they were encrypted with a key that the portal no longer has
    SECRET = "secret"  # subject: the name of one that its owner has deleted, or that cannot be read
    # It is blocked by other jobs: see scheduling/dependencies/.
    PARENT = "parent"  # subject: those that it still waits for, in words
    FAILED_PARENT = "failed_parent"  # subject: which did not finish, in words
    SWEEP_LIMIT = "sweep_limit"  # subject: how many jobs of its sweep may run at a time

    # Why one of a job's several pools does not plan it: see several_pools/places.py.
    OTHER_POOL = "other_pool"  # subject: the pool in which runs are yielding to it
    SAVES_ELSEWHERE = "saves_elsewhere"  # subject: the cluster on which it has run
    UNFIT = "unfit"  # subject: why, as a sentence

    # These follow from the job's own state.
    RELEASE = "release"
    BACKOFF = "backoff"  # until
    DISPATCHER = "dispatcher"
    # It is a CPU job, and has no room. Subject: why, in words.
    CPUS = "cpus"


# intake/engine_limits.py sets and lifts these.
LIMIT_KINDS = (WaitKind.LIMIT, WaitKind.OVER_LIMIT)
# dependencies/review.py sets and lifts these.
PARENT_KINDS = (WaitKind.PARENT, WaitKind.FAILED_PARENT)
BLOCKED_KINDS = (*PARENT_KINDS, WaitKind.SWEEP_LIMIT)


@dataclass(frozen=True)
class WaitsFor:
    kind: WaitKind
    subject: str = ""
    until: datetime | None = None
