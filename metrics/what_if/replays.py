"""What if? The pool's last two weeks, replayed through the planner as they are and with a request granted."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from decimal import Decimal
from functools import partial
from itertools import product
from random import Random
from statistics import fmean

from django.db import transaction

from budgets.accounting.capacity import room_in
from budgets.accounting.periods import Period
from budgets.accounting.weights import effective_weight
from budgets.locking import lock_pool
from budgets.models import Account, Allocation, Pool, Request
from budgets.services import decisions
from gpuportal.core import audit, clock
from gpuportal.core.background import run_after_commit
from gpuportal.core.errors import Conflict
from gpuportal.core.lib.amounts import format_gpus
from gpuportal.core.models import User
from metrics.models import WhatIf
from scheduling.simulator.replay import replay
from scheduling.simulator.workload import SimulatedRun, Workload, WorkloadBooking, WorkloadJob

from .recent_workload import own_parts, path_of, recent_workload

LENGTH = timedelta(days=14)
MOST_AT_ONCE = 2
# Who gets a GPU often turns on a few seconds, so each side is replayed this often, with each job submitted up
# to JITTER_S later. By chance alone, all five of one side lie beyond all five of the other once in 126.
REPLAYS = 5
JITTER_S = 600
# A change below this fraction, or a wait that changes by less than a minute, is too small to matter.
SMALLEST_CHANGE = 0.01
# Stands for a project that is only proposed. It has no jobs to replay.
PROPOSED = "proposed"


@dataclass(frozen=True)
class Effect:
    """How one account fared, on average, in the replays without the grant and with it."""

    account: Account
    jobs: int
    gpu_seconds_before: int
    gpu_seconds_after: int
    mean_wait_before_s: int
    mean_wait_after_s: int
    # Whether the change is more than chance.
    hours_differ: bool = False
    waits_differ: bool = False

    @property
    def gained(self) -> int:
        return self.gpu_seconds_after - self.gpu_seconds_before

    @property
    def longer_wait_s(self) -> int:
        return self.mean_wait_after_s - self.mean_wait_before_s


@transaction.atomic
def start_what_if(
    *,
    actor: User,
    request: Request,
    period: Period | None = None,
    gpu_hours: Decimal | float | None = None,
    take_from: Allocation | None = None,
) -> WhatIf:
    """Takes the same figures as an approval. A worker does the replays."""
    lock_pool(request.pool_id)
    decisions.require_decider(actor, request)
    period, gpu_seconds = decisions.checked_figures(request, period, gpu_hours)
    before = weights_at(request.pool, period.starts_at)
    after, weight = defaultdict(float, before), period.weight_of(gpu_seconds)
    asker = path_of(request.account.lineage)
    after[f"{asker}/{PROPOSED}".removeprefix("/") if request.is_proposal else asker] += weight
    description = f"{request.path} has {format_gpus(weight)} more weight"
    room = room_in(request.parent, request.pool, period)
    missing = room.missing_weight(gpu_seconds) if room.shortfall(gpu_seconds) else 0
    if missing and not take_from:
        description += f", and {request.parent} had been given the {format_gpus(missing)} that it lacks"
    if missing and take_from:
        giver = path_of(take_from.account.lineage)
        after[giver] = max(0, after[giver] - missing)
        description += f", and {take_from.account} has {format_gpus(missing)} less"
    return queue_what_if(actor, request, description, weights_before=before, weights_after=after)


def queue_what_if(actor: User, request: Request, description: str, **sides: object) -> WhatIf:
    require_free_worker()
    what_if = WhatIf.objects.create(request=request, asked_by=actor, description=description, **sides)
    audit.record("request.what_if", request, actor=actor, description=description)
    run_after_commit("metrics.what_if", what_if.pk)
    return what_if


def require_free_worker() -> None:
    running = WhatIf.objects.filter(result__isnull=True, heard_at__gte=clock.now() - WhatIf.SILENCE)
    if running.count() >= MOST_AT_ONCE:
        raise Conflict("Other simulations are running. Try again when they have finished.")


def simulate(what_if_id: int) -> None:
    what_if = WhatIf.objects.select_related("request__pool").get(pk=what_if_id)
    if what_if.result is not None:
        return
    pool, progress = what_if.pool, _Progress(what_if_id)
    since, settings = what_if.created_at - LENGTH, pool.settings.for_planner()
    # Both sides replay these very jobs, whatever is submitted or put on hold meanwhile.
    recent = recent_workload(pool, since, what_if.created_at, {})
    bookings = [WorkloadBooking(**each) for each in what_if.bookings]
    filling = _jobs_to_fill(bookings[-1], recent, pool.settings.usual_slice_s) if bookings else []
    sides, tallies = [(what_if.weights_before, bookings[:-1]), (what_if.weights_after, bookings)], []
    for number, ((weights, booked), seed) in enumerate(product(sides, range(REPLAYS))):
        jobs = [*_jittered(recent, seed), *filling]
        workload = replace(recent, jobs=jobs, weights=own_parts(weights), bookings=booked)
        runs = replay(workload, settings=settings, on_progress=partial(progress.reach, number))
        tallies.append(_tally(workload, runs))

    result = [_row(account_id, [each[account_id] for each in tallies]) for account_id in tallies[0]]
    WhatIf.objects.filter(pk=what_if_id).update(result=result, progress=100)


def effects(what_if: WhatIf) -> list[Effect]:
    """Each account after its parent."""
    accounts = Account.objects.in_bulk([account_id for account_id, *_ in what_if.result or []])
    rows = [Effect(accounts[account_id], *figures) for account_id, *figures in what_if.result or []]
    return sorted(rows, key=lambda row: row.account.tree_order)


def weights_at(pool: Pool, starts_at: datetime) -> dict[str, float]:
    """Everyone's weight when what is asked for begins."""
    at = max(clock.now(), starts_at)
    weights: dict[str, float] = defaultdict(float)
    active = Allocation.objects.active(at).filter(pool=pool)
    for allocation in active.select_related("account").prefetch_related("rates"):
        weights[path_of(allocation.account.lineage)] += effective_weight([allocation]).at(
            clock.to_seconds(at)
        )
    return weights


@dataclass
class _Tally:
    jobs: int = 0
    held: int = 0
    waited_s: int = 0

    @property
    def mean_wait_s(self) -> int:
        return self.waited_s // self.jobs


def _jobs_to_fill(booking: WorkloadBooking, workload: Workload, slice_s: int) -> list[WorkloadJob]:
    """The work that a booking is for is not among the past jobs, so a job for each node stands in."""
    size = workload.gpus_per_node
    return [
        WorkloadJob(
            name=f"booked-{first}",
            submit_s=booking.start_s,
            duration_s=booking.end_s - booking.start_s,
            gpus=min(size, booking.gpus - first),
            account=booking.account,
            user="booked",
            slice_s=slice_s,
        )
        for first in range(0, booking.gpus, size)
    ]


def _jittered(workload: Workload, seed: int) -> list[WorkloadJob]:
    delay_s = partial(Random(seed).randrange, JITTER_S)
    return [replace(job, submit_s=min(job.submit_s + delay_s(), workload.until_s)) for job in workload.jobs]


def _row(account_id: int, tallies: Sequence[_Tally]) -> list[int]:
    """The fields of an `Effect`, from the account's tally in each replay: first those without the grant."""
    sides = tallies[:REPLAYS], tallies[REPLAYS:]
    held = [[each.held for each in side] for side in sides]
    waits = [[each.mean_wait_s for each in side] for side in sides]
    means = [round(fmean(figures)) for figures in (*held, *waits)]
    return [account_id, tallies[0].jobs, *means, _differ(held), _differ(waits, least=60)]


def _differ(sides: Sequence[Sequence[int]], least: int = 0) -> bool:
    before, after = sides
    is_beyond_chance = min(after) > max(before) or max(after) < min(before)
    return is_beyond_chance and abs(fmean(after) - fmean(before)) > max(
        least, SMALLEST_CHANGE * fmean(before)
    )


def _tally(workload: Workload, runs: Sequence[SimulatedRun]) -> Mapping[int, _Tally]:
    """For each account, with all below it."""
    ran: Counter[str] = Counter()
    done_at = {run.job.name: run.end_s for run in runs if run.outcome == "done"}
    for run in runs:
        ran[run.job.name] += run.end_s - run.start_s

    totals: dict[int, _Tally] = defaultdict(_Tally)
    for job in workload.jobs:
        waited = done_at.get(job.name, workload.until_s) - job.submit_s - ran[job.name]
        for account_id in map(int, job.account.split("/")):
            totals[account_id].jobs += 1
            totals[account_id].held += job.gpus * ran[job.name]
            totals[account_id].waited_s += waited
    return totals


class _Progress:
    """Writes each whole percent, and often enough in between to show that the worker is alive."""

    def __init__(self, what_if_id: int) -> None:
        self.row, self.percent, self.written_at = WhatIf.objects.filter(pk=what_if_id), -1, clock.now()

    def reach(self, replays_done: int, second: int) -> None:
        done = (replays_done + second / LENGTH.total_seconds()) / (2 * REPLAYS)
        percent, now = min(99, int(100 * done)), clock.now()
        if percent > self.percent or now > self.written_at + WhatIf.SILENCE / 4:
            self.percent, self.written_at = percent, now
            self.row.update(progress=percent, heard_at=now)
