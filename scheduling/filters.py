"""Filters that the pages and the API share."""

import django_filters

from .models import Cluster, Gpu, Job, Node, OutsideRun


class JobFilter(django_filters.FilterSet):
    pool = django_filters.CharFilter("pool__name")
    cluster = django_filters.CharFilter("cluster__name")
    owner = django_filters.CharFilter("owner__username")
    project_path = django_filters.CharFilter("project__path", "iexact")
    state = django_filters.MultipleChoiceFilter(choices=Job.State.choices, distinct=False)

    class Meta:
        model = Job
        fields = ["project", "sweep", "submission_id"]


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
    ends_after = django_filters.IsoDateTimeFilter("ends_at", lookup_expr="gt")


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
