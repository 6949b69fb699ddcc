"""Checks a replay's runs against the rules, without asking the planner."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Sequence

from ..replay import GRACE_S
from ..workload import SimulatedRun, Workload
from .arithmetic import Span, Steps
from .history import JobHistory, overhead_s, protections_s, thrown_away_s

# A preemption has served somebody if a run starts on one of its nodes this soon after it.
HANDOVER_S = 120


def broken_rules(workload: Workload, jobs: Sequence[JobHistory]) -> Iterator[str]:
    for history in jobs:
        for fault in (*_faults_in_runs(history, workload), *_faults_in_work(history)):
            yield f"Job {history.job.name} {fault}."

    runs = [run for history in jobs for run in history.runs]
    spans_on = defaultdict(list)
    for run in sorted(runs, key=lambda run: run.start_s):
        for node, gpus in run.placement.items():
            spans_on[node].append(Span(run.start_s, run.end_s, gpus))

    for node, spans in spans_on.items():
        if node not in range(workload.nodes):
            yield f"Node n{node} is not in the cluster."
        elif Steps(spans).peak > workload.gpus_per_node:
            yield f"Node n{node} is overbooked."
    for run in runs:
        is_judged = run.outcome == "preempted" and run.end_s + HANDOVER_S < workload.until_s
        if is_judged and not any(_is_handed_over(run, spans_on[node]) for node in run.placement):
            yield f"Job {run.job.name} is preempted for nobody."


def _faults_in_runs(history: JobHistory, workload: Workload) -> Iterator[str]:
    job, size = history.job, workload.gpus_per_node
    fewest_nodes = [min(size, left) for left in range(job.gpus, 0, -size)] if history.runs else []
    queued_s = job.submit_s
    for run, protected_s in zip(history.runs, protections_s(history), strict=True):
        if run.start_s < queued_s or run.end_s < run.start_s or run.end_s > workload.until_s:
            yield "runs at a time when it cannot"
        if sorted(run.placement.values(), reverse=True) != fewest_nodes:
            yield "is not placed whole on the fewest nodes"
        if run.outcome == "preempted" and run.end_s - GRACE_S < run.start_s + protected_s:
            yield f"gets its notice inside its {'protection' if job.is_uninterrupted else 'slice'}"
        if run.promised_s is not None and run.start_s > run.promised_s:
            yield "starts after its promise"
        if run.outcome != "preempted" and run is not history.runs[-1]:
            yield "comes back without having been preempted"
        if run.outcome == "running" and run.end_s != workload.until_s:
            yield "stops without an outcome"
        queued_s = run.end_s


def _faults_in_work(history: JobHistory) -> Iterator[str]:
    worked_s = sum(
        run.end_s - run.start_s - overhead_s(run, history) - thrown_away_s(run, history)
        for run in history.runs
    )
    if history.is_done and worked_s != history.job.duration_s:
        yield f"is done after {worked_s} s of work, of {history.job.duration_s} s"
    if not history.is_done and worked_s > history.job.duration_s + GRACE_S:
        yield "runs on with no work left"


def _is_handed_over(run: SimulatedRun, spans_by_start: Sequence[Span]) -> bool:
    notice_s = run.end_s - GRACE_S
    first = bisect_left(spans_by_start, notice_s, key=lambda span: span.start_s)
    return first < len(spans_by_start) and spans_by_start[first].start_s <= run.end_s + HANDOVER_S
