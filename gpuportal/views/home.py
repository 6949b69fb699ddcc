"""The home page. It has a part for each of a person's roles, which answers that role's first question."""

from typing import Any

from django.db.models import Count, Exists, OuterRef, QuerySet
from django.http import HttpResponse
from django.shortcuts import redirect

from budgets import permissions
from budgets.accounting.capacity import overcommitment
from budgets.models import Account, Allocation, Booking, Pool, Request
from budgets.selectors.balances import balances
from budgets.views.choosing import usual_pool
from gpuportal.core import clock
from gpuportal.core.models import User
from gpuportal.core.web.pages import PageRequest, render_live
from gpuportal.views.gpu_map.drawing import draw_now
from scheduling.explanations.waiting import waits_of
from scheduling.gpu_map.conditions import nodes_needing_a_look
from scheduling.gpu_map.moments import Moment
from scheduling.live.drawings import shared_part
from scheduling.live.regions import live
from scheduling.live.stamps import LONGEST_DRIFT_S
from scheduling.models import Cluster, Gpu, Job
from scheduling.monitoring import troubles
from scheduling.selectors.occupancy import occupancy
from scheduling.selectors.snapshots import Hardware
from scheduling.views.queue import listed_jobs, live_runs_of

from .setup import next_step

ROWS_SHOWN = 12
NODES_SHOWN = 5


@live(drift_s=LONGEST_DRIFT_S)
def home(request: PageRequest) -> HttpResponse:
    user = request.user
    if user.is_superuser and next_step() in ("pool", "project") and not request.htmx:
        return redirect("setup")
    context = {
        "manager": _for_manager(user, request.live_state) if permissions.decides_any(user) else None,
        "on_call": _for_on_call(request.live_state) if user.is_operator else None,
        "researcher": _for_researcher(user) if permissions.own_projects(user).exists() else None,
        "plotted_pool": usual_pool(request),
    }
    return render_live(request, "home/home.html", context)


def _for_researcher(user: User) -> dict[str, Any]:
    """How are my jobs doing, and what can I still spend?"""
    projects = permissions.own_projects(user)
    current = Allocation.objects.filter(account__in=projects, ends_at__gt=clock.now())
    booked = Booking.objects.not_over(clock.now()).filter(project__in=projects)
    queued = list(listed_jobs().filter(owner=user, state__in=Job.QUEUED).order_by("id")[:ROWS_SHOWN])
    return {
        "counts": dict(user.jobs.filter(state__in=Job.OPEN).values_list("state").annotate(Count("id"))),
        "running": live_runs_of(user.jobs.filter(state=Job.State.RUNNING))[:ROWS_SHOWN],
        "waits": waits_of(queued).values(),
        "ended": listed_jobs().filter(owner=user).exclude(ended_at=None).order_by("-ended_at", "-id")[:3],
        "balances": balances(current.order_by("account__path", "starts_at")),
        "bookings": booked.select_related("project", "pool").order_by("starts_at", "id")[:ROWS_SHOWN],
        "pending": user.requests.filter(state__in=Request.OPEN).select_related(
            "account", "pool", "requester"
        ),
    }


def _for_manager(user: User, edition: str) -> dict[str, Any]:
    """What waits for my decision, and how are my accounts using what I gave them?"""
    group_ids = permissions.managed_groups(user).values_list("id", flat=True)
    return {
        "inbox": permissions.inbox_rows(user)[:ROWS_SHOWN],
        # A deputy may manage nothing.
        "grants": shared_part("home/_grants.html", _grants, *group_ids, edition=edition) if group_ids else "",
        "overcommitments": shared_part("home/_overcommitments.html", _overcommitments, edition=edition),
    }


def _grants(*group_ids: int) -> dict[str, Any]:
    granted = Allocation.objects.active(clock.now()).filter(account__parent__in=group_ids)
    return {
        "groups": Account.objects.filter(pk__in=group_ids).order_by("path"),
        "balances": balances(granted.order_by("account__path")[:ROWS_SHOWN]),
        "has_more_balances": granted[ROWS_SHOWN:].exists(),
        "all_pools": Pool.objects.all(),
    }


def _overcommitments() -> dict[str, Any]:
    return {
        "overcommitments": [overcommitment(pool, Hardware(pool).in_service) for pool in Pool.objects.all()]
    }


def _for_on_call(edition: str) -> dict[str, Any]:
    """Is anything wrong?"""
    return {
        "troubled_clusters": _troubled_clusters(),
        # The page has other notices for a cluster that cannot be read, and for the dispatcher.
        "troubles": troubles.current().exclude(key__startswith="read-").exclude(key="dispatcher"),
        "hardware": shared_part("home/_hardware.html", _hardware, edition=edition),
    }


def _troubled_clusters() -> QuerySet[Cluster]:
    return Cluster.objects.exclude(error="", handed_back=False)


def _hardware() -> dict[str, Any]:
    troubled = nodes_needing_a_look(Cluster.objects.all(), Moment.of())
    by_pool = dict(troubled.order_by().values_list("cluster__pool__name").annotate(Count("id")))
    # What has broken comes before what somebody chose to take out of service.
    is_faulty = Exists(Gpu.objects.filter(node=OuterRef("pk"), healthy=False))
    worst_first = troubled.order_by("reachable", is_faulty.desc(), "cluster", "name")
    shown = worst_first.select_related("cluster__pool", "drained_by")[:NODES_SHOWN]
    return {
        "pools": [(pool, occupancy(pool)) for pool in Pool.objects.all()],
        "troubled_clusters": _troubled_clusters(),
        # Only on-call is given this part.
        "user": {"is_operator": True},
        "form_id": "own-form",
        "nodes": draw_now(shown) if by_pool else [],
        "trouble_by_pool": by_pool if sum(by_pool.values()) > NODES_SHOWN else {},
    }
