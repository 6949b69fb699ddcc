"""Filters that the pages and the API share."""

import django_filters
from django.db.models import Q, QuerySet

from gpuportal.core import clock

from .models import Account, Allocation, LedgerEntry, Request


class AccountFilter(django_filters.FilterSet):
    member = django_filters.CharFilter("memberships__user__username")

    class Meta:
        model = Account
        fields = ["parent", "path", "is_project"]


class RequestFilter(django_filters.FilterSet):
    pool = django_filters.CharFilter("pool__name")
    requester = django_filters.CharFilter("requester__username")
    state = django_filters.ChoiceFilter(choices=Request.State.choices, empty_label="Any state")
    search = django_filters.CharFilter(method="filter_search", label="Search")

    class Meta:
        model = Request
        fields = ["account", "state", "kind"]

    def filter_search(self, requests: QuerySet[Request], name: str, text: str) -> QuerySet[Request]:
        fields = ["account__path", "new_project", "purpose", "requester__username", "requester__full_name"]
        return requests.filter(Q(*((f"{field}__icontains", text) for field in fields), _connector=Q.OR))


class AllocationFilter(django_filters.FilterSet):
    pool = django_filters.CharFilter("pool__name")
    search = django_filters.CharFilter("account__path", "icontains", label="Search")
    member = django_filters.CharFilter("account__memberships__user__username")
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
