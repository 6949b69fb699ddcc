"""Making and revoking the address of a person's iCalendar feed."""

import secrets

from django.conf import settings
from django.db import transaction
from django.urls import reverse

from budgets.models import BookingFeed
from gpuportal.core import audit, clock
from gpuportal.core.lib.token_secrets import digest_of
from gpuportal.core.models import User


@transaction.atomic
def make_feed_address(*, actor: User) -> str:
    """It replaces the person's last, and can never be read again."""
    secret = secrets.token_urlsafe(32)
    feed, _ = BookingFeed.objects.update_or_create(
        user=actor, defaults={"digest": digest_of(secret), "created_at": clock.now()}
    )
    audit.record("booking_feed.create", feed, actor=actor)
    return settings.PORTAL_URL + reverse("booking-feed", args=[secret])


@transaction.atomic
def revoke_feed_address(*, actor: User) -> None:
    if feed := BookingFeed.objects.filter(user=actor).first():
        audit.record("booking_feed.revoke", feed, actor=actor)
        feed.delete()


def feed_reader(secret: str) -> User | None:
    feeds = BookingFeed.objects.filter(digest=digest_of(secret), user__is_active=True)
    return next((feed.user for feed in feeds.select_related("user")), None)
