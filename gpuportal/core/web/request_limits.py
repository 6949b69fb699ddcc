"""Turns away requests that come too fast or are too large, before any of their body is read."""

from http import HTTPStatus

from django.conf import settings
from django.contrib.auth import SESSION_KEY
from django.http import HttpRequest, HttpResponse
from django.template.loader import render_to_string

from gpuportal import limits
from gpuportal.core.api.authentication import token_of
from gpuportal.core.api.errors import error_response
from gpuportal.core.api.middleware import is_api_call
from gpuportal.core.services.password_lockout import client_address

from .middleware import View
from .request_rate import RequestRate


def limit_rate(get_response: View) -> View:
    rate = RequestRate(settings.REQUESTS_A_SECOND, limits.BURST_S)

    def middleware(request: HttpRequest) -> HttpResponse:
        person_id = _person_behind(request)
        if rate.admits_person(person_id) if person_id else rate.admits_address(client_address(request)):
            return get_response(request)
        cause = (
            f"Too many requests: the limit is {settings.REQUESTS_A_SECOND:,} a second for one "
            f"{'person' if person_id else 'address'}. Wait a second, and try again."
        )
        response = _refusal(request, HTTPStatus.TOO_MANY_REQUESTS, cause)
        response["Retry-After"] = "1"
        return response

    return middleware


def limit_size(get_response: View) -> View:
    def middleware(request: HttpRequest) -> HttpResponse:
        # Django would take such a body for empty, and an approval without its figures grants all.
        if "HTTP_TRANSFER_ENCODING" in request.META:
            return _refusal(request, HTTPStatus.LENGTH_REQUIRED, "Send a Content-Length, and no chunks.")
        if request.META.get("HTTP_CONTENT_ENCODING", "identity") != "identity":
            cause = "The portal unpacks nothing. Send it without a Content-Encoding."
            return _refusal(request, HTTPStatus.UNSUPPORTED_MEDIA_TYPE, cause)

        what, most = ("call", limits.CALL_BYTES) if is_api_call(request) else ("form", limits.FORM_BYTES)
        # Django's own limit leaves out files, which it would write to the disk without end.
        if int(request.META.get("CONTENT_LENGTH") or 0) > most:
            cause = f"This {what} is larger than the limit of {limits.format_bytes(most)}."
            return _refusal(request, HTTPStatus.REQUEST_ENTITY_TOO_LARGE, cause)
        return get_response(request)

    return middleware


def _person_behind(request: HttpRequest) -> int | None:
    """Whatever this reads, the route would have read anyway."""
    if is_api_call(request):
        token = token_of(request)
        return token.user_id if token else None
    return int(request.session.get(SESSION_KEY, 0)) or None


def _refusal(request: HttpRequest, status: HTTPStatus, cause: str) -> HttpResponse:
    if is_api_call(request):
        return error_response(status, cause)
    # Without the request, so that the top bar asks nothing of the database.
    return HttpResponse(render_to_string("past_limit.html", {"cause": cause}), status=status)
