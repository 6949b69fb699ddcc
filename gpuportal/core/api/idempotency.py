"""Makes any POST safe to repeat: with the same Idempotency-Key, it is carried out at most once."""

from collections.abc import Callable
from datetime import timedelta

from django.http import HttpRequest, HttpResponse
from django.utils.crypto import salted_hmac
from rest_framework import status

from gpuportal.core import clock
from gpuportal.core.models import KeyedCall

from .authentication import token_of
from .errors import error_response

HEADER = "Idempotency-Key"
LONGEST_KEY = 100
KEPT_FOR = timedelta(days=7)
# The headers of an answer that holds a secret, or that only works something out.
NOT_KEPT = {"Cache-Control": "no-store"}


def at_most_once(request: HttpRequest, carry_out: Callable[[HttpRequest], HttpResponse]) -> HttpResponse:
    key = request.headers.get(HEADER) if request.method == "POST" else None
    token = token_of(request)
    if not key or token is None or token.read_only:
        return carry_out(request)
    if len(key) > LONGEST_KEY or not key.isprintable():
        return error_response(400, f"An {HEADER} is at most {LONGEST_KEY} printable characters.")

    asked = request.get_full_path().encode() + b" " + request.body
    fingerprint = salted_hmac("keyed call", asked, algorithm="sha256").hexdigest()
    # Committed before the call begins, so that neither a crash nor a race can carry it out twice.
    call, is_new = KeyedCall.objects.get_or_create(
        user=token.user, key=key, defaults={"fingerprint": fingerprint}
    )
    if not is_new:
        return _answer_again(call, fingerprint)

    response = carry_out(request)
    # A refusal changed nothing, so its key is free again.
    if status.is_client_error(response.status_code) or "no-store" in response.get("Cache-Control", ""):
        call.delete()
    elif status.is_success(response.status_code):
        call.status, call.answer = response.status_code, response.content.decode()
        call.save(update_fields=["status", "answer"])
    return response


def forget_old_calls() -> None:
    KeyedCall.objects.filter(made_at__lt=clock.now() - KEPT_FOR).delete()


def _answer_again(call: KeyedCall, fingerprint: str) -> HttpResponse:
    if call.fingerprint != fingerprint:
        return error_response(409, "That idempotency key was used for a different call.")
    if call.status is None:
        response = error_response(
            409,
            "The first call with this idempotency key is still going on, or was cut off. "
            "Repeat it shortly, or look whether it took effect.",
        )
        response["Retry-After"] = "1"
        return response
    return HttpResponse(call.answer, "application/json", call.status, headers={"Idempotent-Replayed": "true"})
