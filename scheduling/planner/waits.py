"""Why each job waits, with the figures as they stood at its turn (rule 10)."""

from collections.abc import Mapping

from . import maintenance
from .board import Board
from .claims import why_yields
from .decisions import Reason, Why
from .nodes import NEVER, Holder, Promise
from .shapes import needs_of, suits
from .shares import rivals
from .snapshot import AccountId, Job, JobId, UserId

NO_NODES = Reason(Why.NO_NODES)
NO_SPARE_GPUS = Reason(Why.NO_SPARE_GPUS)
PAUSED = Reason(Why.PAUSED)
LONG_SLICE_CAP = Reason(Why.LONG_SLICE_CAP)


class Waits:
    """Is told of the jobs that do not start, in the order of the line."""

    def __init__(self, board: Board, patient: Mapping[JobId, int]) -> None:
        self._board = board
        self._patient = patient
        self._first_of_project: dict[AccountId, Job] = {}
        self._last_first: Job | None = None
        self._behind_colleague: dict[tuple[AccountId, UserId], Reason] = {}
        self._windows: dict[tuple, Reason | None] = {}

    def reason_for(self, job: Job) -> Reason:
        if promise := self._board.promises.get(job.id):
            reason = self._promised(promise)
        elif self._board.closing and (window := self._window_ahead_of(job)):
            return window
        elif not self._board.shapes.of(job):
            return NO_NODES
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

    def _window_ahead_of(self, job: Job) -> Reason | None:
        kind = job.gpus, job.slice_s + job.grace_s, needs_of(job)
        if kind not in self._windows:
            self._windows[kind] = maintenance.keeps_waiting(self._board, job)
        return self._windows[kind]

    def _promised(self, promise: Promise) -> Reason:
        board = self._board
        holders = [holder for node in board.nodes_of(promise.placement) for holder in node.holders]
        in_time = [holder for holder in holders if holder.free_by <= promise.at]
        in_slice = [h for h in in_time if h.run.slice_ends_at > board.now and not h.leaving]
        if promise.earmarked or not in_slice:
            if promise.earmarked or (in_time and all(holder.leaving for holder in in_time)):
                return Reason(Why.BEING_FREED, at=promise.at - board.settings.handover_s)
            return Reason(Why.PROMISED, at=promise.at)
        last = max(in_slice, key=lambda holder: holder.run.slice_ends_at)
        return Reason(
            Why.PROMISED, other_job=last.job.id, at=promise.at, slice_ends_at=last.run.slice_ends_at
        )

    def _behind_in_project(self, job: Job, first: Job) -> Reason:
        key = job.project, job.user
        if key not in self._behind_colleague:
            project = self._board.shares[job.project]
            self._behind_colleague[key] = Reason(
                Why.BEHIND_IN_PROJECT,
                other_job=first.id,
                own_use=project.use_of(job.user),
                other_use=project.use_of(first.user),
            )
        return self._behind_colleague[key]

    def _behind_account(self, job: Job, ahead: Job) -> Reason:
        shares = self._board.shares
        own_side, other_side = rivals(shares[job.project], shares[ahead.project])
        own, other = own_side.figures(job.gpus), other_side.figures(ahead.gpus)
        return Reason(Why.BEHIND_ACCOUNT, other_job=ahead.id, own=own, other=other)

    def _held_up_by_runs(self, job: Job) -> Reason:
        """For the job at the very front, which waits for no other job's turn."""
        board = self._board
        holders = [
            holder
            for holder in board.holders.values()
            if not holder.leaving and holder.free_by != NEVER and self._is_in_the_way(holder, job)
        ]
        project = board.shares[job.project]
        for holder in sorted(holders, key=lambda h: (h.project is project, -h.project.standing)):
            if why_yields(board, holder, job) in (None, Why.NO_OTHER_ROOM):
                return self._no_claim(job, holder.job)

        if in_slice := [holder for holder in holders if not holder.open]:
            run = min(in_slice, key=lambda holder: holder.run.slice_ends_at).run
            return Reason(Why.SLICES_RUNNING, other_job=run.job.id, slice_ends_at=run.slice_ends_at)
        # What it may take is too little. The rest is promised, out of reach, or somebody's share.
        others = [*(promise.job for promise in board.promises.values()), *(h.job for h in holders)]
        return self._no_claim(job, others[0]) if others else NO_NODES

    def _no_claim(self, job: Job, holding: Job) -> Reason:
        shares = self._board.shares
        own, other = rivals(shares[job.project], shares[holding.project])
        return Reason(Why.NO_CLAIM, other_job=holding.id, own=own.figures(job.gpus), other=other.figures())

    def _is_in_the_way(self, holder: Holder, job: Job) -> bool:
        if not job.labels and not job.excluded_nodes:
            return True
        return any(suits(node.spec, job) for node in self._board.nodes_of(holder.run.placement))
