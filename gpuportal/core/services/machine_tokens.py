"""Tokens for machines. Each has one scope, and opens no other route."""

from django.db import connection, transaction
from django.db.models import QuerySet
from django.http import HttpRequest

from gpuportal.core import audit, clock
from gpuportal.core.changes import save_valid
from gpuportal.core.errors import require
from gpuportal.core.lib.token_secrets import digest_of, new_machine_secret
from gpuportal.core.models import MachineToken, User

from .tokens import bearer_secret

Scope = MachineToken.Scope


def live_machine_tokens() -> QuerySet[MachineToken]:
    return MachineToken.objects.filter(revoked_at=None)


def has_scope(request: HttpRequest, scope: str) -> bool:
    """Whether the request's bearer token is a live machine token with this scope."""
    # Every node asks every minute, and the ORM would take longer to write this than the database to answer.
    with connection.cursor() as cursor:
        cursor.execute(
            "SELECT 1 FROM core_machinetoken WHERE digest = %s AND scope = %s AND revoked_at IS NULL",
            [digest_of(bearer_secret(request)), str(scope)],
        )
        return cursor.fetchone() is not None


def require_administrator(actor: User | None) -> None:
    require(actor is None or actor.is_superuser, "Only an administrator can manage machine tokens.")


@transaction.atomic
def create_machine_token(*, actor: User | None, name: str, scope: str) -> tuple[MachineToken, str]:
    """Return the token and its secret, which can never be read again. It lasts until it is revoked."""
    require_administrator(actor)
    secret = new_machine_secret()
    token = MachineToken(name=name, scope=scope, digest=digest_of(secret), created_by=actor)
    save_valid(token)
    audit.record("machine_token.create", token, actor=actor, scope=scope)
    return token, secret


@transaction.atomic
def revoke_machine_token(*, actor: User | None, token: MachineToken) -> None:
    require_administrator(actor)
    if live_machine_tokens().filter(pk=token.pk).update(revoked_at=clock.now()):
        audit.record("machine_token.revoke", token, actor=actor)
