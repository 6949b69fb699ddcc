"""Everyone who might knock, and what came of it."""

import re
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

from django.db import connection, transaction
from django.test import Client
from rest_framework.test import APIClient

from gpuportal.core.models import User
from gpuportal.core.services.machine_tokens import Scope, create_machine_token
from gpuportal.core.services.tokens import create_token

# Looking may write these: a sign-in, and answers that are kept for the next reader.
NOT_A_CHANGE = ("django_session", "scheduling_estimate", "metrics_runningtotal", "metrics_summing")
_TABLE = re.compile(r"[a-z]+_\w+")


@dataclass
class Visit:
    response: Any
    text: str
    changed: bool

    @property
    def is_admitted(self):
        response = self.response
        is_sent_to_sign_in = "?next=" in response.get("Location", "") or "HX-Refresh" in response
        return response.status_code not in (401, 403, 404) and not is_sent_to_sign_in


def browsers(scene):
    return _with_strangers(
        scene, _signed_in, Client, misplaced={"a token": _with_token(scene.lab.director, Client)}
    )


def programs(scene):
    cookie = {"a browser's cookie": _signed_in(scene.lab.director, APIClient)}
    return _with_strangers(scene, _with_token, APIClient, misplaced=cookie)


def read_only_program(person):
    return _bearing(create_token(actor=person, name="test", read_only=True)[1], APIClient)


def visit(client, method, url, body=None, **options):
    """It is undone, so that all visitors meet the same state."""
    cookies = deepcopy(client.cookies)
    if isinstance(body, str):
        options["content_type"] = "text/plain"
    with transaction.atomic(), _lasting_writes() as writes:
        response = getattr(client, method)(url, body, **options)
        text = response.getvalue().decode(errors="replace")
        transaction.set_rollback(True)
    client.cookies = cookies
    return Visit(response, text, changed=bool(writes))


def _with_strangers(scene, as_person, kind, *, misplaced):
    """`misplaced` is an administrator's credential of the wrong kind."""
    clients = {person.username: as_person(person, kind) for person in scene.cast}
    clients |= misplaced | {"anonymous": kind(), "deactivated": as_person(scene.leaver, kind)}
    User.objects.filter(pk=scene.leaver.pk).update(is_active=False)
    for scope in Scope:
        secret = create_machine_token(actor=None, name="test", scope=scope)[1]
        clients[f"{scope} token"] = _bearing(secret, kind)
    return clients


def _signed_in(person, kind):
    (client := kind()).force_login(person)
    return client


def _with_token(person, kind):
    return _bearing(create_token(actor=person, name="test")[1], kind)


def _bearing(secret, kind):
    return kind(headers={"Authorization": f"Bearer {secret}"})


@contextmanager
def _lasting_writes():
    """Those that the code did not roll back itself."""
    writes, count_at = [], {}

    def watch(execute, sql, *more):
        result = execute(sql, *more)
        verb, _, rest = sql.partition(" ")
        if verb == "SAVEPOINT":
            count_at[rest] = len(writes)
        elif verb == "ROLLBACK":
            del writes[count_at[rest.split()[-1]] :]
        elif verb in ("INSERT", "UPDATE", "DELETE") and _TABLE.search(rest)[0] not in NOT_A_CHANGE:
            writes.append(sql)
        return result

    with connection.execute_wrapper(watch):
        yield writes
