"""The page that lists how Slurm's accounts differ from the portal's."""

from django.http import HttpResponse
from django.shortcuts import get_object_or_404, render

from gpuportal.core.errors import require
from gpuportal.core.web.pages import PageRequest, page_of
from scheduling.associations.comparison import compare_with, installation_with
from scheduling.backends.slurm import KIND
from scheduling.models import Cluster


def slurm_accounts(request: PageRequest, name: str) -> HttpResponse:
    require(request.user.is_superuser, "Only an administrator can compare the accounts with Slurm's.")
    cluster = get_object_or_404(Cluster, name=name, backend=KIND.name)
    comparison = compare_with(installation_with(cluster.options))
    context = {"cluster": cluster, "comparison": comparison, "rows": page_of(request, comparison.differences)}
    return render(request, "scheduling/slurm_accounts.html", context)
