"""Filters that the pages and the API share."""

import django_filters
from django.db.models import F, Q, QuerySet

from gpuportal.core import clock
from gpuportal.core.web.filters import UsernameFilter

from .models import Account, Allocation, Booking, LedgerEntry, Request
from .selectors.default_project import default_project


class AccountFilter(django_filters.FilterSet):
    member = UsernameFilter("memberships__user__username")
    my_default = django_filters.BooleanFilter(
        method="filter_default", help_text="The project that is meant when you name none, if there is one."
    )

    class Meta:
        model = Account
        fields = ["parent", "path", "is_project"]

    def filter_default(self, accounts: QuerySet[Account], name: str, wanted: bool) -> QuerySet[Account]:
        project = default_project(self.request.user)
        is_default = Q(pk=project.pk if project else None)
        return accounts.filter(is_default if wanted else ~is_default)


class RequestFilter(django_filters.FilterSet):
    pool = django_filters.CharFilter("pool__name")
    requester = UsernameFilter("requester__username")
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
    member = UsernameFilter("account__memberships__user__username")
    ended = django_filters.BooleanFilter(method="filter_ended")

    class Meta:
        model = Allocation
        fields = ["account"]

    def filter_ended(self, allocations: QuerySet[Allocation], name: str, ended: bool) -> QuerySet[Allocation]:
        is_over = Q(ends_at__lte=clock.now())
        return allocations.filter(is_over if ended else ~is_over)


class BookingFilter(django_filters.FilterSet):
    pool = django_filters.CharFilter("pool__name")
    member = UsernameFilter("project__memberships__user__username")
    request = django_filters.NumberFilter("request")
    over = django_filters.BooleanFilter(method="filter_over", help_text="Ended or cancelled.")

    class Meta:
        model = Booking
        fields = ["project"]

    def filter_over(self, bookings: QuerySet[Booking], name: str, over: bool) -> QuerySet[Booking]:
        is_over = Q(ends_at__lte=clock.now()) | Q(starts_at=F("ends_at"))
        return bookings.filter(is_over if over else ~is_over)


class LedgerFilter(django_filters.FilterSet):
    account = django_filters.NumberFilter("allocation__account")

    class Meta:
        model = LedgerEntry
        fields = ["allocation", "kind"]
