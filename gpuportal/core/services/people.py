"""Adding and changing people. Nobody is ever given a password: they get a link, and choose their own."""

from datetime import timedelta
from typing import Any

from django.conf import settings
from django.contrib.auth import SESSION_KEY
from django.contrib.sessions.models import Session
from django.core import signing
from django.db import transaction
from django.db.models import Q
from django.urls import reverse

from gpuportal.core import audit, clock
from gpuportal.core.changes import assign, save_valid
from gpuportal.core.errors import Conflict, Refused, require
from gpuportal.core.lib.durations import DAY
from gpuportal.core.models import Delivery, User

from .notifications import can_mail, mail_link
from .password_links import end_links_to_old_address, end_password_links, new_password_path
from .usernames import usernames_like

DETAILS = ("full_name", "email", "unix_account", "is_trusted", "is_on_call", "is_superuser", "is_active")
RESET_EVERY_S = 600
GROUPS_HOLD_FOR = timedelta(days=30)
_WELCOME = "first administrator"


def has_administrator() -> bool:
    return User.objects.filter(is_superuser=True, is_active=True).exists()


def why_groups_are_stale(person: User) -> str:
    """The provider says who has lost a group only at a sign-in, so nobody may go without one for long."""
    # Someone has to be able to get in while the provider is down.
    is_administrator_by_hand = person.is_superuser and "is_superuser" not in person.marks_from_groups
    if not (settings.OIDC_ISSUER and person.groups_read_at) or is_administrator_by_hand:
        return ""
    if clock.now() - person.groups_read_at <= GROUPS_HOLD_FOR:
        return ""
    return (
        f"Your organisation has not confirmed your groups for {GROUPS_HOLD_FOR.days} days. "
        f"Sign in through it once at {settings.PORTAL_URL}, and this works again."
    )


def welcome_path() -> str:
    """Where the first administrator signs up. Only someone who can read the secret key can make it."""
    return reverse("welcome", args=[signing.dumps("", salt=_WELCOME)])


def is_welcome_key(key: str) -> bool:
    try:
        signing.loads(key, salt=_WELCOME, max_age=DAY)
    except signing.BadSignature:
        return False
    return True


@transaction.atomic
def create_first_administrator(*, username: str, password: str | None, full_name: str = "") -> User:
    """Without a password, they choose one at a link."""
    if has_administrator():
        raise Conflict("This portal already has an administrator.")
    administrator = User(username=username, full_name=full_name, is_superuser=True, is_staff=True)
    administrator.set_password(password)
    save_valid(administrator)
    audit.record("person.create", administrator, actor=administrator, is_superuser=True)
    return administrator


@transaction.atomic
def create_person(*, actor: User, username: str, **details: Any) -> User:
    require(actor.is_superuser, "Only an administrator can add people.")
    if usernames_like(username):
        raise Refused("Someone already has that username.", field="username")
    person = User(username=username)
    person.set_unusable_password()
    _save_details(person, details)
    audit.record("person.create", person, actor=actor, **details)
    return person


@transaction.atomic
def change_person(*, actor: User, person: User, **details: Any) -> User:
    require(actor.is_superuser, "Only an administrator can change people.")
    person = User.objects.select_for_update(no_key=True).get(pk=person.pk)
    differences = _save_details(person, details)
    if not has_administrator():
        raise Refused("The portal needs at least one active administrator.")
    end_links_to_old_address(person, differences)
    if not person.is_active:
        shut_out(person)
    audit.record("person.change", person, actor=actor, **differences)
    return person


@transaction.atomic
def issue_password_link(*, actor: User, person: User) -> str:
    """It ends their earlier links, and is mailed to them too where that is possible."""
    require(actor.is_superuser, "Only an administrator can issue a password link.")
    person = User.objects.select_for_update(no_key=True).get(pk=person.pk)
    if not person.is_active:
        raise Refused(f"{person} is deactivated. Reactivate them first.")
    audit.record("person.issue_password_link", person, actor=actor)
    path = new_password_path(person)
    what = (
        "sends you a link for a new password" if person.last_login else "invites you to your lab's GPU Portal"
    )
    mail_link(person, f"{actor} {what}. {_how_to_choose(person)}", path)
    return path


@transaction.atomic
def mail_reset_link(*, who: str) -> None:
    """Says nothing of whether there is such a person, and mails each at most once in ten minutes."""
    named = User.objects.filter(Q(username__in=usernames_like(who)) | Q(email__iexact=who))
    for person in named.select_for_update(no_key=True).order_by("pk"):
        # Otherwise someone whom the provider has shut out could come back with a password.
        may_have_password = person.has_usable_password() or not person.oidc_identity
        key = f"reset-{person.pk}-{clock.to_seconds(clock.now()) // RESET_EVERY_S}"
        # Anyone can ask, so the last link must not end unless a new one is really sent.
        if may_have_password and can_mail(person) and not Delivery.objects.filter(key=key).exists():
            text = f"Someone asked to reset your password. If not you, ignore this. {_how_to_choose(person)}"
            mail_link(person, text, new_password_path(person), key=key)


@transaction.atomic
def confirm_new_password(*, actor: User, is_first: bool) -> None:
    """The mail is for a person whose password someone else has changed."""
    audit.record("person.choose_password", actor, actor=actor)
    if not is_first:
        text = "Your password was changed. If not by you, tell an administrator, and reset it at:"
        mail_link(actor, text, reverse("forgotten-password"))


def shut_out(person: User) -> None:
    """For good, so that making them active again revives no old token, sign-in or password link."""
    end_password_links(person)
    person.tokens.filter(revoked_at=None).update(revoked_at=clock.now())
    sessions = Session.objects.filter(expire_date__gt=clock.now()).iterator()
    theirs = [each.pk for each in sessions if each.get_decoded().get(SESSION_KEY) == str(person.pk)]
    Session.objects.filter(pk__in=theirs).delete()


def _how_to_choose(person: User) -> str:
    return f"Your username is {person.username}. Choose a password within three days, at:"


def _save_details(person: User, details: dict[str, Any]) -> dict[str, Any]:
    differences = assign(person, details, allowed=DETAILS)
    if person.unix_account == "root":
        raise Refused("Jobs never run as root.", field="unix_account")
    # What an administrator has set by hand no longer ends with a group.
    person.marks_from_groups = [mark for mark in person.marks_from_groups if mark not in differences]
    person.is_staff = person.is_superuser
    save_valid(person)
    return differences
