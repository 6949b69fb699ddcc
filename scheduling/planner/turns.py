"""One funded job's turn: start on free GPUs, or else preempt, or else be promised a start."""

from collections import Counter

from . import last_resort
from .board import Board
from .decisions import Reason, Why
from .nodes import Ask
from .placement import place
from .promises import earliest_room, ready_at, take
from .quick import keep_gpus_free
from .shapes import needs_of
from .snapshot import AccountId, Job, Placement
from .targets import Claims, Targets
from .victims import Room, cheapest_room_now

# Finding victims means looking at much of the pool. A pass does it for this many jobs, and then asks
# for another pass at once, so that its time grows with the pool and not with the pool's square.
ROOMS_PER_PASS = 8


class Turns:
    def __init__(self, board: Board) -> None:
        self._board = board
        self._targets = Targets(board)
        self._rooms_made = 0
        self._promised: Counter[AccountId] = Counter()
        for promise in board.promises.values():
            if not promise.earmarked:
                self._promised[promise.job.project] += promise.job.gpus
        # Kinds of job that have been tried in vain. Jobs of one kind get one answer.
        self._no_free_gpus: set[tuple] = set()
        self._no_room: set[tuple] = set()

    @property
    def is_cut_short(self) -> bool:
        return self._rooms_made >= ROOMS_PER_PASS

    def take_turn(self, job: Job) -> None:
        board = self._board
        if job.gpus <= board.free_gpus and self._start(job):
            return
        if self.is_cut_short:
            return
        kind = job.project, job.user, job.priority, job.gpus, job.slice_s, job.grace_s, needs_of(job)
        if kind in self._no_room:
            return
        if room := self._find_room(job):
            self._forget_promise(job)
            take(board, job, room)
            if not board.promises[job.id].earmarked:
                self._promised[job.project] += job.gpus
            self._rooms_made += 1
            self._targets = Targets(board)
            keep_gpus_free(board)
        elif job.id not in board.promises:
            self._no_room.add(kind)

    def _start(self, job: Job) -> bool:
        board = self._board
        ask = board.ask(job, board.now)
        kind = job.gpus, ask.free_by if board.promises else None, needs_of(job)
        if kind in self._no_free_gpus and job.id not in board.promises:
            return False
        placement = place(board, ask)
        if placement is None:
            self._no_free_gpus.add(kind)
            return False

        self._forget_promise(job)
        takes_kept_gpus = any(node.kept for node in board.nodes_of(placement))
        board.start(job, placement, _reason_to_start(board, ask, placement))
        if takes_kept_gpus:
            keep_gpus_free(board)
        return True

    def _forget_promise(self, job: Job) -> None:
        """The job is about to give up its reservation for something sooner, which frees those GPUs."""
        if job.id in self._board.promises:
            self._promised[job.project] -= job.gpus
            self._no_free_gpus.clear()
            self._no_room.clear()

    def _find_room(self, job: Job) -> Room | None:
        board = self._board
        reach = self._targets.reach(job)
        missing = max(job.gpus - board.free_gpus, 1)

        if reach.now >= missing:
            room = cheapest_room_now(board, job, self._targets.claims(job, only_open=True))
            promise = board.promises.get(job.id)
            if room and room.victims and (promise is None or ready_at(board, room) < promise.at):
                return room

        if not self._may_be_promised(job):
            return None
        claims: Claims = {}
        if reach.later >= missing:
            claims = self._targets.claims(job, only_open=False)
            if (room := earliest_room(board, job, claims)) and room.victims:
                return room

        accounts = last_resort.accounts_in_the_way(board, job)
        if not accounts or reach.later + sum(account.held for account in accounts) < missing:
            return None
        if last_resort.other_room_exists(board, job):
            return None
        claims = last_resort.widen(board, claims or self._targets.claims(job, only_open=False), accounts)
        room = earliest_room(board, job, claims)
        return room if room and room.victims else None

    def _may_be_promised(self, job: Job) -> bool:
        """A promise outlives the claim behind it, so beyond its share a project gets one at a time."""
        if job.id in self._board.promises:
            return False
        promised = self._promised[job.project]
        return not promised or self._board.shares[job.project].is_within(promised + job.gpus)


def _reason_to_start(board: Board, ask: Ask, placement: Placement) -> Reason:
    for node in board.nodes_of(placement):
        for promise in node.promises.values():
            if promise.job is not ask.job and ask.free_by <= promise.at:
                return Reason(Why.BACKFILL, other_job=promise.job.id, at=promise.at)
    return Reason(Why.FREE_GPUS, own=board.shares[ask.job.project].figures(ask.job.gpus))
