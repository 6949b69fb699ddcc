"""How far forecast starts are from the real ones, and how often those fall inside the range.

    python benchmarks/forecast_error.py WORKLOAD_DIR [--every-hours 6] [--days N]

Replays the workload, keeps a snapshot now and then at a moment when a new job has to wait, and compares the
forecast for every job in that queue with what the replay went on to do.
"""

import argparse
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from math import inf
from pathlib import Path
from statistics import median
from time import process_time
from unittest.mock import patch

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from gpuportal.core.lib.durations import format_duration
from gpuportal.core.lib.tables import InputError
from scheduling.planner.decisions import Decisions
from scheduling.planner.snapshot import DAY, HOUR, JobId, Snapshot
from scheduling.simulator.cluster import Cluster, Policy
from scheduling.simulator.figures.arithmetic import percentile
from scheduling.simulator.files.reading import read_workload
from scheduling.simulator.forecasting.forecast import Outlook, forecast
from scheduling.simulator.replay import replay
from scheduling.simulator.workload import Workload

WAIT_CLASSES = {"up to 5m": 300, "5m to 1h": HOUR, "1h to 8h": 8 * HOUR, "8h to 2d": 2 * DAY, "over 2d": inf}
# Pages give waits in minutes, so a factor of two is not asked of anything shorter.
SHORTEST_WAIT_S = 60

Estimator = Callable[[Snapshot], Outlook]


@dataclass(frozen=True)
class Sample:
    snapshot: Snapshot
    # For the jobs that waited on, and started before the replay stopped.
    real_starts: dict[JobId, int]


@dataclass(frozen=True)
class Case:
    real_s: int
    estimated_s: int | None
    latest_s: int | None
    is_new_job: bool

    @property
    def is_before_the_range(self) -> bool:
        return self.estimated_s is None or self.real_s < self.estimated_s - SHORTEST_WAIT_S

    @property
    def is_after_the_range(self) -> bool:
        return self.latest_s is not None and self.real_s > self.latest_s

    @property
    def is_within_a_factor_of_two(self) -> bool:
        if self.estimated_s is None:
            return False
        low, high = sorted(max(wait, SHORTEST_WAIT_S) for wait in (self.real_s, self.estimated_s))
        return high <= 2 * low


def take_samples(workload: Workload, every_s: int) -> list[Sample]:
    samples: dict[int, Sample] = {}
    watching: defaultdict[JobId, list[Sample]] = defaultdict(list)
    decide = Cluster.decide

    def watched_decide(cluster: Cluster, policy: Policy) -> Decisions:
        period = cluster.now // every_s
        before = None if period in samples else cluster.snapshot()
        decisions = decide(cluster, policy)
        for start in decisions.starts:
            for sample in watching.pop(start.job, ()):
                sample.real_starts[start.job] = cluster.now
        if before and any(job.queued_at == cluster.now for job in cluster.waiting.values()):
            samples[period] = Sample(before, real_starts={})
            for job_id in cluster.waiting:
                watching[job_id].append(samples[period])
        return decisions

    with patch.object(Cluster, "decide", watched_decide):
        replay(workload, "fairshare")
    return list(samples.values())


def as_long_again(snapshot: Snapshot) -> Outlook:
    """The naive baseline: a job waits as long as it has so far, and at least a minute."""
    now = snapshot.now
    starts = {job.id: now + max(now - job.waiting_since, 60) for job in snapshot.waiting}
    return Outlook(starts, latest={}, looked_until=now)


def cases(samples: Sequence[Sample], estimate: Estimator) -> Iterator[Case]:
    for sample in samples:
        now, outlook = sample.snapshot.now, estimate(sample.snapshot)
        for job in sample.snapshot.waiting:
            if job.id in sample.real_starts:
                estimated_s, latest_s = (
                    times[job.id] - now if job.id in times else None
                    for times in (outlook.starts, outlook.latest)
                )
                yield Case(sample.real_starts[job.id] - now, estimated_s, latest_s, job.queued_at == now)


def print_errors(name: str, samples: Sequence[Sample], estimate: Estimator) -> None:
    began = process_time()
    every_case = list(cases(samples, estimate))
    print(f"\n{name}: {(process_time() - began) / len(samples):.2f} s of CPU for each snapshot\n")

    groups: dict[str, list[Case]] = {label: [] for label in WAIT_CLASSES}
    for case in every_case:
        groups[next(label for label, limit in WAIT_CLASSES.items() if case.real_s <= limit)].append(case)
    groups |= {"all": every_case, "new jobs": [case for case in every_case if case.is_new_job]}

    row = "{:10}{:>8}{:>10}{:>14}{:>11}{:>11}{:>11}{:>9}{:>8}{:>8}{:>7}".format
    of_errors = "median error", "p90 error", "within 2x", "too early"
    print(row("real wait", "cases", "coverage", *of_errors, "bounded", "before", "inside", "after"))
    for label, group in groups.items():
        if group:
            print(row(label, *error_figures(group), *range_figures(group)))


def error_figures(group: Sequence[Case]) -> list[str]:
    errors = [case.estimated_s - case.real_s for case in group if case.estimated_s is not None]
    sizes = [percentile([abs(error) for error in errors], rank) for rank in (50, 90)]
    return [
        f"{len(group):,}",
        f"{len(errors) / len(group):.0%}",
        *("-" if size is None else format_duration(size, most_units=2) for size in sizes),
        f"{sum(case.is_within_a_factor_of_two for case in group) / len(group):.0%}",
        f"{sum(error < 0 for error in errors) / len(group):.0%}",
    ]


def range_figures(group: Sequence[Case]) -> list[str]:
    """How many ranges have a latest start, and where the real start fell."""
    bounded = sum(case.latest_s is not None for case in group)
    before = sum(case.is_before_the_range for case in group)
    after = sum(case.is_after_the_range for case in group)
    return [f"{count / len(group):.0%}" for count in (bounded, before, len(group) - before - after, after)]


def main() -> None:
    parser = argparse.ArgumentParser(description="Measures the error of forecast starts.")
    parser.add_argument("folder", type=Path, metavar="WORKLOAD_DIR")
    parser.add_argument("--every-hours", type=int, default=6, help="time between snapshots (default: 6)")
    parser.add_argument("--days", type=int, default=366, help="stop the replay early")
    arguments = parser.parse_args()
    try:
        workload = read_workload(arguments.folder)
    except InputError as error:
        parser.error(str(error))
    workload = replace(workload, until_s=min(workload.until_s, arguments.days * DAY))

    samples = take_samples(workload, max(arguments.every_hours, 1) * HOUR)
    if not samples:
        sys.exit("No job had to wait, so there is nothing to forecast.")
    queues = [len(sample.snapshot.waiting) for sample in samples]
    print(f"{len(samples)} snapshots, with {median(queues):.0f} jobs waiting at the median")
    print_errors("The forecast", samples, forecast)
    print_errors("Naive (as long again as it has waited)", samples, as_long_again)


if __name__ == "__main__":
    main()
