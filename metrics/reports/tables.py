"""A report's CSV files. Amounts are whole GPU-seconds, so that they add up exactly in a spreadsheet too."""

from collections.abc import Callable, Iterable, Sequence

from django.utils import timezone

from metrics.pyramid import causes
from metrics.pyramid.figures import LEVELS, Figures
from metrics.pyramid.report import Report
from metrics.pyramid.waits import WAIT_LIMITS_S
from scheduling.models import NodeState

Table = tuple[Sequence[str], Iterable[Sequence[object]]]

AMOUNTS = (
    *("installed", "down", "empty", "held_by_others", "outside", "spare", "funded"),
    *("held", "busy", "idle", "unknown", "owed", "delivered", "assumed", "empty_while_waiting"),
)
PERCENTS = (*LEVELS, "funded_share")


def summary(report: Report) -> Table:
    header, (row,) = _figures_table(report, [report.figures])
    spent = report.preemptions
    return (
        [*header, "preemptions", *_in_gpu_seconds("grace", "lost"), "mean_wait_to_resume_s"],
        [[*row, spent.count, spent.grace, spent.lost, spent.mean_wait_to_resume_s]],
    )


def trend(report: Report) -> Table:
    return _figures_table(report, report.trend)


def nodes(report: Report) -> Table:
    header = [
        "cluster",
        "node",
        *_in_gpu_seconds("installed", "held", "empty", "down", *NodeState.Cause.values),
    ]
    return header, (
        [
            use.node.cluster,
            use.node,
            use.installed,
            use.held,
            use.empty,
            use.down,
            *use.down_by_cause.values(),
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
        for state in causes.outages(report)
    )


def accounts(report: Report) -> Table:
    return ["account", "is_project", *_in_gpu_seconds("owed", "delivered", "short"), "delivered_pct"], (
        [each.account, each.account.is_project, each.owed, each.delivered, each.short, _rounded(each.percent)]
        for each in report.figures.deliveries
    )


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
        for use in causes.job_uses(report)
    )


def waits(report: Report) -> Table:
    classes = [*(f"up_to_{limit_s}_s" for limit_s in WAIT_LIMITS_S), "longer"]
    return ["gpus", "started", "still_waiting", "mean_wait_s", *classes], (
        [size.gpus, size.started, size.still_waiting, size.mean_s, *size.histogram] for size in report.waits
    )


TABLES: dict[str, Callable[[Report], Table]] = {
    table.__name__: table for table in (summary, trend, nodes, outages, accounts, jobs, waits)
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


def _in_gpu_seconds(*names: str) -> list[str]:
    return [f"{name}_gpu_seconds" for name in names]


def _rounded(percent: float | None) -> float | None:
    return None if percent is None else round(percent, 2)
