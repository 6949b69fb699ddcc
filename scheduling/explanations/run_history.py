"""A job's runs, each with where it ran, what it cost, and why it started and stopped."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta

from budgets.models import FundedInterval
from gpuportal.core import clock

from .connections import backend_of
from .explanations import Explainer
from .models import Job, Maintenance, Node, Reservation, Run
from .reasons import loaded_reason

# So many preemptions in a row without a save suggest that the slice is too short for the job.
FRUITLESS_RUNS = 2
STOPS: dict[str, str] = {
    Run.Stop.DRILL: "Preempted by a drill.",
    Run.Stop.CANCEL: "Cancelled.",
    Run.Stop.TIME_LIMIT: "Stopped at the job's time limit.",
}


@dataclass(frozen=True)
class RunStory:
    run: Run
    nodes: list[tuple[Node, int]]
    charged: int
    why_started: str
    why_stopped: str
    # The job that it yielded to.
    yielded_to: int | None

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


def stories_of(runs: Sequence[Run]) -> list[RunStory]:
    """In a fixed number of queries."""
    starts = {run: loaded_reason(run.start_reason) for run in runs if run.start_reason}
    stops = {run: loaded_reason(run.stop_reason) for run in runs if run.stop_reason}
    explainer = Explainer([*starts.values(), *stops.values()])
    nodes = Node.objects.select_related("cluster").in_bulk({pk for run in runs for pk in run.node_ids})

    charged: Counter[int] = Counter()
    for interval in FundedInterval.objects.filter(run_id__in=[run.pk for run in runs]):
        charged[interval.run_id] += interval.cost_until(interval.ends_at or clock.now())

    return [
        RunStory(
            run,
            nodes=[(nodes[node_id], gpus) for node_id, gpus in run.placement],
            charged=charged[run.pk],
            why_started=explainer.start(starts[run]) if run in starts else _unplanned(run),
            why_stopped=run.error
            or (explainer.preemption(stops[run]) if run in stops else STOPS.get(run.stop, "")),
            yielded_to=stops[run].other_job if run in stops else None,
        )
        for run in runs
    ]


def _unplanned(run: Run) -> str:
    return "Its engine started it without the portal." if run.engine_run else ""


def fruitless_runs(job: Job) -> int:
    """How often in a row the job was preempted with nothing saved, if that is often enough to say so."""
    count = 0
    for outcome, saved in (
        job.runs.exclude(ended_at=None).order_by("-number").values_list("outcome", "saved")[:100]
    ):
        if outcome != Run.Outcome.PREEMPTED or saved is not False:
            break
        count += 1
    return count if count >= FRUITLESS_RUNS else 0


def foreseen_ends(run: Run) -> list[str]:
    """What is already known to end a live run, or may."""
    job, node_ids = run.job, set(run.node_ids)
    ends = [
        f"{node} is being drained, so it gets its notice when its slice ends."
        for node in run.nodes()
        if node.is_draining
    ]
    ends += [
        f"GPUs on its nodes are promised to job #{kept.job_id} by {clock.format_moment(kept.promised_at)}, "
        "so it may have to yield after its slice."
        for kept in Reservation.objects.filter(job__pool=job.pool_id)
        if node_ids & {node_id for node_id, _ in kept.placement}
    ]
    if window := Maintenance.objects.not_over().filter(nodes__in=node_ids).first():
        starts_at = clock.format_moment(window.starts_at)
        ends.append(
            f"Its nodes have maintenance from {starts_at}. Once past its slice, it has to leave by then."
        )
    if job.time_limit_s:
        limit_at = run.started_at + timedelta(seconds=job.time_limit_s - job.ran_s)
        ends.append(f"It reaches its time limit at {clock.format_moment(limit_at)}.")
    return ends
