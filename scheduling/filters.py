"""Filters that the pages and the API share."""

import re
from datetime import UTC, date, datetime, time

import django_filters
from django.db.models import CharField, Q, QuerySet, Subquery, Value
from django.db.models.functions import Concat
from django.utils import timezone
from drf_spectacular.utils import extend_schema_field

from budgets.models import Account, Pool
from gpuportal.core.models import User
from gpuportal.core.web.filters import UsernameFilter
from gpuportal.core.web.forms import DayField

from .models import Cluster, Gpu, Job, Maintenance, Node, OutsideRun, Pipeline
from .models.jobs import HAS_POOL_LIST
from .pipelines.summary import in_pipeline
from .selectors.engine_ids import known_to_engine_as


class DayFilter(django_filters.DateFilter):
    """Compares a moment with a day in the portal's time zone. That day itself is always included."""

    field_class = DayField

    def filter(self, rows: QuerySet[Job], day: date | None) -> QuerySet[Job]:
        if day is None:
            return rows
        day = min(max(day, date(1970, 1, 1)), date(9998, 1, 1))  # as far as every database goes
        moment = datetime.combine(day, time.min if self.lookup_expr == "gte" else time.max)
        return super().filter(rows, timezone.make_aware(moment))


class JobFilter(django_filters.FilterSet):
    pool = django_filters.CharFilter(method="filter_pool", help_text="A queued job is in each of its pools.")
    cluster = django_filters.CharFilter("cluster__name")
    owner = UsernameFilter("owner__username")
    project_path = django_filters.CharFilter(method="filter_project_path")
    state = django_filters.MultipleChoiceFilter(choices=Job.State.choices, distinct=False)
    ended_from = DayFilter("ended_at", "gte", help_text="Ended on this day or later, such as 2027-03-01.")
    ended_to = DayFilter("ended_at", "lte", help_text="Ended on this day or earlier.")
    engine_id = django_filters.CharFilter(
        method="filter_engine_id", help_text="Slurm's number for it or a run of it, however it was submitted."
    )
    pipeline = django_filters.ModelChoiceFilter(queryset=Pipeline.objects.all(), method="filter_pipeline")
    search = django_filters.CharFilter(
        method="filter_search", help_text="A job's number, or part of its name, its owner's or its project's."
    )

    class Meta:
        model = Job
        fields = ["id", "project", "sweep", "submission_id", "first_try", "was_retried"]

    def filter_pool(self, jobs: QuerySet[Job], _name: str, name: str) -> QuerySet[Job]:
        if self.data.get("order") == "ended":
            return jobs.filter(pool__name=name)  # by which an index gives that order
        pool_id = Subquery(Pool.objects.filter(name=name).order_by().values("pk"))
        listed = Concat(Value("/"), pool_id, Value("/"), output_field=CharField())
        is_guest = Q(HAS_POOL_LIST, state__in=Job.QUEUED, pool_list__ids__contains=listed)
        return jobs.filter(Q(pool=pool_id) | is_guest)

    def filter_project_path(self, jobs: QuerySet[Job], _name: str, path: str) -> QuerySet[Job]:
        return jobs.filter(project=Account.at_path(path))

    @extend_schema_field(int)
    def filter_pipeline(self, jobs: QuerySet[Job], _name: str, pipeline: Pipeline) -> QuerySet[Job]:
        return jobs.filter(in_pipeline(pipeline.pk))

    def filter_engine_id(self, jobs: QuerySet[Job], _name: str, engine_id: str) -> QuerySet[Job]:
        return jobs.filter(known_to_engine_as(engine_id))

    def filter_search(self, jobs: QuerySet[Job], _name: str, text: str) -> QuerySet[Job]:
        owners = User.objects.filter(Q(username__icontains=text) | Q(full_name__icontains=text))
        projects = Account.objects.filter(path__icontains=text)
        found = Q(name__icontains=text) | Q(owner__in=owners) | Q(project__in=projects)
        found |= Q(submission_id=text)
        if number := re.fullmatch(r"#?([0-9]{1,18})", text):
            found |= Q(pk=number[1]) | known_to_engine_as(text)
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
