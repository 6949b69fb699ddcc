"""Quick jobs (rule 7): which jobs they are, and the GPUs that are kept free for them."""

from collections.abc import Iterable
from operator import attrgetter

from .board import Board
from .claims import ALREADY_LEAVING, Claim, price
from .decisions import Reason, Why
from .limits import is_funded
from .nodes import NodeState
from .placement import place
from .promises import take
from .shapes import suits
from .snapshot import Job, Placement, Settings, UserId
from .targets import Targets
from .victims import cheapest_room_now


def is_quick_sized(job: Job, settings: Settings) -> bool:
    # Quick status ends with the first slice, so a job that comes back for more has none.
    return (
        job.slice_s <= settings.quick_max_slice_s
        and job.gpus <= settings.quick_max_gpus
        and job.funded
        and job.requeued_at is None
    )


def people_with_a_quick_run(board: Board) -> set[UserId]:
    return {
        holder.job.user
        for holder in board.holders.values()
        if holder.run.quick and holder.run.slice_ends_at > board.now
    }


def keep_gpus_free(board: Board) -> None:
    """Marks the free GPUs that only quick jobs may take: scraps first, since others need them least."""
    settings = board.settings
    wanted = int(board.pool_gpus * settings.quick_reserve_percent / 100)
    yields_by = board.free_by(board.now + settings.quick_max_slice_s, settings.spare_max_grace_s)
    for node in board.roomy.values():
        node.kept = 0
    for node in sorted(board.roomy.values(), key=lambda node: (not node.promises, node.free, node.id)):
        if not any(promise.earmarked or promise.at < yields_by for promise in node.promises.values()):
            node.kept = min(wanted, node.free)
            wanted -= node.kept


def serve_quick_jobs(board: Board, waiting: Iterable[Job]) -> None:
    """Lets one quick job for each person go ahead of the queue."""
    candidates = [job for job in waiting if is_quick_sized(job, board.settings)]
    if not candidates:
        return
    served = people_with_a_quick_run(board)
    served.update(job.user for job in candidates if job.id in board.promises)
    for job in sorted(candidates, key=attrgetter("queued_at", "id")):
        if job.user not in served and is_funded(job, board.shares[job.project]):
            served.add(job.user)
            _serve(board, job)


def _serve(board: Board, job: Job) -> None:
    is_within_share = board.shares[job.project].is_within_at_every_level(job.gpus)
    if is_within_share:
        placement = place(board, board.ask(job, board.now, quick=True))
    else:
        placement = _place_on_kept_gpus(board, job)

    if placement:
        board.start(job, placement, Reason(Why.QUICK), quick=True)
        keep_gpus_free(board)
    elif is_within_share:
        _preempt_for(board, job)


def _place_on_kept_gpus(board: Board, job: Job) -> Placement | None:
    ask = board.ask(job, board.now, quick=True)
    kept: list[NodeState] = [node for node in board.roomy.values() if node.kept]
    if sum(node.kept for node in kept) < job.gpus:
        return None
    fitting = [node for node in kept if suits(node.spec, job) and node.room(ask) >= job.gpus]
    node = min(fitting, key=attrgetter("free", "id"), default=None)
    return {node.id: job.gpus} if node else None


def _preempt_for(board: Board, job: Job) -> None:
    """A quick job within its share outranks every run that is past its slice."""
    claims = {
        holder: Claim(price(board, holder, Why.QUICK)) for holder in board.holders.values() if holder.open
    }
    if claims:
        claims.update(Targets(board).claims(job, only_open=True))
    else:
        claims = dict.fromkeys(board.leaving, ALREADY_LEAVING)
    room = cheapest_room_now(board, job, claims, quick=True)
    if room and room.victims:
        take(board, job, room, otherwise=Why.QUICK)
