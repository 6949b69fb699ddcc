"""Draining nodes."""

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.views.decorators.http import require_POST

from gpuportal.core.errors import require
from gpuportal.core.pages import (
    PageRequest,
    posted,
    refusal_as_message,
    refusal_on,
    render_form,
)
from scheduling.forms.repairs import DrainForm
from scheduling.models import Node
from scheduling.services import nodes


def drain(request: PageRequest, pk: int) -> HttpResponse:
    require(request.user.is_operator, "Only on-call can drain nodes.")
    node = get_object_or_404(Node, pk=pk)
    form = DrainForm(posted(request))
    if form.is_valid():
        with refusal_on(form):
            nodes.drain_node(actor=request.user, node=node, **form.cleaned_data)
            messages.success(request, f"{node} is draining.")
            return redirect(node)
    lead = "It takes no new slice, and empties as its slices end. Nobody has to be asked."
    return render_form(request, form, title=f"Drain {node}", button="Drain", lead=lead, back=node)


@require_POST
def resume(request: PageRequest, pk: int) -> HttpResponse:
    node = get_object_or_404(Node, pk=pk)
    with refusal_as_message(request):
        nodes.resume_node(actor=request.user, node=node)
        messages.success(request, f"{node} is back in service.")
    return redirect(node)
