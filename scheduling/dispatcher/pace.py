"""Which pools get a cycle between two beats."""

from datetime import timedelta

from gpuportal.core import clock
from scheduling.models import Run

# A GPU idles for half a beat after each run, on average. Beside a longer run than this, that is nothing.
SHORT_RUN = timedelta(minutes=1)


def has_short_runs(pool_id: int) -> bool:
    now = clock.now()
    lately = Run.objects.filter(started_at__gt=now - SHORT_RUN, ended_at__gt=now - SHORT_RUN)
    return lately.filter(cluster__pool=pool_id).exists()
