"""Who yields to whom once a slice is over (rules 2 and 3), and what each victim costs."""

from collections.abc import Iterable
from math import atan, inf
from typing import NamedTuple

from .board import Board
from .decisions import Reason, Why
from .nodes import Holder
from .shares import Share, rivals
from .snapshot import HOUR, Job, Settings

# What a victim is taken to lose by saving, and by loading again. They set the scale for work lost outright.
SAVE_S = 60
LOAD_S = 120

# How much a victim's GPUs weigh, by the claim on them. Weaker claims are used more reluctantly.
RELUCTANCE = {
    Why.PARKED: 1e-4,
    Why.REPACK: 0.2,
    Why.WAS_SPARE: 0.25,
    Why.SHARE: 1,
    Why.STANDING: 1,
    Why.PRIORITY: 2,
    Why.MEMBER_USE: 2,
    Why.OVERTOOK: 2,
    Why.PROMISE: 8,
    Why.QUICK: 8,
    Why.REPLACEMENT: 8,
    Why.NO_OTHER_ROOM: 8,
}

BETWEEN_ACCOUNTS = {Why.SHARE, Why.STANDING, Why.NO_OTHER_ROOM}


class Claim(NamedTuple):
    """Why a run's GPUs may be taken, at what cost, and how much of its account may go with them."""

    # None for a run that is leaving anyway.
    why: Why | None
    price: float
    rival: Share | None = None
    # The rival's GPUs above its weight. Once they are taken it is within its share, and the rest stay.
    surplus: float = inf


Claims = dict[Holder, Claim]

ALREADY_LEAVING = Claim(None, price=0)


def standing_gap(settings: Settings) -> float:
    return settings.gap_hours * HOUR / settings.standing_window_s


def member_gap(settings: Settings, project: Share) -> float:
    return settings.gap_hours * HOUR * max(project.weight, 1)


def why_yields(board: Board, holder: Holder, job: Job) -> Why | None:
    """The claim that a funded job has on a run, slices aside.

    NO_OTHER_ROOM is a last resort: it holds only if the caller finds that no other room can be made.
    """
    if holder.run.parked:
        return Why.PARKED
    if not holder.run.funded:
        return Why.WAS_SPARE
    project = board.shares[job.project]
    if holder.project is project:
        return _why_colleague_yields(board, holder, job)

    own, other = rivals(project, holder.project)
    leads_by_gap = own.standing + standing_gap(board.settings) < other.standing
    if other.surplus_for(own, job.gpus) <= 0:
        return Why.NO_OTHER_ROOM if leads_by_gap else None
    # Taking back by share from the job that displaced it would swap the two at every slice.
    if own.is_within(job.gpus) and own.id not in holder.run.displaced:
        return Why.SHARE
    return Why.STANDING if leads_by_gap else None


def _why_colleague_yields(board: Board, holder: Holder, job: Job) -> Why | None:
    other, project = holder.job, holder.project
    if other.priority != job.priority:
        return Why.PRIORITY if job.priority > other.priority else None
    if project.use_of(job.user) + member_gap(board.settings, project) < project.use_of(other.user):
        return Why.MEMBER_USE
    # Without this, a member's own stream of small jobs would starve their large one (rule 8).
    overtook = other.gpus < job.gpus and other.queued_at > job.queued_at
    if overtook and is_overdue(board, job) and project.use_of(job.user) <= project.use_of(other.user):
        return Why.OVERTOOK
    return None


def is_overdue(board: Board, job: Job) -> bool:
    return board.now - job.waiting_since >= board.settings.gap_hours * HOUR


def claims_on(board: Board, holders: Iterable[Holder], job: Job) -> Claims:
    """The job's ordinary claims on these runs: all but the last resort."""
    claims = {}
    for holder in holders:
        if holder.leaving:
            claims[holder] = ALREADY_LEAVING
        elif (why := why_yields(board, holder, job)) and why is not Why.NO_OTHER_ROOM:
            claims[holder] = _claim(board, holder, job, why)
    return claims


def _claim(board: Board, holder: Holder, job: Job, why: Why) -> Claim:
    cost = price(board, holder, why)
    if why in (Why.SHARE, Why.STANDING):
        own, other = rivals(board.shares[job.project], holder.project)
        return Claim(why, cost, other, other.surplus_for(own, job.gpus))
    return Claim(why, cost)


def price(board: Board, holder: Holder, why: Why) -> float:
    """The GPU-seconds that preempting a run wastes, weighted by how weak the claim on it is."""
    job, project = holder.job, holder.project
    # Idle time is no work lost.
    age_s = 0 if holder.run.parked else board.now - holder.run.started_at
    lost_s = SAVE_S + (min(age_s, LOAD_S) if job.resumable else age_s)
    cost = job.gpus * lost_s * RELUCTANCE[why]
    if holder.run.funded and project.held <= project.weight and why is not Why.REPACK:
        # Its project is owed these GPUs, and may well preempt a sibling to get them back.
        cost *= 2
    # Between equals, the heavier project and then the lower priority yield. Priority's part is bounded,
    # or a high one would turn preemptions onto other projects (rule 3).
    return cost * (1 + 0.1 / (1 + project.standing)) + atan(job.priority) * 1e-6


def reason_to_yield(board: Board, holder: Holder, job: Job, why: Why) -> Reason:
    project = board.shares[job.project]
    if why is Why.MEMBER_USE:
        own_use, other_use = project.use_of(holder.job.user), project.use_of(job.user)
        return Reason(why, other_job=job.id, own_use=own_use, other_use=other_use)
    if why in BETWEEN_ACCOUNTS:
        own, other = rivals(holder.project, project)
        return Reason(why, other_job=job.id, own=own.figures(), other=other.figures(job.gpus))
    return Reason(why, other_job=job.id)


def displaced_account(board: Board, holder: Holder, job: Job) -> Share | None:
    """The account whose share is broken into, if this run yields to this job."""
    project = board.shares[job.project]
    if not holder.run.funded or holder.project is project:
        return None
    _, other = rivals(project, holder.project)
    return other if other.is_within() else None
