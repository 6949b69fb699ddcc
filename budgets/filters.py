"""Filters that the pages and the API share."""

import django_filters
from django.db.models import Q, QuerySet

from gpuportal.core import clock

from .models import Allocation, LedgerEntry, Request


class RequestFilter(django_filters.FilterSet):
    pool = django_filters.CharFilter("pool__name")
    requester = django_filters.CharFilter("requester__username")

    class Meta:
        model = Request
        fields = ["account", "state"]


class AllocationFilter(django_filters.FilterSet):
    pool = django_filters.CharFilter("pool__name")
    ended = django_filters.BooleanFilter(method="filter_ended")

    class Meta:
        model = Allocation
        fields = ["account"]

    def filter_ended(self, allocations: QuerySet[Allocation], name: str, ended: bool) -> QuerySet[Allocation]:
        is_over = Q(ends_at__lte=clock.now())
        return allocations.filter(is_over if ended else ~is_over)


class LedgerFilter(django_filters.FilterSet):
    account = django_filters.NumberFilter("allocation__account")

    class Meta:
        model = LedgerEntry
        fields = ["allocation", "kind"]
