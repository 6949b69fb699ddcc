"""Who holds which GPU, and draining nodes."""

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse
from django.views.decorators.http import require_POST

from budgets.views.choosing import chosen_pool
from gpuportal.core.errors import require
from gpuportal.core.pages import (
    PageRequest,
    page_of,
    posted,
    refusal_as_message,
    refusal_on,
    render_form,
    render_live,
)
from scheduling import holders
from scheduling.forms import DrainForm
from scheduling.models import Node
from scheduling.services import nodes


def gpu_map(request: PageRequest) -> HttpResponse:
    pool = chosen_pool(request)
    if pool is None:
        return render(request, "no_pool.html", {"title": "GPUs"})
    page = page_of(request, holders.nodes_of(pool))
    context = {
        "pool": pool,
        "occupancy": holders.occupancy(pool),
        "page": page,
        "rows": holders.node_rows(list(page)),
    }
    return render_live(request, "scheduling/gpus.html", context)


def drain(request: PageRequest, pk: int) -> HttpResponse:
    require(request.user.is_operator, "Only on-call can drain nodes.")
    node = get_object_or_404(Node, pk=pk)
    form = DrainForm(posted(request))
    if form.is_valid():
        with refusal_on(form):
            nodes.drain_node(actor=request.user, node=node, **form.cleaned_data)
            messages.success(request, f"{node} is draining.")
            return _back_to_map(node)
    lead = "It takes no new slice, and empties as its slices end. Nobody has to be asked."
    return render_form(request, form, title=f"Drain {node}", button="Drain", lead=lead)


@require_POST
def resume(request: PageRequest, pk: int) -> HttpResponse:
    node = get_object_or_404(Node, pk=pk)
    with refusal_as_message(request):
        nodes.resume_node(actor=request.user, node=node)
        messages.success(request, f"{node} is back in service.")
    return _back_to_map(node)


def _back_to_map(node: Node) -> HttpResponse:
    return redirect(reverse("gpus", query={"pool": node.cluster.pool.name}))
