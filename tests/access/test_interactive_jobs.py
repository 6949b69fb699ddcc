"""Nobody but its owner gets the token that an interactive job prints."""

import pytest
from django.apps import apps

from scheduling.backends.log_text import as_chunk
from scheduling.run_logs.interactive import is_interactive

TOKEN = "5f1c0de9a7b34d2e8c6f0a1b2c3d4e5f60718293a4b5c6d7"
LOG = f"Serving at\n  http://n1:8888/lab?token={TOKEN}\nloss 0.5, pad_token=0\n"
SHELL = "exec /venv/bin/python -I '/my venv/site-packages/gpuportal/cli/shell/host.py'"


@pytest.fixture(autouse=True)
def log(cluster):
    def read_log(run, *, rank=0, start=None, limit=65536):
        return as_chunk(LOG.encode()[start or 0 :][:limit], offset=start or 0, asked_start=start)

    cluster.read_log = read_log


def ways_to_read(job, browser, program):
    log = f"/jobs/{job.pk}/runs/1/log/"
    pages = [browser.get(path) for path in (log, f"{log}?download=1")]
    pages.append(browser.get(log, headers={"HX-Request": "true"}))
    return [*pages, program.get(f"/api/v1/jobs/{job.pk}/log/")]


@pytest.mark.parametrize("command", [SHELL, "jupyter lab --IdentityProvider.token=hunter2"])
def test_an_interactive_jobs_log_and_command_are_its_owners_alone(lab, browse, api, command):
    job = lab.start(lab.alice, command=command)
    for person in (lab.amir, lab.manager, lab.on_call, lab.director):
        browser, program = browse(person), api(person)
        answers = [*ways_to_read(job, browser, program), program.get(f"/api/v1/jobs/{job.pk}/program/")]
        assert {answer.status_code for answer in answers} == {403}
        page = browser.get(job.get_absolute_url()).text
        assert ("for its owner alone" in page, "hunter2" in page) == (True, False)
    assert "hunter2" not in browse(lab.director).get(f"/admin/scheduling/job/{job.pk}/change/").text
    assert all(
        TOKEN in each.getvalue().decode() for each in ways_to_read(job, browse(lab.alice), api(lab.alice))
    )


def test_a_token_that_a_script_prints_is_hidden_from_others_wherever_they_start(lab, browse, api):
    job, program = lab.start(lab.alice, command="./start.sh"), api(lab.amir)
    masked = LOG.replace(TOKEN, "*" * len(TOKEN))
    assert all(
        masked in each.getvalue().decode().replace("\\n", "\n")
        for each in ways_to_read(job, browse(lab.amir), program)
    )
    for start in range(LOG.index("?") - 1, LOG.index(TOKEN) + 4):
        assert program.get(f"/api/v1/jobs/{job.pk}/log/?start={start}").json()["text"] == masked[start:]
    assert api(lab.alice).get(f"/api/v1/jobs/{job.pk}/log/").json()["text"] == LOG


def test_which_commands_are_interactive():
    servers = [
        "uv run jupyter  notebook",
        "cd x && .venv/bin/jupyter-lab",
        "python -m jupyterlab",
        "code tunnel",
    ]
    others = [
        "jupyter nbconvert --execute a.ipynb",
        "python /home/jupyter/train.py",
        "cd jupyter-lab/ && make",
    ]
    assert list(filter(is_interactive, servers + others)) == servers


def test_a_sessions_token_is_in_its_owners_link_and_nowhere_else(lab, cluster, browse, api):
    job = lab.start(lab.alice, command="", session="jupyter")
    [launch] = cluster.launches.values()
    token = launch.environment["JUPYTER_TOKEN"]
    cluster.read_log = lambda run, **_: as_chunk(
        f"{token}\nGPU Portal: The session is ready, on port 29001.\n".encode(), offset=0, asked_start=0
    )
    route = f"/api/v1/jobs/{job.pk}/session/"

    assert api(lab.alice).post(route, headers={"Idempotency-Key": "1"}).json()["link"].endswith(token)
    assert api(lab.alice, read_only=True).post(route).status_code == 403
    answers = ways_to_read(job, browse(lab.alice), api(lab.alice, read_only=True))
    assert not [each for each in answers if token in each.getvalue().decode()]
    assert {each.status_code for each in ways_to_read(job, browse(lab.manager), api(lab.on_call))} == {403}
    stored = [list(model.objects.values()) for model in apps.get_models() if hasattr(model, "objects")]
    assert token not in launch.command + str(stored)
