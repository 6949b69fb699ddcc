import re
from datetime import date, timedelta

import pytest

from budgets.services import accounts
from gpuportal import client
from gpuportal.client import Portal, logins
from gpuportal.core.services.tokens import create_token
from scheduling.models import Job
from tests.cli.conftest import URL
from tests.portal_process import ROOT


def test_the_manuals_first_example_works_with_the_stored_login(lab, wire, pauses, capsys):
    def finish_all():
        lab.dispatch()
        lab.dispatch()
        for job in Job.objects.filter(state="running"):
            lab.cluster.exit(job)
        lab.dispatch()

    lab.fund(lab.vision, hours=500)
    logins.store(logins.Login(URL, create_token(actor=lab.bob, name="mine")[1]))
    lab.cluster.log, pauses.steps = "loss 0.1\n", [finish_all] * 2

    exec(re.search(r"```python\n(.*?)```", (ROOT / "docs/guides/python.md").read_text(), re.S)[1], {})

    assert capsys.readouterr().out.splitlines() == [
        "vision h100 500.0",
        "loss 0.1",
        *(f"LR={rate} SEED={seed} finished" for rate in (0.001, 0.0003) for seed in (0, 1)),
    ]


def test_pythons_own_values_are_taken(portal, tmp_path, monkeypatch):
    monkeypatch.setenv("CONDA_PREFIX", "/envs/vision")
    monkeypatch.setenv("MPLBACKEND", "module://matplotlib_inline.backend_inline")
    job = portal.submit(
        ["python", tmp_path / "my train.py", "--epochs", 90],
        working_directory=tmp_path,
        time_limit=timedelta(days=1, minutes=30),
        slice=None,
        environment={"SEED": 1, "UNSET": None},
    )

    stored = Job.objects.get()
    assert (job.id, job.state, job.url) == (stored.pk, "waiting", f"{URL}/jobs/{stored.pk}/")
    assert stored.command == f"python '{tmp_path}/my train.py' --epochs 90"
    assert (stored.working_directory, stored.time_limit_s, stored.slice_s) == (str(tmp_path), 88200, None)
    assert stored.environment.items() >= {"SEED": "1", "CONDA_PREFIX": "/envs/vision"}.items()
    assert not {"UNSET", "MPLBACKEND"} & stored.environment.keys()


def test_a_list_of_dicts_makes_a_job_for_each_in_order(portal):
    sweep = portal.sweep(["fit", "{A}"], [{"A": "x y"}, {"A": 2, "B": 3}], name="try")

    assert [job.name for job in sweep.jobs()] == ["try A=x y", "try A=2 B=3"]
    assert Job.objects.earliest("id").command == "fit 'x y'"
    assert portal.get_sweep(sweep.id).cancel().states == {"cancelled": 2}


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ({"LR": "0.1"}, "as a list, such as ['0.1']"),
        ({"LR": 0.1}, "as a list"),
        ({}, "0 jobs"),
        ([], "0 jobs"),
    ],
)
def test_values_that_make_no_sweep_are_refused(portal, values, cause):
    with pytest.raises(client.Invalid, match=re.escape(cause)):
        portal.sweep("fit", values)


def test_each_refusal_has_its_exception(lab, portal, connect):
    with pytest.raises(client.Invalid) as misspelt:
        portal.submit("fit", gpu=8)
    assert misspelt.value.fields == {"gpu": ["There is no such field."]}
    with pytest.raises(client.Invalid, match="Add a unit"):
        portal.submit("fit", time_limit=30)
    with pytest.raises(client.NotFound, match="There is no job 999"):
        portal.get_job(999)

    job = portal.submit("fit")
    with pytest.raises(client.Forbidden):
        connect(lab.bob).get_job(job.id).cancel()
    with pytest.raises(client.Conflict, match="has already ended"):
        job.cancel().cancel()
    with pytest.raises(client.NotSignedIn, match="gpuportal login"):
        Portal(URL, "gpu_revoked").budgets()

    accounts.set_member(actor=lab.director, account=lab.vision, user=lab.alice)
    with pytest.raises(client.Invalid, match="Give project, one of: language/chat, vision"):
        portal.submit("fit")


def test_a_token_goes_to_no_other_portal(portal, wire, monkeypatch):
    monkeypatch.setenv("GPUPORTAL_URL", URL)
    monkeypatch.setenv("GPUPORTAL_TOKEN", "gpu_mine")

    with pytest.raises(client.NotSignedIn):
        Portal("http://localhost:1")
    with pytest.raises(client.Invalid, match="what follows /api/v1/"):
        portal.get("http://localhost:1/api/v1/jobs/")
    assert (wire.calls, "gpu_" in repr(Portal())) == ([], False)


def test_a_submission_outlasts_a_restart_and_is_made_once(portal, wire, pauses):
    wire.answers_to_lose = 1
    pauses.steps = [lambda: setattr(wire, "is_down", True)] * 4 + [lambda: setattr(wire, "is_down", False)]

    assert portal.submit("fit").id == Job.objects.get().pk


def test_a_submission_without_an_answer_can_be_repeated_with_its_key(lab, connect, wire):
    portal, wire.answers_to_lose = connect(lab.alice, retries=0), 1
    with pytest.raises(client.Unanswered) as unanswered:
        portal.submit("fit")

    assert portal.submit("fit", idempotency_key=unanswered.value.idempotency_key).id == Job.objects.get().pk


def test_budgets_quotes_warnings_and_lists(lab, connect, pauses, caplog):
    lab.fund(lab.vision, hours=24)
    portal = connect(lab.bob)

    (budget,) = portal.budgets()
    assert (budget.left_gpu_hours, budget.used_gpu_hours, budget.first_day) == (24, 0, date(2027, 3, 1))
    assert portal.quote(gpus=8, slice="2h").slice_gpu_seconds == 16 * 3600
    first = portal.submit("fit")
    assert "last for 1d of its 3d" in caplog.text

    second = first.cancel().resubmit()
    assert (list(portal.jobs()), list(portal.jobs(None))) == ([second], [second, first])
    assert list(connect(lab.alice).jobs()) == []
