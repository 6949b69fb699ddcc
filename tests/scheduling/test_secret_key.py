"""Rotating the secret key, and losing it."""

from io import StringIO

import pytest
from django.core.exceptions import PermissionDenied
from django.core.management import CommandError, call_command

from gpuportal.core.errors import Refused
from gpuportal.server import secret_key
from gpuportal.server.data_folder import stored_secret_keys
from scheduling.models import Job
from scheduling.run_logs.reading import read_log
from scheduling.services import jobs, runs, secrets
from scheduling.services.saves import report_url
from tests.lab import last_run, news, state

VARIABLES = {"HF_TOKEN": "hf_zzqqxxjjkkvvww"}


@pytest.fixture
def restart(settings, tmp_path, monkeypatch):
    """With the keys that the data folder then holds."""
    monkeypatch.delenv("GPUPORTAL_SECRET_KEY", raising=False)
    settings.DATA_DIR = tmp_path

    def restart(*more_old_keys):
        settings.SECRET_KEY, *old = stored_secret_keys(tmp_path)
        settings.OLD_SECRET_KEYS = [*old, *more_old_keys]
        return secret_key.check_at_start()

    return restart


@pytest.fixture
def running(lab, restart):
    assert restart() == ""
    lab.fund_halves()
    secrets.store_secret(actor=lab.alice, name="WANDB", value="0123abcd")
    return lab.start(lab.alice, environment=VARIABLES, secrets=["WANDB"])


def rotate_key(*arguments):
    printed = StringIO()
    call_command("rotate_key", *arguments, stdout=printed)
    return printed.getvalue()


def preempt(lab, job):
    runs.drill(actor=lab.alice, job=job)
    lab.dispatch()
    lab.cluster.exit(job)
    lab.dispatch()


def launches(lab, job):
    return [lab.cluster.launches[run.key] for run in job.runs.order_by("number")]


def test_after_a_rotation_a_job_resumes_with_its_variables_and_its_checkpoints(
    lab, restart, running, settings
):
    old_key = settings.SECRET_KEY
    rotate_key()
    assert "rotate_key --finish" in restart()
    assert "new key: 3." in rotate_key("--finish")
    assert restart() == ""
    assert old_key not in stored_secret_keys(settings.DATA_DIR)

    preempt(lab, running)

    first, second = launches(lab, running)
    assert second.run.job_key == first.run.job_key
    assert second.environment.items() >= (VARIABLES | {"WANDB": "0123abcd"}).items()


def test_a_rotation_is_not_finished_under_parts_that_have_only_the_old_key(running, settings):
    rotate_key()
    settings.SECRET_KEY, *settings.OLD_SECRET_KEYS = stored_secret_keys(settings.DATA_DIR)

    with pytest.raises(CommandError, match="Restart it first"):
        rotate_key("--finish")


@pytest.fixture
def lost_key(lab, restart, running, settings):
    key = settings.SECRET_KEY
    (settings.DATA_DIR / "secret_key").unlink()
    assert "open jobs that need them (1)" in restart()
    return key


def test_losing_the_key_leaves_a_running_job_and_its_saves_alone(lab, running, lost_key, client):
    url = launches(lab, running)[0].environment["GPUPORTAL_SAVED_URL"]
    lab.dispatch()

    assert (state(running), report_url(last_run(running))) == ("running", url)
    assert client.post(url).status_code == 204
    assert "The secret key has changed" in news(lab.director)[-1]


def test_a_log_that_can_no_longer_be_masked_is_its_owners_alone(lab, running, lost_key):
    lab.cluster.log = "step 1\n"
    run = last_run(Job.objects.get())

    assert read_log(actor=lab.alice, run=run).text == "step 1\n"
    with pytest.raises(PermissionDenied, match="secret key"):
        read_log(actor=lab.amir, run=run)


def test_a_job_never_starts_without_its_variables_and_goes_on_when_given_them(lab, running, lost_key, browse):
    preempt(lab, running)
    assert (state(running), running.runs.count()) == ("waiting", 1)
    page = browse(lab.alice)
    assert "Give its variables again" in page.get(running.get_absolute_url()).content.decode()

    page.post(f"/jobs/{running.pk}/variables/", {"environment": "HF_TOKEN=new"})
    secrets.store_secret(actor=lab.alice, name="WANDB", value="4567efgh")
    lab.dispatch()

    first, second = launches(lab, running)
    assert (second.run.job_key, second.environment["HF_TOKEN"]) == (first.run.job_key, "new")


def test_or_when_the_old_key_is_found(lab, restart, running, lost_key):
    preempt(lab, running)

    restart(lost_key)
    lab.dispatch()

    assert launches(lab, running)[1].environment["HF_TOKEN"] == VARIABLES["HF_TOKEN"]


def test_a_secret_whose_key_is_lost_is_named_and_no_new_job_takes_it(lab, restart, running, tmp_path, browse):
    (tmp_path / "secret_key").unlink()
    restart()

    assert "Store it again" in browse(lab.alice).get("/secrets/").text
    with pytest.raises(Refused, match="lost the key to your secret WANDB"):
        lab.submit(lab.alice, secrets=["WANDB"])


def test_a_value_given_while_the_key_was_lost_is_masked_once_it_is_found(
    lab, restart, running, tmp_path, settings
):
    old_key = settings.SECRET_KEY
    (tmp_path / "secret_key").unlink()
    restart()
    preempt(lab, running)
    secrets.store_secret(actor=lab.alice, name="WANDB", value="a newer one")
    jobs.replace_variables(actor=lab.alice, job=running, environment={})
    lab.dispatch()
    assert state(running) == "running"
    lab.cluster.log = "0123abcd, and a newer one\n"
    with pytest.raises(PermissionDenied):
        read_log(actor=lab.amir, run=last_run(running))

    restart(old_key)

    assert read_log(actor=lab.amir, run=last_run(running)).text == "[secret], and [secret]\n"
