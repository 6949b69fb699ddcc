"""A pool's rules, its standings and its settings."""

from typing import Any

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render

from budgets.accounting.capacity import overcommitment
from budgets.models import Account, Pool
from budgets.views.choosing import chosen_pool
from gpuportal.core.errors import require
from gpuportal.core.web.pages import PageRequest, page_of, posted, refusal_on, render_form, render_live
from scheduling.backends.local import find_gpus
from scheduling.backends.protocol import BackendError
from scheduling.connections import is_isolated
from scheduling.forms.pools import LocalPoolForm, PoolSettingsForm
from scheduling.live.regions import live
from scheduling.selectors.occupancy import occupancy
from scheduling.selectors.snapshots import Hardware
from scheduling.selectors.standings import standings
from scheduling.services import clusters, pools

# More than other lists have, so that most labs see their whole tree at once.
ACCOUNTS_PER_PAGE = 100


def rules(request: PageRequest) -> HttpResponse:
    pool = chosen_pool(request)
    if pool is None:
        return render(request, "no_pool.html", {"title": "Rules"})
    installed = occupancy(pool).installed
    context = {
        "pool": pool,
        "settings": pool.settings,
        "kept_free": int(installed * pool.settings.quick_reserve_percent / 100),
        "isolated": is_isolated(),
    }
    return render(request, "scheduling/rules.html", context)


@live(shared=True)
def tree(request: PageRequest) -> HttpResponse:
    pool = chosen_pool(request)
    if pool is None:
        return render(request, "no_pool.html", {"title": "Shares"})
    context = {
        "pool": pool,
        "root": Account.objects.filter(parent=None).first(),
        "rows": page_of(request, standings(pool), size=ACCOUNTS_PER_PAGE),
        "overcommitment": overcommitment(pool, Hardware(pool).in_service),
    }
    return render_live(request, "scheduling/tree.html", context)


def local_pool_form(request: PageRequest) -> dict[str, Any]:
    """The form for a pool of this machine's GPUs, or of virtual ones if it has none to add."""
    try:
        gpus = [] if clusters.real_local_cluster() else find_gpus()
    except BackendError as error:
        gpus = []
        messages.warning(request, f"NVIDIA's driver is installed, but does not answer: {error}")
    initial = {"name": "gpu" if gpus else "trial"}
    return {"form": LocalPoolForm(posted(request), virtual=not gpus, initial=initial), "found_gpus": gpus}


def add_pool(request: PageRequest) -> HttpResponse:
    require(request.user.is_superuser, "Only an administrator can add a pool.")
    context = local_pool_form(request)
    form = context["form"]
    if form.is_valid():
        with refusal_on(form):
            return redirect(clusters.create_local_pool(actor=request.user, **form.cleaned_data))
    return render(request, "scheduling/add_pool.html", context)


def pool_settings(request: PageRequest, name: str) -> HttpResponse:
    require(request.user.is_superuser, "Only an administrator can change a pool.")
    pool = get_object_or_404(Pool, name=name)
    form = PoolSettingsForm(posted(request), instance=pool.settings, initial={"gpus": pool.gpus})
    if form.is_valid():
        with refusal_on(form):
            pools.change_pool(actor=request.user, pool=pool, **form.cleaned_data)
            messages.success(request, f"Saved the settings of {pool}.")
            return redirect(pool)
    return render_form(request, form, title=f"Settings of {pool}", button="Save", back=pool, columns=True)
