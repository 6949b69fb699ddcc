"""What ended jobs and old messages leave goes when its time is up, and checkpoints only when asked."""

import pytest
from django.core.exceptions import PermissionDenied

from gpuportal.core import clock
from gpuportal.core.errors import Conflict
from gpuportal.core.models import Delivery, Notification, SiteSettings
from gpuportal.core.services import notifications
from gpuportal.core.tasks import tidy
from scheduling.models import Job
from scheduling.run_logs.reading import read_log
from scheduling.services.job_files import delete_files
from scheduling.tasks import apply_retention, tidy_files
from tests.lab import last_run, news

GIB = 2**30


def after(lab, duration):
    lab.sleep(duration)
    tidy_files()
    apply_retention()
    tidy()


def keep(lab, **days):
    notifications.change_site_settings(actor=lab.director, **days)


@pytest.fixture
def ended(lab):
    lab.fund_halves()
    job = lab.start(lab.bob, environment={"A": "1"})
    lab.cluster.folders[job.key], lab.cluster.log = 3 * GIB, "loss 0.1\n"
    lab.cluster.exit(job)
    lab.dispatch()
    return Job.objects.get(pk=job.pk)


def test_by_default_variables_go_and_then_logs_but_never_checkpoints(lab, ended):
    after(lab, "13d")
    assert Job.objects.get().environment == {"A": "1"}
    after(lab, "76d")
    assert Job.objects.get().is_environment_erased
    assert read_log(actor=lab.bob, run=last_run(ended)).text == "loss 0.1\n"

    after(lab, "2d")
    assert lab.cluster.removed_logs == [last_run(ended).key]
    with pytest.raises(Conflict, match="was removed on 31 May 2027"):
        read_log(actor=lab.bob, run=last_run(ended))
    for _ in range(3):
        after(lab, "365d")
    assert lab.cluster.folders == {ended.key: 3 * GIB}


def test_an_open_job_loses_nothing(lab):
    lab.fund_halves()
    keep(lab, keep_checkpoints_days=1, keep_logs_days=1, keep_variables_days=1)
    job = lab.start(lab.bob, environment={"A": "1"})
    lab.cluster.folders[job.key] = GIB
    for _ in range(3):
        after(lab, "15d")

    assert (lab.cluster.folders, lab.cluster.removed_logs) == ({job.key: GIB}, [])
    assert Job.objects.get().environment == {"A": "1"}
    with pytest.raises(Conflict, match="has not ended"):
        delete_files(actor=lab.bob, jobs=[job])


def test_for_what_the_upgrade_found_a_retention_counts_from_the_upgrade(lab, ended):
    lab.sleep("200d")
    SiteSettings.objects.create(pk=1, retention_since=clock.now())

    after(lab, "89d")
    assert lab.cluster.removed_logs == []
    after(lab, "2d")
    assert lab.cluster.removed_logs == [last_run(ended).key]


def test_the_owner_sees_the_size_and_deletes_the_files(lab, ended, browse, api):
    tidy_files()
    page = browse(lab.bob)
    for url in ("/files/", ended.get_absolute_url(), f"/files/delete/?job={ended.pk}"):
        assert "3.0\xa0GB" in page.get(url).text
    assert ended.key in lab.cluster.folders

    page.post("/files/delete/", {"job": ended.pk})
    tidy_files()

    assert lab.cluster.folders == {}
    assert api(lab.bob).get(f"/api/v1/job-files/{ended.pk}/").json()["state"] == "deleted"
    assert read_log(actor=lab.bob, run=last_run(ended)).text == "loss 0.1\n"


def test_not_even_an_administrator_deletes_anothers_files(lab, ended):
    with pytest.raises(PermissionDenied, match="Only its owner"):
        delete_files(actor=lab.director, jobs=[ended])


def test_a_new_retention_for_checkpoints_deletes_none_until_two_weeks_after_a_warning(lab, ended):
    after(lab, "100d")
    keep(lab, keep_checkpoints_days=30)

    after(lab, "1h")
    assert "1 ended job of yours (3.0\xa0GB) will be deleted from 23 Jun 2027" in news(lab.bob)[-1]
    after(lab, "13d")
    assert ended.key in lab.cluster.folders
    after(lab, "1d")
    assert lab.cluster.folders == {}


def test_a_warning_lapses_when_the_retention_is_lifted(lab, ended):
    after(lab, "100d")
    keep(lab, keep_checkpoints_days=30)
    after(lab, "1h")
    keep(lab, keep_checkpoints_days=None)
    after(lab, "100d")
    keep(lab, keep_checkpoints_days=30)

    after(lab, "1h")

    assert ended.key in lab.cluster.folders


def test_a_cluster_that_is_down_is_tried_again(lab, ended):
    delete_files(actor=lab.bob, jobs=[ended])
    lab.cluster.is_down = True
    after(lab, "1m")
    assert Job.objects.get().files.problem
    lab.cluster.is_down = False

    after(lab, "6h")

    assert (lab.cluster.folders, Job.objects.get().files.state) == ({}, "deleted")


def test_old_messages_go_and_what_was_told_once_is_not_told_again(lab, api):
    def tell(key):
        notifications.tell([lab.bob], Notification.Kind.BUDGET_LOW, "It is low.", key=key)

    tell("")
    tell("once")
    Delivery.objects.bulk_create(
        [
            Delivery(text="Sent.", due_at=None),
            Delivery(text="Failed.", due_at=None, error="No."),
            Delivery(text="Due."),
        ]
    )
    after(lab, "179d")
    assert news(lab.bob)[-2:] == ["It is low."] * 2
    assert [each.text for each in Delivery.objects.all()] == ["Due."]

    after(lab, "2d")
    tell("once")
    assert api(lab.bob).get("/api/v1/notifications/").json()["results"] == []
    after(lab, "365d")
    after(lab, "365d")
    assert not Notification.objects.exists()
