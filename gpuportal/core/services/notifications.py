"""Telling people what happened: in the portal, by mail, and through the lab's webhook.

These only store rows, in the caller's transaction. So nothing is sent for a change that is rolled back, and
no change waits for a mail server. delivery.py does the sending.
"""

from collections.abc import Collection, Iterable

from django.conf import settings
from django.db import transaction

from gpuportal.core import audit, clock
from gpuportal.core.background import run_after_commit
from gpuportal.core.changes import assign, save_valid
from gpuportal.core.errors import Refused, require
from gpuportal.core.models import Delivery, Notification, SiteSettings, User

from .password_links import end_links_to_old_address

Kind = Notification.Kind
# These concern only the people who are told.
NOT_ANNOUNCED = (Kind.REQUEST_COMMENT, Kind.PROMISE_VOIDED, Kind.BUDGET_CHANGED, Kind.JOB_CHANGED)


def notify(
    recipients: Iterable[User], kind: Kind, text: str, *, link: str = "", key: str = "", private: str = ""
) -> None:
    """Tell people, and the webhook. With a `key`, those who were told before are not told again.

    `private` is added for the people alone, since a whole channel reads the webhook.
    """
    tell(recipients, kind, f"{text} {private}" if private else text, link=link, key=key)
    if kind not in NOT_ANNOUNCED:
        announce(text, link=link, key=key)


def tell(recipients: Iterable[User], kind: Kind, text: str, *, link: str = "", key: str = "") -> None:
    """A muted kind is still listed among a person's news, but as already read, and is not mailed."""
    told = set(Notification.objects.filter(key=key).values_list("recipient", flat=True)) if key else set()
    people = [person for person in set(recipients) if person.pk not in told and person.is_active]
    Notification.objects.bulk_create(
        Notification(
            recipient=person,
            kind=kind,
            text=text,
            link=link,
            key=key,
            read_at=clock.now() if kind in person.muted else None,
        )
        for person in people
    )
    if settings.SENDS_MAIL:
        to_mail = [person for person in people if person.email and kind not in person.muted]
        _queue([Delivery(recipient=person, text=text, link=link) for person in to_mail])


def can_mail(person: User) -> bool:
    return bool(settings.SENDS_MAIL and person.email and person.is_active)


def mail_link(person: User, text: str, link: str, *, key: str = "") -> None:
    """For mail about a password. It cannot be muted, and is not listed among news."""
    if not can_mail(person):
        return
    Delivery.objects.bulk_create(
        [Delivery(recipient=person, text=text, link=link, key=key)], ignore_conflicts=True
    )
    run_after_commit("core.deliver")


def announce(text: str, *, link: str = "", key: str = "") -> None:
    if SiteSettings.load().webhook_url and not (key and Delivery.objects.filter(key=key).exists()):
        _queue([Delivery(text=text, link=link, key=key)])


def mark_read(*, actor: User, notification: Notification) -> None:
    actor.notifications.filter(pk=notification.pk, read_at=None).update(read_at=clock.now())


def mark_all_read(*, actor: User) -> None:
    actor.notifications.filter(read_at=None).update(read_at=clock.now())


@transaction.atomic
def set_preferences(*, actor: User, email: str | None = None, muted: Collection[str] | None = None) -> User:
    person = User.objects.select_for_update(no_key=True).get(pk=actor.pk)
    if unknown := set(muted or ()) - set(Kind.values):
        raise Refused(f"There is no kind of notification named {min(unknown)}.", field="muted")
    changes = {"email": email, "muted": None if muted is None else sorted(set(muted))}
    differences = assign(
        person, {name: new for name, new in changes.items() if new is not None}, allowed=changes
    )
    save_valid(person)
    end_links_to_old_address(person, differences)
    audit.record("person.set_preferences", person, actor=actor, **differences)
    return person


@transaction.atomic
def change_site_settings(*, actor: User, **changes: object) -> SiteSettings:
    """A new webhook is sent a greeting, so that the administrator sees at once whether it works."""
    require(actor.is_superuser, "Only an administrator can change the portal's settings.")
    site = SiteSettings.load()
    differences = assign(site, changes, allowed=SiteSettings.CHANGEABLE)
    save_valid(site)
    # A webhook's address is its password, so the audit trail only says that it changed.
    audit.record("site.change", site, actor=actor, changed=sorted(differences))
    if "webhook_url" in differences:
        announce(f"{actor} connected GPU Portal to this channel.")
    return site


def _queue(deliveries: list[Delivery]) -> None:
    if Delivery.objects.bulk_create(deliveries):
        run_after_commit("core.deliver")
