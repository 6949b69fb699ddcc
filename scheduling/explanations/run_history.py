"""A job's runs, each with where it ran, what it cost, and why it started and stopped."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta

from django.db.models import F

from budgets.models import FundedInterval
from budgets.money.amounts import Money
from budgets.money.charges import Charge, charge_of
from budgets.money.price_book import Held, PriceBook
from gpuportal.core import clock
from scheduling.bookings.job_warnings import end_warning
from scheduling.bookings.paid_runs import booked_use
from scheduling.code_versions.runs import RunCode, code_of_runs
from scheduling.connections import backend_of
from scheduling.jobs.ending.exit_codes import exit_meaning
from scheduling.jobs.timeline import STOPS
from scheduling.models import Job, Maintenance, Node, Reservation, Run

from .sentences import Explainer
from .stored_reasons import loaded_reason


@dataclass(frozen=True)
class RunSummary:
    run: Run
    nodes: list[tuple[Node, int]]
    charged: int
    cost: Money | None
    refunded: int
    # What bookings have paid for. No part of the charge.
    booked: int
    why_started: str
    why_stopped: str
    # The job that it yielded to.
    yielded_to: int | None
    code: RunCode | None

    @property
    def why_stopped_in_full(self) -> str:
        """Why it stopped, with the engine's error. Show it only to those who may see the job's command."""
        return f"{self.why_stopped} {self.run.engine_error}".strip()

    @property
    def exit_meaning(self) -> str:
        return exit_meaning(self.run)

    @property
    def failed_rank(self) -> int | None:
        names = [node.name for node, _ in self.nodes]
        return (
            names.index(self.run.failed_node) if self.run.is_gang and self.run.failed_node in names else None
        )

    @property
    def attach_command(self) -> str:
        if self.run.ended_at or not self.run.launched:
            return ""
        node = self.nodes[0][0]
        return backend_of(node.cluster).attach_command(self.run.ref, rank=0, node=node.name)


def summarise_runs(runs: Sequence[Run]) -> list[RunSummary]:
    """Summarise each run, in a fixed number of queries."""
    starts = {run: loaded_reason(run.start_reason) for run in runs if run.start_reason}
    stops = {run: loaded_reason(run.stop_reason) for run in runs if run.stop_reason}
    explainer = Explainer([*starts.values(), *stops.values()])
    nodes = Node.objects.select_related("cluster").in_bulk({pk for run in runs for pk in run.node_ids})

    charged: Counter[int] = Counter()
    refunded: Counter[int] = Counter()
    held: dict[int | None, list[Held]] = defaultdict(list)
    intervals = FundedInterval.objects.filter(run_id__in=[run.pk for run in runs])
    for interval in intervals.annotate(pool_id=F("allocation__pool")):
        until = interval.ends_at or clock.now()
        charged[interval.run_id or 0] += interval.cost_until(until)
        held[interval.run_id].append((interval.pool_id, interval.starts_at, until, interval.gpus))
        refunded[interval.run_id or 0] += interval.refunded
    code, prices = code_of_runs(runs), PriceBook()
    booked = booked_use([run.pk for run in runs])

    return [
        RunSummary(
            run,
            nodes=[(nodes[node_id], gpus) for node_id, gpus in run.placement],
            charged=charged[run.pk],
            cost=prices.cost_of(held[run.pk]),
            refunded=refunded[run.pk],
            booked=booked[run.pk],
            why_started=explainer.start(starts[run]) if run in starts else _unplanned(run),
            why_stopped=_why_stopped(run, explainer.preemption(stops[run]) if run in stops else ""),
            yielded_to=stops[run].other_job if run in stops else None,
            code=code.get(run.pk),
        )
        for run in runs
    ]


def charge_of_job(job: Job) -> Charge:
    return charge_of(FundedInterval.objects.filter(run_id__in=job.runs.values("id")))


def _why_stopped(run: Run, preemption: str) -> str:
    why = run.error or preemption or STOPS.get(run.stop, "")
    return f"{why} It finished within its grace." if why and run.outcome == Run.Outcome.FINISHED else why


def _unplanned(run: Run) -> str:
    if run.cpus:
        return f"Its turn came, and {run.cpu_amount} were free."
    return "Its engine started it without the portal." if run.engine_run else ""


def foreseen_ends(run: Run) -> list[str]:
    """Sentences on what may end a live run: a drain, a promise, maintenance, a booking or its time limit."""
    job, node_ids, protection = run.job, set(run.node_ids), run.protection_word
    ends = [
        f"{node} is being drained, so it gets its notice when its {protection} ends."
        for node in run.nodes()
        if node.is_draining and job.gpus
    ]
    ends += [
        f"GPUs on its nodes are promised to job #{kept.job_id} by {clock.format_moment(kept.promised_at)}, "
        f"so it may have to yield after its {protection}."
        for kept in Reservation.objects.filter(job__pool=job.pool_id)
        if job.gpus and node_ids & {node_id for node_id, _ in kept.placement}
    ]
    if window := Maintenance.objects.not_over().filter(nodes__in=node_ids).first():
        starts_at = clock.format_moment(window.starts_at)
        subject = f"Past its {protection}, it" if job.gpus else "It"
        ends.append(f"Its nodes have maintenance from {starts_at}. {subject} must leave by then.")
    if warning := end_warning(run):
        ends.append(warning)
    if job.time_limit_s:
        limit_at = run.started_at + timedelta(seconds=job.time_limit_s - job.ran_s)
        ends.append(f"It reaches its time limit at {clock.format_moment(limit_at)}.")
    return ends
