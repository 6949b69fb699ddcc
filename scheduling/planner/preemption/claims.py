"""Who yields to whom once a slice is over (rules 2 and 3), and what each victim costs."""

from collections.abc import Iterable
from math import atan, inf
from typing import NamedTuple

from scheduling.planner.decisions import Reason, Why
from scheduling.planner.nodes import Holder
from scheduling.planner.ordering.shares import Share, rivals
from scheduling.planner.pool_state import PoolState
from scheduling.planner.snapshot import HOUR, Job, Settings

# The seconds that a victim is assumed to lose by saving and by reloading, to compare with unsaved work.
SAVE_S = 60
LOAD_S = 120

# Puts a funded run that would lose its work behind every run that would not, whatever their sizes.
LAST_VICTIM = 1e6

# Multiplies a victim's price, by the kind of claim on it, so that weaker claims are used last.
RELUCTANCE = {
    Why.PARKED: 1e-4,
    Why.REPACK: 0.2,
    Why.WAS_SPARE: 0.25,
    Why.SHARE: 1,
    Why.STANDING: 1,
    Why.PRIORITY: 2,
    Why.MEMBER_USE: 2,
    Why.OVERTOOK: 2,
    Why.BOOKING: 8,
    Why.PROMISE: 8,
    Why.QUICK: 8,
    Why.REPLACEMENT: 8,
    Why.NO_OTHER_ROOM: 8,
    Why.OWN_SHARE: 8,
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
# A claim's `why`, `rival` and `surplus`. Here a `why` of None means that there is no claim.
Terms = tuple[Why | None, Share | None, float]

ALREADY_LEAVING = Claim(None, price=0)


def standing_gap(settings: Settings) -> float:
    return settings.gap_hours * HOUR / settings.standing_window_s


def member_gap(settings: Settings, project: Share) -> float:
    return settings.gap_hours * HOUR * max(project.weight, 1)


def why_yields(state: PoolState, holder: Holder, job: Job) -> Why | None:
    """Why the run would yield to this funded job once its slice is over, or None if it would not.

    NO_OTHER_ROOM is a last resort: it holds only if the caller finds that no other room can be made.
    """
    if holder.run.parked:
        return Why.PARKED
    if not holder.run.funded:
        return Why.WAS_SPARE
    project = state.shares[job.project]
    if holder.project is project:
        return _why_colleague_yields(state, holder, job)

    own, other = rivals(project, holder.project)
    leads_by_gap = own.standing + standing_gap(state.settings) < other.standing
    if other.surplus_for(own, job.gpus) <= 0:
        return Why.NO_OTHER_ROOM if leads_by_gap else None
    # An account may not take back by share from the run that displaced it, or they would swap every slice.
    if own.is_within(job.gpus) and own.id not in holder.run.displaced:
        return Why.SHARE
    return Why.STANDING if leads_by_gap else None


def _why_colleague_yields(state: PoolState, holder: Holder, job: Job) -> Why | None:
    other, project = holder.job, holder.project
    if other.priority != job.priority:
        return Why.PRIORITY if job.priority > other.priority else None
    if project.use_of(job.user) + member_gap(state.settings, project) < project.use_of(other.user):
        return Why.MEMBER_USE
    # Without this, a member's own stream of small jobs would starve their large one (rule 8).
    overtook = other.gpus < job.gpus and other.queued_at > job.queued_at
    if overtook and is_overdue(state, job) and project.use_of(job.user) <= project.use_of(other.user):
        return Why.OVERTOOK
    return None


def is_overdue(state: PoolState, job: Job) -> bool:
    return state.now - job.waiting_since >= state.settings.gap_hours * HOUR


def claims_on(state: PoolState, holders: Iterable[Holder], job: Job) -> Claims:
    """The job's ordinary claims on these runs: all but the last resort."""
    claims = {}
    project = state.shares[job.project]
    # Another project's runs all yield on the same terms, unless a run's own state or past says otherwise.
    by_project: dict[Share, Terms] = {}
    for holder in holders:
        if holder.leaving:
            claims[holder] = ALREADY_LEAVING
            continue
        run = holder.run
        if holder.project is project or run.parked or run.displaced or not run.funded:
            why, rival, surplus = _terms(state, holder, job)
        else:
            if holder.project not in by_project:
                by_project[holder.project] = _terms(state, holder, job)
            why, rival, surplus = by_project[holder.project]
        if why:
            claims[holder] = Claim(why, price(state, holder, why), rival, surplus)
    return claims


def _terms(state: PoolState, holder: Holder, job: Job) -> Terms:
    why = why_yields(state, holder, job)
    if why is Why.SHARE or why is Why.STANDING:
        own, other = rivals(state.shares[job.project], holder.project)
        return why, other, other.surplus_for(own, job.gpus)
    return None if why is Why.NO_OTHER_ROOM else why, None, inf


def price(state: PoolState, holder: Holder, why: Why) -> float:
    """The GPU-seconds that preempting a run wastes, weighted by how weak the claim on it is."""
    job, project = holder.job, holder.project
    # Idle time is no work lost.
    age_s = 0 if holder.run.parked else state.now - holder.run.started_at
    keeps_its_work = job.resumable and job.saves
    lost_s = SAVE_S + (min(age_s, LOAD_S) if keeps_its_work else age_s)
    cost = job.gpus * lost_s * RELUCTANCE[why]
    if not keeps_its_work and holder.run.funded and not holder.run.parked:
        cost *= LAST_VICTIM
    if holder.run.funded and project.held <= project.weight and why is not Why.REPACK:
        # Its project is owed these GPUs, and may well preempt a sibling to get them back.
        cost *= 2
    # Between equal victims, the project with the higher standing yields, and then the lower priority.
    # Priority's effect is bounded, or a high one would push preemptions onto other projects (rule 3).
    return cost * (1 + 0.1 / (1 + project.standing)) + atan(job.priority) * 1e-6


def reason_to_yield(state: PoolState, holder: Holder, job: Job, why: Why) -> Reason:
    project = state.shares[job.project]
    if why is Why.MEMBER_USE:
        own_use, other_use = project.use_of(holder.job.user), project.use_of(job.user)
        return Reason(why, other_job=job.id, own_use=own_use, other_use=other_use)
    if why is Why.OWN_SHARE:
        return Reason(why, other_job=job.id, other=project.figures(job.gpus))
    if why in BETWEEN_ACCOUNTS:
        own, other = rivals(holder.project, project)
        return Reason(why, other_job=job.id, own=own.figures(), other=other.figures(job.gpus))
    return Reason(why, other_job=job.id, booking=job.booking)


def displaced_account(state: PoolState, holder: Holder, job: Job) -> Share | None:
    """The account that would lose GPUs although it is within its share, if this run yields to this job."""
    project = state.shares[job.project]
    if not holder.run.funded or holder.project is project:
        return None
    _, other = rivals(project, holder.project)
    return other if other.is_within() else None
