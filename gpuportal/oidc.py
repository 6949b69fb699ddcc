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
from gpuportal.core.models import User
from gpuportal.core.people import shut_out

Claims = Mapping[str, Any]

TIMEOUT_S = 10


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
    person = _brought_up_to_date(claims, link_to)
    # Outside that transaction, so that the refusal does not give them back the roles that they lost.
    if person.came_by_group and not (_has_a_role(person) or _is_let_in(person.oidc_groups)):
        shut_out(person)
        raise _no_group(person.oidc_groups)
    return person


@transaction.atomic
def _brought_up_to_date(claims: Claims, link_to: User | None) -> User:
    identity, groups = f"{claims['iss']} {claims['sub']}", _groups_in(claims)
    person = User.objects.select_for_update(no_key=True).filter(oidc_identity=identity).first()
    if link_to and person != link_to and (person or link_to.oidc_identity):
        raise Refused("That sign-in and this account cannot be linked: one of them already is.")
    person = person or link_to or _invited(claims) or _newcomer(claims, groups)
    if not person.is_active:
        raise Refused("Your account here has been deactivated. Ask an administrator.")

    is_linked = person.oidc_identity == identity
    person.oidc_identity, person.oidc_groups, person.groups_read_at = identity, groups, clock.now()
    person.full_name = _text(claims, "name")[:150] or person.full_name
    unix_account = _text(claims, settings.OIDC_UNIX_CLAIM) or person.unix_account
    is_another = unix_account != person.unix_account
    if is_another:
        _check_unix_account(unix_account)
        person.unix_account = unix_account
    save_valid(person)
    if is_another or not is_linked:
        audit.record("person.link", person, actor=None, identity=identity, unix_account=unix_account)
    apply_groups(person)
    return person


def _invited(claims: Claims) -> User | None:
    """Only someone who has never signed in: anyone else could have given themselves another's address."""
    if claims.get("email_verified") is not True or not _text(claims, "email"):
        return None
    found = User.objects.filter(email__iexact=claims["email"], last_login=None, oidc_identity="")
    return found[0] if len(found) == 1 else None


def _newcomer(claims: Claims, groups: list[str]) -> User:
    if not _is_let_in(groups):
        raise _no_group(groups)
    name = _text(claims, "preferred_username") or _text(claims, "email") or _text(claims, "sub")
    username = re.sub(r"[^\w.@+-]", "_", name)[:150]
    if User.objects.filter(username__iexact=username).exists():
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


def _groups_in(claims: Claims) -> list[str]:
    groups = claims.get(settings.OIDC_GROUPS_CLAIM) or []
    return sorted({str(group) for group in groups}) if isinstance(groups, list) else [str(groups)]


def _text(claims: Claims, name: str) -> str:
    return value.strip() if isinstance(value := claims.get(name), str) else ""
