"""The list of requests, and the one page on which a request is read, discussed and decided."""

from functools import partial
from typing import Any

from django.contrib import messages
from django.http import HttpResponse, HttpResponseBase
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST

from budgets import permissions
from budgets.accounting.capacity import room_in
from budgets.filters import RequestFilter
from budgets.forms.fields import as_typed
from budgets.forms.requests import AnswerForm, ApprovalForm, CommentForm, FiguresForm
from budgets.models import Request
from budgets.selectors.projections import projections
from budgets.selectors.request_context import context_of
from budgets.selectors.siblings import siblings_that_can_give
from budgets.services import decisions, requests
from budgets.views.previewing import require_as_shown, result_of
from gpuportal.core.errors import Conflict, Refused
from gpuportal.core.lib.amounts import format_gpus
from gpuportal.core.lib.durations import HOUR
from gpuportal.core.web.exports import csv_response
from gpuportal.core.web.pages import PageRequest, page_of, posted, refusal_as_message, refusal_on
from metrics.idleness import idleness
from metrics.what_if.replays import effects, start_what_if
from scheduling.forms.bookings import BookingApprovalForm

from . import booking_requests

DecisionForm = ApprovalForm | BookingApprovalForm
# The buttons that need a reason and no figures.
ANSWERS = {
    "refuse": (decisions.refuse_request, "Refused."),
    "changes": (decisions.ask_for_changes, "Sent back for changes."),
}
EXPORTED = ["id", "kind", "for", "pool", "requester", "first_day", "last_day", "gpu_hours", "purpose"]
EXPORTED += ["state", "decided_by", "decided_at", "reason"]


def request_list(request: PageRequest) -> HttpResponseBase:
    visible = Request.objects.visible_to(request.user).select_related(
        "account", "pool", "requester", "decided_by"
    )
    filters = RequestFilter(request.GET, visible.order_by("-id"))
    if "csv" in request.GET:
        return csv_response("requests", EXPORTED, map(_exported, filters.qs.iterator()))
    context = {
        "inbox": page_of(request, permissions.inbox_rows(request.user), parameter="inbox_page"),
        "filters": filters.form,
        "page": page_of(request, filters.qs),
    }
    return render(request, "budgets/requests.html", context)


def request_page(request: PageRequest, pk: int) -> HttpResponse:
    asked = _visible(request, pk)
    period = asked.period.from_today()
    hours = as_typed(asked.weight * period.seconds / HOUR)
    initial = vars(period) | {"gpu_hours": hours, "version": asked.version}
    form: DecisionForm = ApprovalForm(posted(request), initial=initial)
    if asked.is_booking:
        form = BookingApprovalForm(posted(request), asked=asked)
    if request.method == "POST":
        with refusal_on(form):
            if _decide(request, asked, form):
                return redirect(asked)

    background, deciders = context_of(asked), permissions.deciders_of(asked)
    heading = projections(background.earlier)
    idle = idleness([balance.allocation for balance in background.earlier])
    what_if = asked.what_ifs.order_by("id").last()
    context = {
        "asked": asked,
        "background": background,
        "earlier": [
            (each, heading[each.allocation.pk], idle[each.allocation.pk]) for each in background.earlier
        ],
        "remarks": asked.remarks.select_related("author").order_by("id"),
        "comment_form": CommentForm() if requests.may_comment(request.user, asked) else None,
        "passed_up": _passed_up(asked),
        "deciders": deciders,
        "capacity": deciders.capacity_of(request.user),
        "what_if": what_if,
        "effects": effects(what_if) if what_if else [],
    }
    is_deciding = asked.state == Request.State.PENDING and request.user in deciders.people
    if asked.is_booking:
        return booking_requests.page(request, asked, context | {"form": form if is_deciding else None})
    if is_deciding:
        context |= {"form": form} | _fit(asked, FiguresForm(request.POST or initial))
    return render(request, "budgets/request.html", context)


@require_POST
def fit(request: PageRequest, pk: int) -> HttpResponse:
    """Whether the figures that the manager has typed so far would fit, and what approving them would do."""
    asked, form = _visible(request, pk), FiguresForm(request.POST)
    context = {"asked": asked, "passed_up": _passed_up(asked)} | _fit(asked, form)
    may_fit = "room" in context and (context["take_from"] or not context["shortfall"])
    if may_fit and request.user in permissions.deciders_of(asked).people:
        approve = partial(decisions.approve_request, request=asked)
        context |= result_of(request, form, approve, None if asked.new_project else asked.pool)
    return render(request, "budgets/_fit.html", context)


@require_POST
def what_if(request: PageRequest, pk: int) -> HttpResponse:
    asked, form = _visible(request, pk), FiguresForm(request.POST)
    decisions.require_decider(request.user, asked)
    started = None
    if form.is_valid():
        with refusal_on(form):
            started = start_what_if(actor=request.user, request=asked, **form.arguments())
    return render(request, "metrics/_what_if.html", {"what_if": started, "problems": form.errors.values()})


@require_POST
def comment(request: PageRequest, pk: int) -> HttpResponse:
    asked, form = _visible(request, pk), CommentForm(request.POST)
    with refusal_as_message(request):
        requests.comment(
            actor=request.user, request=asked, text=form.cleaned_data["text"] if form.is_valid() else ""
        )
    return redirect(f"{asked.get_absolute_url()}#story")


@require_POST
def withdraw(request: PageRequest, pk: int) -> HttpResponse:
    asked = _visible(request, pk)
    with refusal_as_message(request):
        requests.withdraw_request(actor=request.user, request=asked)
        messages.success(request, "Your request is withdrawn.")
    return redirect(asked)


def _visible(request: PageRequest, pk: int) -> Request:
    visible = Request.objects.visible_to(request.user)
    return get_object_or_404(visible.select_related("account__parent", "pool", "requester"), pk=pk)


def _passed_up(asked: Request) -> Request | None:
    return asked.passed_up.order_by("id").last()


def _fit(asked: Request, figures: FiguresForm) -> dict[str, Any]:
    if not figures.is_valid():
        return {}
    typed = figures.arguments()
    try:
        period, gpu_seconds = decisions.checked_figures(asked, typed["period"], typed["gpu_hours"])
    except Refused as refusal:
        return {"impossible": str(refusal)}
    room = room_in(asked.parent, asked.pool, period)
    context = {
        "room": room,
        "gpu_seconds": gpu_seconds,
        "weight": period.weight_of(gpu_seconds),
        "shortfall": room.shortfall(gpu_seconds),
    }
    siblings = []
    if context["shortfall"]:
        missing = room.missing_weight(gpu_seconds)
        siblings = siblings_that_can_give(asked, room, missing)
        context |= {"missing": missing, "siblings": siblings}
        passed_up = _passed_up(asked)
        context["may_pass_up"] = not asked.parent.is_root and not (passed_up and passed_up.is_open)
    is_offered = typed["take_from"] in (each.allocation for each in siblings)
    return context | {"take_from": typed["take_from"] if is_offered else None}


def _decide(request: PageRequest, asked: Request, form: DecisionForm) -> bool:
    """Return whether the form is done with. A conflict is told on the page as it now stands."""
    pressed = next((name for name in ANSWERS if name in request.POST), None)
    answer = AnswerForm(request.POST) if pressed else form
    form.is_valid()
    if not answer.is_valid():
        return False
    try:
        if pressed:
            service, done = ANSWERS[pressed]
            service(actor=request.user, request=asked, **answer.cleaned_data)
        elif asked.is_booking:
            done = booking_requests.approve(request, asked, form.arguments())
        elif "pass_up" in request.POST:
            figures = {name: value for name, value in form.arguments().items() if name != "take_from"}
            upward = decisions.pass_up(actor=request.user, request=asked, **figures)
            done = "Passed up. It stays in your inbox, and you are told when that is decided."
            if upward.by_standing_approval:
                done = "Passed up, and granted at once by standing approval. You can now approve this one."
        else:
            require_as_shown(request)
            decisions.approve_request(actor=request.user, request=asked, **form.arguments())
            asked.refresh_from_db()
            weight = form.arguments()["period"].weight_of(asked.approved_gpu_seconds)
            done = f"Approved: {asked.account} gets a weight of {format_gpus(weight)}."
        messages.success(request, done)
    except Conflict as conflict:
        messages.error(request, str(conflict))
    return True


def _exported(asked: Request) -> list[object]:
    decided_by = asked.decided_by.username if asked.decided_by else ""
    return [
        *(asked.pk, asked.kind, asked.path, asked.pool.name, asked.requester.username),
        *(asked.first_day, asked.last_day, round(asked.gpu_seconds / HOUR, 2), asked.purpose),
        *(asked.state, decided_by, asked.decided_at, asked.decision_reason),
    ]
