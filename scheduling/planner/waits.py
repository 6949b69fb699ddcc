"""Why each job waits, with the figures as they stood at its turn (rule 10)."""

from collections.abc import Mapping

from .bookings import calendar
from .decisions import Reason, Why
from .nodes import NEVER, Holder, Promise
from .ordering.shares import rivals
from .placement.shapes import needs_of, suits
from .pool_state import PoolState
from .preemption.claims import why_yields
from .reservations import maintenance
from .snapshot import AccountId, Job, JobId, UserId

NO_NODES = Reason(Why.NO_NODES)
NO_SPARE_GPUS = Reason(Why.NO_SPARE_GPUS)
PAUSED = Reason(Why.PAUSED)
SOONER_ELSEWHERE = Reason(Why.SOONER_ELSEWHERE)
FUNDED_ELSEWHERE = Reason(Why.FUNDED_ELSEWHERE)


class Waits:
    """Works out why each job waits. Call it in queue order: a reason may name an earlier job."""

    def __init__(self, state: PoolState, patient: Mapping[JobId, int]) -> None:
        self._state = state
        self._patient = patient
        self._first_of_project: dict[AccountId, Job] = {}
        self._last_first: Job | None = None
        self._behind_colleague: dict[tuple[AccountId, UserId], Reason] = {}
        self._capped: dict[AccountId, Reason] = {}
        self._windows: dict[tuple, Reason | None] = {}

    def reason_for(self, job: Job) -> Reason:
        if promise := self._state.promises.get(job.id):
            reason = self._promised(promise)
        elif (self._state.closing or self._state.holds) and (window := self._window_ahead_of(job)):
            return window
        elif not self._state.shapes.of(job):
            return NO_NODES
        elif job.promised_elsewhere is not None:
            return SOONER_ELSEWHERE
        elif job.id in self._patient:
            reason = Reason(Why.PATIENCE, at=self._patient[job.id])
        elif first := self._first_of_project.get(job.project):
            return self._behind_in_project(job, first)
        elif self._last_first:
            reason = self._behind_account(job, self._last_first)
        else:
            reason = self._held_up_by_runs(job)

        if job.project not in self._first_of_project:
            self._first_of_project[job.project] = self._last_first = job
        return reason

    def capped(self, job: Job) -> Reason:
        if job.project not in self._capped:
            self._capped[job.project] = self._state.cap.reason(self._state.shares[job.project])
        return self._capped[job.project]

    def _window_ahead_of(self, job: Job) -> Reason | None:
        kind = job.gpus, job.slice_s + job.grace_s, needs_of(job)
        if kind not in self._windows:
            state = self._state
            self._windows[kind] = maintenance.keeps_waiting(state, job) or calendar.keeps_waiting(state, job)
        return self._windows[kind]

    def _promised(self, promise: Promise) -> Reason:
        state = self._state
        holders = [holder for node in state.nodes_of(promise.placement) for holder in node.holders]
        in_time = [holder for holder in holders if holder.free_by <= promise.at]
        in_slice = [h for h in in_time if h.run.slice_ends_at > state.now and not h.leaving]
        if promise.earmarked or not in_slice:
            if promise.earmarked or (in_time and all(holder.leaving for holder in in_time)):
                return Reason(Why.BEING_FREED, at=promise.at - state.settings.handover_s)
            return Reason(Why.PROMISED, at=promise.at, booking=promise.job.booking)
        last = max(in_slice, key=lambda holder: holder.run.slice_ends_at)
        return Reason(
            Why.PROMISED, other_job=last.job.id, at=promise.at, slice_ends_at=last.run.slice_ends_at
        )

    def _behind_in_project(self, job: Job, first: Job) -> Reason:
        key = job.project, job.user
        if key not in self._behind_colleague:
            project = self._state.shares[job.project]
            self._behind_colleague[key] = Reason(
                Why.BEHIND_IN_PROJECT,
                other_job=first.id,
                own_use=project.use_of(job.user),
                other_use=project.use_of(first.user),
            )
        return self._behind_colleague[key]

    def _behind_account(self, job: Job, ahead: Job) -> Reason:
        shares = self._state.shares
        own_side, other_side = rivals(shares[job.project], shares[ahead.project])
        own, other = own_side.figures(job.gpus), other_side.figures(ahead.gpus)
        return Reason(Why.BEHIND_ACCOUNT, other_job=ahead.id, own=own, other=other)

    def _held_up_by_runs(self, job: Job) -> Reason:
        """Why the first job in the queue waits: no job is ahead of it, so the reason names a GPU holder."""
        state = self._state
        holders = [
            holder
            for holder in state.holders.values()
            if not holder.leaving and holder.free_by != NEVER and self._is_in_the_way(holder, job)
        ]
        project = state.shares[job.project]
        for holder in sorted(holders, key=lambda h: (h.project is project, -h.project.standing)):
            if why_yields(state, holder, job) in (None, Why.NO_OTHER_ROOM):
                return self._no_claim(job, holder.job)

        if in_slice := [holder for holder in holders if not holder.open]:
            run = min(in_slice, key=lambda holder: holder.run.slice_ends_at).run
            return Reason(Why.SLICES_RUNNING, other_job=run.job.id, slice_ends_at=run.slice_ends_at)
        # The runs that the job may preempt free too few GPUs. The rest are promised, unreachable or in a
        # share.
        others = [*(promise.job for promise in state.promises.values()), *(h.job for h in holders)]
        return self._no_claim(job, others[0]) if others else NO_NODES

    def _no_claim(self, job: Job, holding: Job) -> Reason:
        shares = self._state.shares
        own, other = rivals(shares[job.project], shares[holding.project])
        return Reason(Why.NO_CLAIM, other_job=holding.id, own=own.figures(job.gpus), other=other.figures())

    def _is_in_the_way(self, holder: Holder, job: Job) -> bool:
        if not job.labels and not job.excluded_nodes:
            return True
        return any(suits(node.spec, job) for node in self._state.nodes_of(holder.run.placement))
