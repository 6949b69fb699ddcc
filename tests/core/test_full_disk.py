"""A full disk under the database is named wherever it is met, and on-call is warned before."""

import sqlite3
from types import SimpleNamespace

import psycopg.errors
import pytest
from django.db import connection, transaction

from gpuportal.core import disk
from gpuportal.server import doctor
from scheduling.monitoring import health
from tests.lab import news

GB = 2**30


@pytest.fixture
def leave_free(monkeypatch):
    def leave(free):
        usage = SimpleNamespace(free=free, total=50 * GB)
        monkeypatch.setattr(disk, "shutil", SimpleNamespace(disk_usage=lambda _: usage))

    leave(20 * GB)
    return leave


def fail_as_when_full():
    if connection.vendor == "postgresql":
        raise psycopg.errors.DiskFull("could not extend file")
    small = sqlite3.connect(":memory:")
    small.execute("PRAGMA max_page_count = 2")
    small.execute("CREATE TABLE large AS SELECT zeroblob(100000)")


def fail_vaguely():
    raise connection.Database.OperationalError("disk I/O error")


@pytest.mark.parametrize(
    ("fail", "free", "is_named"),
    [(fail_as_when_full, 20 * GB, True), (fail_vaguely, 0, True), (fail_vaguely, 20 * GB, False)],
)
def test_the_error_page_and_the_api_name_a_full_disk(lab, browse, api, leave_free, fail, free, is_named):
    def refuse_to_store(execute, sql, *more):
        if sql.startswith("INSERT"):
            with connection.wrap_database_errors:
                fail()
        return execute(sql, *more)

    def post(client, url, **headers):
        client.raise_request_exception = False
        with transaction.atomic(), connection.execute_wrapper(refuse_to_store):
            return client.post(url, {"reason": "Storage"}, headers=headers)

    leave_free(free)
    page = post(browse(lab.on_call), "/repairs/h100/pause/")
    # With a key, it is a middleware that fails first.
    calls = [
        post(api(lab.on_call), "/api/v1/pools/h100/pause/", **key) for key in ({}, {"Idempotency-Key": "1"})
    ]

    assert [answer.status_code for answer in (page, *calls)] == [500] * 3
    texts = [page.text, *(call.json()["error"]["message"] for call in calls)]
    assert [disk.IS_FULL in text for text in texts] == [is_named] * 3


@pytest.mark.parametrize(
    ("free", "severities"), [(20 * GB, ["ok", "ok"]), (GB, ["ok", "warning"]), (0, ["problem"])]
)
def test_the_doctor_looks_at_the_disk(lab, leave_free, free, severities):
    leave_free(free)

    findings = [finding for subject, finding in doctor.examine() if subject == "database"]

    assert [finding.severity for finding in findings] == severities
    assert "of 50.0 GB free" in findings[-1].text


def test_the_doctor_says_when_it_cannot_see_the_disk(lab, settings):
    settings.DATABASE_DISK = ""

    assert any("Set GPUPORTAL_DATABASE_DISK" in finding.text for _, finding in doctor.examine())


def test_a_dispatcher_that_a_full_disk_has_stopped_is_explained(lab, leave_free, client):
    leave_free(0)

    assert client.get("/healthz").json()["problems"][0].startswith(disk.IS_FULL)


def test_a_full_disk_is_a_problem_even_while_the_dispatcher_goes_on(lab, leave_free):
    health.beat()
    lab.dispatch()
    leave_free(0)

    (problem,) = health.problems()
    assert problem.startswith(disk.IS_FULL)


def test_on_call_is_warned_as_the_disk_fills_and_told_when_it_has_room_again(lab, leave_free):
    for free_gb in (20, 4.9, 5.1, 4.9, 3, 0.4, 0.3, 20, 20):
        leave_free(int(free_gb * GB))
        lab.sleep("1m")
        health.watch_disk()

    assert [text.partition(":")[0].removeprefix("The database's disk ") for text in news(lab.on_call)] == [
        "is low",
        "is nearly full",
        "has room again",
    ]
