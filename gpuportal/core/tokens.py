"""API tokens."""

import hashlib
import secrets
from datetime import timedelta

from django.db import transaction
from django.db.models import QuerySet

from . import audit, clock
from .changes import save_valid
from .errors import Refused, require
from .models import Token, User

LONGEST_DAYS = 366


def live_tokens() -> QuerySet[Token]:
    return Token.objects.filter(revoked_at=None, expires_at__gt=clock.now(), user__is_active=True)


def find_token(secret: str) -> Token | None:
    return live_tokens().select_related("user").filter(digest=digest_of(secret)).first()


@transaction.atomic
def create_token(*, actor: User, name: str, days: int = 90, read_only: bool = False) -> tuple[Token, str]:
    """Return the token and its secret, which can never be read again."""
    if not 1 <= days <= LONGEST_DAYS:
        raise Refused(f"A token lasts from 1 to {LONGEST_DAYS} days.", field="days")
    secret = f"gpu_{secrets.token_urlsafe(32)}"
    expires_at = clock.now() + timedelta(days=days)
    token = Token(user=actor, name=name, digest=digest_of(secret), read_only=read_only, expires_at=expires_at)
    save_valid(token)
    audit.record("token.create", token, actor=actor, expires_at=expires_at, read_only=read_only)
    return token, secret


@transaction.atomic
def revoke_token(*, actor: User, token: Token) -> None:
    require(token.user_id == actor.pk or actor.is_superuser, "Only its owner can revoke a token.")
    if Token.objects.filter(pk=token.pk, revoked_at=None).update(revoked_at=clock.now()):
        audit.record("token.revoke", token, actor=actor)


def digest_of(secret: str) -> str:
    # The secret is long and random, so a fast hash is as safe as a slow one.
    return hashlib.sha256(secret.encode()).hexdigest()
