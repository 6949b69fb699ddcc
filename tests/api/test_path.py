"""The whole path, from an empty install to a resumed job, through the API alone."""

import time
from io import StringIO

import pytest
from django.core.management import call_command

from gpuportal.core.models import User
from scheduling import tasks
from scheduling.dispatcher import dispatch
from scheduling.models import Estimate, Job
from tests.lab import MORNING

PERIOD = {"pool": "h100", "first_day": "2027-03-01", "last_day": "2027-03-30"}


def call(client, method, path, body=None, **headers):
    response = getattr(client, method)(f"/api/v1/{path}", body, headers=headers)
    assert response.status_code < 300, response.text
    return response.json()


@pytest.mark.django_db
def test_from_an_empty_install_to_a_resumed_job(api, cluster, time_machine, monkeypatch):
    # Time really passes, and the clock is not being set.
    monkeypatch.setattr("scheduling.dispatcher.clock_steps.uptime_s", lambda: time.time())
    time_machine.move_to(MORNING, tick=False)
    boss = api(User.objects.create_superuser("boss"))
    assert call(boss, "post", "pools/", {"name": "h100", "settings": {"min_slice": "20s"}})["gpus"] == 16
    root = call(boss, "post", "accounts/", {"name": "Lab", "parent": None})
    people = {}
    for username, project in [("alice", "chat"), ("bob", "vision")]:
        call(boss, "post", "people/", {"username": username, "is_trusted": True})
        account = call(boss, "post", "accounts/", {"name": project, "parent": root["id"]})
        call(boss, "post", f"accounts/{account['id']}/set-member/", {"user": username})
        people[username] = api(User.objects.get(username=username))
        call(
            people[username],
            "post",
            "requests/",
            PERIOD | {"account": project, "gpu_hours": 5760, "purpose": "Work."},
        )
    for asked in call(boss, "get", "requests/inbox/"):
        allocation = call(boss, "post", f"requests/{asked['id']}/approve/", {"version": asked["version"]})
        assert allocation["weight"] == 8

    def after(seconds):
        time_machine.shift(seconds)
        dispatch(Job.objects.first().pool_id)

    job = {"pool": "h100", "command": "train", "slice": "20s", "grace": "5s"}
    hog = call(people["bob"], "post", "jobs/", job | {"project": "vision", "gpus": 16})
    after(0)
    assert {gpu["holder"]["owner"] for gpu in call(boss, "get", "gpus/")["results"]} == {"bob"}
    claim = call(people["alice"], "post", "jobs/", job | {"project": "chat", "gpus": 8})
    after(1)
    [waiting] = call(boss, "get", "jobs/?state=waiting")["results"]
    assert (waiting["id"], waiting["wait"]["reason"]["other_job"]) == (claim["id"], hog["id"])
    after(19)
    after(5)
    cluster.exit(Job.objects.get(pk=claim["id"]))
    after(1)

    second, first = call(people["bob"], "get", f"jobs/{hog['id']}/runs/")["results"]
    assert (first["phase"], first["charged_gpu_seconds"], second["phase"]) == (
        "preempted",
        16 * 25,
        "in_slice",
    )
    ledger = call(boss, "get", f"ledger/?allocation={allocation['id']}")["results"]
    assert [(entry["kind"], entry["gpu_seconds"]) for entry in ledger] == [
        ("charge", -400),
        ("grant", 5760 * 3600),
    ]
    cluster.log = "step 1\n"
    assert call(people["bob"], "get", f"jobs/{hog['id']}/log/?run=1") == {
        "text": "step 1\n",
        "start": 0,
        "end": 7,
    }


def test_a_quote_gives_the_cost_at_once_and_the_start_when_it_is_worked_out(lab, api):
    lab.fund(lab.vision, hours=100)
    draft = {"project": "vision", "pool": "h100", "gpus": 4, "slice": "2h"}
    quote = call(api(lab.bob), "post", "jobs/quote/", draft)
    assert (quote["slice_gpu_seconds"], quote["free_gpu_seconds"], quote["outlook"]) == (
        28_800,
        360_000,
        None,
    )
    for estimate in Estimate.objects.all():
        tasks.forecast_estimate(estimate.pk)
    quote = call(api(lab.bob), "post", "jobs/quote/", draft)
    ways = [(way["uninterrupted"], way["outlook"]["starts_at"]) for way in (quote, quote["other_way"])]
    assert ways == [(False, "2027-03-01T09:00:00Z"), (True, "2027-03-01T09:00:00Z")]
    assert not Job.objects.exists()


def test_an_idempotency_key_makes_a_repeat_harmless(lab, api):
    job = {"project": "vision", "pool": "h100", "gpus": 1, "slice": "1h", "command": "train"}
    ids = {call(api(lab.bob), "post", "jobs/", job, **{"Idempotency-Key": "abc"})["id"] for _ in range(2)}
    assert len(ids) == Job.objects.count() == 1


@pytest.mark.parametrize(
    ("changes", "field", "message"),
    [
        ({"slice": 30}, "slice", "Add a unit"),
        ({"slice": "1m"}, "slice", "5m to 8h"),
        ({"gpu": 2}, "gpu", "no such field"),
        ({"project": "nope"}, "project", "no such account"),
        ({"project": 10**30}, "project", "no such account"),
        ({"project": ["vision"]}, "project", "Not a valid string"),
        ({"environment": {"A": None}}, "environment", "null"),
        ({"retries": 10**30}, "retries", "less than"),
    ],
)
def test_errors_have_one_shape_and_name_the_field(lab, api, changes, field, message):
    job = {"project": "vision", "pool": "h100", "gpus": 1, "slice": "1h", "command": "train"} | changes
    error = api(lab.bob).post("/api/v1/jobs/", job).json()["error"]
    assert error["code"] == "invalid"
    assert message in error["fields"][field][0]


def test_a_conflict_and_a_bad_token_have_that_shape_too(lab, api, client):
    job = lab.submit(lab.bob)
    assert api(lab.bob).post(f"/api/v1/jobs/{job.pk}/release/").json()["error"]["code"] == "conflict"
    refused = client.get("/api/v1/jobs/", headers={"Authorization": "Bearer wrong"})
    assert (refused.status_code, refused.json()["error"]["code"]) == (401, "not_authenticated")


def test_the_schema_is_valid_and_its_page_is_served_locally(client, db):
    call_command("spectacular", "--validate", "--fail-on-warn", stdout=StringIO())
    assert "/api/v1/jobs/{id}/extend/" in client.get("/api/v1/schema/?format=json").json()["paths"]
    assert "https://" not in client.get("/api/v1/").text


def test_a_made_up_cursor_and_broken_unicode_are_refused(lab, api):
    assert api(lab.bob).get("/api/v1/jobs/?cursor=cD1hYmM%3D").status_code == 404
    body = '{"project": "vision", "pool": "h100", "gpus": 1, "slice": "1h", "command": "x", "\\ud800": 1}'
    assert api(lab.bob).post("/api/v1/jobs/", body, content_type="application/json").status_code == 400
