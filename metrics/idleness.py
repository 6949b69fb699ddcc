"""Idle hours: GPU time that was paid for while the GPU did nothing."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from django.conf import settings
from django.db import transaction
from django.db.models import Sum

from budgets.models import Allocation, FundedInterval, ids_in
from gpuportal.core import clock
from scheduling.backends.local.nvml import read_utilization
from scheduling.models import Holding
from scheduling.services.clusters import real_local_cluster

from .models import Activity

IDLE_BELOW_PERCENT = 5


@dataclass(frozen=True)
class Idleness:
    """GPU-seconds. With nothing sampled, idleness is unknown."""

    sampled: int = 0
    idle: int = 0


def sample_this_machine() -> None:
    """One reading of each GPU stands for the time since the last, if that was not long ago."""
    cluster = real_local_cluster()
    if cluster is None:
        return
    utilization, now = read_utilization(), clock.now()
    readings: dict[int, list[int]] = defaultdict(list)
    for run_id, uuid in Holding.objects.filter(released=False, run__cluster=cluster).values_list(
        "run", "gpu__uuid"
    ):
        if uuid in utilization:
            readings[run_id].append(utilization[uuid])

    for interval in FundedInterval.objects.filter(ends_at=None, run_id__in=readings):
        with transaction.atomic():
            activity, _ = Activity.objects.select_for_update().get_or_create(
                interval=interval, defaults={"sampled_until": interval.starts_at}
            )
            seconds = max(
                0, min(clock.seconds_between(activity.sampled_until, now), 2 * settings.SAMPLE_EVERY_S)
            )
            percents = readings[interval.run_id]
            activity.sampled_until = max(now, activity.sampled_until)
            activity.sampled_gpu_seconds += seconds * len(percents)
            activity.idle_gpu_seconds += seconds * sum(percent < IDLE_BELOW_PERCENT for percent in percents)
            activity.save()


def idleness(allocations: Sequence[Allocation]) -> dict[int, Idleness]:
    """By allocation, in one query. A group's is that of its projects' allocations during its period."""
    if not allocations:
        return {}
    below = Activity.objects.filter(
        interval__lineage__regex="/({})/".format("|".join(str(each.account_id) for each in allocations)),
        interval__allocation__ends_at__gt=min(each.starts_at for each in allocations),
    )
    rows = below.values_list(
        "interval__allocation",
        "interval__allocation__pool",
        "interval__allocation__starts_at",
        "interval__lineage",
    ).annotate(Sum("sampled_gpu_seconds"), Sum("idle_gpu_seconds"))

    sampled: Counter[int] = Counter()
    idle: Counter[int] = Counter()
    for payer_id, pool_id, payer_starts_at, lineage, sampled_seconds, idle_seconds in rows:
        for each in allocations:
            is_above = each.account_id in ids_in(lineage)[:-1] and each.pool_id == pool_id
            if each.pk == payer_id or (is_above and each.starts_at <= payer_starts_at < each.ends_at):
                sampled[each.pk] += sampled_seconds
                idle[each.pk] += idle_seconds
    return {each.pk: Idleness(sampled[each.pk], idle[each.pk]) for each in allocations}
