"""What the ledger says was used before a moment, which statements must add up to."""

from datetime import datetime
from typing import Any

from django.db.models import BigIntegerField, F, Func, OuterRef, QuerySet, Subquery, Value
from django.db.models.functions import Coalesce, Greatest

from budgets.models import Allocation, FundedInterval
from gpuportal.core.clock import to_seconds
from gpuportal.core.database import Seconds


def ledger_use_before(moment: datetime, allocations: QuerySet[Allocation]) -> dict[int, int]:
    """GPU-seconds by allocation id, leaving out zeros. One statement, so it needs no lock.

    That is its charges less its refunds, less their part after the moment, plus use that has no entry yet.
    """
    at, start, end = Value(to_seconds(moment)), Seconds("starts_at"), Seconds("ends_at")
    intervals = FundedInterval.objects.filter(allocation=OuterRef("pk"))
    later = _gpu_seconds(intervals.filter(ends_at__gt=moment), end - Greatest(start, at))
    not_entered = _gpu_seconds(intervals.filter(ends_at=None, starts_at__lt=moment), at - start)
    rows = allocations.values_list("id", F("charged") - later + not_entered)
    return {pk: int(used) for pk, used in rows if used}


def _gpu_seconds(intervals: QuerySet[FundedInterval], length: Any) -> Coalesce:
    # As a plain function, so that Django adds no GROUP BY.
    total = Func(F("gpus") * length, function="SUM", output_field=BigIntegerField())
    return Coalesce(Subquery(intervals.values(total=total)), Value(0), output_field=BigIntegerField())
