"""Finds the runs that a job has a claim on, without looking at every run for every job.

`claims.py` has the last word on each run. This index only narrows down which ones to ask it about.
"""

from bisect import bisect_left
from collections.abc import Container, Iterable
from dataclasses import dataclass
from itertools import accumulate

from .board import Board
from .claims import Claims, claims_on, is_overdue, member_gap, standing_gap
from .nodes import ALWAYS, NEVER, Holder
from .shapes import needs_of, suits
from .shares import Share
from .snapshot import AccountId, Job, NodeId


@dataclass(slots=True)
class Reach:
    """A number of GPUs that runs hold: those past their slice, and those at any stage."""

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
    """Siblings that have GPUs to lose, heaviest first, with running totals of their GPUs."""

    def __init__(self, board: Board, shares: Iterable[Share], booked: Container[Holder]) -> None:
        self._gap = standing_gap(board.settings)
        self.shares = sorted(shares, key=lambda share: -share.standing)
        self._keys = [-share.standing for share in self.shares]
        reaches = [_reach(board.funded[share], booked) for share in self.shares]
        self.now = list(accumulate([reach.now for reach in reaches], initial=0))
        self.later = list(accumulate([reach.later for reach in reaches], initial=0))

    def yielding_to(self, own: Share, gpus: int) -> int:
        """How many of them yield to a job of this size from their sibling `own`."""
        if own.is_within(gpus):
            return len(self.shares)
        return bisect_left(self._keys, -(own.standing + self._gap))


class Index:
    """The runs that have a GPU outside the booked nodes."""

    def __init__(self, board: Board, booked_nodes: set[NodeId]) -> None:
        self._board = board
        self._booked = {
            holder
            for node in board.nodes_of(booked_nodes)
            for holder in node.holders
            if booked_nodes.issuperset(holder.run.placement)
        }
        leaving = [holder.job.gpus for holder in board.leaving if holder not in self._booked]
        self._for_anyone = _reach(board.spare + board.parked, self._booked).later + sum(leaving)
        self._rankings: dict[tuple[AccountId, bool], Ranking] = {}
        self._colleagues: dict[tuple, tuple[list[Holder], Reach]] = {}
        self._useful: dict[tuple, tuple[Claims, set[Holder]]] = {}

    def reach(self, job: Job) -> Reach:
        """At most this many held GPUs can be had for the job."""
        _, colleagues = self._likely_in_project(job)
        now = self._for_anyone + colleagues.now
        later = self._for_anyone + colleagues.later
        for share in self._board.shares[job.project].lineage:
            ranking = self._ranking(share, job.gpus)
            count = ranking.yielding_to(share, job.gpus)
            now += ranking.now[count]
            later += ranking.later[count]
        return Reach(now, later)

    def claims(self, job: Job, *, only_open: bool) -> Claims:
        """The job's claims on runs, leaving out nodes where they could not add up to enough."""
        board = self._board
        key = job.project, job.gpus, needs_of(job), only_open, board.moves
        if key not in self._useful:
            project = board.shares[job.project]
            holders = self._on_useful_nodes(job, self._likely(job, only_open))
            # Only a colleague's funded run yields to one member's job and not to another's.
            others = [h for h in holders if h.project is not project or h.leaving or not h.run.funded]
            self._useful[key] = claims_on(board, others, job), set(holders)
        on_others, useful = self._useful[key]
        colleagues, _ = self._likely_in_project(job)
        return on_others | claims_on(board, filter(useful.__contains__, colleagues), job)

    def _likely(self, job: Job, only_open: bool) -> list[Holder]:
        board = self._board
        project = board.shares[job.project]
        holders = board.leaving + board.spare + board.parked + board.funded[project]
        for share in project.lineage:
            ranking = self._ranking(share, job.gpus)
            for rival in ranking.shares[: ranking.yielding_to(share, job.gpus)]:
                holders += board.funded[rival]
        return [
            holder
            for holder in dict.fromkeys(holders)
            if (holder.open or holder.leaving or not only_open)
            and holder.free_by != NEVER
            and holder not in self._booked
        ]

    def _on_useful_nodes(self, job: Job, holders: list[Holder]) -> list[Holder]:
        nodes = self._board.nodes
        least = min((shape.part for shape in self._board.shapes.of(job)), default=NEVER)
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
            self._rankings[key] = Ranking(self._board, exposed, self._booked)
        return self._rankings[key]

    def _likely_in_project(self, job: Job) -> tuple[list[Holder], Reach]:
        # Jobs come oldest first, so what holds for the first of a kind covers the others.
        board = self._board
        was_overtaken = job.gpus > 1 and is_overdue(board, job)
        key = job.project, job.user, job.priority, job.gpus if was_overtaken else 0
        if key not in self._colleagues:
            project = board.shares[job.project]
            most = project.use_of(job.user) + member_gap(board.settings, project)
            overtaken_after = job.queued_at if was_overtaken else NEVER
            likely = [
                holder
                for holder in board.funded[project]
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
    """Good for as long as nobody is preempted. A run started meanwhile may be missed until the next pass."""

    def __init__(self, board: Board) -> None:
        self._board = board
        reserved = {node for promise in board.promises.values() for node in board.nodes_of(promise.placement)}
        booked = {node: time for node in reserved if (time := node.booked_from()) != NEVER}
        self._last_gap_ends = max(booked.values(), default=ALWAYS)
        self._all_but_earmarked = Index(board, {node.id for node, time in booked.items() if time == ALWAYS})
        self._unbooked = Index(board, {node.id for node in booked})

    def index_for(self, job: Job) -> Index:
        """Most jobs are too long for any gap before a promise, and need not look at the promised nodes."""
        board = self._board
        if board.now + job.slice_s < self._last_gap_ends or job.id in board.promises:
            return self._all_but_earmarked
        return self._unbooked
