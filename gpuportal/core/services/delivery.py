"""Sending stored messages.

One is marked as sent only after it was, so a crash may repeat it but not lose it.
"""

import logging
from collections.abc import Sequence
from datetime import timedelta
from html import escape

import httpx2
from django.conf import settings
from django.core.mail import send_mail
from django.db import transaction
from django.db.models import F
from django.urls import reverse
from django.utils.text import Truncator

from gpuportal.core import clock
from gpuportal.core.lib.plain_text import plain
from gpuportal.core.models import Delivery, SiteSettings

logger = logging.getLogger(__name__)

# The wait doubles after each failure, so these tries span about a day and a half.
FIRST_RETRY = timedelta(minutes=1)
MOST_ATTEMPTS = 12
MOST_IN_ONE_MAIL = 100
MOST_IN_ONE_POST = 20
TIMEOUT_S = 10


def deliver_due() -> None:
    """All that is due for one person goes in one mail. A failure ends the round: the server may be down."""
    for to_webhook, send in ((False, _mail), (True, _post)):
        while batch := _claim(to_webhook=to_webhook):
            sent = Delivery.objects.filter(pk__in=[delivery.pk for delivery in batch])
            try:
                send(batch)
            except (OSError, httpx2.HTTPError, httpx2.InvalidURL, ValueError) as error:
                logger.warning("Cannot deliver to %s: %s", batch[0].recipient or "the webhook", error)
                sent.update(error=str(error) or type(error).__name__)
                break
            sent.update(sent_at=clock.now(), due_at=None, error="")


@transaction.atomic
def _claim(*, to_webhook: bool) -> list[Delivery]:
    """Take one recipient's due messages, and book their next try, which also keeps other workers off them."""
    due = Delivery.objects.select_for_update().filter(due_at__lte=clock.now(), recipient__isnull=to_webhook)
    first = due.order_by("id").first()
    if first is None:
        return []
    most = MOST_IN_ONE_POST if to_webhook else MOST_IN_ONE_MAIL
    batch = list(due.filter(recipient=first.recipient_id).order_by("id")[:most])
    for delivery in batch:
        is_last_try = delivery.attempts + 1 >= MOST_ATTEMPTS
        due_at = None if is_last_try else clock.now() + FIRST_RETRY * 2**delivery.attempts
        Delivery.objects.filter(pk=delivery.pk).update(attempts=F("attempts") + 1, due_at=due_at)
    return batch


def _mail(batch: Sequence[Delivery]) -> None:
    recipient = batch[0].recipient
    assert recipient is not None
    # A subject is one line, whatever people typed.
    first = Truncator(" ".join(batch[0].text.split())).chars(90)
    subject = first if len(batch) == 1 else f"{first} (and {len(batch) - 1} more)"
    paragraphs = [f"{delivery.text}\n{settings.PORTAL_URL}{delivery.link}" for delivery in batch]
    paragraphs.append(f"Choose what you are told: {settings.PORTAL_URL}{reverse('preferences')}")
    send_mail(plain(f"[GPU Portal] {subject}"), plain("\n\n".join(paragraphs)), None, [recipient.email])


def _post(batch: Sequence[Delivery]) -> None:
    url = SiteSettings.load().webhook_url
    if not url:
        return
    # In Slack's markup, escaping &, < and > is what keeps a name from becoming a link or a mention.
    lines = [
        f"{escape(Truncator(delivery.text).chars(1000), quote=False)} "
        f"<{settings.PORTAL_URL}{delivery.link}|Open>"
        for delivery in batch
    ]
    response = httpx2.post(url, json={"text": plain("\n".join(lines))}, timeout=TIMEOUT_S)
    # The library's own error would quote the address, which is the webhook's password.
    if not response.is_success:
        raise OSError(f"HTTP Error {response.status_code}: {response.reason_phrase}")
