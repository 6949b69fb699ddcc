"""The pages of a report. Its address says which pool, account and period it is about."""

from collections.abc import Callable
from datetime import timedelta
from functools import wraps
from typing import Any

from django.conf import settings
from django.contrib import messages
from django.http import Http404, HttpResponse, HttpResponseBase
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse
from django.utils import timezone
from django.views.decorators.http import require_POST

from budgets.accounting.periods import Period
from budgets.models import Account, Membership, Pool
from budgets.views.choosing import chosen_pool
from gpuportal.core.models import User
from gpuportal.core.web.exports import csv_response
from gpuportal.core.web.pages import PageRequest, page_of, refusal_on
from metrics.models import Subscription
from metrics.plots import plot_response
from metrics.pyramid import causes, weekly
from metrics.pyramid.figures import LEVELS
from metrics.pyramid.job_uses import MOST_JOBS, notable_jobs
from metrics.pyramid.report import Report, period_between
from metrics.pyramid.totals import StillSumming

from . import plots
from .forms import ReportForm
from .tables import TABLES

DAYS_OFFERED = {"Today": 1, "Week": 7, "Month": 30, "Quarter": 91, "Year": 365}


def with_report(view: Callable[..., HttpResponseBase]) -> Callable[..., HttpResponseBase]:
    """Gives the view the report that the address asks for, or shows why there is none."""

    @wraps(view)
    def wrapper(request: PageRequest, **arguments: str) -> HttpResponseBase:
        if not chosen_pool(request):
            return render(request, "no_pool.html", {"title": "Reports"})
        form, period = ReportForm(request.GET), None
        if form.is_valid():
            with refusal_on(form):
                period = period_between(form.cleaned_data["first_day"], form.cleaned_data["last_day"])
        if period is None:
            return render(request, "reports/base.html", {"form": form}, status=400)
        try:
            report = Report(form.cleaned_data["pool"], form.cleaned_data["account"], period)
        except StillSumming as refusal:
            return render(request, "reports/base.html", {"form": form, "not_ready": refusal}, status=409)
        return view(request, report, **arguments)

    return wrapper


@with_report
def overview(request: PageRequest, report: Report) -> HttpResponse:
    account = report.account or Account.objects.filter(parent=None).first()
    weekly_report = {
        "account": account,
        "is_offered": account and weekly.may_subscribe(request.user, account),
        # So that a manager finds the way to it from the whole pool's report.
        "managed": None if report.account else _first_managed_by(request.user),
        "subscription": request.user.subscriptions.filter(pool=report.pool, account=account).first(),
    }
    return render(request, "reports/overview.html", _frame(report) | {"weekly": weekly_report})


@with_report
def level(request: PageRequest, report: Report, name: str) -> HttpResponse:
    context: dict[str, Any]
    if name == "availability":
        context = {
            "rows": page_of(request, causes.nodes_down(report)),
            "outages": page_of(request, causes.outages(report), parameter="outage_page"),
        }
    elif name == "occupancy":
        context = {"rows": page_of(request, causes.nodes_empty(report))}
    elif name == "impact":
        context = {"rows": page_of(request, causes.deliveries(report))}
    elif name == "utilization":
        context = {"rows": page_of(request, notable_jobs(report)), "most_jobs": MOST_JOBS}
    else:
        raise Http404
    figure = next(each for each in report.levels if each.level.name == name)
    return render(request, f"reports/{name}.html", _frame(report) | context | {"figure": figure})


@with_report
def plot(request: PageRequest, report: Report, name: str) -> HttpResponse:
    if name == "hours":
        figure = plots.hours_plot(report.figures)
    elif name == "trends" or name in LEVELS:
        figure = plots.trend_plot(report, [name] if name in LEVELS else list(LEVELS))
    else:
        raise Http404
    return plot_response(figure)


@with_report
def table(request: PageRequest, report: Report, name: str) -> HttpResponseBase:
    if name not in TABLES:
        raise Http404
    file_name = f"{report.pool}-{name}-{report.period.first_day}-{report.period.last_day}"
    return csv_response(file_name, *TABLES[name](report))


@require_POST
def subscribe(request: PageRequest, pool_name: str, account_id: int) -> HttpResponse:
    pool, account = get_object_or_404(Pool, name=pool_name), get_object_or_404(Account, pk=account_id)
    subscription = weekly.subscribe(actor=request.user, pool=pool, account=account)
    is_mailed = settings.SENDS_MAIL and request.user.email
    how = "by mail" if is_mailed else "among your notifications. Mail needs your address, and a mail server"
    messages.success(request, f"You will get last week's report now, and a new one every Monday, {how}.")
    return _back_to(subscription)


@require_POST
def unsubscribe(request: PageRequest, pk: int) -> HttpResponse:
    subscription = get_object_or_404(Subscription, pk=pk)
    weekly.unsubscribe(actor=request.user, subscription=subscription)
    messages.success(request, "You will get this weekly report no more.")
    return _back_to(subscription)


def _first_managed_by(user: User) -> Account | None:
    managed = Account.objects.filter(memberships__user=user, memberships__role=Membership.Role.MANAGER)
    return managed.filter(archived_at=None).order_by("path").first()


def _back_to(subscription: Subscription) -> HttpResponse:
    account = "" if subscription.account.is_root else subscription.account_id
    return redirect(reverse("report", query={"pool": subscription.pool.name, "account": account}))


def _frame(report: Report) -> dict[str, Any]:
    today, period = timezone.localdate(), report.period
    shown = {"pool": report.pool, "account": report.account}
    return {
        "report": report,
        "figures": report.figures,
        "form": ReportForm(initial=shown | {"first_day": period.first_day, "last_day": period.last_day}),
        "periods": {
            name: Period(today - timedelta(days=days - 1), today) for name, days in DAYS_OFFERED.items()
        },
    }
