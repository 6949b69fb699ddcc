"""The page of flags, the part of a job's page about its GPUs' work, and exemptions."""

from django import forms
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST

from budgets.money.price_book import PriceBook
from budgets.views.choosing import chosen_pool
from gpuportal.core.errors import require
from gpuportal.core.lib.durations import HOUR
from gpuportal.core.web.forms import DurationField
from gpuportal.core.web.pages import (
    PageRequest,
    page_of,
    posted,
    refusal_as_message,
    refusal_on,
    render_form,
    render_live,
)
from metrics.models import Exemption, Flag
from metrics.telemetry.coverage import coverage_of
from scheduling.live.regions import live
from scheduling.models import Job

from . import exemptions
from .activity import activity_of
from .warnings import describe


class ExemptionForm(forms.Form):
    length_s = DurationField(
        label="For how long", initial=4 * HOUR, help_text="From when it is granted. At most 7d."
    )
    reason = forms.CharField(max_length=500, help_text="Everyone can read it.")


@live()
def flag_list(request: PageRequest) -> HttpResponse:
    pool = chosen_pool(request)
    if pool is None:
        return render(request, "no_pool.html", {"title": "Idle GPUs"})
    flags = Flag.objects.raised().filter(cluster__pool=pool)
    idle = flags.filter(gpu=None).select_related(
        "run__job__owner", "run__job__project", "outside_run", "cluster"
    )
    strays = flags.exclude(gpu=None).select_related("gpu__node").order_by("since", "id")
    current = (Exemption.objects.waiting() | Exemption.objects.in_force()).filter(
        job__pool=pool, job__state__in=Job.OPEN
    )
    page, prices = (
        page_of(request, sorted(idle, key=lambda flag: (-flag.idle_gpu_seconds, flag.pk))),
        PriceBook(),
    )
    context = {
        "pool": pool,
        "idle": page,
        "idle_with_costs": [(flag, flag.cost_at(prices)) for flag in page],
        "strays": page_of(request, strays, parameter="stray_page"),
        "exemptions": page_of(
            request,
            current.select_related("job", "asked_by", "decided_by").order_by("-id"),
            parameter="exemption_page",
        ),
        "coverages": [each for cluster in pool.clusters.all() if (each := coverage_of(cluster)).silent],
    }
    return render_live(request, "metrics/flags.html", context)


def job_activity(request: PageRequest, pk: int) -> HttpResponse:
    job = get_object_or_404(Job.objects.select_related("project"), pk=pk)
    flag = Flag.objects.raised().filter(run__job=job, run__ended_at=None).first()
    exemption = job.exemptions.order_by("id").last() if job.is_open else None
    is_pending = exemption is not None and exemption.state == "pending"
    context = activity_of(job) | {
        "job": job,
        "flag": flag,
        "cost": describe(flag) if flag else "",
        "exemption": exemption,
        "may_ask": job.is_open and not is_pending and exemptions.may_ask(request.user, job),
        "may_decide": is_pending and exemptions.may_decide(request.user, job),
    }
    return render(request, "metrics/_job_activity.html", context)


def ask_for_exemption(request: PageRequest, pk: int) -> HttpResponse:
    job = get_object_or_404(Job, pk=pk)
    require(exemptions.may_ask(request.user, job), f"Only its owner can ask for an exemption for {job}.")
    form = ExemptionForm(posted(request))
    if form.is_valid():
        with refusal_on(form):
            exemptions.ask_for_exemption(actor=request.user, job=job, **form.cleaned_data)
            messages.success(request, "Asked. You will be told of the decision.")
            return redirect(job)
    deciders = " or ".join(map(str, exemptions.deciders_of(job))) or "On-call"
    lead = (
        f"While exempt, it is not flagged or stopped for idle GPUs. It is still charged. {deciders} decides."
    )
    return render_form(request, form, title=f"Exemption for {job}", button="Ask", lead=lead, back=job)


@require_POST
def decide_exemption(request: PageRequest, pk: int, granted: bool) -> HttpResponse:
    exemption = get_object_or_404(Exemption, pk=pk)
    with refusal_as_message(request):
        exemptions.decide_exemption(actor=request.user, exemption=exemption, granted=granted)
        messages.success(request, "Granted." if granted else "Refused.")
    return redirect(exemption.job)
