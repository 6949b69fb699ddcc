"""Notes that the record of a day that is over has changed."""

from datetime import datetime

from django.db import models
from django.utils import timezone

from .accounts import Pool


class Revision(models.Model):
    """Sums of a pool's past are out of date from this day on. Whoever sums it again deletes this."""

    pool = models.ForeignKey(Pool, models.CASCADE, related_name="revisions")
    day = models.DateField()

    def __str__(self) -> str:
        return f"{self.pool} from {self.day}"

    @classmethod
    def note(cls, pool_id: int, since: datetime) -> None:
        """Call this in the transaction that makes the change. A change to today costs no query."""
        if (day := timezone.localdate(since)) < timezone.localdate():
            cls.objects.create(pool_id=pool_id, day=day)
