"""Draining and resuming nodes."""

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect

from gpuportal.core.errors import require
from gpuportal.core.web.pages import PageRequest, posted, refusal_as_message, refusal_on, render_form
from scheduling.forms.repairs import DrainForm, ResumeForm
from scheduling.models import Node
from scheduling.services.repairs import nodes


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


def resume(request: PageRequest, pk: int) -> HttpResponse:
    """One click, unless the node has a fault."""
    require(request.user.is_operator, "Only on-call can resume nodes.")
    node = get_object_or_404(Node, pk=pk)
    form = ResumeForm(posted(request), node=node)
    if form.is_valid():
        with refusal_as_message(request):
            node = nodes.resume_node(actor=request.user, node=node, **form.cleaned_data)
            without = ", without its faulty GPUs" if node.faults else ""
            messages.success(request, f"{node} is back in service{without}.")
        return redirect(node)
    lead = " ".join(node.fault_sentences) or "It takes new runs again."
    return render_form(request, form, title=f"Resume {node}", button="Resume", lead=lead, back=node)
