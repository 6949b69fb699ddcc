"""Which pool a page is about."""

from django.http import HttpRequest
from django.shortcuts import get_object_or_404

from budgets.models import Pool


def chosen_pool(request: HttpRequest) -> Pool | None:
    """The one that the address names, or else the first. None only before any pool exists."""
    if name := request.GET.get("pool"):
        return get_object_or_404(Pool, name=name.replace("\0", ""))
    return Pool.objects.first()
