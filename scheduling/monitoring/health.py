"""Whether the dispatcher is working, and has the room to go on."""

from datetime import datetime, timedelta

from django.urls import reverse

from gpuportal.core import clock, disk
from scheduling.models import Heartbeat, Plan

from . import troubles

# Longer than the lease, so that a worker's restart in mid-cycle is not yet an outage.
SILENCE = timedelta(seconds=45)
PATIENCE = timedelta(minutes=2)


def beat() -> None:
    if not Heartbeat.objects.update(at=clock.now()):
        Heartbeat.objects.get_or_create(pk=1, defaults={"at": clock.now()})


def problems(*, since: datetime | None = None) -> list[str]:
    """Empty if all is well. With `since`, a sign of life from before then does not count."""
    full = [f"{disk.IS_FULL}. Nothing can be stored until it has room."] if disk.is_full() else []
    return full + stalls(since)


def watch_dispatcher() -> None:
    if found := stalls():
        troubles.note("dispatcher", " ".join(found), link=reverse("home"), patience=PATIENCE)
    else:
        troubles.end({"dispatcher": "Every pool is being dispatched again."})


def watch_disk() -> None:
    """Warn on-call while a warning can still be stored, and again at a tenth of that room."""
    if not (room := disk.room()):
        return
    marks = {"low": room.low_mark, "nearly full": room.low_mark / 10}
    if below := [word for word, mark in marks.items() if room.free < mark]:
        text = f"The database's disk is {below[-1]}: {room}. Once it is full, no job starts or is stopped."
        troubles.note(f"disk-{below[-1]}", text, link=reverse("home"), patience=timedelta())
    # With a margin, so that a disk that hovers at the mark is told of once.
    elif room.free > 1.2 * room.low_mark:
        troubles.end({f"disk-{word}": f"The database's disk has room again: {room}." for word in marks})


def stalls(since: datetime | None = None) -> list[str]:
    oldest = clock.now() - SILENCE
    if not Heartbeat.objects.filter(at__gte=max(oldest, since or oldest)).exists():
        return ["The dispatcher is not running, so no job starts or is preempted. Running jobs carry on."]
    stalled = Plan.objects.filter(made_at__lt=oldest).values_list("pool__name", "made_at")
    return [
        f"The pool {name} has not been dispatched since {clock.format_moment(at)}." for name, at in stalled
    ]
