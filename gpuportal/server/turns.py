"""Periodic work is done once, however many portals share the database.

Every beat sends every task. Each task follows one beat and drops the others' messages, until that one misses
a turn. Workers decide this and not beats, since a beat can be alive while its broker or its worker is not.
"""

import socket
from datetime import timedelta
from typing import Any, cast

from celery import Task
from django.apps import apps
from django.conf import settings
from django.db.models import Q
from django.utils import timezone

HEADER = "sent_by_beat"
# In periods. More than one, since a message may wait for a free thread.
MISSED_AFTER = 1.5


def signature() -> dict[str, str]:
    """The headers that name this portal's beat. They are the same after a restart."""
    return {HEADER: f"{socket.gethostname()}:{settings.DATA_DIR}"}


def take_turn(task: str, beat: str) -> bool:
    # Celery imports this module before Django has loaded its models.
    turns, now = apps.get_model("core", "BeatTurn").objects, timezone.now()
    period_s = cast(float, settings.CELERY_BEAT_SCHEDULE[task]["schedule"])
    patience = timedelta(seconds=MISSED_AFTER * period_s)
    # A turn far in the future is missed too: the clock was set back.
    is_free = Q(beat=beat) | ~Q(at__range=(now - patience, now + patience))
    if turns.filter(is_free, task=task).update(beat=beat, at=now):
        return True
    _, is_first = turns.get_or_create(task=task, defaults={"beat": beat, "at": now})
    return is_first


class TakesTurns(Task):
    """The base of every task. One that no beat sent always runs."""

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        beat = (self.request.headers or {}).get(HEADER)
        if beat and self.name in settings.CELERY_BEAT_SCHEDULE and not take_turn(self.name, beat):
            return None
        return super().__call__(*arguments, **options)
