"""Who is calling the API, and whether their token lets them."""

from typing import Any

from django.http import HttpRequest
from drf_spectacular.extensions import OpenApiAuthenticationExtension
from rest_framework import authentication, exceptions, permissions
from rest_framework.request import Request

from gpuportal.core.models import Token, User
from gpuportal.core.services.people import why_groups_are_stale
from gpuportal.core.services.tokens import bearer_secret, find_token

_FOUND = "gpuportal.token"


class ApiRequest(Request):
    """A request that has passed authentication."""

    user: User


def token_of(request: HttpRequest) -> Token | None:
    """Looked up once, for the rate limit, the idempotency key and the route."""
    if _FOUND not in request.META:
        request.META[_FOUND] = find_token(bearer_secret(request))
    return request.META[_FOUND]


class TokenAuthentication(authentication.BaseAuthentication):
    def authenticate(self, request: Request) -> tuple[User, Token] | None:
        if not bearer_secret(request):
            return None
        token = token_of(request)
        if token is None:
            raise exceptions.AuthenticationFailed("This token is unknown, expired or revoked.")
        if cause := why_groups_are_stale(token.user):
            raise exceptions.PermissionDenied(cause)
        return token.user, token

    def authenticate_header(self, request: Request) -> str:
        return "Bearer"


class TokenAllowsMethod(permissions.BasePermission):
    message = "This token is read-only."

    def has_permission(self, request: Request, view: Any) -> bool:
        token = request.auth
        return isinstance(token, Token) and (
            request.method in permissions.SAFE_METHODS or not token.read_only
        )


class TokenScheme(OpenApiAuthenticationExtension):
    target_class = TokenAuthentication
    name = "token"

    def get_security_definition(self, auto_schema: Any) -> dict[str, str]:
        return {"type": "http", "scheme": "bearer"}
