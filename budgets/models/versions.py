"""A pool's version: a number that every change to the pool raises. Work that has seen it need not repeat."""

from collections.abc import Collection
from typing import Any

from django.db import models
from django.db.models import Sum
from django.db.models.signals import post_save
from django.dispatch import receiver

from gpuportal.core.models import User

from .accounts import Pool

MOST_MERGED_AT_ONCE = 10_000


class VersionStep(models.Model):
    """The version is the sum of these rows. A change adds a row, since a counter would need a lock."""

    pool = models.ForeignKey(Pool, models.CASCADE, related_name="+")
    by = models.PositiveBigIntegerField(default=1)

    def __str__(self) -> str:
        return f"{self.by} of the version of {self.pool}"


def version_of(pool_id: int) -> int:
    """Read this before the data that it is to stand for, so that a change in between is not missed."""
    return int(VersionStep.objects.filter(pool=pool_id).aggregate(version=Sum("by", default=0))["version"])


def raise_version(*pool_ids: int) -> None:
    """Call this in the transaction that makes the change. `lock_pool` and `lock_tree` do so themselves."""
    VersionStep.objects.bulk_create(VersionStep(pool_id=pool_id) for pool_id in pool_ids)


def merge_version_steps(pool_id: int) -> None:
    """Keep the rows few, and the version as it is. The caller holds the pool's lock."""
    steps = dict(VersionStep.objects.filter(pool=pool_id).values_list("id", "by")[:MOST_MERGED_AT_ONCE])
    if len(steps) > 1:
        VersionStep.objects.filter(pk__in=steps).delete()
        VersionStep.objects.create(pool_id=pool_id, by=sum(steps.values()))


@receiver(post_save, sender=User)
def _person_changed(update_fields: Collection[str] | None, **_: Any) -> None:
    """Every pool depends on who is active and on their Unix accounts, but not on who has signed in."""
    if update_fields != {"last_login"}:
        raise_version(*Pool.objects.values_list("id", flat=True))
