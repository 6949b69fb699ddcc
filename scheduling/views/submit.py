"""The submit form, and its live quote."""

from django.contrib import messages
from django.core.exceptions import PermissionDenied
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_POST

from budgets import permissions
from budgets.models import Account, Booking, Pool
from budgets.selectors.default_project import default_project
from budgets.views.choosing import chosen_pool, remember_pool, usual_pool
from gpuportal.core import clock
from gpuportal.core.web.pages import PageRequest, posted, refusal_on
from scheduling.bookings.prospects import AHEAD
from scheduling.connections import is_isolated
from scheduling.dependencies.declaring import parent_warnings
from scheduling.forecasts.quotes import quote
from scheduling.forms.jobs import DraftForm, JobForm
from scheduling.jobs import built_in
from scheduling.jobs.funded_pools import free_balance, other_funded_pools, wrong_pool_warning
from scheduling.permissions import why_no_commands
from scheduling.services import jobs


def submit(request: PageRequest) -> HttpResponse:
    project = _suggested_project(request)
    pool = _suggested_pool(request, project)
    if pool is None or not permissions.own_projects(request.user).exists():
        return render(request, "scheduling/submit.html")

    times = {"slice_s": pool.settings.usual_slice_s, "grace_s": pool.settings.usual_grace_s}
    form = JobForm(posted(request), user=request.user, initial={"project": project, "pool": pool} | times)
    doubt = ""
    if form.is_valid():
        try:
            with refusal_on(form):
                if not (doubt := _doubt_about_pool(request, form)):
                    return _submit(request, form)
        except PermissionDenied as refusal:
            form.add_error(None, str(refusal))

    governed = pool.clusters.exclude(governed_since=None)
    context = {
        "form": form,
        "doubt": doubt,
        "has_local_cluster": any(cluster.kind.is_on_portal_host for cluster in governed),
        "isolated": is_isolated(),
        "no_commands": "" if built_in.on_offer() else why_no_commands(request.user, governed),
    }
    return render(request, "scheduling/submit.html", context)


@require_POST
def job_quote(request: PageRequest) -> HttpResponse:
    form = DraftForm(request.POST, user=request.user)
    answer = None
    if form.is_valid():
        with refusal_on(form):
            draft = jobs.draft_job(actor=request.user, **form.options())
            answer = quote(draft, slice_to_compare_s=form.cleaned_data.get("slice_s"))
    return render(request, "scheduling/_quote.html", {"form": form, "quote": answer})


def _submit(request: PageRequest, form: JobForm) -> HttpResponse:
    job = jobs.submit_job(actor=request.user, **form.options())
    remember_pool(request, job.pool)
    messages.success(request, f"Submitted {job}.")
    for warning in parent_warnings(job):
        messages.warning(request, warning)
    return redirect(job)


def _doubt_about_pool(request: PageRequest, form: JobForm) -> str:
    """A pool cannot be changed afterwards, so they are asked first."""
    if request.POST.get("confirmed_pool") == form.cleaned_data["pool"].name:
        return ""
    drafted = {"project", "pool", *(field.attribute for field in DraftForm.job_fields)}
    options = {name: value for name, value in form.options().items() if name in drafted}
    return wrong_pool_warning(jobs.draft_job(actor=request.user, **options))


def _suggested_project(request: PageRequest) -> Account | None:
    """Someone with several projects and no default is offered that of their last job."""
    own = {str(project.pk): project for project in permissions.own_projects(request.user)}
    return (
        own.get(request.GET.get("project", ""))
        or default_project(request.user)
        or own.get(str(request.user.jobs.order_by("id").values_list("project", flat=True).last()))
    )


def _suggested_pool(request: PageRequest, project: Account | None) -> Pool | None:
    """The one that the address names, or else the project's default, or else one in which it has hours."""
    if request.GET.get("pool"):
        return chosen_pool(request)
    if project and project.default_pool_id:
        return project.default_pool
    pool = usual_pool(request)
    others = other_funded_pools(project, besides=pool) if project and pool else []
    if not (project and pool and others) or free_balance(project, pool):
        return pool
    now = clock.now()
    is_booked = Booking.objects.not_over(now).filter(project=project, pool=pool, starts_at__lte=now + AHEAD)
    return pool if is_booked.exists() else others[0][0]
