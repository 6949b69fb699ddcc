"""Finds the runs that a job has a claim on, without looking at every run for every job.

`claims.py` decides whether a run yields. This index only narrows down which runs to ask it about.
"""

from bisect import bisect_left
from collections.abc import Container, Iterable
from dataclasses import dataclass
from itertools import accumulate

from scheduling.planner.nodes import ALWAYS, NEVER, Holder
from scheduling.planner.ordering.shares import Share
from scheduling.planner.placement.shapes import needs_of, suits
from scheduling.planner.pool_state import PoolState
from scheduling.planner.snapshot import AccountId, Job, NodeId

from .claims import Claims, claims_on, is_overdue, member_gap, standing_gap


@dataclass(slots=True)
class Reach:
    """GPUs that runs hold: `now` counts runs past their slices, and `later` those inside a slice too."""

    now: int
    later: int


def _reach(holders: Iterable[Holder], booked: Container[Holder]) -> Reach:
    now = later = 0
    for holder in holders:
        if not holder.leaving and holder not in booked:
            later += holder.job.gpus
            if holder.open:
                now += holder.job.gpus
    return Reach(now, later)


class Ranking:
    """Sibling accounts with GPUs to lose, highest standing first, with running totals of their GPUs."""

    def __init__(self, state: PoolState, shares: Iterable[Share], booked: Container[Holder]) -> None:
        self._gap = standing_gap(state.settings)
        self.shares = sorted(shares, key=lambda share: -share.standing)
        self._keys = [-share.standing for share in self.shares]
        reaches = [_reach(state.funded[share], booked) for share in self.shares]
        self.now = list(accumulate([reach.now for reach in reaches], initial=0))
        self.later = list(accumulate([reach.later for reach in reaches], initial=0))

    def yielding_to(self, own: Share, gpus: int) -> int:
        """How many of them yield to a job of this size from their sibling `own`."""
        if own.is_within(gpus):
            return len(self.shares)
        return bisect_left(self._keys, -(own.standing + self._gap))


class Index:
    """Looks up the runs that a job may preempt, ignoring runs that lie wholly on `booked_nodes`."""

    def __init__(self, state: PoolState, booked_nodes: set[NodeId]) -> None:
        self._state = state
        self._booked = {
            holder
            for node in state.nodes_of(booked_nodes)
            for holder in node.holders
            if booked_nodes.issuperset(holder.run.placement)
        }
        leaving = [holder.job.gpus for holder in state.leaving if holder not in self._booked]
        self._for_anyone = _reach(state.spare + state.parked, self._booked).later + sum(leaving)
        self._rankings: dict[tuple[AccountId, bool], Ranking] = {}
        self._colleagues: dict[tuple, tuple[list[Holder], Reach]] = {}
        self._useful: dict[tuple, tuple[Claims, set[Holder]]] = {}

    def reach(self, job: Job) -> Reach:
        """An upper bound on the held GPUs that the job could get, to skip searches that cannot succeed."""
        _, colleagues = self._likely_in_project(job)
        now = self._for_anyone + colleagues.now
        later = self._for_anyone + colleagues.later
        for share in self._state.shares[job.project].lineage:
            ranking = self._ranking(share, job.gpus)
            count = ranking.yielding_to(share, job.gpus)
            now += ranking.now[count]
            later += ranking.later[count]
        return Reach(now, later)

    def claims(self, job: Job, *, only_open: bool) -> Claims:
        """The job's claims on runs, leaving out nodes where they could not add up to enough."""
        state = self._state
        key = job.project, job.gpus, needs_of(job), only_open, state.moves
        if key not in self._useful:
            project = state.shares[job.project]
            holders = self._on_useful_nodes(job, self._likely(job, only_open))
            # Only a colleague's funded run yields to one member's job and not to another's.
            others = [h for h in holders if h.project is not project or h.leaving or not h.run.funded]
            self._useful[key] = claims_on(state, others, job), set(holders)
        on_others, useful = self._useful[key]
        colleagues, _ = self._likely_in_project(job)
        return on_others | claims_on(state, filter(useful.__contains__, colleagues), job)

    def _likely(self, job: Job, only_open: bool) -> list[Holder]:
        state = self._state
        project = state.shares[job.project]
        holders = state.leaving + state.spare + state.parked + state.funded[project]
        for share in project.lineage:
            ranking = self._ranking(share, job.gpus)
            for rival in ranking.shares[: ranking.yielding_to(share, job.gpus)]:
                holders += state.funded[rival]
        return [
            holder
            for holder in dict.fromkeys(holders)
            if (holder.open or holder.leaving or not only_open)
            and holder.free_by != NEVER
            and holder not in self._booked
        ]

    def _on_useful_nodes(self, job: Job, holders: list[Holder]) -> list[Holder]:
        nodes = self._state.nodes
        least = min((shape.part for shape in self._state.shapes.of(job)), default=NEVER)
        freed: dict[NodeId, int] = {}
        for holder in holders:
            for node_id, gpus in holder.run.placement.items():
                freed[node_id] = freed.get(node_id, 0) + gpus
        useful = {
            node_id
            for node_id, gpus in freed.items()
            if nodes[node_id].free + gpus >= least and suits(nodes[node_id].spec, job)
        }
        return [holder for holder in holders if not useful.isdisjoint(holder.run.placement)]

    def _ranking(self, own: Share, gpus: int) -> Ranking:
        key = own.siblings[0].id, own.is_short(gpus)
        if key not in self._rankings:
            exposed = [other for other in own.siblings if other.held and other.surplus_for(own, gpus) > 0]
            self._rankings[key] = Ranking(self._state, exposed, self._booked)
        return self._rankings[key]

    def _likely_in_project(self, job: Job) -> tuple[list[Holder], Reach]:
        # Jobs come oldest first, so the list cached for the first of a kind includes all that later ones
        # need.
        state = self._state
        was_overtaken = job.gpus > 1 and is_overdue(state, job)
        key = job.project, job.user, job.priority, job.gpus if was_overtaken else 0
        if key not in self._colleagues:
            project = state.shares[job.project]
            most = project.use_of(job.user) + member_gap(state.settings, project)
            overtaken_after = job.queued_at if was_overtaken else NEVER
            likely = [
                holder
                for holder in state.funded[project]
                if (other := holder.job).priority <= job.priority
                and (
                    other.priority < job.priority
                    or project.use_by_member.get(other.user, 0) > most
                    or (other.queued_at > overtaken_after and other.gpus < job.gpus)
                )
            ]
            self._colleagues[key] = likely, _reach(likely, self._booked)
        return self._colleagues[key]


class Targets:
    """The indexes of runs that jobs may preempt. Build it again after any preemption.

    A run that starts after it is built may be missed until the next pass.
    """

    def __init__(self, state: PoolState) -> None:
        self._state = state
        reserved = {node for promise in state.promises.values() for node in state.nodes_of(promise.placement)}
        booked = {node: time for node in reserved if (time := node.booked_from()) != NEVER}
        self._last_gap_ends = max(booked.values(), default=ALWAYS)
        self._all_but_earmarked = Index(state, {node.id for node, time in booked.items() if time == ALWAYS})
        self._unbooked = Index(state, {node.id for node in booked})

    def index_for(self, job: Job) -> Index:
        """The index to search. A job too long to run before any promise skips the fully promised nodes."""
        state = self._state
        if state.now + job.slice_s < self._last_gap_ends or job.id in state.promises:
            return self._all_but_earmarked
        return self._unbooked
