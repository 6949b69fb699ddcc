"""Filters that the pages and the API share."""

import re
from datetime import UTC, datetime

import django_filters
from django.db.models import Q, QuerySet

from budgets.models import Account
from gpuportal.core.models import User

from .models import Cluster, Gpu, Job, Maintenance, Node, OutsideRun


class JobFilter(django_filters.FilterSet):
    pool = django_filters.CharFilter("pool__name")
    cluster = django_filters.CharFilter("cluster__name")
    owner = django_filters.CharFilter("owner__username")
    project_path = django_filters.CharFilter("project__path", "iexact")
    state = django_filters.MultipleChoiceFilter(choices=Job.State.choices, distinct=False)
    search = django_filters.CharFilter(
        method="filter_search", help_text="A job's number, or part of its name, its owner's or its project's."
    )

    class Meta:
        model = Job
        fields = ["project", "sweep", "submission_id"]

    def filter_search(self, jobs: QuerySet[Job], _name: str, text: str) -> QuerySet[Job]:
        owners = User.objects.filter(Q(username__icontains=text) | Q(full_name__icontains=text))
        projects = Account.objects.filter(path__icontains=text)
        found = Q(name__icontains=text) | Q(owner__in=owners) | Q(project__in=projects)
        if number := re.fullmatch(r"#?([0-9]{1,18})", text):
            found |= Q(pk=number[1])
        return jobs.filter(found)


class ClusterFilter(django_filters.FilterSet):
    pool = django_filters.CharFilter("pool__name")

    class Meta:
        model = Cluster
        fields = ["backend"]


class OutsideRunFilter(django_filters.FilterSet):
    pool = django_filters.CharFilter("cluster__pool__name")
    cluster = django_filters.CharFilter("cluster__name")
    live = django_filters.BooleanFilter("ended_at", lookup_expr="isnull")

    class Meta:
        model = OutsideRun
        fields = ["owner", "account"]


class MaintenanceFilter(django_filters.FilterSet):
    pool = django_filters.CharFilter("pool__name")
    ends_after = django_filters.IsoDateTimeFilter(method="ending_after")

    def ending_after(self, windows: QuerySet[Maintenance], _name: str, at: datetime) -> QuerySet[Maintenance]:
        # A database takes neither every offset nor every year that Python does.
        earliest, latest = (datetime(year, 1, 1, tzinfo=UTC) for year in (1970, 9999))
        return windows.filter(ends_at__gt=min(max(at, earliest), latest).astimezone(UTC))


class NodeFilter(django_filters.FilterSet):
    pool = django_filters.CharFilter("cluster__pool__name")
    cluster = django_filters.CharFilter("cluster__name")

    class Meta:
        model = Node
        fields = ["name"]


class GpuFilter(django_filters.FilterSet):
    pool = django_filters.CharFilter("node__cluster__pool__name")

    class Meta:
        model = Gpu
        fields = ["node", "healthy"]
