"""A backend is one module and one line, and nothing outside its folder asks which one it is."""

import re
from pathlib import Path

import pytest

from gpuportal.core.services import people
from scheduling.backends.registry import KINDS
from scheduling.models import Cluster
from scheduling.services import jobs
from tests.backends import paper
from tests.lab import state

ROOT = Path(__file__).parents[2]
NAMES = "|".join(KINDS)
# A backend's name as a value, or a cluster's backend in a comparison.
ASKS_WHICH = re.compile(rf"""["']({NAMES})["']|\.backend ?(==|!=|in |not in )|KIND\.name ?(==|!=)""")


@pytest.fixture
def registered(lab, monkeypatch):
    monkeypatch.setitem(KINDS, "paper", paper.KIND)


def test_nothing_outside_the_backends_asks_which_one_a_cluster_has():
    folders = ("gpuportal", "budgets", "scheduling", "metrics", "templates")
    paths = [path for name in folders for path in (ROOT / name).rglob("*") if path.suffix in (".py", ".html")]
    outside = [path for path in paths if not {"backends", "migrations"} & set(path.relative_to(ROOT).parts)]

    assert len(outside) > 400
    assert [str(path.relative_to(ROOT)) for path in outside if ASKS_WHICH.search(path.read_text())] == []


def test_a_new_backend_gets_its_button_and_its_form(lab, registered, browse):
    director, form = browse(lab.director), {"name": "sheet", "pool": "sheet", "governed": "True"}
    assert "Add a sheet of paper" in director.get("/clusters/").text

    assert "A sheet has 1 to 8." in director.post("/new-cluster/paper/", form | {"gpus": 9}).text
    assert "4 GPUs on paper" in director.post("/new-cluster/paper/", form | {"gpus": 4, "check": ""}).text
    director.post("/new-cluster/paper/", form | {"gpus": 4})

    assert Cluster.objects.get(name="sheet").pool.gpus == 4
    assert "Paper" in director.get("/clusters/sheet/").text


def test_it_is_added_through_the_api_and_runs_a_job(lab, registered, api):
    body = {"name": "sheet", "pool": "h100", "backend": "paper", "options": {"gpus": 2}, "governed": True}
    assert api(lab.director).post("/api/v1/clusters/", body).status_code == 201
    bob = people.change_person(actor=lab.director, person=lab.bob, unix_account="bob")

    job = lab.start(bob, gpus=2, cluster=Cluster.objects.get(name="sheet"))
    jobs.cancel_job(actor=bob, job=job)
    lab.wait("4s", every="2s")

    assert (state(job), job.runs.get().exit_code) == ("cancelled", 143)
