"""A report's Plotly figures."""

from collections.abc import Sequence

import plotly.graph_objects as go

from gpuportal.core.lib.amounts import format_gpu_hours
from gpuportal.core.lib.durations import DAY, HOUR
from metrics.plots import LAYOUT, TIME_AXIS, VALUE_AXIS
from metrics.pyramid.figures import Figures, format_percent, percent
from metrics.pyramid.report import Report

# A colour of the stylesheet and a pattern, so that colour is never all that tells two parts apart.
PART_STYLES = {
    "Funded": ("series-2", ""),
    "Spare": ("series-6", "/"),
    "Thrown away": ("series-5", "+"),
    "Refunded": ("series-7", "x"),
    "Outside work": ("series-0", "\\"),
    "Held by others": ("muted", "|"),
    "Empty": ("edge", ""),
    "Down": ("bad", "x"),
    "Busy": ("series-3", ""),
    "Idle": ("series-4", "-"),
    "Unknown": ("edge", "."),
}
LEVEL_STYLES = {
    "availability": ("series-6", "square"),
    "occupancy": ("series-0", "diamond"),
    "impact": ("series-4", "triangle-up"),
    "utilization": ("series-3", "circle"),
}


def hours_plot(figures: Figures) -> go.Figure:
    """Every installed GPU-hour in one bar and, beneath the part that was held, what that did."""
    bars = {"Installed": (figures.parts, figures.installed), "Held": (figures.held_parts, figures.held)}
    traces = [
        go.Bar(
            name=name,
            meta=PART_STYLES[name][0],
            marker_pattern={"shape": PART_STYLES[name][1], "size": 7},
            orientation="h",
            x=[amount / HOUR],
            y=[bar],
            hovertext=f"{name}: {format_gpu_hours(amount)}, {format_percent(percent(amount, whole))}",
            hoverinfo="text",
        )
        for bar, (parts, whole) in bars.items()
        for name, amount in parts.items()
        if whole
    ]
    return go.Figure(traces, LAYOUT).update_layout(
        barmode="stack",
        bargap=0.25,
        hovermode="closest",
        # With a part hidden, the rest would no longer add up.
        legend={"itemclick": False, "itemdoubleclick": False},
        xaxis=VALUE_AXIS | {"title": "GPU-hours", "range": [0, figures.installed / HOUR]},
        yaxis={"automargin": True, "autorange": "reversed", "fixedrange": True, "ticklabelstandoff": 6},
    )


def trend_plot(report: Report, levels: Sequence[str]) -> go.Figure:
    """A level that is unknown leaves a gap."""
    steps = report.trend if report.figures.installed else []
    traces = [
        go.Scatter(
            name=name.capitalize(),
            meta=LEVEL_STYLES[name][0],
            marker={"symbol": LEVEL_STYLES[name][1], "size": 7},
            mode="lines+markers",
            cliponaxis=False,
            x=[step.period.first_day.isoformat() for step in steps],
            y=[getattr(step, name) for step in steps],
        )
        for name in levels
    ]
    # Left to itself, Plotly marks the hours between a few days.
    days = {"dtick": 1000 * DAY, "tickformat": "%-d %b"} if report.period.days <= 7 else {}
    return go.Figure(traces, LAYOUT).update_layout(
        xaxis=TIME_AXIS | days | {"hoverformat": f"The {report.step} from %-d %b %Y"},
        yaxis=VALUE_AXIS | {"range": [0, 100], "ticksuffix": "%", "hoverformat": ".1f"},
    )
