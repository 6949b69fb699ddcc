"""A job's runs, each with where it ran, what it cost, and why it started and stopped."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from budgets.models import FundedInterval
from gpuportal.core import clock

from .explanations import Explainer
from .models import Job, Node, Run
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


def stories_of(runs: Sequence[Run]) -> list[RunStory]:
    """In a fixed number of queries."""
    starts = {run: loaded_reason(run.start_reason) for run in runs if run.start_reason}
    stops = {run: loaded_reason(run.stop_reason) for run in runs if run.stop_reason}
    explainer = Explainer([*starts.values(), *stops.values()])
    nodes = Node.objects.select_related("cluster").in_bulk(
        {node for run in runs for node, _ in run.placement}
    )

    charged: Counter[int] = Counter()
    for interval in FundedInterval.objects.filter(run_id__in=[run.pk for run in runs]):
        charged[interval.run_id] += interval.cost_until(interval.ends_at or clock.now())

    return [
        RunStory(
            run,
            nodes=[(nodes[node_id], gpus) for node_id, gpus in run.placement],
            charged=charged[run.pk],
            why_started=explainer.start(starts[run]) if run in starts else "",
            why_stopped=run.error
            or (explainer.preemption(stops[run]) if run in stops else STOPS.get(run.stop, "")),
            yielded_to=stops[run].other_job if run in stops else None,
        )
        for run in runs
    ]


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
