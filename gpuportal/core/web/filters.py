"""Filters that the pages and the API share."""

import django_filters
from django.db.models import Q, QuerySet

from .models import User


class PersonFilter(django_filters.FilterSet):
    search = django_filters.CharFilter(method="filter_search", help_text="Part of a name or a mail address.")

    class Meta:
        model = User
        fields = ["username", "is_active"]

    def filter_search(self, people: QuerySet[User], _name: str, text: str) -> QuerySet[User]:
        return people.filter(
            Q(username__icontains=text) | Q(full_name__icontains=text) | Q(email__icontains=text)
        )
