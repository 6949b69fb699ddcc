import multiprocessing
from functools import partial

import pytest
from django.db import connection
from django.test import Client
from django.test.utils import CaptureQueriesContext

from gpuportal.core.web.request_rate import NANOSECONDS, RequestRate
from gpuportal.limits import BURST_S
from scheduling.models import Job
from tests.cli.conftest import gpuportal, wire  # noqa: F401 (fixtures)

ME = "/api/v1/people/me/"
JOB = {"project": "vision", "pool": "h100", "gpus": 1, "slice": "1h", "command": "train"}


class Clock:
    now_ns = 1000 * NANOSECONDS

    def __call__(self):
        return self.now_ns

    def sleep(self, seconds):
        self.now_ns += int(seconds * NANOSECONDS)


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def rate(monkeypatch, clock):
    """One count for all of a test's clients: a request a second, and two at once."""
    rate = RequestRate(1, 2, clock)
    monkeypatch.setattr("gpuportal.core.web.request_limits.RequestRate", lambda *_: rate)
    return rate


def admitted(admits, tries=1000):
    return sum(admits() for _ in range(tries))


def test_a_burst_gets_through_and_then_the_steady_rate(clock):
    alice = partial(RequestRate(10, 5, clock).admits_person, 1)
    assert admitted(alice) == 50
    clock.sleep(1)
    assert admitted(alice) == 10
    clock.sleep(3600)
    assert admitted(alice) == 50


def test_forked_processes_share_the_count(clock):
    alice = partial(RequestRate(10, 5, clock).admits_person, 1)
    worker = multiprocessing.get_context("fork").Process(target=admitted, args=(alice, 30))
    worker.start()
    worker.join()
    assert admitted(alice) == 20


def test_the_setting_is_the_rate(db, settings, monkeypatch, clock):
    settings.REQUESTS_A_SECOND = 2
    monkeypatch.setattr("gpuportal.core.web.request_limits.RequestRate", partial(RequestRate, clock_ns=clock))
    client = Client()
    assert admitted(lambda: client.get(ME).status_code == 401, tries=50) == 2 * BURST_S


def test_a_persons_pages_and_tokens_count_together_and_hold_up_nobody_else(lab, rate, clock, api, browse):
    assert [api(lab.bob).get(ME).status_code for _ in range(3)] == [200, 200, 429]

    page = browse(lab.bob).get("/rules/")
    assert (page.status_code, page["Retry-After"]) == (429, "1")
    assert "for one person. Wait a second" in page.text
    assert api(lab.alice).get(ME).status_code == Client().get("/sign-in/").status_code == 200
    clock.sleep(1)
    assert browse(lab.bob).get("/rules/").status_code == 200


def test_made_up_tokens_count_against_their_address(lab, rate, api):
    def guess(number, **origin):
        return Client().get(ME, headers={"Authorization": f"Bearer gpu_{number}"}, **origin).status_code

    assert [guess(number) for number in range(3)] == [401, 401, 429]
    assert guess(3, HTTP_X_FORWARDED_FOR="192.0.2.1") == 429
    assert api(lab.bob).get(ME).status_code == 200


def test_counting_writes_nothing_and_a_refusal_reads_only_the_token(lab, rate, api):
    client = api(lab.bob)
    with CaptureQueriesContext(connection) as queries:
        statuses = [client.get(ME).status_code for _ in range(2)]
        refusal = client.post("/api/v1/jobs/", JOB, headers={"Idempotency-Key": "a"})

    assert (statuses, refusal.status_code, refusal.json()["error"]["code"]) == ([200, 200], 429, "too_many")
    assert [query["sql"].split()[0] for query in queries] == ["SELECT"] * 3


def test_the_terminal_waits_its_turn(lab, rate, clock, gpuportal, monkeypatch):  # noqa: F811
    monkeypatch.setattr("time.sleep", lambda seconds: clock.sleep(seconds / 5))
    admitted(partial(rate.admits_person, lab.bob.pk))

    assert gpuportal(lab.bob, "run", "--json", "true").json["id"] == Job.objects.get().pk
