"""Which pool a page is about."""

from django.db.models import F, Q, Sum
from django.http import Http404

from budgets import permissions
from budgets.models import Allocation, Pool
from gpuportal.core import clock
from gpuportal.core.web.pages import PageRequest

REMEMBERED = "pool"


def chosen_pool(request: PageRequest) -> Pool | None:
    """The one that the address names, or else their usual one. Going to another pool is remembered."""
    pools = list(Pool.objects.all())
    if name := request.GET.get("pool"):
        named = next((pool for pool in pools if pool.name == name), None)
        if named is None:
            raise Http404("There is no such pool.")
        # A page that refreshes itself is nobody's choice, and nor is a link that stays in the same pool.
        if not request.htmx and named != _usual(request, pools):
            remember_pool(request, named)
        return named
    # A refresh names no pool only if its page was opened while there was just one.
    pool = min(pools, key=lambda each: each.pk, default=None) if request.htmx else _usual(request, pools)
    if pool and len(pools) > 1:
        # The page's links and refreshes then stay with this pool, whatever is chosen in another tab.
        query = request.GET.copy()
        query["pool"] = pool.name
        request.GET = query  # type: ignore[assignment]
    return pool


def usual_pool(request: PageRequest) -> Pool | None:
    """The last that they chose, or else where their work is, or else their hours. None before any exists."""
    return _usual(request, list(Pool.objects.all()))


def remember_pool(request: PageRequest, pool: Pool) -> None:
    if request.session.get(REMEMBERED) != pool.pk:
        request.session[REMEMBERED] = pool.pk


def _usual(request: PageRequest, pools: list[Pool]) -> Pool | None:
    if len(pools) < 2:
        return next(iter(pools), None)
    pool_id = (
        request.session.get(REMEMBERED)
        or request.user.jobs.order_by("id").values_list("pool", flat=True).last()
        or _with_most_hours(request)
    )
    return next((pool for pool in pools if pool.pk == pool_id), pools[0])


def _with_most_hours(request: PageRequest) -> int | None:
    own = permissions.own_accounts(request.user)
    current = Allocation.objects.filter(
        Q(account__in=own) | Q(account__parent__in=own), ends_at__gt=clock.now()
    )
    by_pool = current.values("pool").annotate(left=Sum(F("granted") - F("charged")))
    return by_pool.order_by("-left", "pool").values_list("pool", flat=True).first()
