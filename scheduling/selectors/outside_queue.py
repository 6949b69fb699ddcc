"""The jobs that wait for an engine's own scheduling, picked as the queue page picks the portal's."""

import django_filters
from django.db.models import Q, QuerySet

from budgets.models import Account
from gpuportal.core.models import User
from scheduling.models import OutsideJob


class OutsideJobFilter(django_filters.FilterSet):
    pool = django_filters.CharFilter("cluster__pool__name")
    cluster = django_filters.CharFilter("cluster__name")
    owner = django_filters.CharFilter(method="filter_owner", help_text="A username, or a Unix account.")
    account = django_filters.CharFilter(lookup_expr="iexact")
    project_path = django_filters.CharFilter(method="filter_project_path")
    search = django_filters.CharFilter(
        method="filter_search", help_text="Part of a job's id or name, or of its owner's or its account's."
    )

    class Meta:
        model = OutsideJob
        fields = ["reason"]

    def filter_owner(self, jobs: QuerySet[OutsideJob], _name: str, name: str) -> QuerySet[OutsideJob]:
        # A username that is someone else's Unix account must not bring up their jobs as "Mine".
        person = User.objects.filter(username__iexact=name).first()
        return jobs.filter(owner=person.unix_account if person else name)

    def filter_project_path(self, jobs: QuerySet[OutsideJob], _name: str, path: str) -> QuerySet[OutsideJob]:
        project = Account.at_path(path)
        return jobs.filter(account=project.engine_account) if project else jobs.none()

    def filter_search(self, jobs: QuerySet[OutsideJob], _name: str, text: str) -> QuerySet[OutsideJob]:
        people = User.objects.filter(Q(username__icontains=text) | Q(full_name__icontains=text))
        return jobs.filter(
            Q(key__startswith=text.removeprefix("#"))
            | Q(name__icontains=text)
            | Q(account__icontains=text)
            | Q(owner__icontains=text)
            | Q(owner__in=people.values("unix_account"))
        )
