"""How long, and how much of, a person's code is kept."""

import pytest
from django.core.exceptions import PermissionDenied

from gpuportal import limits
from gpuportal.core.errors import Conflict, Refused
from gpuportal.core.services.notifications import change_site_settings
from scheduling.code_versions.retention import remove_old_code
from scheduling.models import CodeVersion
from scheduling.services import jobs
from scheduling.services.code_versions import read_diff, read_snapshot, store_code_version


def store(lab, diff):
    files = {"a.py": "0" * 64}
    return store_code_version(actor=lab.alice, commit="a" * 40, diff=diff, files=files, snapshot="H4sI")


def ended_with(lab, version):
    return jobs.cancel_job(actor=lab.alice, job=lab.submit(lab.alice, code_version=version))


def test_contents_go_with_the_logs_and_the_commit_stays(lab):
    change_site_settings(actor=lab.director, keep_logs_days=30)
    queued, ended = lab.submit(lab.alice, code_version=store(lab, "1")), ended_with(lab, store(lab, "2"))
    unused = store(lab, "3")

    lab.sleep("29d")
    remove_old_code()
    assert read_diff(actor=lab.alice, job=ended) == "2"
    assert not CodeVersion.objects.filter(pk=unused.pk).exists()

    lab.sleep("200d")
    remove_old_code()
    ended.refresh_from_db()
    assert (read_diff(actor=lab.alice, job=queued), ended.code_version.commit) == ("1", "a" * 40)
    with pytest.raises(Conflict, match="has been removed"):
        read_diff(actor=lab.alice, job=ended)
    with pytest.raises(Refused, match="snapshot has been removed"):
        jobs.resubmit_job(actor=lab.alice, job=ended)
    assert store(lab, "2").is_kept


def test_old_code_makes_room_but_never_that_of_an_open_job(lab, monkeypatch):
    queued, ended = lab.submit(lab.alice, code_version=store(lab, "1")), ended_with(lab, store(lab, "2"))
    monkeypatch.setattr(limits, "STORED_CODE_BYTES", 2 * queued.code_version.stored_bytes)
    lab.sleep("1h")

    store(lab, "3")

    assert CodeVersion.objects.get(stored_bytes=0).pk == ended.code_version_id
    with pytest.raises(Refused, match="of code for one person"):
        store(lab, "4")


def test_a_snapshots_address_works_only_while_a_job_needs_it(lab):
    job = lab.submit(lab.alice, code_version=(version := store(lab, "1")))
    assert read_snapshot(token=version.token) == b"\x1f\x8b\x08"

    jobs.cancel_job(actor=lab.alice, job=job)

    with pytest.raises(PermissionDenied):
        read_snapshot(token=version.token)
