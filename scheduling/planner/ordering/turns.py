"""One funded job's turn: start on free GPUs, or else make room, or else be promised a start."""

from collections import Counter

from . import last_resort
from .board import Board
from .claims import Claims
from .decisions import Reason, Why
from .nodes import NEVER, Ask
from .patience import Patience
from .placement import place
from .promises import earliest_room, ready_at, take
from .quick_reserve import keep_gpus_free, may_take_kept, top_up
from .repacking import keep_seats, movable_runs, seats_for
from .shapes import needs_of
from .shares import Share
from .snapshot import AccountId, Job, JobId, Placement
from .targets import Reach, Targets
from .victims import Room, cheapest_room_now


class Turns:
    def __init__(self, board: Board) -> None:
        self._board = board
        self._targets = Targets(board)
        self._patience = Patience(board)
        # The jobs that hold back from preempting, and until when.
        self.patient: dict[JobId, int] = {}
        self._promised: Counter[AccountId] = Counter()
        for promise in board.promises.values():
            if not promise.earmarked:
                self._promised[promise.job.project] += promise.job.gpus
        # Kinds of job that have been tried in vain. Jobs of one kind get one answer.
        self._no_free_gpus: set[tuple] = set()
        self._no_repacking: set[tuple] = set()
        # With the shortest time that was asked for, since a longer job fits no better.
        self._no_room: dict[tuple, int] = {}
        self._in_the_way: dict[tuple[AccountId, int, int], tuple[list[Share], int]] = {}

    def take_turn(self, job: Job) -> None:
        room = None
        if job.gpus <= self._board.free_gpus:
            if self._start(job):
                return
            room = self._room_by_repacking(job)
        if not self._board.is_cut_short and (room := room or self._room_by_claims(job)):
            self._take(job, room)

    def _start(self, job: Job) -> bool:
        board = self._board
        kind = job.gpus, board.length_that_matters(job), needs_of(job)
        if kind in self._no_free_gpus and job.id not in board.promises:
            return False
        ask = board.ask(job, board.now, may_take_kept=may_take_kept(board, job))
        placement = place(board, ask)
        if placement is None:
            self._no_free_gpus.add(kind)
            return False

        self._forget_promise(job)
        board.start(job, placement, _reason_to_start(board, ask, placement))
        top_up(board)
        return True

    def _take(self, job: Job, room: Room) -> None:
        board = self._board
        self._forget_promise(job)
        seats = seats_for(board, job, room) or {}
        take(board, job, room)
        keep_seats(board, seats)
        if not board.promises[job.id].earmarked:
            self._promised[job.project] += job.gpus
        self._targets = Targets(board)
        keep_gpus_free(board)

    def _forget_promise(self, job: Job) -> None:
        """The job is about to give up its reservation for something sooner, which frees those GPUs."""
        if job.id in self._board.promises:
            self._promised[job.project] -= job.gpus
            self._no_free_gpus.clear()
            self._no_room.clear()

    def _room_by_repacking(self, job: Job) -> Room | None:
        """There are enough free GPUs, but they are scattered."""
        kind = job.gpus, needs_of(job)
        if self._board.is_cut_short or kind in self._no_repacking:
            return None
        room = cheapest_room_now(self._board, job, movable_runs(self._board, job))
        if room and self._is_worth_taking(job, room):
            return room
        self._no_repacking.add(kind)
        return None

    def _room_by_claims(self, job: Job) -> Room | None:
        board = self._board
        has_promise = job.id in board.promises
        kind = job.project, job.user, job.priority, job.gpus, needs_of(job)
        seconds = board.length_that_matters(job)
        if seconds >= self._no_room.get(kind, NEVER) and not has_promise:
            return None

        reach = self._targets.index_for(job).reach(job)
        missing = max(job.gpus - board.free_gpus, 1)
        if reach.now >= missing:
            if not has_promise and (until := self._patience.ends_at(job)):
                self.patient[job.id] = until
                return None
            if room := self._room_now(job):
                return room
        if has_promise:
            return None
        if self._may_be_promised(job) and (room := self._room_later(job, reach, missing)):
            return room
        self._no_room[kind] = seconds
        return None

    def _room_now(self, job: Job) -> Room | None:
        board = self._board
        claims = self._targets.index_for(job).claims(job, only_open=True)
        movable = movable_runs(board, job)
        for choice in (claims | movable, claims) if movable else (claims,):
            room = cheapest_room_now(board, job, choice, may_take_kept=may_take_kept(board, job))
            if room and self._is_worth_taking(job, room):
                return room
        return None

    def _is_worth_taking(self, job: Job, room: Room) -> bool:
        promise = self._board.promises.get(job.id)
        is_sooner = promise is None or ready_at(self._board, room) < promise.at
        return is_sooner and seats_for(self._board, job, room) is not None

    def _may_be_promised(self, job: Job) -> bool:
        """A promise outlives the claim behind it, so beyond its share a project gets one at a time."""
        promised = self._promised[job.project]
        return not promised or self._board.shares[job.project].is_within(promised + job.gpus)

    def _room_later(self, job: Job, reach: Reach, missing: int) -> Room | None:
        """The room that the ends of slices will make or, as a last resort, room in others' shares."""
        board, index = self._board, self._targets.index_for(job)
        if reach.later >= missing and (room := self._earliest(job, index.claims(job, only_open=False))):
            return room

        accounts, held = self._accounts_in_the_way(job)
        if not accounts or reach.later + held < missing:
            return None
        if last_resort.other_room_exists(board, job):
            return None
        return self._earliest(job, last_resort.widest_claims(board, job, accounts))

    def _accounts_in_the_way(self, job: Job) -> tuple[list[Share], int]:
        board = self._board
        key = job.project, job.gpus, board.moves
        if key not in self._in_the_way:
            accounts = last_resort.accounts_in_the_way(board, job)
            self._in_the_way[key] = accounts, sum(account.held for account in accounts)
        return self._in_the_way[key]

    def _earliest(self, job: Job, claims: Claims) -> Room | None:
        return earliest_room(self._board, job, claims, may_take_kept=may_take_kept(self._board, job))


def _reason_to_start(board: Board, ask: Ask, placement: Placement) -> Reason:
    for node in board.nodes_of(placement):
        for promise in node.promises.values():
            if promise.job is not ask.job and ask.free_by <= promise.at:
                return Reason(Why.BACKFILL, other_job=promise.job.id, at=promise.at)
    return Reason(Why.FREE_GPUS, own=board.shares[ask.job.project].figures(ask.job.gpus))
