"""Makes every form safe to send twice, as by a double click, a reload, or Back and the button again.

Each form gets a random key when it is drawn. That key with the same entries is carried out once.
"""

import json
import time
from collections.abc import Callable
from datetime import timedelta
from typing import Any

from django.contrib.auth import SESSION_KEY
from django.db import connection, transaction
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.utils.crypto import salted_hmac

from gpuportal.core import clock
from gpuportal.core.encryption import cipher_from
from gpuportal.core.models import KeyedCall

from .middleware import View

FIELD = "form_key"
# The portal writes these anew when Back draws a form again. buttons.js puts the old key back.
NOT_ENTRIES = ("csrfmiddlewaretoken", "as_shown")
# A repeat this soon is the second click of two, and the browser has thrown the first answer away.
DOUBLE_CLICK = timedelta(seconds=30)
POLL_S, MOST_POLLS = 0.1, 250


def carry_out_once(get_response: View) -> View:
    def middleware(request: HttpRequest) -> HttpResponse:
        # What HTMX posts are previews, which share their form's key. Signing in does no harm twice.
        is_form = request.method == "POST" and "HX-Request" not in request.headers and FIELD in request.POST
        if not (is_form and (user_id := request.session.get(SESSION_KEY))):
            return get_response(request)

        sent = _all_that_was_sent(request)
        key = salted_hmac("form", sent, secret=request.session.session_key, algorithm="sha256").hexdigest()
        for _ in range(MOST_POLLS):
            # Committed before the view begins, so that neither a crash nor a race can carry it out twice.
            call, is_new = KeyedCall.objects.get_or_create(user_id=user_id, key=f"form-{key}")
            if is_new:
                return _carry_out(request, get_response, call, sent)
            if call.status or clock.now() > call.made_at + DOUBLE_CLICK:
                break
            time.sleep(POLL_S)
        return _answer_again(request, call, sent)

    return middleware


def _all_that_was_sent(request: HttpRequest) -> str:
    files = []
    for name, file in request.FILES.items():
        files.append((name, salted_hmac("file", file.read(), algorithm="sha256").hexdigest()))  # type: ignore[union-attr]
        file.seek(0)  # type: ignore[union-attr]
    entries = sorted(entry for entry in request.POST.lists() if entry[0] not in NOT_ENTRIES)
    return repr([request.get_full_path(), entries, files])


def _carry_out(request: HttpRequest, get_response: View, call: KeyedCall, sent: str) -> HttpResponse:
    writes = _Writes()
    with connection.execute_wrapper(writes):
        response = get_response(request)
    if response.streaming or not writes.are_kept:
        call.delete()  # such as a form with an error, which may pass another time
        return response
    answer = {
        "headers": dict(response.headers),
        "cookies": response.cookies.output(header="", sep="\n"),
        "content": response.content.decode("latin-1"),
    }
    # The page may show a new token. Only the browser has what would decrypt it.
    call.status, call.answer = (
        response.status_code,
        cipher_from(sent).encrypt(json.dumps(answer).encode()).decode(),
    )
    call.save(update_fields=["status", "answer"])
    return response


def _answer_again(request: HttpRequest, call: KeyedCall, sent: str) -> HttpResponse:
    answer = json.loads(cipher_from(sent).decrypt(call.answer)) if call.status else None
    if answer and clock.now() <= call.made_at + DOUBLE_CLICK:
        response = HttpResponse(
            answer["content"].encode("latin-1"), status=call.status, headers=answer["headers"]
        )
        for cookie in answer["cookies"].splitlines():
            response.cookies.load(cookie)
        return response
    context = {
        "sent_at": call.made_at,
        "was_answered": bool(answer),
        "next": answer["headers"].get("Location", request.get_full_path()) if answer else "/",
    }
    return render(request, "already_sent.html", context, status=409)


class _Writes:
    """Notes whether a view wrote anything that was not rolled back, as a refusal's writes are."""

    _is_committed = False

    def __call__(self, execute: Callable[..., Any], sql: str, *more: Any) -> Any:
        result = execute(sql, *more)
        if sql.lstrip().upper().startswith(("INSERT", "UPDATE", "DELETE")):
            transaction.on_commit(self._note_commit)
        return result

    def _note_commit(self) -> None:
        self._is_committed = True

    @property
    def are_kept(self) -> bool:
        """Committed, or waiting for a transaction around the whole request."""
        return self._is_committed or any(each[1] == self._note_commit for each in connection.run_on_commit)
