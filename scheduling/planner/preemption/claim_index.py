"""Finds the runs that a job has a claim on, without looking at every run for every job.

`claims.py` decides whether a run yields. This index only narrows down which runs to ask it about.
"""

from bisect import bisect_left
from collections.abc import Container, Iterable, Mapping
from dataclasses import dataclass
from itertools import accumulate
from math import inf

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


NOBODY: tuple[list[Holder], Reach] = [], Reach(0, 0)


def _reach(holders: Iterable[Holder], taken: Container[Holder]) -> Reach:
    now = later = 0
    for holder in holders:
        if not holder.leaving and holder not in taken:
            later += holder.job.gpus
            if holder.open:
                now += holder.job.gpus
    return Reach(now, later)


def _gpus_by_node(holders: Iterable[Holder]) -> dict[NodeId, int]:
    by_node: dict[NodeId, int] = {}
    for holder in holders:
        for node_id, gpus in holder.run.placement.items():
            by_node[node_id] = by_node.get(node_id, 0) + gpus
    return by_node


class Ranking:
    """Sibling accounts with GPUs to lose, highest standing first, with running totals of their GPUs."""

    def __init__(self, state: PoolState, reaches: Mapping[Share, Reach]) -> None:
        self._gap = standing_gap(state.settings)
        self.shares = sorted(reaches, key=lambda share: -share.standing)
        self._keys = [-share.standing for share in self.shares]
        self.now = list(accumulate([reaches[share].now for share in self.shares], initial=0))
        self.later = list(accumulate([reaches[share].later for share in self.shares], initial=0))

    def yielding_to(self, own: Share, gpus: int) -> int:
        """How many of them yield to a job of this size from their sibling `own`."""
        if own.is_within(gpus):
            return len(self.shares)
        return bisect_left(self._keys, -(own.standing + self._gap))


class Index:
    """Looks up the runs that a job may preempt, ignoring runs that lie wholly on `promised_nodes`."""

    def __init__(self, state: PoolState, promised_nodes: set[NodeId]) -> None:
        self._state = state
        self._taken = {
            holder
            for node in state.nodes_of(promised_nodes)
            for holder in node.holders
            if promised_nodes.issuperset(holder.run.placement)
        }
        leaving = [holder.job.gpus for holder in state.leaving if holder not in self._taken]
        self._for_anyone = _reach(state.spare + state.parked, self._taken).later + sum(leaving)
        self._rankings: dict[tuple[AccountId, bool], Ranking] = {}
        self._reaches: dict[tuple[Share, int], Reach] = {}
        self._rivals: dict[tuple, tuple[tuple[Share, ...], Reach]] = {}
        self._colleagues: dict[tuple, tuple[list[Holder], Reach]] = {}
        self._lowest: dict[tuple[Share, int], float] = {}
        self._outside: dict[tuple, tuple[dict[NodeId, int], list[int]]] = {}
        self._useful: dict[tuple, tuple[Claims, set[Holder]]] = {}

    def reach(self, job: Job) -> Reach:
        """An upper bound on the held GPUs that the job could get, to skip searches that cannot succeed."""
        _, colleagues = self._likely_in_project(job)
        _, rivals = self._likely_rivals(job)
        return Reach(
            self._for_anyone + colleagues.now + rivals.now, self._for_anyone + colleagues.later + rivals.later
        )

    def has_enough_nodes(self, job: Job, *, only_open: bool) -> bool:
        """A closer bound: False if the GPUs within reach are too scattered to fit the job."""
        state = self._state
        shapes = state.shapes.of(job)
        if job.gpus == 1 or not shapes:
            return bool(shapes)
        least, needed = min([shape.part for shape in shapes]), min([shape.nodes for shape in shapes])
        rooms, sizes = self._rooms_outside_project(job, only_open)
        needed -= len(sizes) - bisect_left(sizes, least)
        if needed > 0:
            colleagues, _ = self._likely_in_project(job)
            for node_id, gpus in _gpus_by_node(self._may_go(colleagues, only_open)).items():
                counted = rooms.get(node_id, 0)
                needed -= counted < least <= gpus + max(counted, state.nodes[node_id].free)
        return needed <= 0

    def claims(self, job: Job, *, only_open: bool) -> Claims:
        """The job's claims on runs, leaving out nodes where they could not add up to enough."""
        state = self._state
        key = job.project, job.gpus, needs_of(job), only_open, state.moves
        if key not in self._useful:
            project = state.shares[job.project]
            rivals, _ = self._likely_rivals(job)
            holders = self._on_useful_nodes(job, self._likely((project, *rivals), only_open))
            # Only a colleague's funded run yields to one member's job and not to another's.
            others = [h for h in holders if h.project is not project or h.leaving or not h.run.funded]
            self._useful[key] = claims_on(state, others, job), set(holders)
        on_others, useful = self._useful[key]
        colleagues, _ = self._likely_in_project(job)
        return on_others | claims_on(state, filter(useful.__contains__, colleagues), job)

    def _rooms_outside_project(self, job: Job, only_open: bool) -> tuple[dict[NodeId, int], list[int]]:
        """The most room on each node without a colleague's funded run, and those amounts in order."""
        state = self._state
        rivals, _ = self._likely_rivals(job)
        key = rivals, only_open, state.moves
        if key not in self._outside:
            rooms = _gpus_by_node(self._likely(rivals, only_open))
            for node_id in rooms.keys() | state.roomy.keys():
                rooms[node_id] = rooms.get(node_id, 0) + max(state.nodes[node_id].free, 0)
            self._outside[key] = rooms, sorted(rooms.values())
        return self._outside[key]

    def _likely(self, accounts: Iterable[Share], only_open: bool) -> list[Holder]:
        """The runs that yield to anyone, and the funded runs of these accounts."""
        state = self._state
        holders = state.leaving + state.spare + state.parked
        for account in accounts:
            holders += state.funded[account]
        return self._may_go(dict.fromkeys(holders), only_open)

    def _may_go(self, holders: Iterable[Holder], only_open: bool) -> list[Holder]:
        taken = self._taken
        return [
            holder
            for holder in holders
            if (not only_open or holder.open or holder.leaving)
            and holder.free_by != NEVER
            and holder not in taken
        ]

    def _on_useful_nodes(self, job: Job, holders: list[Holder]) -> list[Holder]:
        nodes = self._state.nodes
        least = min((shape.part for shape in self._state.shapes.of(job)), default=NEVER)
        useful = {
            holder
            for node_id, gpus in _gpus_by_node(holders).items()
            if (node := nodes[node_id]).free + gpus >= least and suits(node.spec, job)
            for holder in node.holders
        }
        return list(filter(useful.__contains__, holders))

    def _likely_rivals(self, job: Job) -> tuple[tuple[Share, ...], Reach]:
        state = self._state
        key = job.project, job.gpus, state.moves
        if key not in self._rivals:
            rivals: list[Share] = []
            reach = Reach(0, 0)
            for share in state.shares[job.project].lineage:
                ranking = self._ranking(share, job.gpus)
                count = ranking.yielding_to(share, job.gpus)
                rivals += ranking.shares[:count]
                reach.now += ranking.now[count]
                reach.later += ranking.later[count]
            self._rivals[key] = tuple(rivals), reach
        return self._rivals[key]

    def _ranking(self, own: Share, gpus: int) -> Ranking:
        key = own.siblings[0].id, own.is_short(gpus)
        if key not in self._rankings:
            exposed = [other for other in own.siblings if other.held and other.surplus_for(own, gpus) > 0]
            self._rankings[key] = Ranking(self._state, {other: self._reach_of(other) for other in exposed})
        return self._rankings[key]

    def _reach_of(self, account: Share) -> Reach:
        holders = self._state.funded[account]
        key = account, len(holders)
        if key not in self._reaches:
            self._reaches[key] = _reach(holders, self._taken)
        return self._reaches[key]

    def _likely_in_project(self, job: Job) -> tuple[list[Holder], Reach]:
        # Jobs come oldest first, so the list cached for the first of a kind includes all that later ones
        # need.
        state = self._state
        was_overtaken = job.gpus > 1 and is_overdue(state, job)
        key = job.project, job.user, job.priority, job.gpus if was_overtaken else 0
        if key not in self._colleagues:
            project = state.shares[job.project]
            self._colleagues[key] = self._find_in_project(job, project, was_overtaken)
        return self._colleagues[key]

    def _find_in_project(self, job: Job, project: Share, was_overtaken: bool) -> tuple[list[Holder], Reach]:
        priority, lowest = job.priority, self._lowest_priority(project)
        if priority < lowest:
            return NOBODY
        most = project.use_of(job.user) + member_gap(self._state.settings, project)
        heavier = {user for user, use in project.use_by_member.items() if use > most}
        if priority == lowest and not heavier and not was_overtaken:
            return NOBODY
        likely = [
            holder
            for holder in self._state.funded[project]
            if (
                (other := holder.job).user in heavier
                or other.priority < priority
                or (was_overtaken and other.queued_at > job.queued_at and other.gpus < job.gpus)
            )
            and other.priority <= priority
        ]
        return likely, _reach(likely, self._taken)

    def _lowest_priority(self, project: Share) -> float:
        holders = self._state.funded[project]
        key = project, len(holders)
        if key not in self._lowest:
            self._lowest[key] = min([holder.job.priority for holder in holders], default=inf)
        return self._lowest[key]


class Targets:
    """The indexes of runs that jobs may preempt. Build it again after any preemption.

    A run that starts after it is built may be missed until the next pass.
    """

    def __init__(self, state: PoolState) -> None:
        self._state = state
        reserved = {node for promise in state.promises.values() for node in state.nodes_of(promise.placement)}
        taken = {node: time for node in reserved if (time := node.all_promised_from()) != NEVER}
        self._last_gap_ends = max(taken.values(), default=ALWAYS)
        self._all_but_earmarked = Index(state, {node.id for node, time in taken.items() if time == ALWAYS})
        self._unpromised = Index(state, {node.id for node in taken})

    def index_for(self, job: Job) -> Index:
        """The index to search. A job too long to run before any promise skips the fully promised nodes."""
        state = self._state
        if state.now + job.slice_s < self._last_gap_ends or job.id in state.promises:
            return self._all_but_earmarked
        return self._unpromised
