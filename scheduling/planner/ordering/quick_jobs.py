"""Quick jobs (rule 7): which jobs they are, and how they go ahead of the queue."""

from collections.abc import Iterable
from operator import attrgetter

from .board import Board
from .claims import ALREADY_LEAVING, Claim, price, why_yields
from .decisions import Reason, Why
from .limits import is_funded
from .placement import place
from .promises import take
from .quick_reserve import keep_gpus_free
from .shapes import needs_of, suits
from .snapshot import Job, NodeId, Placement, Settings, UserId
from .victims import Room, cheapest_room_now


def is_quick_sized(job: Job, settings: Settings) -> bool:
    # Quick status ends with the first slice, so a job that comes back for more has none.
    return (
        job.slice_s <= settings.quick_max_slice_s
        and job.gpus <= settings.quick_max_gpus
        and job.funded
        and job.slice_s <= settings.max_slice_s
        and job.requeued_at is None
    )


def people_with_a_quick_run(board: Board) -> set[UserId]:
    return {
        holder.job.user
        for holder in board.holders.values()
        if holder.run.quick and holder.run.slice_ends_at > board.now
    }


def serve_quick_jobs(board: Board, waiting: Iterable[Job]) -> None:
    """Lets one quick job for each person go ahead of the queue."""
    candidates = [job for job in waiting if is_quick_sized(job, board.settings)]
    if not candidates:
        return
    served = people_with_a_quick_run(board)
    served.update(job.user for job in candidates if job.id in board.promises)
    no_room = set()
    for job in sorted(candidates, key=attrgetter("queued_at", "id")):
        project = board.shares[job.project]
        if job.user in served or not is_funded(job, project):
            continue
        served.add(job.user)
        if not project.is_within_at_every_level(job.gpus):
            _start(board, job, _place_on_kept_gpus(board, job))
        elif placement := place(board, board.ask(job, board.now, may_take_kept=True)):
            _start(board, job, placement)
        elif not board.is_cut_short and (kind := (job.gpus, job.slice_s, needs_of(job))) not in no_room:
            if room := _room_among_open_runs(board, job):
                take(board, job, room)
            else:
                no_room.add(kind)


def _start(board: Board, job: Job, placement: Placement | None) -> None:
    if placement:
        board.start(job, placement, Reason(Why.QUICK), quick=True)
        keep_gpus_free(board)


def _place_on_kept_gpus(board: Board, job: Job) -> Placement | None:
    if sum(node.kept for node in board.kept_on) < job.gpus:
        return None
    ask = board.ask(job, board.now, may_take_kept=True)
    part = job.gpus_per_node or job.gpus
    by_cluster: dict[int, dict[NodeId, int]] = {}
    for node in sorted(board.kept_on, key=attrgetter("free", "id")):
        if suits(node.spec, job) and node.room(ask) >= part:
            placement = by_cluster.setdefault(node.spec.cluster, {})
            placement[node.id] = part
            if len(placement) * part == job.gpus:
                return placement
    return None


def _room_among_open_runs(board: Board, job: Job) -> Room | None:
    """A quick job within its share outranks every run that is past its slice."""
    claims = dict.fromkeys(board.leaving, ALREADY_LEAVING)
    for holder in board.holders.values():
        if holder.open:
            ordinary = why_yields(board, holder, job) or Why.QUICK
            claims[holder] = Claim(Why.QUICK, price(board, holder, ordinary))
    return cheapest_room_now(board, job, claims, may_take_kept=True)
