"""Signing in through OpenID Connect: the provider, and which person its claims stand for."""

import re
from collections.abc import Mapping
from functools import cache
from typing import Any

from authlib.integrations.django_client import OAuth
from django.conf import settings
from django.db import transaction
from django.urls import reverse

from budgets.models import GroupRule
from budgets.services.groups import apply_groups
from gpuportal.core import audit, clock
from gpuportal.core.changes import save_valid
from gpuportal.core.errors import Refused
from gpuportal.core.models import Notification, User
from gpuportal.core.services.notifications import tell
from gpuportal.core.services.people import GROUPS_HOLD_FOR, shut_out
from gpuportal.core.services.usernames import usernames_like

Claims = Mapping[str, Any]

TIMEOUT_S = 10


class GroupsUnknown(Refused):
    """Only a group could let this person in, and the provider sent no list of theirs."""


def provider() -> Any:
    return _provider(
        settings.OIDC_ISSUER, settings.OIDC_CLIENT_ID, settings.OIDC_CLIENT_SECRET, settings.OIDC_SCOPES
    )


@cache
def _provider(issuer: str, client_id: str, client_secret: str, scopes: str) -> Any:
    """Kept, with the provider's description and keys."""
    return OAuth().register(
        "provider",
        client_id=client_id,
        client_secret=client_secret,
        server_metadata_url=f"{issuer.rstrip('/')}/.well-known/openid-configuration",
        client_kwargs={"scope": scopes, "code_challenge_method": "S256", "default_timeout": TIMEOUT_S},
    )


def redirect_url() -> str:
    return settings.PORTAL_URL + reverse("oidc-callback")


def person_for(claims: Claims, *, link_to: User | None = None) -> User:
    """Find or add them, and bring what the provider decides up to date. `link_to` is who is signed in."""
    groups = _groups_in(claims)
    try:
        person = _brought_up_to_date(claims, groups, link_to)
    except GroupsUnknown:
        what = "A newcomer was refused, because the provider did not say which groups they are in."
        _tell_administrators(claims, what, key=f"newcomer-{clock.now():%Y%m%d}")
        raise
    if groups is None:
        _tell_of_unknown_groups(claims, person)
    # Outside that transaction, so that the refusal does not give them back the roles that they lost.
    elif person.came_by_group and not (_has_a_role(person) or _is_let_in(person.oidc_groups)):
        shut_out(person)
        raise _no_group(person.oidc_groups)
    return person


@transaction.atomic
def _brought_up_to_date(claims: Claims, groups: list[str] | None, link_to: User | None) -> User:
    identity = f"{claims['iss']} {claims['sub']}"
    person = User.objects.select_for_update(no_key=True).filter(oidc_identity=identity).first()
    if link_to and person != link_to and (person or link_to.oidc_identity):
        raise Refused("That sign-in and this account cannot be linked: one of them already is.")
    person = person or link_to or _invited(claims) or _newcomer(claims, groups)
    if not person.is_active:
        raise Refused("Your account here has been deactivated. Ask an administrator.")

    is_linked = person.oidc_identity == identity
    person.oidc_identity, person.groups_read_at = identity, clock.now()
    person.full_name = _text(claims, "name")[:150] or person.full_name
    unix_account = _text(claims, settings.OIDC_UNIX_CLAIM) or person.unix_account
    is_another = unix_account != person.unix_account
    if is_another:
        _check_unix_account(unix_account)
        person.unix_account = unix_account
    save_valid(person)
    if is_another or not is_linked:
        audit.record("person.link", person, actor=None, identity=identity, unix_account=unix_account)
    if groups is not None:
        person.oidc_groups = groups
        person.save(update_fields=["oidc_groups"])
        apply_groups(person)
    return person


def _invited(claims: Claims) -> User | None:
    """Only someone who has never signed in: anyone else could have given themselves another's address."""
    if not (email := _text(claims, "email")):
        return None
    found = User.objects.filter(email__iexact=email, last_login=None, oidc_identity="")
    if len(found) != 1:
        return None
    if not _is_email_verified(claims):
        # As a newcomer they would get a second account, without the projects of the first.
        raise Refused(
            f"{email} has been invited here, but your organisation did not confirm that it is your address. "
            "Choose a password at your invitation's link. Then link this sign-in on your profile."
        )
    return found[0]


def _is_email_verified(claims: Claims) -> bool:
    # Entra has its own claim, "email domain owner verified", which it sends as a boolean or as text.
    return claims.get("email_verified") is True or claims.get("xms_edov") in (True, "1", "true")


def _newcomer(claims: Claims, groups: list[str] | None) -> User:
    if groups is None:
        raise GroupsUnknown(
            "Your organisation did not say which groups you are in. Ask an administrator to add you."
        )
    if not _is_let_in(groups):
        raise _no_group(groups)
    name = _text(claims, "preferred_username") or _text(claims, "email") or _text(claims, "sub")
    username = re.sub(r"[^\w.@+-]", "_", name)[:150]
    if usernames_like(username):
        raise Refused(
            f"Someone here already has the username {username}. If that is you, sign in with a password, "
            "and link your organisation's sign-in on your profile."
        )
    person = User(username=username, email=_text(claims, "email"), came_by_group=True)
    person.set_unusable_password()
    return person


def _is_let_in(groups: list[str]) -> bool:
    return GroupRule.objects.filter(group__in=groups).exists()


def _has_a_role(person: User) -> bool:
    return person.is_operator or person.is_trusted or person.memberships.exists()


def _no_group(groups: list[str]) -> Refused:
    return Refused(
        "None of your groups may use this portal. Ask an administrator to add one, or to add you. "
        f"Your groups: {', '.join(groups)[:500] or 'the provider named none'}."
    )


def _check_unix_account(name: str) -> None:
    if name == "root" or User.objects.filter(unix_account=name).exists():
        raise Refused(f"The provider gives you the Unix account {name}, which you cannot have here.")


def _groups_in(claims: Claims) -> list[str] | None:
    """None if they are unknown, which is not the same as being in no group."""
    if (groups := claims.get(settings.OIDC_GROUPS_CLAIM)) is None:
        return None
    return sorted({str(group) for group in (groups if isinstance(groups, list) else [groups]) if group != ""})


def _tell_of_unknown_groups(claims: Claims, person: User) -> None:
    what = f"{person} ({person.username}) signed in, and the provider did not say which groups they are in."
    key = str(person.pk)
    if person.oidc_groups:
        what += " They keep their roles. If they have left the lab, deactivate them."
        # For as long as roles rest on groups that nobody confirms, there is a reminder.
        key += f"-{clock.to_seconds(clock.now()) // int(GROUPS_HOLD_FOR.total_seconds())}"
    _tell_administrators(claims, what, key=key)


@transaction.atomic
def _tell_administrators(claims: Claims, what: str, *, key: str) -> None:
    if not GroupRule.objects.exists():
        return  # this lab makes no use of groups
    claim, elsewhere = settings.OIDC_GROUPS_CLAIM, claims.get("_claim_names")
    if isinstance(elsewhere, dict) and claim in elsewhere:
        cause = "They are in too many for one token. Have it send only those assigned to the portal."
    else:
        cause = (
            f"Check that it still sends the claim “{claim}”. Some leave it out for a person with no group."
        )
    # Locked, so that two sign-ins at once do not both tell them.
    administrators = User.objects.filter(is_superuser=True).select_for_update(no_key=True).order_by("pk")
    text, link = f"{what} {cause}", reverse("group-rules")
    tell(list(administrators), Notification.Kind.ALERT, text, link=link, key=f"groups-unknown-{key}")


def _text(claims: Claims, name: str) -> str:
    return value.strip() if isinstance(value := claims.get(name), str) else ""
