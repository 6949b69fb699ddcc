"""Finds the runs that a job has a claim on, without looking at every run for every job.

`claims.py` has the last word on each run. This index only narrows down which ones to ask it about.
"""

from bisect import bisect_left
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import accumulate

from .board import Board
from .claims import ALREADY_LEAVING, Claim, claim_on, standing_gap, why_yields
from .decisions import Why
from .nodes import NEVER, Holder
from .shares import Share
from .snapshot import AccountId, Job, UserId

Claims = dict[Holder, Claim]


@dataclass(slots=True)
class Reach:
    """A number of GPUs that runs hold: those past their slice, and those at any stage."""

    now: int
    later: int


def _reach(holders: Iterable[Holder]) -> Reach:
    now = later = 0
    for holder in holders:
        if not holder.leaving:
            later += holder.job.gpus
            if holder.open:
                now += holder.job.gpus
    return Reach(now, later)


class Ranking:
    """The siblings that are beyond their share, heaviest first, with running totals of their GPUs."""

    def __init__(self, board: Board, siblings: Iterable[Share]) -> None:
        self._gap = standing_gap(board.settings)
        self.shares = [share for share in siblings if share.held and not share.is_within()]
        self.shares.sort(key=lambda share: -share.standing)
        self._keys = [-share.standing for share in self.shares]
        reaches = [_reach(board.funded[share]) for share in self.shares]
        self.now = list(accumulate([reach.now for reach in reaches], initial=0))
        self.later = list(accumulate([reach.later for reach in reaches], initial=0))

    def yielding_to(self, own: Share, gpus: int) -> int:
        """How many of them yield to a job of this size from their sibling `own`."""
        if own.is_within(gpus):
            return len(self.shares)
        return bisect_left(self._keys, -(own.standing + self._gap))


class Targets:
    """Good for as long as nobody is preempted. A run started meanwhile may be missed until the next pass."""

    def __init__(self, board: Board) -> None:
        self._board = board
        self._rankings: dict[int, Ranking] = {}
        self._colleagues: dict[tuple[AccountId, UserId, int], tuple[list[Holder], Reach]] = {}
        self._for_anyone = _reach(board.spare).later + sum([holder.job.gpus for holder in board.leaving])

    def reach(self, job: Job) -> Reach:
        """At most this many held GPUs can be had for the job."""
        _, colleagues = self._colleagues_yielding_to(job)
        now = self._for_anyone + colleagues.now
        later = self._for_anyone + colleagues.later
        for share in self._board.shares[job.project].lineage:
            ranking = self._ranking(share)
            count = ranking.yielding_to(share, job.gpus)
            now += ranking.now[count]
            later += ranking.later[count]
        return Reach(now, later)

    def claims(self, job: Job, *, only_open: bool) -> Claims:
        board = self._board
        claims = dict.fromkeys(board.leaving, ALREADY_LEAVING)
        for holder in self._likely(job):
            if holder.open or not (only_open or holder.leaving or holder.free_by == NEVER):
                why = why_yields(board, holder, job)
                if why and why is not Why.NO_OTHER_ROOM:
                    claims[holder] = claim_on(board, holder, job, why)
        return claims

    def _likely(self, job: Job) -> Iterator[Holder]:
        yield from self._board.spare
        yield from self._colleagues_yielding_to(job)[0]
        for share in self._board.shares[job.project].lineage:
            ranking = self._ranking(share)
            for rival in ranking.shares[: ranking.yielding_to(share, job.gpus)]:
                yield from self._board.funded[rival]

    def _ranking(self, share: Share) -> Ranking:
        key = share.siblings[0].id
        if key not in self._rankings:
            self._rankings[key] = Ranking(self._board, share.siblings)
        return self._rankings[key]

    def _colleagues_yielding_to(self, job: Job) -> tuple[list[Holder], Reach]:
        key = job.project, job.user, job.priority
        if key not in self._colleagues:
            board = self._board
            holders = [
                holder
                for holder in board.funded[board.shares[job.project]]
                if (holder.job.user != job.user or holder.job.priority < job.priority)
                and why_yields(board, holder, job)
            ]
            self._colleagues[key] = holders, _reach(holders)
        return self._colleagues[key]
