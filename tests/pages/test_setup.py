"""From an empty install to a first pool, project and member."""

import re
from io import StringIO

import pytest
from django.core.management import call_command
from django.test import Client

from budgets.models import Pool
from gpuportal.core.models import User
from scheduling.backends.protocol import BackendError, GpuReport
from scheduling.models import Gpu

pytestmark = pytest.mark.django_db
PASSWORD = "a long enough phrase"


def welcome(*arguments):
    output = StringIO()
    call_command("welcome", "--url", "http://testserver", *arguments, stdout=output)
    return output.getvalue()


def link_in(text):
    return re.search(r"http://testserver[^\s<]+", text)[0]


@pytest.fixture
def administrator(client, monkeypatch):
    monkeypatch.setattr("scheduling.views.pools.find_gpus", list)
    client.post(link_in(welcome()), {"username": "boss", "password": PASSWORD})
    return client


def test_the_first_administrator_needs_the_printed_link_and_it_works_once(client):
    link = link_in(welcome())
    client.post("/welcome/guess/", {"username": "intruder", "password": PASSWORD})
    assert "too short" in client.post(link, {"username": "boss", "password": "short"}).text
    client.post(link, {"username": "boss", "password": PASSWORD})
    Client().post(link, {"username": "second", "password": PASSWORD})
    assert list(User.objects.values_list("username", "is_superuser")) == [("boss", True)]
    assert "/welcome/" not in welcome()


def test_the_guide_leads_to_a_member_who_can_sign_in_and_submit(administrator):
    assert "virtual GPUs instead" in administrator.get("/", follow=True).text
    administrator.post("/setup/", {"step": "pool", "name": "try", "virtual_nodes": 2, "virtual_gpus": 4})
    administrator.post("/setup/", {"step": "project", "lab": "Our lab", "name": "chat"})
    done = administrator.post("/setup/", {"step": "member", "username": "alice", "is_trusted": "on"})
    assert (Pool.objects.get().gpus, Gpu.objects.filter(virtual=True).count()) == (8, 8)

    alice = Client()
    form_url = alice.get(link_in(done.text)).url
    home = alice.post(form_url, {"new_password1": PASSWORD, "new_password2": PASSWORD}, follow=True)
    assert "You have no jobs yet" in home.text
    assert "Shared mode" in alice.get("/jobs/new/").text
    assert "Virtual GPUs in try" in alice.get("/gpus/").text
    assert "was used or has expired" in Client().get(link_in(done.text)).text


@pytest.mark.parametrize(
    ("mode", "needed"), [("shared", {"is_trusted": "on"}), ("isolated", {"unix_account": "alice"})]
)
def test_the_guide_says_ready_only_when_its_member_can_submit(administrator, settings, mode, needed):
    administrator.post("/setup/", {"step": "pool", "name": "try", "virtual_nodes": 1, "virtual_gpus": 4})
    administrator.post("/setup/", {"step": "project", "lab": "Our lab", "name": "chat"})
    settings.JOB_MODE, member = mode, {"step": "member", "username": "alice"}
    assert "alice could not submit a job" in administrator.post("/setup/", member).text
    assert User.objects.count() == 1

    assert "<h2>Ready</h2>" in administrator.post("/setup/", member | needed).text
    User.objects.update(is_trusted=False, unix_account="")
    assert "Nobody can submit yet" in administrator.get("/setup/").text


def test_the_guide_offers_this_machines_real_gpus(administrator, cluster, monkeypatch):
    monkeypatch.setattr("scheduling.views.pools.find_gpus", lambda: [GpuReport(0, "GPU-a", "NVIDIA H100")])
    assert "0: NVIDIA H100" in administrator.get("/setup/").text
    administrator.post("/setup/", {"step": "pool", "name": "h100", "governed": "True"})
    assert not Pool.objects.get().clusters.get().is_virtual


def test_the_guide_says_when_the_driver_is_broken(administrator, monkeypatch):
    def broken():
        raise BackendError("Driver/library version mismatch")

    monkeypatch.setattr("scheduling.views.pools.find_gpus", broken)
    assert "version mismatch" in administrator.get("/setup/").text


def test_a_step_sent_twice_is_done_once_and_the_administrator_can_be_the_member(administrator):
    for _ in range(2):
        administrator.post("/setup/", {"step": "pool", "name": "try", "virtual_nodes": 1, "virtual_gpus": 4})
    administrator.post("/setup/", {"step": "project", "lab": "Our lab", "name": "chat"})
    administrator.post("/setup/", {"step": "member", "username": "boss"})
    assert Pool.objects.count() == 1
    assert "Your jobs" in administrator.get("/").text


@pytest.mark.parametrize(
    "path",
    [
        "/jobs/",
        "/jobs/ended/",
        "/gpus/",
        "/allocations/",
        "/shares/",
        "/rules/",
        "/jobs/new/",
        "/requests/new/",
    ],
)
def test_pages_of_an_empty_install_say_what_is_missing(administrator, path):
    assert re.search("no pool of GPUs yet|not in a project yet", administrator.get(path).text)


def test_a_lost_password_can_be_replaced_from_the_terminal(administrator):
    assert "Your username is boss" in Client().get(link_in(welcome("--user", "boss")), follow=True).text
