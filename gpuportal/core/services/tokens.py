"""API tokens."""

from datetime import timedelta

from django.db import transaction
from django.db.models import QuerySet
from django.http import HttpRequest

from gpuportal.core import audit, clock
from gpuportal.core.changes import save_valid
from gpuportal.core.errors import Conflict, Refused, require
from gpuportal.core.lib.token_secrets import MACHINE_PREFIX, digest_of, new_secret
from gpuportal.core.models import Token, User

LONGEST_DAYS = 366


def live_tokens() -> QuerySet[Token]:
    return Token.objects.filter(revoked_at=None, expires_at__gt=clock.now(), user__is_active=True)


def bearer_secret(request: HttpRequest) -> str:
    scheme, _, secret = request.META.get("HTTP_AUTHORIZATION", "").partition(" ")
    return secret.strip() if scheme.lower() in ("bearer", "token") else ""


def find_token(secret: str) -> Token | None:
    if not secret or secret.startswith(MACHINE_PREFIX):
        return None
    return live_tokens().select_related("user").filter(digest=digest_of(secret)).first()


def create_token(*, actor: User, name: str, days: int = 90, read_only: bool = False) -> tuple[Token, str]:
    """Return the token and its secret, which can never be read again."""
    secret = new_secret()
    return accept_token(
        actor=actor, digest=digest_of(secret), name=name, days=days, read_only=read_only
    ), secret


@transaction.atomic
def accept_token(*, actor: User, digest: str, name: str, days: int, read_only: bool) -> Token:
    """For a secret that was made elsewhere, as `gpuportal login` does, and that the portal has not seen."""
    if Token.objects.filter(digest=digest).exists():
        raise Conflict("This link has been used. Run `gpuportal login` again for a new one.")
    if not 1 <= days <= LONGEST_DAYS:
        raise Refused(f"A token lasts from 1 to {LONGEST_DAYS} days.", field="days")
    expires_at = clock.now() + timedelta(days=days)
    token = Token(user=actor, name=name, digest=digest, read_only=read_only, expires_at=expires_at)
    save_valid(token)
    audit.record("token.create", token, actor=actor, expires_at=expires_at, read_only=read_only)
    return token


@transaction.atomic
def revoke_token(*, actor: User, token: Token) -> None:
    require(token.user_id == actor.pk or actor.is_superuser, "Only its owner can revoke a token.")
    if Token.objects.filter(pk=token.pk, revoked_at=None).update(revoked_at=clock.now()):
        audit.record("token.revoke", token, actor=actor)
