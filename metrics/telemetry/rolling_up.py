"""Bounds storage: a day of samples, then hourly means, then nothing but each run's daily sums."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime, timedelta

from django.db import transaction

from gpuportal.core import clock
from metrics.collector.batch import OLDEST_S, GpuSample
from metrics.models import NodeHour, NodeSample
from metrics.models.samples import pack, unpack

HOURS_KEPT_FOR = timedelta(days=90)
HOUR = timedelta(hours=1)
NODES_AT_ONCE = 50
MEANS = ("utilization", "memory_used_mb", "power_w", "temperature_c")
HIGHEST = ("memory_total_mb", "ecc_corrected", "ecc_uncorrected", "rows_remapped")


def roll_up() -> None:
    now = clock.now()
    # An hour is complete once no sample of it would be taken any more. The margin is for one on its way in.
    complete_before = _hour_of(now - timedelta(seconds=OLDEST_S, minutes=5))
    old = NodeSample.objects.filter(digested=True, at__lt=complete_before)
    while first := old.order_by("at").values_list("at", flat=True).first():
        of_hour = old.filter(at__gte=_hour_of(first), at__lt=_hour_of(first) + HOUR)
        node_ids = sorted(of_hour.values_list("node", flat=True).distinct())
        for start in range(0, len(node_ids), NODES_AT_ONCE):
            _roll_up_hour(node_ids[start : start + NODES_AT_ONCE], _hour_of(first))
    NodeHour.objects.filter(at__lt=now - HOURS_KEPT_FOR).delete()


def _hour_of(moment: datetime) -> datetime:
    return moment.replace(minute=0, second=0)


@transaction.atomic
def _roll_up_hour(node_ids: Sequence[int], hour: datetime) -> None:
    samples = NodeSample.objects.filter(digested=True, node__in=node_ids, at__gte=hour, at__lt=hour + HOUR)
    times: dict[int, list[datetime]] = defaultdict(list)
    readings: dict[int, list[GpuSample]] = defaultdict(list)
    for node_id, at, packed in samples.values_list("node", "at", "packed"):
        times[node_id].append(at)
        readings[node_id] += unpack(packed)
    # A second worker that does the same hour at the same time makes the very same rows.
    NodeHour.objects.bulk_create(
        [
            NodeHour(
                node_id=node_id, at=min(moments), until=max(moments), packed=pack(_means(readings[node_id]))
            )
            for node_id, moments in times.items()
        ],
        ignore_conflicts=True,
    )
    samples.delete()


def _means(readings: Sequence[GpuSample]) -> list[GpuSample]:
    by_index = defaultdict(list)
    for gpu in readings:
        by_index[gpu.index].append(gpu)
    return [_mean(index, each) for index, each in by_index.items()]


def _mean(index: int, readings: Sequence[GpuSample]) -> GpuSample:
    mean = GpuSample(index, lost=any(gpu.lost for gpu in readings))
    for name in MEANS + HIGHEST:
        if known := [value for gpu in readings if (value := getattr(gpu, name)) is not None]:
            setattr(mean, name, round(sum(known) / len(known)) if name in MEANS else max(known))
    return mean
