"""One dispatcher at a time holds a pool."""

import uuid
from dataclasses import dataclass
from datetime import timedelta
from typing import Self

from django.db.models import Q, QuerySet

from gpuportal.core import clock
from scheduling.models import Dispatcher

# How long a pool goes undispatched when a worker dies in the middle of a cycle.
LEASE = timedelta(seconds=30)


@dataclass(frozen=True)
class Lease:
    pool_id: int
    holder: str

    @classmethod
    def take(cls, pool_id: int) -> Self | None:
        lease, now = cls(pool_id, uuid.uuid4().hex), clock.now()
        row = Dispatcher.objects.filter(pool=pool_id)
        # A lease dated in the future is free too: it means that the clock was set back.
        free = Q(holder="") | ~Q(taken_at__range=(now - LEASE, now + LEASE))
        if row.filter(free).update(holder=lease.holder, taken_at=now, woken=False):
            return lease
        row.update(woken=True)
        return None

    def renew(self) -> bool:
        """Extend the lease, and return whether it is still ours. In a transaction, this locks it too."""
        return bool(self._row().update(taken_at=clock.now()))

    def release(self) -> bool:
        """Let go, and return whether someone asked for a cycle while this one ran."""
        if self._row().filter(woken=False).update(holder=""):
            return False
        return bool(self._row().update(holder=""))

    def _row(self) -> QuerySet[Dispatcher]:
        return Dispatcher.objects.filter(pool=self.pool_id, holder=self.holder)
