"""One funded job's turn: start on free GPUs, or else make room, or else be promised a start."""

from collections import Counter
from collections.abc import Container

from scheduling.planner.decisions import Reason, Why
from scheduling.planner.nodes import NEVER, Ask
from scheduling.planner.placement.packing import place
from scheduling.planner.placement.shapes import Needs, needs_of
from scheduling.planner.pool_state import PoolState
from scheduling.planner.preemption import no_other_room, own_share
from scheduling.planner.preemption.claim_index import Reach, Targets
from scheduling.planner.preemption.claims import Claims, is_overdue
from scheduling.planner.preemption.patience import Patience
from scheduling.planner.preemption.repacking import keep_new_places, movable_runs, new_places_for
from scheduling.planner.preemption.victims import Room, cheapest_room_now
from scheduling.planner.reservations.promises import earliest_room, is_sooner_than_elsewhere, ready_at, take
from scheduling.planner.snapshot import AccountId, Job, JobId, Placement

from .quick_reserve import keep_gpus_free, may_take_kept, top_up
from .shares import Share


class Turns:
    def __init__(self, state: PoolState, replacing: Container[JobId]) -> None:
        self._state = state
        # Gangs that have nodes held for them, and so may find room where a job just like them does not.
        self._replacing = replacing
        self._targets = Targets(state)
        self._patience = Patience(state)
        # The jobs that wait for GPUs to come free before they preempt, and until when.
        self.patient: dict[JobId, int] = {}
        self._promised: Counter[AccountId] = Counter()
        for promise in state.promises.values():
            if not promise.earmarked:
                self._promised[promise.job.project] += promise.job.gpus
        # Kinds of job that found no room in this pass, so that similar jobs skip the search.
        self._no_free_gpus: set[tuple] = set()
        self._no_repacking: set[tuple] = set()
        # Maps each kind to the shortest length that found no room, since a longer job fits no better.
        self._no_room: dict[tuple, int] = {}
        # Maps each kind to a start, promised in another pool, that room here could not better.
        self._too_late: dict[tuple, int] = {}
        self._in_the_way: dict[tuple[AccountId, int, int], tuple[list[Share], int]] = {}
        self._other_room: dict[tuple, bool] = {}

    def take_turn(self, job: Job) -> None:
        room, needs, seconds = None, needs_of(job), self._state.length_that_matters(job)
        if job.gpus <= self._state.free_gpus:
            if self._start(job, needs, seconds):
                return
            room = self._room_by_repacking(job, needs)
        if self._state.is_cut_short or (job.promised_elsewhere and self._is_known_too_late(job)):
            return
        if room := room or self._room_by_claims(job, needs, seconds):
            if is_sooner_than_elsewhere(self._state, job, room):
                self._take(job, room)
            else:
                self._too_late[self._kind_of(job)] = job.promised_elsewhere or 0

    def _is_known_too_late(self, job: Job) -> bool:
        return (job.promised_elsewhere or 0) <= self._too_late.get(self._kind_of(job), self._state.now)

    def _kind_of(self, job: Job) -> tuple:
        return job.project, job.user, job.priority, job.gpus, job.slice_s + job.grace_s, needs_of(job)

    def _start(self, job: Job, needs: Needs, seconds: int) -> bool:
        state = self._state
        kind = job.gpus, seconds, needs
        if kind in self._no_free_gpus and job.id not in state.promises:
            return False
        ask = state.ask(job, state.now, may_take_kept=may_take_kept(state, job))
        placement = place(state, ask)
        if placement is None:
            self._no_free_gpus.add(kind)
            return False

        self._forget_promise(job)
        state.start(job, placement, _reason_to_start(state, ask, placement))
        top_up(state)
        return True

    def _take(self, job: Job, room: Room) -> None:
        state = self._state
        self._forget_promise(job)
        new_places = new_places_for(state, job, room) or {}
        take(state, job, room)
        keep_new_places(state, new_places)
        if not state.promises[job.id].earmarked:
            self._promised[job.project] += job.gpus
        self._targets = Targets(state)
        keep_gpus_free(state)

    def _forget_promise(self, job: Job) -> None:
        """Stops counting the promise that the job gives up. That frees GPUs, so failed searches reset."""
        if job.id in self._state.promises:
            self._promised[job.project] -= job.gpus
            self._no_free_gpus.clear()
            self._no_room.clear()

    def _room_by_repacking(self, job: Job, needs: Needs) -> Room | None:
        """Room made by moving small runs, for when enough GPUs are free but they are scattered."""
        kind = job.gpus, needs
        if self._state.is_cut_short or kind in self._no_repacking:
            return None
        room = cheapest_room_now(self._state, job, movable_runs(self._state, job))
        if room and self._is_worth_taking(job, room):
            return room
        self._no_repacking.add(kind)
        return None

    def _room_by_claims(self, job: Job, needs: Needs, seconds: int) -> Room | None:
        state = self._state
        has_promise = job.id in state.promises
        kind = job.project, job.user, job.priority, job.gpus, needs
        if seconds >= self._no_room.get(kind, NEVER) and not has_promise:
            return None

        reach = self._targets.index_for(job).reach(job)
        missing = max(job.gpus - state.free_gpus, 1)
        if reach.now >= missing:
            if not has_promise and (until := self._patience.ends_at(job)):
                self.patient[job.id] = until
                return None
            if room := self._room_now(job):
                return room
        if has_promise:
            return self._sooner_for_gang(job, state.promises[job.id].at)
        if self._may_be_promised(job) and (room := self._room_later(job, reach, missing)):
            return self._sooner_for_gang(job, max(victim.free_by for victim in room.victims)) or room
        self._no_room[kind] = seconds
        return None

    def _room_now(self, job: Job) -> Room | None:
        state = self._state
        index, movable = self._targets.index_for(job), movable_runs(state, job)
        if not movable and not index.has_enough_nodes(job, only_open=True):
            return None
        claims = index.claims(job, only_open=True)
        for choice in (claims | movable, claims) if movable else (claims,):
            room = cheapest_room_now(state, job, choice, may_take_kept=may_take_kept(state, job))
            if room and self._is_worth_taking(job, room):
                return room
        return None

    def _sooner_for_gang(self, job: Job, promised_at: int) -> Room | None:
        state = self._state
        room = own_share.room_for_gang(state, job, promised_at, may_take_kept=may_take_kept(state, job))
        return room if room and ready_at(state, room) < promised_at else None

    def _is_worth_taking(self, job: Job, room: Room) -> bool:
        promise = self._state.promises.get(job.id)
        is_sooner = promise is None or ready_at(self._state, room) < promise.at
        return is_sooner and new_places_for(self._state, job, room) is not None

    def _may_be_promised(self, job: Job) -> bool:
        """Whether the job may get a promise.

        A promise stands even if its claim lapses, so a project beyond its share gets one at a time.
        """
        promised = self._promised[job.project]
        return not promised or self._state.shares[job.project].is_within(promised + job.gpus)

    def _room_later(self, job: Job, reach: Reach, missing: int) -> Room | None:
        """The room that the ends of slices will make or, as a last resort, room in others' shares."""
        state, index = self._state, self._targets.index_for(job)
        is_worth_a_search = reach.later >= missing and index.has_enough_nodes(job, only_open=False)
        if is_worth_a_search and (room := self._earliest(job, index.claims(job, only_open=False))):
            return room
        if room := self._room_in_others_shares(job, reach, missing):
            return room
        if own_share.is_within(state, job) and (reach.later >= missing or is_overdue(state, job)):
            return own_share.room_among_all_runs(state, job, may_take_kept=may_take_kept(state, job))
        return None

    def _room_in_others_shares(self, job: Job, reach: Reach, missing: int) -> Room | None:
        state = self._state
        accounts, held = self._accounts_in_the_way(job)
        if not accounts or reach.later + held < missing:
            return None
        if self._other_room_exists(job):
            return None
        claims = no_other_room.widest_claims(state, job, accounts)
        return self._earliest(job, no_other_room.sparing_projects_shares(claims)) or self._earliest(
            job, claims
        )

    def _other_room_exists(self, job: Job) -> bool:
        state = self._state
        if job.id in self._replacing:
            return no_other_room.other_room_exists(state, job)
        key = job.project, job.gpus, needs_of(job), state.long_protection_until(job), state.moves
        if key not in self._other_room:
            self._other_room[key] = no_other_room.other_room_exists(state, job)
        return self._other_room[key]

    def _accounts_in_the_way(self, job: Job) -> tuple[list[Share], int]:
        state = self._state
        key = job.project, job.gpus, state.moves
        if key not in self._in_the_way:
            accounts = no_other_room.accounts_in_the_way(state, job)
            self._in_the_way[key] = accounts, sum(account.held for account in accounts)
        return self._in_the_way[key]

    def _earliest(self, job: Job, claims: Claims) -> Room | None:
        return earliest_room(self._state, job, claims, may_take_kept=may_take_kept(self._state, job))


def _reason_to_start(state: PoolState, ask: Ask, placement: Placement) -> Reason:
    for node in state.nodes_of(placement):
        for promise in node.promises.values():
            if promise.job is not ask.job and ask.free_by <= promise.at:
                return Reason(Why.BACKFILL, other_job=promise.job.id, at=promise.at)
    return Reason(Why.FREE_GPUS, own=state.shares[ask.job.project].figures(ask.job.gpus))
