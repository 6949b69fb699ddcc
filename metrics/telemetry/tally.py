"""Adds samples up into each run's, and each allocation's, busy and idle time."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from datetime import date

from django.db.models import F
from django.utils import timezone

from budgets.models import FundedInterval, Revision
from gpuportal.core import clock
from gpuportal.core.clock import to_seconds
from gpuportal.core.database import Seconds
from metrics.collector.batch import SAMPLE_EVERY_S
from metrics.models import AllocationActivity, RunActivity
from scheduling.bookings.paid_runs import booked_times
from scheduling.models import OutsideRun, Run

from .holders import GpuHolder, Tenancy
from .readings import IDLE_BELOW_PERCENT


class Tally:
    """A sample stands for the half minute before it, or as much of that as its holder was there."""

    def __init__(self) -> None:
        # How many GPUs were busy, and how many idle, by holder and by the first and last second.
        self._gpus: dict[tuple[GpuHolder, int, int], list[int]] = defaultdict(lambda: [0, 0])

    def add(self, tenancy: Tenancy, at: int, utilization: int) -> None:
        start = max(tenancy.start, at - SAMPLE_EVERY_S)
        self._gpus[tenancy.holder, start, at][utilization < IDLE_BELOW_PERCENT] += 1

    def save(self) -> None:
        self._save_by_day()
        self._save_by_allocation()

    def _save_by_day(self) -> None:
        days = {
            end: timezone.localdate(clock.from_seconds(end - 1)) for end in {key[2] for key in self._gpus}
        }
        midnights = {day: clock.to_seconds(clock.start_of(day)) for day in set(days.values())}
        sums: dict[tuple[str, date], _Sums] = defaultdict(_Sums)
        for (holder, start, end), gpus in self._gpus.items():
            day = days[end]
            sums[holder.field, day].add(holder.pk, gpus, end - max(start, midnights[day]))
            if start < midnights[day]:
                sums[holder.field, day - date.resolution].add(holder.pk, gpus, midnights[day] - start)

        for (field, day), of_day in sums.items():
            if day < timezone.localdate():
                _revise_reports(field, of_day.ids, day)
            rows = RunActivity.objects.filter(day=day)
            stored = rows.filter(**{f"{field}__in": of_day.ids}).values_list(field, flat=True)
            RunActivity.objects.bulk_create(
                RunActivity(day=day, **{f"{field}_id": pk}) for pk in of_day.ids - set(stored)
            )
            for busy, idle, ids in of_day.alike():
                rows.filter(**{f"{field}__in": ids}).update(
                    busy_gpu_seconds=F("busy_gpu_seconds") + busy,
                    idle_gpu_seconds=F("idle_gpu_seconds") + idle,
                )

    def _save_by_allocation(self) -> None:
        run_ids = {holder.pk for holder, _, _ in self._gpus if holder.field == "run"}
        intervals = list(
            FundedInterval.objects.filter(run_id__in=run_ids).values_list(
                "run_id", "allocation", "lineage", Seconds("starts_at"), Seconds("ends_at")
            )
        )
        intervals += [
            (
                each.run_id,
                each.allocation_id,
                each.lineage,
                to_seconds(each.starts_at),
                to_seconds(each.ends_at),
            )
            for each in booked_times(run_ids)
        ]
        activity_ids = _activity_ids({(payer_id, lineage) for _, payer_id, lineage, _, _ in intervals})
        paid = defaultdict(list)
        for run_id, payer_id, lineage, *bounds in intervals:
            paid[GpuHolder("run", run_id)].append((activity_ids[payer_id, lineage], *bounds))
        sums = _Sums()
        for (holder, start, end), gpus in self._gpus.items():
            for pk, paid_from, paid_until in paid[holder]:
                if (seconds := min(end, paid_until or end) - max(start, paid_from)) > 0:
                    sums.add(pk, gpus, seconds)

        for busy, idle, ids in sums.alike():
            AllocationActivity.objects.filter(pk__in=ids).update(
                sampled_gpu_seconds=F("sampled_gpu_seconds") + busy + idle,
                idle_gpu_seconds=F("idle_gpu_seconds") + idle,
            )


def _activity_ids(keys: set[tuple[int, str]]) -> dict[tuple[int, str], int]:
    """By allocation and lineage. Rows that are missing are made."""
    rows = list(AllocationActivity.objects.filter(allocation__in={payer_id for payer_id, _ in keys}))
    missing = keys - {(row.allocation_id, row.lineage) for row in rows}
    rows += AllocationActivity.objects.bulk_create(
        AllocationActivity(allocation_id=payer_id, lineage=lineage) for payer_id, lineage in missing
    )
    return {(row.allocation_id, row.lineage): row.pk for row in rows}


def _revise_reports(field: str, ids: Collection[int], day: date) -> None:
    """Samples that come late change a day that may already have been summed."""
    holders = (Run if field == "run" else OutsideRun).objects.filter(pk__in=ids)
    for pool_id in holders.values_list("cluster__pool", flat=True).distinct():
        Revision.note(pool_id, clock.start_of(day))


class _Sums:
    """Busy and idle GPU-seconds, by a row's id."""

    def __init__(self) -> None:
        self._busy: Counter[int] = Counter()
        self._idle: Counter[int] = Counter()

    @property
    def ids(self) -> set[int]:
        return set(self._busy)

    def add(self, pk: int, gpus: list[int], seconds: int) -> None:
        busy, idle = gpus
        self._busy[pk] += busy * seconds
        self._idle[pk] += idle * seconds

    def alike(self) -> Iterator[tuple[int, int, Collection[int]]]:
        """Thousands of rows grow by the same few amounts, so one UPDATE serves many."""
        groups = defaultdict(list)
        for pk, busy in self._busy.items():
            groups[busy, self._idle[pk]].append(pk)
        for (busy, idle), ids in groups.items():
            yield busy, idle, ids
