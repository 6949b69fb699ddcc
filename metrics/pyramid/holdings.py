"""What each run, and each piece of outside work, held during a window, and what samples showed of it."""

import json
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from datetime import date
from functools import cache

from django.db.models import Q, QuerySet

from budgets.accounting.periods import Period
from budgets.accounting.timeline import Span
from budgets.models import FundedInterval, Pool
from gpuportal.core.clock import to_seconds
from metrics.models import RunActivity
from scheduling.bookings.paid_runs import booked_times
from scheduling.models import Node, OutsideRun, Run

from .spans import Window, area, within


@dataclass
class Held:
    span: Span
    # As `Sums` names it.
    subject: str
    # GPUs by node.
    placement: dict[int, int]
    # None for outside work.
    job_id: int | None = None
    # GPU-seconds, by the lineage that was charged for them.
    paid: Counter[str] = field(default_factory=Counter)
    # The part of that which is a booking's, and was charged when the booking was approved.
    paid_by_booking: Counter[str] = field(default_factory=Counter)
    # As `paid`, of funded time whose charge was given back.
    refunded: Counter[str] = field(default_factory=Counter)
    # The end of `span` whose work a preemption undid, and the parts of that which were paid for and refunded.
    thrown_away: Span | None = None
    paid_in_vain: Counter[str] = field(default_factory=Counter)
    refunded_in_vain: int = 0
    busy: int = 0
    idle: int = 0

    @property
    def counts(self) -> dict[str, int]:
        held, funded, refunded = area(self.span), self.paid.total(), self.refunded.total()
        own = {"funded": funded, "refunded": refunded, "spare": held - funded - refunded}
        kinds = own if self.job_id else {"outside": held}
        if self.thrown_away:
            in_vain = self.paid_in_vain.total()
            kinds["funded_thrown_away"] = in_vain
            kinds["spare_thrown_away"] = area(self.thrown_away) - in_vain - self.refunded_in_vain
        return kinds | {"busy": self.busy, "idle": self.idle}

    def pay(self, lineage: str, paid: Span) -> None:
        self.paid[lineage] += _shared(paid, self.span)
        self.paid_in_vain[lineage] += _shared(paid, self.thrown_away)


def runs_during(pool: Pool, period: Period) -> QuerySet[Run]:
    return Run.objects.with_gpus().filter(_overlapping(period), cluster__pool=pool)


def outside_runs_during(pool: Pool, period: Period) -> QuerySet[OutsideRun]:
    return OutsideRun.objects.filter(_overlapping(period), cluster__pool=pool)


def held_by_runs(runs: QuerySet[Run], window: Window) -> dict[int, Held]:
    held = {}
    for run_id, started_at, ended_at, undone_since, gpus, project, placement, job_id in runs.values_list(
        "id", "started_at", "ended_at", "thrown_away_since", "job__gpus", "job__project", "placement", "job"
    ):
        span = window.cut(started_at, ended_at, gpus)
        thrown_away = within(span, to_seconds(undone_since), span.end) if undone_since else None
        held[run_id] = Held(span, f"project:{project}", dict(placement), job_id, thrown_away=thrown_away)
    intervals = FundedInterval.objects.filter(run_id__in=runs.values("id"))
    for paid_id, lineage, starts_at, ends_at, refunded_until in intervals.values_list(
        "run_id", "lineage", "starts_at", "ends_at", "refunded_until"
    ):
        # One that is missing began after the first query.
        if run := held.get(paid_id or 0):
            run.pay(lineage, window.cut(starts_at, ends_at, run.span.level))
            if ends_at and refunded_until:
                refunded = window.cut(ends_at, refunded_until, run.span.level)
                run.refunded[lineage] += _shared(refunded, run.span)
                run.refunded_in_vain += _shared(refunded, run.thrown_away)
    for booked in booked_times(runs.values("id")):
        if run := held.get(booked.run_id):
            paid = window.cut(booked.starts_at, booked.ends_at, booked.gpus)
            run.pay(booked.lineage, paid)
            run.paid_by_booking[booked.lineage] += _shared(paid, run.span)
    _add_activity(held, RunActivity.objects.filter(run__in=runs), "run", window)
    return held


def held_outside(pool: Pool, runs: QuerySet[OutsideRun], window: Window) -> dict[int, Held]:
    rows = runs.values_list("id", "started_at", "ended_at", "gpus", "owner", "account", "cluster", "nodes")
    if not rows:
        return {}
    node_ids: dict[int, dict[str, int]] = defaultdict(dict)
    for cluster_id, name, node_id in Node.objects.filter(cluster__pool=pool).values_list(
        "cluster", "name", "id"
    ):
        node_ids[cluster_id][name] = node_id
    held = {
        run_id: Held(
            window.cut(started_at, ended_at, gpus),
            f"outside:{json.dumps([owner, account])}",
            _spread(gpus, nodes, node_ids[cluster_id]),
        )
        for run_id, started_at, ended_at, gpus, owner, account, cluster_id, nodes in rows
    }
    _add_activity(held, RunActivity.objects.filter(outside_run__in=runs), "outside_run", window)
    return held


def _shared(span: Span, other: Span | None) -> int:
    return area(within(span, other.start, other.end)) if other else 0


def _overlapping(period: Period) -> Q:
    return Q(Q(ended_at=None) | Q(ended_at__gt=period.starts_at), started_at__lt=period.ends_at)


def _spread(gpus: int, names: list[str], node_ids: dict[str, int]) -> dict[int, int]:
    """An engine names the nodes of outside work, but not how many GPUs it has on each."""
    each, left_over = divmod(gpus, len(names) or 1)
    return {node_ids[name]: each + (rank < left_over) for rank, name in enumerate(names) if name in node_ids}


def _add_activity(
    held: dict[int, Held], activity: QuerySet[RunActivity], holder: str, window: Window
) -> None:
    """Samples can outlast a run a little, so no day counts for more than was held on it."""

    @cache
    def bounds(day: date) -> Window:
        return Window.of(Period(day, day))

    in_window = activity.filter(day__range=(window.period.first_day, window.period.last_day))
    for run_id, day, busy, idle in in_window.values_list(
        holder, "day", "busy_gpu_seconds", "idle_gpu_seconds"
    ):
        if run := held.get(run_id):
            most = area(within(run.span, bounds(day).start, bounds(day).end))
            run.busy += min(busy, most)
            run.idle += min(idle, most - min(busy, most))
