"""The edition: a text that changes whenever something happens that a live region may show."""

import time
from functools import lru_cache

from django.db.models import OuterRef, Subquery, Sum

from budgets.models import VersionStep
from gpuportal.core.models import AuditEvent
from scheduling.models import Plan

READS_A_SECOND = 2


def edition() -> str:
    """Read this before the data that it is to stand for, so that a change in between is not missed."""
    steps = VersionStep.objects.filter(pool=OuterRef("pool")).values("pool")
    version = Subquery(steps.annotate(version=Sum("by")).values("version"))
    # For what belongs to no pool, such as a request or a new member.
    last_event = Subquery(AuditEvent.objects.order_by("-id").values("id")[:1])
    pools = Plan.objects.order_by("pool")
    return repr(list(pools.values_list("digest", "pool__forecast__made_at", version, last_event)))


def recent_edition() -> str:
    """Up to half a second old, so that a crowd costs the database no more than one reader."""
    return _edition_at(int(time.time() * READS_A_SECOND))


@lru_cache(maxsize=1)
def _edition_at(moment: int) -> str:
    return edition()
