from typing import Any

from django.db.models import QuerySet
from django_filters.rest_framework import DjangoFilterBackend
from rest_framework.exceptions import ValidationError
from rest_framework.request import Request

PAGING = {"cursor", "limit"}


class KnownFilters(DjangoFilterBackend):
    """Ignoring a misspelt filter would hand a script every row, perhaps to cancel."""

    def filter_queryset(self, request: Request, queryset: QuerySet[Any], view: Any) -> QuerySet[Any]:
        if getattr(view, "action", None) == "list":
            filters = getattr(self.get_filterset_class(view, queryset), "base_filters", ())
            known = {*filters, *PAGING, *getattr(view, "own_parameters", ())}
            if unknown := request.query_params.keys() - known:
                cause = f"There is no such filter. This list takes: {', '.join(sorted(known))}."
                raise ValidationError(dict.fromkeys(sorted(unknown), cause))
        return super().filter_queryset(request, queryset, view)
