"""The parts of pages that are worked out here: plots as JSON, and a simulation's progress."""

from datetime import timedelta

from django.core.cache import cache
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, render
from django.utils import timezone

from budgets.accounting.capacity import room_in
from budgets.models import Allocation, Pool, Request
from gpuportal.core import clock
from gpuportal.core.web.pages import PageRequest

from . import plots, series
from .models import WhatIf
from .what_if.replays import effects

RECENT = timedelta(days=14)
# Every home page asks for the same plot, whose steps are two hours wide.
LARGE_PLOT_KEPT_S = 300


def allocation_plot(request: PageRequest, pk: int) -> HttpResponse:
    allocation = get_object_or_404(Allocation, pk=pk)
    figure = plots.allocation_plot(allocation, series.allocation_use(allocation), series.heading(allocation))
    return plots.plot_response(figure)


def pool_plot(request: PageRequest, name: str) -> HttpResponse:
    pool = get_object_or_404(Pool, name=name)
    key = f"pool-plot-{pool.pk}"
    if (response := cache.get(key)) is None:
        response = plots.plot_response(plots.pool_plot(pool, series.pool_use(pool, clock.now() - RECENT)))
        if pool.is_large:
            cache.set(key, response, LARGE_PLOT_KEPT_S)
    return response


def room_plot(request: PageRequest, pk: int) -> HttpResponse:
    asked = get_object_or_404(
        Request.objects.visible_to(request.user), pk=pk, last_day__gte=timezone.localdate()
    )
    figure = plots.room_plot(room_in(asked.parent, asked.pool, asked.period), asked.weight)
    return plots.plot_response(figure)


def what_if_progress(request: PageRequest, pk: int) -> HttpResponse:
    what_if = get_object_or_404(WhatIf, pk=pk)
    return render(request, "metrics/_what_if.html", {"what_if": what_if, "effects": effects(what_if)})
