"""Plotly figures. A trace's `meta` names a colour of the stylesheet, which static/plots.js applies."""

from html import escape
from typing import Any

import plotly.graph_objects as go
from django.http import HttpResponse
from django.utils import timezone

from budgets.accounting.capacity import Room
from budgets.models import Allocation, Pool
from gpuportal.core.clock import from_seconds, to_seconds
from gpuportal.core.lib.durations import HOUR

from .series import AllocationUse, PoolUse

LAYOUT = {
    "template": "none",
    "hovermode": "x unified",
    "margin": {"l": 8, "r": 8, "t": 8, "b": 8},
    "legend": {"orientation": "h", "x": 0, "y": 1.02, "yanchor": "bottom", "traceorder": "normal"},
    # While this stays the same, a refresh keeps the reader's zoom.
    "uirevision": "kept",
}
TIME_AXIS = {"type": "date", "automargin": True, "showgrid": False, "ticklabelstandoff": 6}
VALUE_AXIS = {
    "automargin": True,
    "rangemode": "tozero",
    "hoverformat": ",.4~r",
    "fixedrange": True,
    "ticklabelstandoff": 6,
}


def plot_response(figure: go.Figure) -> HttpResponse:
    return HttpResponse(figure.to_json(), content_type="application/json")


def allocation_plot(allocation: Allocation, use: AllocationUse, heading: list[tuple[int, int]]) -> go.Figure:
    """Hours left against an even pace above, and GPUs in use against the weight below."""
    period = _local([to_seconds(allocation.starts_at), to_seconds(allocation.ends_at)])
    times = _local(use.times)
    traces = [
        go.Scatter(
            name="Hours left", meta="accent", x=times, y=[left / HOUR for left in use.left], fill="tozeroy"
        ),
        go.Scatter(
            name="Even pace", meta="muted", x=period, y=[allocation.granted / HOUR, 0], line_dash="dash"
        ),
        _steps("GPUs in use", "series-1", times, use.gpus, yaxis="y2", fill="tozeroy", line_width=1),
        _steps("Weight", "text", times, use.weight, yaxis="y2", line_dash="dot", line_width=1.5),
    ]
    if any(use.refunded):
        traces.append(
            _steps("Refunded", "series-7", times, use.refunded, yaxis="y2", fill="tozeroy", line_width=1)
        )
    if heading:
        ahead = _local([time for time, _ in heading])
        left = [gpu_seconds / HOUR for _, gpu_seconds in heading]
        traces.insert(
            1, go.Scatter(name="At this week's pace", meta="accent", x=ahead, y=left, line_dash="dot")
        )
    figure = go.Figure(traces, LAYOUT).update_traces(mode="lines")
    return figure.update_layout(
        xaxis=TIME_AXIS | {"anchor": "y2"},
        yaxis=VALUE_AXIS | {"title": "GPU-hours", "domain": [0.42, 1]},
        yaxis2=VALUE_AXIS | {"title": "GPUs", "domain": [0, 0.34]},
    )


def pool_plot(pool: Pool, use: PoolUse) -> go.Figure:
    times = _local(use.times)
    stacked = {"stackgroup": "held", "line_width": 0, "mode": "lines"}
    # Plotly reads some HTML in names.
    traces = [
        _steps(escape(account.name, quote=False), f"series-{account.colour}", times, gpus, **stacked)
        for account, gpus in use.funded.items()
    ]
    if any(use.refunded):
        traces.append(_steps("Refunded", "text", times, use.refunded, **stacked))
    traces.append(_steps("Spare", "muted", times, use.spare, **stacked))
    if any(use.outside):
        traces.append(_steps("Outside work", "edge", times, use.outside, **stacked))
    return go.Figure(traces, LAYOUT).update_layout(
        xaxis=TIME_AXIS, yaxis=VALUE_AXIS | {"title": f"GPUs of {pool}"}
    )


def _steps(name: str, colour: str, times: list[str], means: list[float], **style: Any) -> go.Scatter:
    # The last mean is repeated so that its step reaches the last time.
    return go.Scatter(name=name, meta=colour, x=times, y=means + means[-1:], line_shape="hv", **style)


def _local(times: list[int]) -> list[str]:
    """Plotly knows no time zones, so it is given the portal's wall-clock times."""
    return [f"{timezone.localtime(from_seconds(time)):%Y-%m-%d %H:%M:%S}" for time in times]


def room_plot(room: Room, weight: float) -> go.Figure:
    """What the parent has over the period, what it has granted, and a request on top of that."""
    # Their sum changes wherever either of them does.
    steps = list((room.offered + room.granted).steps(room.start, room.end))
    times = _local([*(step.start for step in steps), room.end])
    offered, granted = ([line.at(step.start) for step in steps] for line in (room.offered, room.granted))
    stacked = {"stackgroup": "granted", "line_width": 0, "mode": "lines"}
    traces = [
        _steps("Already granted", "edge", times, granted, **stacked),
        _steps("This request", "accent", times, [weight] * len(steps), **stacked),
        _steps(
            f"Weight of {escape(room.parent.name, quote=False)}",
            "text",
            times,
            offered,
            mode="lines",
            line_dash="dot",
        ),
    ]
    return go.Figure(traces, LAYOUT).update_layout(xaxis=TIME_AXIS, yaxis=VALUE_AXIS | {"title": "GPUs"})
