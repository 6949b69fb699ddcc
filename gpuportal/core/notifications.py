"""Telling people what happened."""

from collections.abc import Iterable

from . import clock
from .models import Notification, User


def notify(recipients: Iterable[User], kind: Notification.Kind, text: str, *, link: str = "") -> None:
    Notification.objects.bulk_create(
        Notification(recipient=recipient, kind=kind, text=text, link=link) for recipient in set(recipients)
    )


def mark_all_read(*, actor: User) -> None:
    actor.notifications.filter(read_at=None).update(read_at=clock.now())
