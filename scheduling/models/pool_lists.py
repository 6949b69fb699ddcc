"""The pools of a job that may run in any of several."""

from collections.abc import Iterable

from django.db import models

from budgets.models import ids_in


class PoolList(models.Model):
    """One row for all jobs that name the same pools, so that a cycle finds those without reading the jobs."""

    # The preferred first: "/3/1/". As the key, it is on each job's own row too.
    ids = models.CharField(max_length=200, primary_key=True)

    def __str__(self) -> str:
        return self.ids

    @staticmethod
    def key_of(pool_ids: Iterable[int]) -> str:
        return f"/{'/'.join(map(str, pool_ids))}/"

    @staticmethod
    def store(key: str | None) -> None:
        """Call this before a job with that list is saved."""
        if key:
            PoolList.objects.bulk_create([PoolList(key)], ignore_conflicts=True)


def pool_ids_of(pool_id: int, list_key: str | None) -> list[int]:
    return ids_in(list_key) if list_key else [pool_id]


def in_order_of_preference(list_key: str, failed_starts: int) -> list[int]:
    """Each failed start passes the first place on, or a pool that cannot start a job would always win it."""
    ids = ids_in(list_key)
    first = failed_starts % len(ids)
    return ids[first:] + ids[:first]
