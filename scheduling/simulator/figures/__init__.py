"""How well a replay went, worked out from its runs alone."""

from collections.abc import Sequence
from dataclasses import dataclass

from scheduling.delivery import delivered_percent

from ..workload import SimulatedRun, Workload
from . import waits
from .accounts import AccountDelivery, account_histories
from .arithmetic import Steps, percent, percentile, rounded
from .bookings import bookings_kept_pct
from .history import job_histories, overhead_s, thrown_away_s
from .rules import broken_rules


@dataclass(frozen=True, slots=True)
class Figures:
    """`scorecard.py` says what each means. None is a figure that the workload gives no case for."""

    broken_rules: int
    occupancy_pct: float | None
    overhead_pct: float | None
    thrown_away_pct: float | None
    goodput_pct: float | None
    most_restarts: int
    delivered_pct: float | None
    worst_account_pct: float | None
    delivered_daily_pct: float | None
    quick_wait_p90_s: int | None
    within_share_wait_p99_s: int | None
    large_wait_max_s: int | None
    long_large_waits_promised_pct: float | None
    wait_p50_s: int | None
    wait_p90_s: int | None
    preemptions: int
    jobs_done: int
    bookings_kept_pct: float | None


@dataclass(frozen=True, slots=True)
class Result:
    runs: Sequence[SimulatedRun]
    figures: Figures
    # One sentence for each broken rule.
    faults: Sequence[str]
    # Parents included, in the order of the tree.
    deliveries: Sequence[AccountDelivery]
    waits_by_size: Sequence[waits.SizeWaits]
    demand_to_supply: float
    everybody_saves: bool


def measure(workload: Workload, runs: Sequence[SimulatedRun]) -> Result:
    until, capacity = workload.until_s, workload.nodes * workload.gpus_per_node
    jobs = job_histories(workload, runs)
    funded = [history for history in jobs if history.job.slice_s]
    accounts = account_histories(workload, funded)
    projects = [account for account in accounts.values() if account.is_project]
    deliveries = [account.delivery(until) for account in accounts.values()]
    faults = list(broken_rules(workload, jobs))

    demand = Steps(history.demand for history in jobs)
    fillable = demand.capped(capacity).total(0, until)
    held = sum(run.job.gpus * (run.end_s - run.start_s) for run in runs)
    overhead = sum(run.job.gpus * overhead_s(run, history) for history in jobs for run in history.runs)
    thrown_away = sum(run.job.gpus * thrown_away_s(run, history) for history in jobs for run in history.runs)
    first_waits = [history.first_wait_s for history in funded]
    large_waits = waits.large_waits(funded, accounts)
    long_large_waits = [wait for wait in large_waits if wait.length_s > waits.LONG_WAIT_S]

    figures = Figures(
        broken_rules=len(faults),
        occupancy_pct=percent(held, fillable),
        overhead_pct=percent(overhead, held),
        thrown_away_pct=percent(thrown_away, held),
        goodput_pct=percent(held - overhead - thrown_away, fillable),
        most_restarts=max((history.restarts for history in jobs), default=0),
        delivered_pct=rounded(delivered_percent([project.delivery(until) for project in projects])),
        worst_account_pct=min((each.pct for each in deliveries if each.pct is not None), default=None),
        delivered_daily_pct=rounded(
            delivered_percent([day for project in projects for day in project.daily_deliveries(until)])
        ),
        quick_wait_p90_s=percentile(waits.quick_waits_s(funded), 90),
        within_share_wait_p99_s=percentile(waits.within_share_waits_s(funded, accounts), 99),
        large_wait_max_s=max((wait.length_s for wait in large_waits), default=None),
        long_large_waits_promised_pct=percent(
            sum(wait.was_promised for wait in long_large_waits), len(long_large_waits)
        ),
        wait_p50_s=percentile(first_waits, 50),
        wait_p90_s=percentile(first_waits, 90),
        preemptions=sum(run.outcome == "preempted" for run in runs),
        jobs_done=sum(run.outcome == "done" for run in runs),
        bookings_kept_pct=bookings_kept_pct(workload, funded),
    )
    demand_to_supply = demand.total(0, until) / (capacity * until)
    everybody_saves = all(history.job.saves for history in jobs)
    return Result(runs, figures, faults, deliveries, waits.by_size(funded), demand_to_supply, everybody_saves)
