"""The parts of pages that are worked out here: plots as JSON, and a simulation's progress."""

from datetime import timedelta

from django.http import HttpResponse
from django.shortcuts import get_object_or_404, render
from django.utils import timezone

from budgets.accounting.capacity import room_in
from budgets.models import Allocation, Pool, Request
from gpuportal.core import clock
from gpuportal.core.web.pages import PageRequest
from scheduling.live.drawings import drawn_once

from . import plots, series
from .models import WhatIf
from .what_if.replays import effects

RECENT = timedelta(days=14)
# A plot's steps are minutes or hours wide, so its readers share one drawing for this long.
PLOT_KEPT_S = 30


def allocation_plot(request: PageRequest, pk: int) -> HttpResponse:
    allocation = get_object_or_404(Allocation, pk=pk)

    def draw() -> HttpResponse:
        use, heading = series.allocation_use(allocation), series.heading(allocation)
        return plots.plot_response(plots.allocation_plot(allocation, use, heading))

    # A cut or a loan shows at once.
    state = repr(
        (allocation.granted, allocation.ends_at, list(allocation.rates.order_by("id").values_list()))
    )
    return drawn_once(request.path, draw, state=state, for_s=PLOT_KEPT_S).response


def pool_plot(request: PageRequest, name: str) -> HttpResponse:
    pool = get_object_or_404(Pool, name=name)

    def draw() -> HttpResponse:
        return plots.plot_response(plots.pool_plot(pool, series.pool_use(pool, clock.now() - RECENT)))

    return drawn_once(request.path, draw, for_s=PLOT_KEPT_S).response


def room_plot(request: PageRequest, pk: int) -> HttpResponse:
    asked = get_object_or_404(
        Request.objects.visible_to(request.user), pk=pk, last_day__gte=timezone.localdate()
    )
    figure = plots.room_plot(room_in(asked.parent, asked.pool, asked.period), asked.weight)
    return plots.plot_response(figure)


def what_if_progress(request: PageRequest, pk: int) -> HttpResponse:
    what_if = get_object_or_404(WhatIf, pk=pk)
    return render(request, "metrics/_what_if.html", {"what_if": what_if, "effects": effects(what_if)})
