"""Links at which a person chooses their password. Only their newest works: once, and within three days."""

from typing import Any

from django.contrib.auth.tokens import PasswordResetTokenGenerator
from django.db import transaction
from django.db.models import F
from django.urls import reverse
from django.utils.http import urlsafe_base64_encode

from gpuportal.core.models import Delivery, User


class LinkTokens(PasswordResetTokenGenerator):
    def _make_hash_value(self, user: Any, timestamp: int) -> str:
        # Django's own has the mail address in it, so giving someone their first would end their link.
        signed_in_at = user.last_login and int(user.last_login.timestamp())
        return f"{user.pk} {user.password} {signed_in_at} {timestamp} {user.password_link_number}"


link_tokens = LinkTokens()


@transaction.atomic
def new_password_path(person: User) -> str:
    end_password_links(person)
    return _path(person, link_tokens.make_token(User.objects.get(pk=person.pk)))


def end_password_links(person: User) -> None:
    User.objects.filter(pk=person.pk).update(password_link_number=F("password_link_number") + 1)
    person.refresh_from_db(fields=["password_link_number"])
    # A mail that still waits to be sent would bring a dead link.
    start = _path(person, "token").removesuffix("token/")
    Delivery.objects.filter(recipient=person, link__startswith=start, sent_at=None).delete()


def end_links_to_old_address(person: User, differences: dict[str, Any]) -> None:
    """An address that had to be changed may have been someone else's, who then has the link."""
    if (email := differences.get("email")) and email["old"]:
        end_password_links(person)


def _path(person: User, token: str) -> str:
    return reverse("choose-password", args=[urlsafe_base64_encode(str(person.pk).encode()), token])
