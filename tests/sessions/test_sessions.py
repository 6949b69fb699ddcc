"""Sessions in the services, the pages, the API and the terminal, on a backend made of records."""

import json
import stat
from unittest.mock import Mock

import pytest

from gpuportal.cli.shell.tools import Tools
from gpuportal.client import WayIn
from gpuportal.core.errors import Refused
from gpuportal.core.services import people
from scheduling.models import Cluster, Job
from scheduling.services import jobs
from tests.cli.conftest import gpuportal, wire  # noqa: F401
from tests.fake_cluster import POD_TOKEN
from tests.lab import last_run

READY = "GPU Portal: The session is ready, on port 29001.\n"


@pytest.fixture
def on_slurm(lab):
    Cluster.objects.update(backend="slurm", options={"partition": "h100"})
    lab.alice = people.change_person(actor=lab.director, person=lab.alice, unix_account="alice")


def test_a_session_is_sliced_on_one_node_and_never_resumed(lab, api):
    body = {"project": "language/chat", "pool": "h100", "session": "jupyter", "gpus": 2, "resumable": True}
    job = api(lab.alice).post("/api/v1/jobs/", body).json()

    terms = [job[name] for name in ("slice", "gpus_per_node", "resumable", "notice_signal")]
    assert terms == ["1h", 2, False, "none"]


@pytest.mark.parametrize(
    ("terms", "refusal"),
    [
        ({"session": "shell"}, "Type `gpuportal shell` there, or choose Jupyter"),
        ({"session": "jupyter", "gpus": 16}, "runs on one node"),
        ({"session": "jupyter", "gpus": 2, "gpus_per_node": 1}, "on one node"),
        ({"command": ""}, "Give the command"),
    ],
)
def test_what_cannot_be_a_session_is_refused(lab, terms, refusal):
    with pytest.raises(Refused, match=refusal):
        lab.submit(lab.alice, **terms)


def test_the_form_starts_one_and_its_page_has_the_way_in_once_it_is_ready(lab, cluster, browse):
    alice = browse(lab.alice)
    form = {
        "project": lab.chat.pk,
        "pool": lab.pool.pk,
        "gpus": 1,
        "funded": True,
        "notice_signal": "SIGTERM",
    }
    assert "1h" in alice.post("/jobs/new/quote/", form | {"session": "jupyter"}).text
    alice.post("/jobs/new/", form | {"session": "jupyter"})
    job = Job.objects.get()
    lab.wait("4s", every="2s")
    part = f"/jobs/{job.pk}/session/"
    assert part in alice.get(job.get_absolute_url()).text
    assert "It is starting" in alice.get(part).text

    cluster.log = READY
    token = cluster.launches[last_run(job).key].environment["JUPYTER_TOKEN"]
    assert f"http://127.0.0.1:29001/?token={token}" in alice.get(part).text
    cluster.log = "its beginning is no longer kept"
    assert f"KUBECONFIG=job-{job.pk}.kubeconfig tunnel n1 29001" in alice.get(part).text


def test_its_owners_cancel_ends_it_without_the_grace_that_a_managers_gives(lab):
    graces = []
    for actor in (lab.alice, lab.manager):
        job = lab.start(lab.alice, session="jupyter", grace_s=60)
        jobs.cancel_job(actor=actor, job=job)
        graces.append((last_run(job).kill_at - last_run(job).noticed_at).total_seconds())
    assert graces == [4, 60]


def test_a_machine_without_the_tool_carries_nothing_and_is_given_the_command(
    lab,
    on_slurm,
    cluster,
    gpuportal,  # noqa: F811
    monkeypatch,
    tmp_path,
):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr("gpuportal.cli.shell.sys", Mock())  # a terminal
    monkeypatch.setattr("gpuportal.cli.shell.entering.time", Mock(sleep=lambda _: lab.wait("2s", every="2s")))
    cluster.log = "GPU Portal: The session is ready.\n"

    result = gpuportal(lab.alice, "shell", "--env", "A=b")

    job = Job.objects.get()
    kubeconfig = tmp_path / f"config/gpuportal/job-{job.pk}.kubeconfig"
    assert (result.code, result.out) == (0, f"KUBECONFIG={kubeconfig} enter {last_run(job).key}\n")
    assert (job.working_directory, job.environment, job.state) == ("~", {"A": "b"}, "running")
    assert json.loads(kubeconfig.read_text())["users"][0]["user"] == {"token": POD_TOKEN}
    assert stat.S_IMODE(kubeconfig.stat().st_mode) == 0o600
    assert "Only its owner" in gpuportal(lab.amir, "shell", "--attach", job.pk).err


def test_the_command_runs_nothing_else_that_a_portal_may_name(monkeypatch):
    monkeypatch.setattr("shutil.which", lambda name: name)
    commands = [
        "srun --jobid=7 --overlap --pty /bin/sh /jobs/enter",
        "srun --jobid=7 --prolog=/bin/true /bin/sh /jobs/enter",
        "kubectl cp pod:file file",
        "touch file",
    ]
    tools = Tools(Mock(), Mock(WayIn, needs_kubeconfig=False))
    assert list(filter(tools.can_run, commands)) == commands[:1]
