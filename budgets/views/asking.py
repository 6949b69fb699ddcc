"""The one page for asking: a new request, a new project, a follow-up to an allocation, or an edit."""

from typing import Any

from django.contrib import messages
from django.http import Http404, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render

from budgets import permissions
from budgets.accounting.periods import Period
from budgets.forms.fields import as_typed
from budgets.forms.requests import AskForm
from budgets.models import Allocation, Pool, Request
from budgets.selectors.balances import balances
from budgets.selectors.default_project import default_project
from budgets.selectors.follow_ups import suggest
from budgets.selectors.projections import RECENT
from budgets.selectors.standing_approvals import Cover, cover_of
from budgets.selectors.usage import recent_use
from budgets.services import requests
from gpuportal.core import clock
from gpuportal.core.errors import require
from gpuportal.core.lib.durations import HOUR
from gpuportal.core.web.pages import PageRequest, posted, refusal_on

from .choosing import usual_pool

SAVED: dict[str, str] = {
    Request.State.DRAFT: "Saved as a draft that only you can see.",
    Request.State.APPROVED: "Granted at once. The hours are yours.",
}


def ask(request: PageRequest) -> HttpResponse:
    if not Pool.objects.exists():
        return render(request, "no_pool.html", {"title": "Ask for GPU-hours"})
    if not permissions.own_accounts(request.user).exclude(parent=None).exists():
        return redirect("propose-project")
    return _page(request, Request(), "Ask for GPU-hours", initial=_suggestions(request))


def propose_project(request: PageRequest) -> HttpResponse:
    if not Pool.objects.exists():
        return render(request, "no_pool.html", {"title": "Propose a project"})
    return _page(
        request,
        Request(),
        "Propose a new project",
        initial={"pool": usual_pool(request)} | request.GET.dict(),
        proposing=True,
    )


def follow_up(request: PageRequest, pk: int, kind: str) -> HttpResponse:
    if kind not in Request.Kind.values or kind in (Request.Kind.NEW, Request.Kind.BOOKING):
        raise Http404
    basis = get_object_or_404(Allocation, pk=pk)
    require(
        permissions.is_member(request.user, basis.account), f"Only people in {basis.account} can ask for it."
    )
    subject = Request(kind=kind, based_on=basis, account=basis.account, pool=basis.pool)
    usual = suggest(kind, basis)
    initial = vars(usual.period) | {"gpu_hours": as_typed(usual.gpu_hours), "purpose": usual.purpose}
    return _page(request, subject, f"{subject.get_kind_display()} for {basis.account}", initial=initial)


def edit(request: PageRequest, pk: int) -> HttpResponse:
    subject = get_object_or_404(Request.objects.visible_to(request.user), pk=pk)
    require(request.user == subject.requester, "Only the person who asked can edit a request.")
    if subject.is_booking:
        return redirect("edit-booking-request", pk)
    if not subject.is_open and request.method == "GET":
        return redirect(subject)
    initial = vars(subject.period.from_today()) | {"purpose": subject.purpose, "version": subject.version}
    initial["gpu_hours"] = as_typed(subject.gpu_seconds / HOUR)
    title = f"Edit your request for {subject.path}"
    return _page(request, subject, title, initial=initial, proposing=subject.is_proposal)


def _suggestions(request: PageRequest) -> dict[str, Any]:
    usual = {"account": default_project(request.user), "pool": usual_pool(request)}
    return {name: value for name, value in usual.items() if value} | request.GET.dict()


def _page(
    request: PageRequest, subject: Request, title: str, *, initial: dict[str, Any], proposing: bool = False
) -> HttpResponse:
    form = AskForm(posted(request), user=request.user, subject=subject, proposing=proposing, initial=initial)
    if request.htmx:
        return _preview(request, form)
    if form.is_valid():
        with refusal_on(form):
            saved = _save(request, form)
            messages.success(request, SAVED.get(saved.state, "Your request is sent."))
            return redirect(saved)
    return render(request, "budgets/ask.html", {"form": form, "subject": subject, "title": title})


def _save(request: PageRequest, form: AskForm) -> Request:
    values, subject = form.cleaned_data, form.subject
    room, amount = form.worked_out()
    figures = {"period": room.period, "gpu_hours": amount.gpu_hours, "purpose": values["purpose"]}
    figures["draft"] = "draft" in request.POST
    if "funding_code" in values:
        figures["funding_code"] = values["funding_code"]
    if subject.pk:
        return requests.edit_request(
            actor=request.user,
            request=subject,
            version=values["version"],
            new_project=values.get("new_project"),
            **figures,
        )
    return requests.submit_request(
        actor=request.user,
        account=values["account"],
        pool=values["pool"],
        new_project=values.get("new_project", ""),
        kind=subject.kind,
        based_on=subject.based_on,
        **figures,
    )


def _preview(request: PageRequest, form: AskForm) -> HttpResponse:
    """What has been typed so far means, what the account has used lately, and who would decide."""
    if form.proposing:
        form.fields["new_project"].required = False
    context: dict[str, Any] = {"form": form}
    if form.is_valid():
        with refusal_on(form):
            context["room"], context["amount"] = room, amount = form.worked_out()
            context["shortfall"] = room.shortfall(round(amount.gpu_hours * HOUR))
            context["cover"] = _cover(request, form, room.period, amount.gpu_hours)

    values = getattr(form, "cleaned_data", {})
    account, pool = values.get("account"), values.get("pool")
    if account:
        context["deciders"] = permissions.deciders_of(_as_typed(request, form))
    if account and pool and not form.proposing:
        context["recent_gpus"] = recent_use(account, pool, RECENT) / RECENT.total_seconds()
        context["current"] = balances(
            account.allocations.filter(pool=pool, ends_at__gt=clock.now()).order_by("ends_at")
        )
    return render(request, "budgets/_ask_preview.html", context)


def _as_typed(request: PageRequest, form: AskForm) -> Request:
    """An unsaved request that says who asks, and for whom."""
    subject, name = form.subject, "proposed" if form.proposing else ""
    whose = {"requester": request.user, "account": form.cleaned_data["account"], "new_project": name}
    return Request(kind=subject.kind, based_on=subject.based_on, sent_at=subject.sent_at, **whose)


def _cover(request: PageRequest, form: AskForm, period: Period, gpu_hours: float) -> Cover | None:
    asked = _as_typed(request, form)
    asked.pool, asked.gpu_seconds = form.cleaned_data["pool"], round(gpu_hours * HOUR)
    asked.first_day, asked.last_day = period.first_day, period.last_day
    asked.funding_code = form.cleaned_data.get("funding_code", "")
    return cover_of(asked)
