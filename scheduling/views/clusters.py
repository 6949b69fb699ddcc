"""Clusters: adding and checking them, and who uses them without the portal."""

from typing import Any

from django.contrib import messages
from django.db.models import Count, Sum
from django.forms import Form
from django.http import Http404, HttpResponse, HttpResponseBase
from django.shortcuts import get_object_or_404, redirect, render

from gpuportal.core.errors import require
from gpuportal.core.lib.durations import HOUR
from gpuportal.core.web.exports import csv_response
from gpuportal.core.web.pages import PageRequest, page_of, posted, refusal_on, render_live
from scheduling.backends.registry import KINDS
from scheduling.forms.cluster_options import OptionsForm
from scheduling.forms.clusters import GoverningForm, NewClusterForm, PeriodForm
from scheduling.live.regions import live
from scheduling.models import Cluster
from scheduling.selectors.outside_use import outside_use
from scheduling.services import clusters

DAYS_OFFERED = (1, 7, 30, 90)


@live(shared=True)
def cluster_list(request: PageRequest) -> HttpResponse:
    rows = Cluster.objects.select_related("pool").order_by("pool__name", "name")
    rows = rows.annotate(node_count=Count("nodes"), gpu_count=Sum("nodes__installed_gpus", default=0))
    return render_live(request, "scheduling/clusters.html", {"clusters": rows})


@live()
def cluster_page(request: PageRequest, name: str) -> HttpResponse:
    cluster = get_object_or_404(Cluster.objects.select_related("pool"), name=name)
    outside = cluster.outside_runs.live()
    context: dict[str, Any] = {
        "cluster": cluster,
        "hardware": cluster.nodes.aggregate(nodes=Count("id"), gpus=Sum("installed_gpus", default=0)),
        "held": cluster.runs.live().aggregate(gpus=Sum("job__gpus", default=0))["gpus"],
        "held_outside": outside.aggregate(gpus=Sum("gpus", default=0))["gpus"],
        "outside": page_of(request, outside.order_by("-gpus", "id")),
    }
    if cluster.is_left_to_slurm:
        context["waiting_outside"] = cluster.outside_jobs.aggregate(jobs=Sum("tasks", default=0))["jobs"]
    if not request.htmx:
        days = _days(request)
        uses = page_of(request, outside_use(cluster, days=days), parameter="use_page")
        context |= {"days": days, "days_offered": DAYS_OFFERED, "uses": uses}
    return render_live(request, "scheduling/cluster.html", context)


def export_use(request: PageRequest, name: str) -> HttpResponseBase:
    cluster = get_object_or_404(Cluster, name=name)
    rows = [
        (use.owner, use.account, use.person, use.project, use.runs, round(use.gpu_seconds / HOUR, 4))
        for use in outside_use(cluster, days=_days(request))
    ]
    return csv_response(
        f"{cluster}-use", ["Owner", "Account", "Person", "Project", "Runs", "GPU-hours"], rows
    )


def add_cluster(request: PageRequest, backend: str) -> HttpResponse:
    require(request.user.is_superuser, "Only an administrator can add a cluster.")
    if backend not in KINDS:
        raise Http404("No such backend.")
    form, options = NewClusterForm(posted(request)), OptionsForm(KINDS[backend], posted(request))
    if "check" not in request.POST and form.is_valid() and options.is_valid():
        with refusal_on(form, options):
            cluster = clusters.add_cluster(
                actor=request.user, backend=backend, options=options.cleaned_data, **form.cleaned_data
            )
            messages.success(request, f"Added {cluster}.")
            _show_warnings(request, cluster)
            return redirect(cluster)
    title = f"Add a cluster: {KINDS[backend].label}"
    return _render_form(request, backend, form, options, title=title, button="Add cluster")


def cluster_settings(request: PageRequest, name: str) -> HttpResponse:
    require(request.user.is_superuser, "Only an administrator can change a cluster.")
    cluster = get_object_or_404(Cluster, name=name)
    form = GoverningForm(posted(request), initial={"governed": cluster.is_governed})
    options = OptionsForm(cluster.kind, posted(request), initial=cluster.options)
    for fixed in clusters.fixed_options(cluster):
        options.fields[fixed].disabled = True
    if "check" not in request.POST and form.is_valid() and options.is_valid():
        with refusal_on(form, options):
            cluster = clusters.change_cluster(
                actor=request.user, cluster=cluster, options=options.cleaned_data, **form.cleaned_data
            )
            messages.success(request, f"Saved the settings of {cluster}.")
            _show_warnings(request, cluster)
            return redirect(cluster)
    return _render_form(
        request, cluster.backend, form, options, title=f"Settings of {cluster}", button="Save", back=cluster
    )


def _render_form(request: PageRequest, backend: str, form: Form, options: Form, **more: Any) -> HttpResponse:
    context = {"form": form, "options": options, **more}
    if "check" in request.POST and options.is_valid():
        form.errors.clear()  # a connection can be checked before the cluster has a name
        context["findings"] = clusters.check_connection(
            actor=request.user,
            backend=backend,
            options=options.cleaned_data,
            governed=request.POST.get("governed") == "True",
            stored=more.get("back"),
        )
    return render(request, "scheduling/cluster_form.html", context)


def _show_warnings(request: PageRequest, cluster: Cluster) -> None:
    for warning in clusters.warnings_of(cluster):
        messages.warning(request, warning)


def _days(request: PageRequest) -> int:
    form = PeriodForm(request.GET)
    if not form.is_valid():
        raise Http404("No such period.")
    return form.cleaned_data["days"]
