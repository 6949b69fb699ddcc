"""Filters that the pages and the API share."""

from typing import Any

import django_filters
from django.db.models import Q, QuerySet

from gpuportal.core.models import User
from gpuportal.core.services.usernames import stored_spelling


class UsernameFilter(django_filters.CharFilter):
    def filter(self, rows: QuerySet[Any], value: str) -> QuerySet[Any]:
        return super().filter(rows, value and stored_spelling(value))


class PersonFilter(django_filters.FilterSet):
    username = UsernameFilter()
    search = django_filters.CharFilter(method="filter_search", help_text="Part of a name or a mail address.")

    class Meta:
        model = User
        fields = ["username", "is_active"]

    def filter_search(self, people: QuerySet[User], _name: str, text: str) -> QuerySet[User]:
        return people.filter(
            Q(username__icontains=text) | Q(full_name__icontains=text) | Q(email__icontains=text)
        )
