"""On-call's pages and API routes."""

import pytest

from scheduling.models import Maintenance, Node
from tests.lab import last_run, state

WINDOW = {"starts_at": "2027-03-01T09:30", "ends_at": "2027-03-01T11:00", "reason": "<b>Drivers</b>"}


@pytest.fixture
def gang(lab):
    lab.fund_halves()
    return lab.start(lab.alice, gpus=16)


def test_a_window_is_planned_shown_with_the_slices_in_its_way_and_called_off(lab, gang, browse):
    page = (
        browse(lab.on_call).post("/repairs/h100/maintenance/", WINDOW | {"nodes": "n[1-2]"}, follow=True).text
    )

    assert "&lt;b&gt;Drivers" in page
    assert "1 slice granted before it was planned runs into it" in page
    assert "Its nodes have maintenance from 09:30" in browse(lab.alice).get(gang.get_absolute_url()).text

    page = browse(lab.on_call).post(f"/maintenance/{Maintenance.objects.get().pk}/end/", follow=True).text
    assert "None is planned" in page


def test_an_unknown_node_is_named_and_what_was_typed_is_kept(lab, browse):
    page = browse(lab.on_call).post("/repairs/h100/maintenance/", WINDOW | {"nodes": "n1, n7"}).text

    assert "no governed node named n7" in page
    assert "2027-03-01T09:30" in page


def test_every_page_says_that_a_pool_is_paused(lab, browse):
    browse(lab.on_call).post("/repairs/h100/pause/", {"reason": "Storage is down."})
    assert "Storage is down." in browse(lab.bob).get("/jobs/new/").text

    browse(lab.on_call).post("/repairs/h100/resume/")

    assert "Storage is down." not in browse(lab.bob).get("/jobs/new/").text


def test_on_call_replaces_a_node_from_the_jobs_page(lab, gang, browse):
    assert "Replace a node" not in browse(lab.alice).get(gang.get_absolute_url()).text
    assert "Replace a node" in browse(lab.on_call).get(gang.get_absolute_url()).text
    bad = {"node": Node.objects.get(name="n2").pk, "reason": "Slow link"}

    browse(lab.on_call).post(f"/jobs/{gang.pk}/replace-node/", bad)

    page = browse(lab.bob).get("/repairs/").text
    assert "has lost a node. Its healthy node is kept" in page
    assert "The node to replace was n2, with rank 1." in browse(lab.alice).get(gang.get_absolute_url()).text
    assert "Slow link" in page


def test_an_emergency_stop_is_explained_on_the_jobs_page(lab, gang, browse):
    browse(lab.on_call).post(f"/jobs/{gang.pk}/emergency-stop/", {"reason": "Smoke", "at_once": "on"})
    lab.wait("2s", every="1s")

    assert state(gang) == "held"
    assert "in an emergency: Smoke" in browse(lab.alice).get(gang.get_absolute_url()).text


def test_a_failed_gang_shows_the_first_rank_to_fail_and_each_nodes_log(lab, cluster, gang, browse, api):
    cluster.exit(gang, 1, failed_node="n2")
    lab.dispatch()

    assert "/runs/1/log/?rank=1" in browse(lab.alice).get(gang.get_absolute_url()).text
    logs = [browse(lab.alice).get(f"/jobs/{gang.pk}/runs/1/log/", {"rank": rank}).text for rank in (0, 1)]
    assert ["See its log" in log for log in logs] == [True, False]
    assert "Rank 1: n2" in browse(lab.alice).get(f"/jobs/{gang.pk}/runs/1/log/").text
    assert api(lab.bob).get(f"/api/v1/jobs/{gang.pk}/runs/").json()["results"][0]["failed_rank"] == 1


def test_repairs_through_the_api(lab, gang, api):
    client = api(lab.on_call)

    window = client.post("/api/v1/maintenance/", WINDOW | {"pool": "h100", "nodes": ["n2"]}).json()
    for moment, count in (("0001-01-01T00:00+20:00", 1), ("2099-01-01T00:00+20:00", 0)):
        assert len(client.get("/api/v1/maintenance/", {"ends_after": moment}).json()["results"]) == count
    assert (window["nodes"], window["planned_by"]) == (["n2"], "oncall")
    assert client.post(f"/api/v1/maintenance/{window['id']}/end/").status_code == 204
    assert (
        client.post("/api/v1/pools/h100/pause/", {"reason": "Storage"}).json()["paused_because"] == "Storage"
    )
    assert client.post("/api/v1/pools/h100/resume/").json()["paused_because"] is None
    assert client.post(f"/api/v1/jobs/{gang.pk}/emergency-stop/", {"reason": "Smoke"}).status_code == 200
    assert last_run(gang).stop == "emergency"
