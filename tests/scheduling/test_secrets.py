"""A job's variables and named secrets reach the job, and nothing else."""

from datetime import timedelta
from io import StringIO

import pytest
from django.core.management import call_command

from gpuportal.core import clock
from gpuportal.core.errors import Refused
from gpuportal.core.models import Delivery, SiteSettings
from scheduling.explanations.waiting import waits_of
from scheduling.jobs.variables import erase_variables
from scheduling.models import Job, Sweep
from scheduling.run_logs.reading import read_log, whole_log
from scheduling.services import jobs, secrets, sweeps
from tests.lab import last_run, news, state

TOKEN = "hf_zzqqxxjjkkvvww"


@pytest.fixture
def halves(lab):
    return lab.fund_halves()


def dump():
    text = StringIO()
    call_command("dumpdata", "core", "budgets", "scheduling", "metrics", stdout=text)
    return text.getvalue()


def given_to(lab, job):
    return lab.cluster.launches[last_run(job).key].environment


def sweep_of_two(lab, **options):
    variations = [{"environment": {"SEED": seed}} for seed in "12"]
    options = {"gpus": 1, "command": "train", "variations": variations} | options
    sweep = sweeps.submit_sweep(actor=lab.bob, project=lab.vision, pool=lab.pool, **options)
    return list(sweep.jobs.order_by("id"))


def test_a_dump_of_the_database_holds_no_value(lab, halves):
    secrets.store_secret(actor=lab.bob, name="WANDB", value=f"{TOKEN}1")
    job = lab.start(lab.bob, environment={"HF_TOKEN": TOKEN}, secrets=["WANDB"])
    sweep_of_two(lab, environment={"HF_TOKEN": TOKEN})

    assert (given_to(lab, job)["HF_TOKEN"], given_to(lab, job)["WANDB"]) == (TOKEN, f"{TOKEN}1")
    assert "HF_TOKEN" in dump()
    assert TOKEN not in dump()


def test_a_sweeps_jobs_get_its_variables_under_their_own(lab, halves):
    first, second = sweep_of_two(lab, environment={"SEED": "0", "LR": "1e-3"})
    lab.dispatch()

    assert [(given_to(lab, job)["SEED"], given_to(lab, job)["LR"]) for job in (first, second)] == [
        ("1", "1e-3"),
        ("2", "1e-3"),
    ]


def test_variables_are_erased_after_the_end_and_their_names_stay(lab, halves):
    ended, waiting = (lab.submit(lab.bob, environment={"A": "1"}) for _ in range(2))
    first, second = sweep_of_two(lab, environment={"A": "1"})
    for job in (ended, first):
        jobs.cancel_job(actor=lab.bob, job=job)

    erase_variables(ended_before=clock.now())
    assert Job.objects.get(pk=ended.pk).environment == {"A": "1"}
    erase_variables(ended_before=clock.now() + timedelta(seconds=1))

    ended, waiting, second = (Job.objects.get(pk=job.pk) for job in (ended, waiting, second))
    assert (ended.encrypted_variables, ended.environment_names) == ("", ["A"])
    assert (waiting.environment, second.environment) == ({"A": "1"}, {"A": "1", "SEED": "2"})
    with pytest.raises(Refused, match="have been erased"):
        jobs.resubmit_job(actor=lab.bob, job=ended)
    jobs.cancel_job(actor=lab.bob, job=second)
    erase_variables(ended_before=clock.now() + timedelta(seconds=1))
    assert Sweep.objects.get().encrypted_variables == ""


def test_a_job_cannot_ask_for_someone_elses_secret(lab):
    secrets.store_secret(actor=lab.alice, name="HF_TOKEN", value=TOKEN)

    with pytest.raises(Refused, match="You have no secret named HF_TOKEN"):
        lab.submit(lab.amir, secrets=["HF_TOKEN"])


def test_a_job_waits_for_a_deleted_secret_and_gets_its_new_value(lab, halves):
    secret = secrets.store_secret(actor=lab.bob, name="HF_TOKEN", value=TOKEN)
    job = lab.submit(lab.bob, secrets=["HF_TOKEN"])
    secrets.delete_secret(actor=lab.bob, secret=secret)
    lab.dispatch()
    assert state(job) == "waiting"
    assert "It needs the secret HF_TOKEN" in waits_of([job])[job.pk].sentence
    assert "cannot start without the secret HF_TOKEN" in news(lab.bob)[-1]

    secrets.store_secret(actor=lab.bob, name="HF_TOKEN", value="a newer one")
    lab.dispatch()
    assert given_to(lab, job)["HF_TOKEN"] == "a newer one"


@pytest.mark.parametrize(
    ("name", "value", "cause"),
    [
        ("my token", TOKEN, "not the name of a variable"),
        ("GPUPORTAL_JOB", TOKEN, "the portal's own"),
        ("PIN", "123", "at least 4"),
        ("BIG", "x" * 20_000, "at most 16 KiB"),
    ],
    ids=["name", "reserved", "short", "long"],
)
def test_a_secret_that_could_not_work_is_refused(lab, name, value, cause):
    with pytest.raises(Refused, match=cause):
        secrets.store_secret(actor=lab.bob, name=name, value=value)


def test_the_page_and_the_api_store_and_delete_but_never_show(lab, browse, api):
    page = browse(lab.bob)
    assert TOKEN not in page.post("/secrets/", {"name": "no good", "value": TOKEN}).content.decode()
    shown = page.post("/secrets/", {"name": "A", "value": TOKEN}, follow=True).content.decode()
    assert ("Stored A." in shown, TOKEN in shown) == (True, False)
    api(lab.bob).post("/api/v1/secrets/", {"name": "B", "value": TOKEN})
    page.post("/secrets/A/delete/")

    assert api(lab.bob).get("/api/v1/secrets/").json()["results"] == [
        {"name": "B", "stored_at": "2027-03-01T09:00:00Z", "readable": True}
    ]
    assert api(lab.director).get("/api/v1/secrets/").json()["results"] == []


# Logs


@pytest.fixture
def printing(lab, halves):
    secret = secrets.store_secret(actor=lab.alice, name="WANDB", value="0123abcd")
    variables = {"HF_TOKEN": TOKEN, "DB": "postgres://me:hunter2hunter2@db/x", "MAX_TOKENS": "100000000"}
    job = lab.start(lab.alice, environment=variables, secrets=["WANDB"])
    secrets.delete_secret(actor=lab.alice, secret=secret)
    Job.objects.update(encrypted_variables="")
    return last_run(Job.objects.get(pk=job.pk))


def test_a_log_masks_secrets_and_credentials_even_once_they_are_erased(lab, printing):
    lab.cluster.log = f"key 0123abcd, {TOKEN}\nme:hunter2hunter2@db 100000000\n"

    expected = "key [secret], [secret]\nme:[secret]@db 100000000\n"
    assert read_log(actor=lab.amir, run=printing).text == expected
    assert "".join(whole_log(actor=lab.alice, run=printing)) == expected


def test_no_offset_shows_a_part_of_one(lab, printing):
    lab.cluster.log = f"a {TOKEN} b\n"

    for start in range(3, 2 + len(TOKEN)):
        assert read_log(actor=lab.amir, run=printing, start=start).text == "[secret] b\n"


def test_half_of_one_is_not_shown_while_the_rest_may_follow(lab, printing):
    whole = f"a {TOKEN} b\n"
    for written in range(len(whole)):
        lab.cluster.log = whole[:written]
        first = read_log(actor=lab.amir, run=printing, start=0)
        lab.cluster.log = whole

        assert first.text + read_log(actor=lab.amir, run=printing, start=first.end).text == "a [secret] b\n"


def test_an_ended_runs_last_words_are_not_kept_back(lab, printing):
    lab.cluster.exit(printing.job)
    lab.dispatch()
    lab.cluster.log = "see hf_hub"

    assert read_log(actor=lab.amir, run=last_run(printing.job), start=0).text == "see hf_hub"


@pytest.mark.parametrize(
    "value", ['{\n  "private_key": "abcdefgh"\n}', "".join(f"{n:05}" for n in range(500))]
)
def test_a_key_file_is_masked_too(lab, halves, value):
    secrets.store_secret(actor=lab.bob, name="KEY", value=value)
    job = lab.start(lab.bob, secrets=["KEY"])
    lab.cluster.log = f"{value}\n"

    shown = read_log(actor=lab.bob, run=last_run(job)).text
    assert shown in ("[secret]\n", "{\n  [secret]\n}\n")


# What an engine says


def test_an_engines_error_is_for_those_who_may_see_the_command(lab, halves, browse, api):
    SiteSettings.objects.create(pk=1, webhook_url="http://127.0.0.1:9/hook")
    lab.cluster.refusal = "Cannot pull private/image."
    job = lab.submit(lab.alice)
    pages = [f"/jobs/{job.pk}/", "/jobs/", "/jobs/ended/"]
    routes = ["jobs/", *(f"jobs/{job.pk}/{part}" for part in ("", "runs/", "events/"))]

    def sees_it(person):
        answers = [
            *map(browse(person).get, pages),
            *(api(person).get(f"/api/v1/{route}") for route in routes),
        ]
        return ["private/image" in answer.content.decode() for answer in answers]

    lab.wait("2s", every="1s")
    assert (state(job), any(sees_it(lab.bob))) == ("waiting", False)
    lab.wait("2m", every="10s")
    assert (state(job), any(sees_it(lab.bob))) == ("failed", False)
    assert sees_it(lab.amir) == [True, False, False, True, True, True, False]
    assert "private/image" in news(lab.alice)[-1]
    assert [each.text for each in Delivery.objects.filter(text__contains="did not finish")] == [
        f"{job} did not finish. It could not be run in 3 tries."
    ]


def test_new_variables_count_with_the_jobs_secrets_against_the_limit(lab):
    secrets.store_secret(actor=lab.bob, name="KEY", value="x" * 16_000)
    job = lab.submit(lab.bob, secrets=["KEY"])

    with pytest.raises(Refused, match="at most 128 KiB"):
        jobs.replace_variables(actor=lab.bob, job=job, environment={"BIG": "x" * 120_000})
