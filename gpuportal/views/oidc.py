"""To the OpenID provider and back. Authlib checks the state, the nonce and the token's signature."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

from authlib.common.errors import AuthlibBaseError
from django.conf import settings
from django.contrib.auth import login
from django.contrib.auth.decorators import login_not_required
from django.http import Http404, HttpRequest, HttpResponse, HttpResponseRedirect
from django.shortcuts import redirect
from django.utils.http import url_has_allowed_host_and_scheme
from django.views.decorators.http import require_POST
from joserfc.errors import JoseError
from requests import RequestException

from gpuportal import oidc
from gpuportal.core.errors import Refused
from gpuportal.core.models import User
from gpuportal.core.web.pages import refusal_as_message

logger = logging.getLogger(__name__)

# Groups are read only at a sign-in, so one must not last long.
SESSION_LASTS = timedelta(days=1)


@login_not_required
@require_POST
def begin(request: HttpRequest) -> HttpResponse:
    with refusal_as_message(request), _talking_to_the_provider():
        goal = request.POST.get("next", "")
        request.session["oidc_next"] = goal if url_has_allowed_host_and_scheme(goal, None) else "/"
        return oidc.provider().authorize_redirect(request, oidc.redirect_url())
    return _back(request)


@login_not_required
def callback(request: HttpRequest) -> HttpResponse:
    with refusal_as_message(request):
        signed_in = request.user if isinstance(request.user, User) else None
        person = oidc.person_for(_claims(request), link_to=signed_in)
        goal = request.session.pop("oidc_next", "/")
        login(request, person)
        # Given in seconds, it would count afresh from each change to the session.
        request.session.set_expiry(SESSION_LASTS)
        return HttpResponseRedirect(goal)
    return _back(request)


def _claims(request: HttpRequest) -> oidc.Claims:
    with _talking_to_the_provider():
        provider = oidc.provider()
        token = provider.authorize_access_token(request)
        if not (signed := token.get("userinfo")):
            raise Refused("Your organisation's sign-in did not say who you are.")
        # Some providers name the groups only there.
        more = provider.userinfo(token=token) if "userinfo_endpoint" in provider.server_metadata else {}
    return {**more, **signed} if more.get("sub") == signed["sub"] else signed


@contextmanager
def _talking_to_the_provider() -> Iterator[None]:
    if not settings.OIDC_ISSUER:
        raise Http404
    try:
        yield
    except (AuthlibBaseError, JoseError, RequestException) as error:
        logger.warning("Signing in through %s failed: %r", settings.OIDC_ISSUER, error)
        # Only a bare code is shown, since whoever made the link can have written the rest.
        code = getattr(error, "error", "no_answer")
        cause = code.replace("_", " ") if code.isidentifier() and len(code) < 40 else "refused"
        raise Refused(f"Signing in with your organisation failed ({cause}). Try again.") from error


def _back(request: HttpRequest) -> HttpResponse:
    return redirect("profile" if request.user.is_authenticated else "sign-in")
