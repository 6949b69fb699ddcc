"""What holds for every route."""

import pytest
import yaml
from django.core.management import call_command
from rest_framework.test import APIClient

from budgets.models import Allocation
from gpuportal.core import tasks
from gpuportal.core.models import KeyedCall

GRANT = {
    "account": "vision",
    "pool": "h100",
    "gpu_hours": 10,
    "first_day": "2027-03-01",
    "last_day": "2027-03-09",
}


def grant(client, key="once", **changes):
    return client.post("/api/v1/allocations/", GRANT | changes, headers={"Idempotency-Key": key})


def test_a_key_makes_any_creation_happen_once_for_a_week(lab, api):
    first, again = grant(api(lab.director)), grant(api(lab.director))
    assert (again.status_code, again.json(), Allocation.objects.filter(account=lab.vision).count()) == (
        201,
        first.json(),
        1,
    )

    assert "different call" in grant(api(lab.director), gpu_hours=11).json()["error"]["message"]
    assert grant(api(lab.bob)).status_code == 403
    assert grant(api(lab.director, read_only=True)).status_code == 403
    assert grant(api(lab.director), key="k" * 101).status_code == 400

    lab.sleep("7d1s")
    tasks.tidy()
    assert not KeyedCall.objects.exists()


def test_a_refusal_leaves_its_key_free(lab, api):
    assert grant(api(lab.director), gpu_hours=-1).status_code == 400
    assert grant(api(lab.director)).status_code == 201


def test_a_call_that_failed_midway_is_not_carried_out_again(lab, api, monkeypatch):
    client = api(lab.director)
    client.raise_request_exception = False
    with monkeypatch.context() as patch:
        patch.setattr("gpuportal.api.allocations.allocation_response", None)
        failed = grant(client)

    assert (failed.status_code, failed.json()["error"]["code"]) == (500, "failed")
    assert "was cut off" in grant(client).json()["error"]["message"]
    assert Allocation.objects.filter(account=lab.vision).count() == 1


def test_an_answer_with_a_secret_is_not_stored(lab, api):
    link = api(lab.director).post(
        f"/api/v1/people/{lab.bob.pk}/password-link/", headers={"Idempotency-Key": "a"}
    )
    assert (link.status_code, KeyedCall.objects.count()) == (200, 0)


def test_a_quote_is_not_stored(lab, api):
    draft = {"project": "vision", "pool": "h100", "gpus": 1, "slice": "1h"}
    quote = api(lab.bob).post("/api/v1/jobs/quote/", draft, headers={"Idempotency-Key": "a"})
    assert (quote.status_code, KeyedCall.objects.count()) == (200, 0)


@pytest.mark.parametrize(
    ("call", "status", "code"),
    [
        (lambda client: client.get("/api/v1/nothing/"), 404, "not_found"),
        (lambda client: client.post("/api/v1/jobs", {}), 404, "not_found"),
        (lambda client: client.get("/api/v1/jobs/0/"), 404, "not_found"),
        (lambda client: client.get("/api/v1/jobs/?state=asleep"), 400, "invalid"),
        (lambda client: client.get("/api/v1/jobs/?user=bob"), 400, "invalid"),
        (lambda client: client.get("/api/v1/pools/?name=h100"), 400, "invalid"),
        (lambda client: client.put("/api/v1/jobs/"), 405, "refused"),
        (lambda client: client.post("/api/v1/jobs/", "{", content_type="application/json"), 400, "invalid"),
        (
            lambda client: client.post("/api/v1/jobs/", "[" * 99999, content_type="application/json"),
            400,
            "invalid",
        ),
        (lambda client: client.post("/api/v1/jobs/", {"name": "x" * 2**23}), 413, "too_large"),
        (lambda client: APIClient().get("/api/v1/jobs/"), 401, "not_authenticated"),
    ],
)
def test_every_error_has_the_one_shape(lab, api, call, status, code):
    response = call(api(lab.bob))
    assert (response.status_code, response.json()["error"]["code"]) == (status, code)
    assert response.json()["error"].keys() == {"code", "message", "fields"}


def test_the_schema_is_valid_and_complete(db, tmp_path):
    call_command("spectacular", "--validate", "--fail-on-warn", "--file", tmp_path / "schema.yaml")
    assert "Idempotency-Key" in (tmp_path / "schema.yaml").read_text()
    paths = yaml.safe_load((tmp_path / "schema.yaml").read_text())["paths"]
    assert "project_path" in [each["name"] for each in paths["/api/v1/jobs/"]["get"]["parameters"]]


def test_tokens_can_be_filtered(lab, api):
    client = api(lab.bob)
    api(lab.bob, read_only=True)
    assert [each["read_only"] for each in client.get("/api/v1/tokens/?read_only=true").json()["results"]] == [
        True
    ]


@pytest.mark.parametrize("unknown", [999_999, -1, 10**30])
def test_an_unknown_id_is_refused_in_plain_words(lab, api, unknown):
    job = lab.submit(lab.bob)
    for path, body, field, noun in [
        (f"jobs/{job.pk}/replace-node", {"reason": "Slow"}, "node", "node"),
        ("exemptions", {"reason": "Compiles", "length": "1h"}, "job", "job"),
        ("requests", {}, "based_on", "allocation"),
    ]:
        answer = api(lab.director).post(f"/api/v1/{path}/", body | {field: unknown})
        assert answer.json()["error"]["fields"][field] == [f"There is no {noun} with the id {unknown}."]
