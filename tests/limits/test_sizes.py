"""Past each limit the refusal names it, stores nothing, and takes little memory."""

import gzip
import json
import os
from datetime import UTC

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.test import Client

from budgets.models import Request
from gpuportal import limits
from gpuportal.core.lib.tables import InputError
from gpuportal.core.models import AuditEvent
from scheduling.models import Job
from scheduling.sacct.reading import read_history
from tests.sacct.samples import HEADER, TRAIN

from .memory import memory_cap

JOB = {"project": "vision", "pool": "h100", "gpus": 1, "slice": "1h", "command": "train"}
ASK = {"account": "vision", "pool": "h100", "gpus": 1, "first_day": "2027-03-01", "last_day": "2027-03-09"}
MANY = limits.JSON_VALUES // 2 - 100


def variables(count, value=""):
    return {f"V{number}": value for number in range(count)}


# Route, body, and what the refusal says.
CALLS = {
    "a huge call": ("jobs", lambda: {"name": "x" * limits.CALL_BYTES}, "limit of 8 MiB"),
    "millions of empty lists": ("jobs", lambda: [[]] * 2_000_000, "at most 500,000 keys and values"),
    "a long list": ("jobs", lambda: JOB | {"labels": [None] * MANY}, "the limit is 10,000"),
    "a long object": ("jobs", lambda: JOB | {"environment": variables(20_000)}, "the limit is 10,000"),
    "unknown fields": ("jobs", lambda: variables(20_000), "no such field"),
    "a fault in each item": (
        "sweeps",
        lambda: JOB | {"variations": [{"environment": variables(5, None)}] * 10_000},
        "may not be null",
    ),
    "a long name": ("jobs", lambda: JOB | {"name": "x" * 101}, "at most 100 characters"),
    "a long command": ("jobs", lambda: JOB | {"command": "x" * 65_537}, "at most 65536 characters"),
    "a long directory": ("jobs", lambda: JOB | {"working_directory": "/" * 4097}, "at most 4096 characters"),
    "a large environment": ("jobs", lambda: JOB | {"environment": variables(2, "é" * 2**15)}, "128 KiB"),
    "many variables": ("jobs", lambda: JOB | {"environment": variables(1001)}, "at most 1,000 variables"),
    "many labels": ("jobs", lambda: JOB | {"labels": list(variables(1001))}, "at most 1,000"),
    "a long sweep": ("sweeps", lambda: JOB | {"variations": [{}] * 10_001}, "the limit is 10,000"),
    "a sweep that multiplies": (
        "sweeps",
        lambda: JOB | {"command": "x" * 65_536, "variations": [{}] * 2100},
        "at most 128 MiB in all",
    ),
    "a long purpose": ("requests", lambda: ASK | {"purpose": "x" * 5001}, "5,000 characters"),
}


@pytest.mark.parametrize("case", CALLS)
def test_a_call_past_a_limit(lab, api, case):
    route, body, cause = CALLS[case]
    client, sent, events = api(lab.bob), json.dumps(body()).encode(), AuditEvent.objects.count()
    client.get("/api/v1/jobs/")  # loads the code

    with memory_cap(40):
        refusal = client.post(f"/api/v1/{route}/", sent, content_type="application/json")

    assert refusal.status_code in (400, 413)
    assert cause in refusal.json()["error"]["message"]
    assert len(refusal.content) < 2000
    assert (AuditEvent.objects.count(), Job.objects.count()) == (events, 0)


def test_punctuation_in_a_text_is_not_counted(lab, api, monkeypatch):
    monkeypatch.setattr(limits, "JSON_VALUES", 11)
    assert api(lab.bob).post("/api/v1/jobs/", JOB | {"command": '\\", [1, {2' * 99}).status_code == 201
    assert api(lab.bob).post("/api/v1/jobs/", JOB | {"priority": 1}).status_code == 400


def test_a_sweep_holds_few_of_its_jobs_in_memory(lab, api, monkeypatch):
    monkeypatch.setattr("scheduling.services.sweeps.JOBS_AT_ONCE", 7)
    client, sweep = api(lab.bob), JOB | {"environment": variables(limits.VARIABLES)}
    client.post("/api/v1/sweeps/", sweep | {"variations": [{}]})

    with memory_cap(2):  # all of them would take 4
        client.post("/api/v1/sweeps/", sweep | {"variations": [{}] * 100})
    assert Job.objects.count() == 101


class Unreadable:
    def read(self, *_):
        raise AssertionError("The body was read.")

    readline = read


@pytest.mark.parametrize("path", ["/sign-in/", "/accounts/1/rollover/", "/api/v1/jobs/", "/api/v1/samples/"])
def test_a_huge_upload_is_refused_unread(db, path):
    upload = {"CONTENT_LENGTH": str(2**40), "CONTENT_TYPE": "multipart/form-data; boundary=b"}
    refusal = Client(enforce_csrf_checks=True).generic("POST", path, **upload, **{"wsgi.input": Unreadable()})
    assert (refusal.status_code, "is larger than the limit of" in refusal.text) == (413, True)


def test_a_body_in_chunks_is_not_taken_for_an_empty_one(lab, api):
    asked = lab.ask(lab.bob, lab.vision)
    refusal = api(lab.director).post(
        f"/api/v1/requests/{asked.pk}/approve/", headers={"Transfer-Encoding": "chunked"}
    )
    assert (refusal.status_code, Request.objects.get().state) == (411, "pending")


def test_a_packed_body_or_file_is_not_unpacked(lab, api, browse):
    packed = gzip.compress(b"0" * 2**26, 1)
    client, director = api(lab.bob), browse(lab.director)
    plan = {"pool": lab.pool.pk, "first_day": "2027-04-01", "last_day": "2027-04-30", "import": "1"}
    director.get(address := f"/accounts/{lab.root.pk}/rollover/")

    with memory_cap(8):
        declared = client.post(
            "/api/v1/jobs/", packed, content_type="application/json", HTTP_CONTENT_ENCODING="gzip"
        )
        as_charset = client.generic("POST", "/api/v1/jobs/", packed, "application/json; charset=zlib")
        as_sheet = director.post(address, plan | {"sheet": SimpleUploadedFile("plan.csv.gz", packed)})

    assert (declared.status_code, as_charset.status_code) == (415, 400)
    assert "this is not text" in as_sheet.text


def test_a_person_can_queue_only_so_many_jobs(lab, api, monkeypatch):
    monkeypatch.setattr(limits, "QUEUED_JOBS", 3)
    client, ended = api(lab.bob), lab.submit(lab.bob)
    client.post(f"/api/v1/jobs/{ended.pk}/cancel/")
    client.post("/api/v1/sweeps/", JOB | {"variations": [{}] * 3})

    for route, body in [
        ("jobs", JOB),
        ("sweeps", JOB | {"variations": [{}]}),
        (f"jobs/{ended.pk}/resubmit", {}),
    ]:
        assert "the most for one person is 3" in client.post(f"/api/v1/{route}/", body).text
    assert lab.submit(lab.alice).is_queued


def test_a_download_has_the_end_of_a_long_log(lab, browse, monkeypatch):
    monkeypatch.setattr(limits, "LOG_BYTES", 4)
    job, lab.cluster.log = lab.start(lab.bob), "one\ntwo\n"
    assert browse(lab.bob).get(f"/jobs/{job.pk}/runs/1/log/?download=1").getvalue() == b"two\n"


def test_a_huge_file_is_refused_unread(tmp_path):
    (path := tmp_path / "sacct.txt").touch()
    os.truncate(path, limits.SACCT_BYTES + 1)
    with memory_cap(1), pytest.raises(InputError, match="larger than the limit of 4096 MiB"):
        read_history(path, zone=UTC)


def test_too_many_rows_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "SACCT_ROWS", 50)
    (path := tmp_path / "sacct.txt").write_text("\n".join([HEADER, *[TRAIN] * 51]))
    with pytest.raises(InputError, match="line 52: it has more than the limit of 50 rows"):
        read_history(path, zone=UTC)
