"""The figures that pages plot, as JSON."""

from datetime import timedelta

from django.http import HttpResponse
from django.shortcuts import get_object_or_404

from budgets.models import Allocation, Pool
from gpuportal.core import clock
from gpuportal.core.pages import PageRequest

from . import plots, series

RECENT = timedelta(days=14)


def allocation_plot(request: PageRequest, pk: int) -> HttpResponse:
    allocation = get_object_or_404(Allocation, pk=pk)
    figure = plots.allocation_plot(allocation, series.allocation_use(allocation))
    return HttpResponse(figure.to_json(), content_type="application/json")


def pool_plot(request: PageRequest, name: str) -> HttpResponse:
    pool = get_object_or_404(Pool, name=name)
    figure = plots.pool_plot(pool, series.pool_use(pool, clock.now() - RECENT))
    return HttpResponse(figure.to_json(), content_type="application/json")
