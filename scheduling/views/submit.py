"""The submit form, and its live quote."""

from django.contrib import messages
from django.core.exceptions import PermissionDenied
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_POST

from budgets import roles
from budgets.models import Pool
from budgets.views.choosing import chosen_pool
from gpuportal.core.forms import key_of_submission
from gpuportal.core.pages import PageRequest, posted, refusal_on
from scheduling import built_in
from scheduling.access import why_no_commands
from scheduling.connections import is_isolated
from scheduling.forms.jobs import DraftForm, JobForm
from scheduling.models import Cluster
from scheduling.quotes import quote
from scheduling.services import jobs


def submit(request: PageRequest) -> HttpResponse:
    pool = chosen_pool(request)
    if pool is None or not roles.own_projects(request.user).exists():
        return render(request, "scheduling/submit.html")

    form = JobForm(posted(request), user=request.user, initial=_suggestions(request, pool))
    if form.is_valid():
        try:
            with refusal_on(form):
                job = jobs.submit_job(
                    actor=request.user, **form.options() | {"submission_key": key_of_submission(request)}
                )
                messages.success(request, f"Submitted {job}.")
                return redirect(job)
        except PermissionDenied as refusal:
            form.add_error(None, str(refusal))

    governed = pool.clusters.exclude(governed_since=None)
    context = {
        "form": form,
        "has_local_cluster": any(cluster.backend == Cluster.Backend.LOCAL for cluster in governed),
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
            answer = quote(jobs.draft_job(actor=request.user, **form.options()))
    return render(request, "scheduling/_quote.html", {"form": form, "quote": answer})


def _suggestions(request: PageRequest, pool: Pool) -> dict[str, object]:
    settings = pool.settings
    last_project = request.user.jobs.order_by("id").values_list("project", flat=True).last()
    return {
        "pool": pool,
        "project": request.GET.get("project") or last_project or roles.own_projects(request.user)[0],
        "slice_s": settings.usual_slice_s,
        "grace_s": min(jobs.DEFAULT_GRACE_S, settings.max_grace_s),
    }
