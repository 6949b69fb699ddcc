"""A report's CSV files. Amounts are whole GPU-seconds, so that they add up exactly in a spreadsheet too.

An amount's name means one thing, here and in the API: wherever it appears, its rows add up to the summary's.
"""

from collections.abc import Callable, Iterable, Sequence

from django.utils import timezone

from metrics.pyramid import causes
from metrics.pyramid.figures import LEVELS, Figures, OwedAndDelivered
from metrics.pyramid.job_uses import all_jobs
from metrics.pyramid.report import Report
from metrics.pyramid.waits import WAIT_LIMITS_S
from scheduling.models import NodeState

Table = tuple[Sequence[str], Iterable[Sequence[object]]]

BOOKED = ("booked", "booked_used", "booked_idle")
AMOUNTS = (
    *("installed", "down", "empty", "held_by_others", "outside", "spare", "funded"),
    *("held", "busy", "idle", "unknown", "owed", "delivered", "assumed", "empty_while_waiting"),
    *("thrown_away", "funded_thrown_away", "spare_thrown_away", "refunded"),
    *BOOKED,
)
PERCENTS = (*LEVELS, "funded_share")
# Each column of an account's row, and where a `OwedAndDelivered` has it.
DELIVERY = {
    "owed_gpu_seconds": "owed",
    "delivered_gpu_seconds": "delivered",
    "short_gpu_seconds": "short",
    "delivered_pct": "percent",
    "funded_thrown_away_gpu_seconds": "thrown_away",
    "refunded_gpu_seconds": "refunded",
    **{f"{name}_gpu_seconds": name for name in BOOKED},
}


def summary(report: Report) -> Table:
    header, (row,) = _figures_table(report, [report.figures])
    spent = report.preemptions
    return (
        [
            *header,
            "preemptions",
            *_in_gpu_seconds("grace", "lost"),
            "mean_wait_to_resume_s",
            "short_gpu_seconds",
        ],
        [[*row, spent.count, spent.grace, spent.lost, spent.mean_wait_to_resume_s, report.figures.short]],
    )


def trend(report: Report) -> Table:
    """Without `short`: a short day can be made up on another, so it would not add up."""
    return _figures_table(report, report.trend)


def nodes(report: Report) -> Table:
    header = [
        "cluster",
        "node",
        *_in_gpu_seconds("installed", "held", "empty", "down", *NodeState.Cause.values, "held_by_anyone"),
    ]
    return header, (
        [
            use.node.cluster,
            use.node,
            use.installed,
            None if report.account else use.held,
            use.empty,
            use.down,
            *use.down_by_cause.values(),
            use.held,
        ]
        for use in causes.node_uses(report)
    )


def outages(report: Report) -> Table:
    return ["node", "starts_at", "ends_at", "gpus", "cause", "reason"], (
        [
            state.node,
            timezone.localtime(state.starts_at).isoformat(),
            state.ends_at and timezone.localtime(state.ends_at).isoformat(),
            state.out_of_service_gpus,
            state.cause,
            state.reason,
        ]
        for state in causes.outages(report).iterator()
    )


def accounts(report: Report) -> Table:
    header = ["account", "is_project", *_delivery_columns("")]
    return header, ([each.account, True, *_delivery_cells(each)] for each in report.figures.projects)


def groups(report: Report) -> Table:
    """Groups overlap, and each is owed by its own weight, so their amounts have names of their own."""
    header = ["account", *_delivery_columns("group_")]
    return header, ([each.account, *_delivery_cells(each)] for each in report.figures.groups)


def jobs(report: Report) -> Table:
    return ["job", "name", "owner", "account", "gpus", *_in_gpu_seconds("held", "busy", "idle", "unknown")], (
        [
            use.job and use.job.pk,
            use.name,
            use.owner,
            use.account,
            use.gpus,
            use.held,
            use.busy,
            use.idle,
            use.unknown,
        ]
        for use in all_jobs(report)
    )


def waits(report: Report) -> Table:
    classes = [*(f"up_to_{limit_s}_s" for limit_s in WAIT_LIMITS_S), "longer"]
    return ["gpus", "started", "still_waiting", "mean_wait_s", *classes], (
        [size.gpus, size.started, size.still_waiting, size.mean_s, *size.histogram] for size in report.waits
    )


TABLES: dict[str, Callable[[Report], Table]] = {
    table.__name__: table for table in (summary, trend, nodes, outages, accounts, groups, jobs, waits)
}


def _figures_table(report: Report, periods: Sequence[Figures]) -> Table:
    header = ["pool", "account", "first_day", "last_day", *(f"{name}_pct" for name in PERCENTS)]
    return [*header, *_in_gpu_seconds(*AMOUNTS)], [
        [
            *(report.pool, report.account, figures.period.first_day, figures.period.last_day),
            *(_rounded(getattr(figures, name)) for name in PERCENTS),
            *(getattr(figures, name) for name in AMOUNTS),
        ]
        for figures in periods
    ]


def _delivery_columns(prefix: str) -> list[str]:
    return [prefix + name for name in DELIVERY]


def _delivery_cells(delivery: OwedAndDelivered) -> list[object]:
    return [_rounded(getattr(delivery, source)) for source in DELIVERY.values()]


def _in_gpu_seconds(*names: str) -> list[str]:
    return [f"{name}_gpu_seconds" for name in names]


def _rounded(percent: float | None) -> float | None:
    return None if percent is None else round(percent, 2)
