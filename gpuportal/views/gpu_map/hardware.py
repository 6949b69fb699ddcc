"""The pages of one node and of one GPU."""

from typing import Any

from django.db.models import Q
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, render

from gpuportal.core.errors import Refused
from gpuportal.core.models import AuditEvent
from gpuportal.core.web.pages import PageRequest, page_of, render_live
from gpuportal.views.repairs import EVENTS
from scheduling.gpu_map.conditions import is_unobserved
from scheduling.gpu_map.moments import Moment
from scheduling.live.regions import live
from scheduling.models import Gpu, GpuFault, Maintenance, Node, Run
from scheduling.selectors.snapshots import UNPLANNED_FIELDS

from .choices import chosen_moment, query_for
from .drawing import draw_in_full
from .pods import read_placed_rows

FAULTS_PER_PAGE = 10


@live(shared=True)
def node_page(request: PageRequest, pk: int) -> HttpResponse:
    node = get_object_or_404(Node.objects.select_related("cluster__pool"), pk=pk)
    of_itself = Q(subject_type=Node._meta.label_lower, subject_id=node.pk)
    of_its_windows = Q(
        subject_type=Maintenance._meta.label_lower, subject_id__in=node.maintenance.values("id")
    )
    history = AuditEvent.objects.filter(of_itself | of_its_windows).select_related("actor")
    events = page_of(request, history.order_by("-id"))
    cpu_runs = node.cluster.runs.live().without_gpus().select_related("job__owner", "job__project", "cluster")
    cpu_runs = cpu_runs.defer(*(f"job__{field}" for field in UNPLANNED_FIELDS)).order_by("id")
    context = {
        "cpu_runs": [run for run in cpu_runs if node.pk in run.node_ids],
        "page": events,
        "events": [(event, EVENTS.get(event.action, event.action)) for event in events],
        "windows": Maintenance.objects.not_over().filter(nodes=node),
    }
    return _render(request, "scheduling/node.html", node, context)


@live(shared=True)
def gpu_page(request: PageRequest, pk: int) -> HttpResponse:
    gpu = get_object_or_404(Gpu.objects.select_related("node__cluster__pool"), pk=pk)
    runs = Run.objects.filter(holdings__gpu=gpu).select_related("job__owner", "job__project")
    runs = runs.defer(*(f"job__{field}" for field in UNPLANNED_FIELDS)).order_by("-started_at", "-id")
    faults = GpuFault.objects.filter(gpu=gpu).order_by("-at", "-id")
    context = {
        "gpu": gpu,
        "runs": page_of(request, runs),
        "faults": page_of(request, faults, parameter="faults_page", size=FAULTS_PER_PAGE),
    }
    return _render(request, "scheduling/gpu.html", gpu.node, context)


def gpu_card(request: PageRequest, pk: int) -> HttpResponse:
    """What the map shows beside the pointer."""
    gpu = get_object_or_404(Gpu.objects.select_related("node__cluster__pool"), pk=pk)
    return _render(request, "scheduling/_gpu_card.html", gpu.node, {"gpu": gpu}, is_page=False)


def _render(
    request: PageRequest, template: str, node: Node, context: dict[str, Any], *, is_page: bool = True
) -> HttpResponse:
    try:
        moment = chosen_moment(request)
    except Refused as refusal:
        return render(request, "scheduling/bad_moment.html", {"refusal": refusal}, status=400)
    context |= _state_of(node, moment)
    if gpu := context.get("gpu"):
        context["spot"] = next(spot for spot in context["spots"] if spot.slot.gpu_id == gpu.pk)
    return render_live(request, template, context) if is_page else render(request, template, context)


def _state_of(node: Node, moment: Moment) -> dict[str, Any]:
    [row] = read_placed_rows([node], moment, few=True)
    [drawn] = draw_in_full([row], moment)
    return {
        "node": node,
        "row": row,
        "nodes": [drawn],
        "spots": [spot for block in drawn.blocks for spot in block.spots],
        "moment": moment,
        "at_query": query_for(moment),
        "unobserved": moment.is_now and is_unobserved(node.cluster, moment),
    }
