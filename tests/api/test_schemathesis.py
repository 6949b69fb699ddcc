"""Calls made up from the OpenAPI schema, valid and not. They run in this process, against a fake cluster."""

import os
from collections import Counter
from contextlib import suppress
from unittest import SkipTest

import hypothesis
import pytest
import schemathesis
from django.core import signals
from django.core.handlers.wsgi import WSGIHandler
from django.db import close_old_connections, transaction
from schemathesis import GenerationMode

from budgets.services import accounts
from gpuportal.core.services.tokens import create_token
from scheduling.models import Node
from scheduling.services.sweeps import submit_sweep
from tests.bookings.office import ask, book
from tests.pipelines.helpers import pipeline_of

# For each route, and each of valid and invalid.
EXAMPLES = int(os.environ.get("FUZZ_EXAMPLES", "3"))


@pytest.fixture
def application():
    """As Django's own test client does, it keeps the test's transaction open between requests."""
    for signal in (signals.request_started, signals.request_finished):
        signal.disconnect(close_old_connections)
    yield WSGIHandler()
    for signal in (signals.request_started, signals.request_finished):
        signal.connect(close_old_connections)


def real_things(lab):
    """Made-up ids name nothing, and a call that ends in 404 has tried little. So these stand in, by turns."""
    _, allocation = lab.fund_halves()
    accounts.set_member(actor=lab.director, account=lab.vision, user=lab.director)
    sweep = submit_sweep(
        actor=lab.director,
        project=lab.vision,
        pool=lab.pool,
        gpus=1,
        slice_s=600,
        command="x",
        variations=[{}],
    )
    ids = {
        "jobs": lab.start(lab.bob, 12).pk,
        "sweeps": sweep.pk,
        "pipelines": pipeline_of(lab, a={}, b={"after": ["a"]}).pk,
        "accounts": lab.vision.pk,
        "requests": lab.ask(lab.bob, lab.vision).pk,
        "booking-requests": ask(lab, 1, "thu", "4h", by=lab.bob).pk,
        "bookings": book(lab, 1, "fri", "4h", by=lab.bob).pk,
        "allocations": allocation.pk,
        "nodes": Node.objects.first().pk,
        "people": lab.bob.pk,
    }
    fields = {"account": "vision", "project": "vision", "to": "language", "parent": "language", "user": "bob"}
    fields |= {"pool": "h100", "allocation": allocation.pk, "node": ids["nodes"], "slice": "1h", "by": "1h"}
    return ids, fields


@pytest.mark.exhaustive
def test_no_call_gets_a_server_error(lab, application):
    ids, fields = real_things(lab)
    headers = {"Authorization": f"Bearer {create_token(actor=lab.director, name='fuzz')[1]}"}
    schema = schemathesis.openapi.from_wsgi("/api/v1/schema/", application)
    statuses, failures = Counter(), {}

    def attempt(case):
        with transaction.atomic():
            status = case.call(headers=headers).status_code
            transaction.set_rollback(True)
        statuses[status] += 1
        if status >= 500:
            failures[case.operation.label] = (case.path_parameters, case.query, case.body)

    def attempt_with_real_things_too(case):
        attempt(case)
        real = {"id": ids.get(case.path.split("/")[3], 1), "name": "h100"}
        case.path_parameters = {name: real.get(name, value) for name, value in case.path_parameters.items()}
        if isinstance(case.body, dict):
            case.body = {name: fields.get(name, value) for name, value in case.body.items()}
        attempt(case)

    options = hypothesis.settings(
        max_examples=EXAMPLES,
        derandomize=True,
        database=None,
        deadline=None,
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    for operation in schema.get_all_operations():
        for mode in GenerationMode:
            cases = hypothesis.given(operation.ok().as_strategy(generation_mode=mode))
            # A route that takes no input has no invalid call.
            with suppress(hypothesis.errors.Unsatisfiable, SkipTest):
                options(cases(attempt_with_real_things_too))()

    assert failures == {}
    assert statuses[200] > 100
    assert statuses[400] > 100
