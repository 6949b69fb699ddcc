"""One shape for every error: {"error": {"code": ..., "message": ..., "fields": {name: [message]}}}."""

from collections.abc import Iterator
from typing import Any

from django.http import JsonResponse
from rest_framework import exceptions, status, views
from rest_framework.response import Response

from gpuportal.core.errors import Conflict, Refused

CODES = {
    400: "invalid",
    401: "not_authenticated",
    403: "forbidden",
    404: "not_found",
    409: "conflict",
    413: "too_large",
    429: "too_many",
    500: "failed",
}


def error_response(status_code: int, message: str) -> JsonResponse:
    """For code that runs outside a route."""
    return JsonResponse(_body(status_code, message), status=status_code)


def handle_error(error: Exception, context: dict[str, Any]) -> Response | None:
    if isinstance(error, Conflict):
        return Response(_body(status.HTTP_409_CONFLICT, str(error)), status.HTTP_409_CONFLICT)
    if isinstance(error, Refused):
        fields = {_name_in_api(error.field): [str(error)]} if error.field else {}
        # Django's validators say "this value", which suits only a form.
        message = str(error).replace("this value", next(iter(fields), "this value"))
        return Response(_body(status.HTTP_400_BAD_REQUEST, message, fields), status.HTTP_400_BAD_REQUEST)

    response = views.exception_handler(error, context)
    if response is None:
        return None
    if isinstance(error, exceptions.ValidationError) and isinstance(error.detail, dict):
        fields = {str(name): list(_messages(detail)) for name, detail in error.detail.items()}
        message = " ".join(f"{name}: {messages[0]}" for name, messages in fields.items())
        response.data = _body(response.status_code, message, fields)
    else:
        response.data = _body(response.status_code, " ".join(_messages(response.data)))
    return response


def _body(status_code: int, message: str, fields: dict[str, list[str]] | None = None) -> dict[str, Any]:
    return {"error": {"code": CODES.get(status_code, "refused"), "message": message, "fields": fields or {}}}


def _name_in_api(field: str) -> str:
    """Services take `slice_s` in seconds where the API takes `slice` with units."""
    return field.removesuffix("_s")


def _messages(detail: Any) -> Iterator[str]:
    if isinstance(detail, dict | list):
        for part in detail.values() if isinstance(detail, dict) else detail:
            yield from _messages(part)
    else:
        yield str(detail)
