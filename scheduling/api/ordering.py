"""Listing jobs by when they ended."""

from typing import Any

from django.db.models import Q, QuerySet, Subquery
from rest_framework.exceptions import ValidationError
from rest_framework.pagination import Cursor
from rest_framework.request import Request

from gpuportal.core.api.pagination import NewestFirst
from scheduling.models import Job

LARGEST_ID = 2**63 - 1


class LastEndedFirst(NewestFirst):
    """The cursor is the last job shown. The library's would be a time, which a whole sweep can share."""

    def paginate_queryset(self, queryset: QuerySet[Any], request: Request, view: Any = None) -> list[Any]:
        self.base_url, size = request.build_absolute_uri(), self.get_page_size(request) or self.page_size
        jobs = queryset.filter(ended_at__isnull=False).order_by("-ended_at", "-id")
        if (cursor := self.decode_cursor(request)) and cursor.position:
            last = min(int(str(cursor.position)[:20]), LARGEST_ID)
            at = Subquery(Job.objects.filter(pk=last).values("ended_at"))
            jobs = jobs.filter(Q(ended_at__lt=at) | Q(ended_at=at, pk__lt=last))
        found = list(jobs[: size + 1])
        self._last = found[size - 1] if len(found) > size else None
        return found[:size]

    def get_next_link(self) -> str | None:
        return self._last and self.encode_cursor(Cursor(offset=0, reverse=False, position=self._last.pk))

    def get_previous_link(self) -> None:
        return None


def paginator_for(request: Request) -> NewestFirst:
    if (order := request.query_params.get("order", "submitted")) not in ("submitted", "ended"):
        raise ValidationError({"order": "It is submitted or ended."})
    return LastEndedFirst() if order == "ended" else NewestFirst()
