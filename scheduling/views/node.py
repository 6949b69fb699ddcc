"""A node's own page."""

from django.http import HttpResponse
from django.shortcuts import get_object_or_404

from gpuportal.core import audit
from gpuportal.core.pages import PageRequest, page_of, render_live
from scheduling import holders
from scheduling.models import Node


def node_page(request: PageRequest, pk: int) -> HttpResponse:
    node = get_object_or_404(Node.objects.select_related("cluster__pool", "drained_by"), pk=pk)
    context = {
        "node": node,
        "rows": holders.node_rows([node]),
        "events": page_of(request, audit.history(node).reverse()),
    }
    return render_live(request, "scheduling/node.html", context)
