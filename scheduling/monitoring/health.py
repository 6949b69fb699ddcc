"""Whether the dispatcher is working."""

from datetime import datetime, timedelta

from gpuportal.core import clock

from .models import Heartbeat, Plan

# Longer than the lease, so that a worker's restart in mid-cycle is not yet an outage.
SILENCE = timedelta(seconds=45)


def beat() -> None:
    if not Heartbeat.objects.update(at=clock.now()):
        Heartbeat.objects.get_or_create(pk=1, defaults={"at": clock.now()})


def problems(*, since: datetime | None = None) -> list[str]:
    """Empty if all is well. With `since`, a sign of life from before then does not count."""
    oldest = clock.now() - SILENCE
    if not Heartbeat.objects.filter(at__gte=max(oldest, since or oldest)).exists():
        return ["The dispatcher is not running, so no job starts or is preempted. Running jobs carry on."]
    stalled = Plan.objects.filter(made_at__lt=oldest).values_list("pool__name", "made_at")
    return [
        f"The pool {name} has not been dispatched since {clock.format_moment(at)}." for name, at in stalled
    ]
