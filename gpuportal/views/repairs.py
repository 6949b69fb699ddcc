"""On-call's page: maintenance, drains, pausing a pool, and stepping in on a run."""

from django.contrib import messages
from django.db.models import Prefetch, Q
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse
from django.utils import timezone
from django.views.decorators.http import require_POST

from budgets.models import Pool
from budgets.views.choosing import chosen_pool
from gpuportal.core import audit, clock
from gpuportal.core.errors import require
from gpuportal.core.models import AuditEvent
from gpuportal.core.web.pages import (
    ROWS_PER_PAGE,
    PageRequest,
    page_of,
    posted,
    refusal_as_message,
    refusal_on,
    render_form,
    render_live,
)
from gpuportal.views.gpu_map.drawing import draw_now
from scheduling.forms.repairs import EmergencyStopForm, MaintenanceForm, ReasonForm, ReplaceNodeForm
from scheduling.live.regions import live
from scheduling.models import Job, Maintenance, Node, Pause, Replacement, Run
from scheduling.selectors import failing_nodes
from scheduling.selectors.occupancy import nodes_of
from scheduling.services import reconciliation, runs
from scheduling.services.repairs import faults, maintenance

# Each is drawn in full, with an hour of samples for every GPU.
DRAINED_PER_PAGE = 10
MOST_FAILING = 10
EVENTS = {
    "node.drain": "Drained",
    "node.empty": "Empty",
    "node.resume": "Resumed",
    "node.fault": "Fault",
    "maintenance.plan": "Maintenance planned",
    "maintenance.end": "Maintenance ended",
    "maintenance.call_off": "Maintenance called off",
    "pool.pause": "Paused",
    "pool.resume": "Resumed",
    "job.replace_node": "Node replaced",
    "job.emergency_stop": "Emergency stop",
    "job.stop_parked": "Stopped as idle",
    "job.gang_failed": "Gang failed",
    "job.log_stalled": "Log stalled",
}


@live()
def repairs(request: PageRequest) -> HttpResponse:
    pool = chosen_pool(request)
    if pool is None:
        return render(request, "no_pool.html", {"title": "Repairs"})
    windows = Maintenance.objects.not_over().filter(pool=pool).select_related("planned_by", "pool__settings")
    draining = page_of(request, nodes_of(pool).exclude(Q(drained_at=None, faults={})), size=DRAINED_PER_PAGE)
    events = AuditEvent.objects.filter(action__in=EVENTS).order_by("-id")[:ROWS_PER_PAGE]
    context = {
        "pool": pool,
        "is_paused": Pause.objects.filter(pool=pool).exists(),
        "windows": [
            (window, maintenance.runs_crossing(window), maintenance.bookings_crossing(window))
            for window in windows.prefetch_related(
                Prefetch("nodes", Node.objects.only("name").order_by("id"))
            )
        ],
        "page": draining,
        "draining": draw_now(draining.object_list),
        "failing": failing_nodes.failing_nodes(pool, most=MOST_FAILING),
        "failing_days": failing_nodes.DAYS,
        "replacements": Replacement.objects.filter(
            job__pool=pool, job__state__in=Job.OPEN, until__gt=clock.now()
        ).select_related("job"),
        "verified": audit.history(pool).filter(action=reconciliation.ACTION).last(),
        "events": [(event, EVENTS[event.action]) for event in events],
    }
    return render_live(request, "scheduling/repairs.html", context)


def plan_maintenance(request: PageRequest, name: str) -> HttpResponse:
    require(request.user.is_operator, "Only on-call can plan maintenance.")
    pool = get_object_or_404(Pool, name=name)
    form = MaintenanceForm(posted(request), initial={"nodes": request.GET.get("nodes")})
    bookings, seen = [], ""
    if form.is_valid():
        with refusal_on(form):
            terms = {name: form.cleaned_data[name] for name in ("starts_at", "ends_at", "nodes")}
            bookings = maintenance.bookings_in_the_way(pool, **terms)
            # Whoever has been shown these very bookings, and sends the form again, means it.
            seen = ",".join(str(booking.pk) for booking in bookings)
            if not bookings or request.POST.get("bookings_seen") == seen:
                window = maintenance.plan_maintenance(actor=request.user, pool=pool, **form.cleaned_data)
                messages.success(request, "Planned.")
                return redirect(window)
    lead = (
        "No slice is granted that would cross it, and shorter work fills the time before. "
        f"In the portal's time it is now {timezone.localtime():%H:%M %Z}."
    )
    context = {
        "form": form,
        "title": f"Plan maintenance in {pool}",
        "lead": lead,
        "back": _repairs_of(pool),
        "bookings": bookings,
        "bookings_seen": seen,
    }
    return render(request, "scheduling/plan_maintenance.html", context)


@require_POST
def end_maintenance(request: PageRequest, pk: int) -> HttpResponse:
    window = get_object_or_404(Maintenance, pk=pk)
    with refusal_as_message(request):
        maintenance.end_maintenance(actor=request.user, window=window)
        messages.success(request, "Ended." if window.has_begun else "Called off.")
    return redirect(_repairs_of(window.pool))


def pause(request: PageRequest, name: str) -> HttpResponse:
    require(request.user.is_operator, "Only on-call can pause a pool.")
    pool, form = get_object_or_404(Pool, name=name), ReasonForm(posted(request))
    if form.is_valid():
        with refusal_on(form):
            maintenance.pause_pool(actor=request.user, pool=pool, **form.cleaned_data)
            return redirect(_repairs_of(pool))
    lead = "Nothing starts and nobody is preempted. Running jobs carry on, and promised starts are void."
    return render_form(
        request, form, title=f"Pause {pool}", button="Pause", lead=lead, back=_repairs_of(pool)
    )


@require_POST
def resume(request: PageRequest, name: str) -> HttpResponse:
    pool = get_object_or_404(Pool, name=name)
    with refusal_as_message(request):
        maintenance.resume_pool(actor=request.user, pool=pool)
        messages.success(request, f"{pool} is being dispatched again.")
    return redirect(_repairs_of(pool))


@require_POST
def verify(request: PageRequest, name: str) -> HttpResponse:
    pool = get_object_or_404(Pool, name=name)
    if reconciliation.verify_books(actor=request.user, pool=pool):
        messages.error(request, f"The books of {pool} do not add up. The differences are listed below.")
    else:
        messages.success(request, f"The books of {pool} add up.")
    return redirect(_repairs_of(pool))


def emergency_stop(request: PageRequest, pk: int) -> HttpResponse:
    require(request.user.is_operator, "Only on-call can stop a run in an emergency.")
    job = get_object_or_404(Job, pk=pk)
    run = job.runs.live().first()
    form = EmergencyStopForm(posted(request), initial={"at_once": bool(run and run.kill_at)})
    if form.is_valid():
        with refusal_on(form):
            cluster = runs.emergency_stop(actor=request.user, job=job, **form.cleaned_data).cluster
            if cluster.takes_orders:
                messages.success(request, f"It is being stopped, and {job.owner} has been told.")
            else:
                text = f"The order cannot be sent while {cluster} is {cluster.state}, so stop the run there."
                messages.warning(request, f"{text} {job.owner} has been told.")
            return redirect(job)
    then = "The job is put on hold." if job.resumable else "The job is not resumable, so this ends it."
    lead = f"It is stopped even inside its slice, which is refunded. {then}"
    if run and run.booking_id:
        lead = (
            f"It is stopped even inside booking {run.booking_id}, which goes on and is not refunded. {then}"
        )
    if run and run.kill_at:
        then = "The job has been cancelled." if Run.Stop.CANCEL in run.stops else then
        lead = f"It has had its notice, and its grace ends at {clock.format_moment(run.kill_at)}. {then}"
    return render_form(
        request, form, title=f"Stop {job} in an emergency", button="Stop it", lead=lead, back=job
    )


def replace_node(request: PageRequest, pk: int) -> HttpResponse:
    require(request.user.is_operator, "Only on-call can replace a node.")
    job = get_object_or_404(Job, pk=pk)
    if not (run := job.runs.live().first()):
        messages.error(request, f"{job} is not running.")
        return redirect(job)
    form = ReplaceNodeForm(posted(request), run=run)
    if form.is_valid():
        with refusal_on(form):
            faults.replace_node(actor=request.user, job=job, **form.cleaned_data)
            messages.success(
                request, f"{form.cleaned_data['node']} is draining, and the gang has its notice."
            )
            return redirect(job)
    lead = "The node is drained. The gang saves, and restarts on its other nodes and one more."
    return render_form(
        request, form, title=f"Replace a node of {job}", button="Replace it", lead=lead, back=job
    )


def _repairs_of(pool: Pool) -> str:
    return reverse("repairs", query={"pool": pool.name})
