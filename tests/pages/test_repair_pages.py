"""On-call's pages and API routes."""

import pytest

from scheduling.models import Maintenance, Node
from scheduling.services import runs
from scheduling.services.repairs import maintenance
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
    assert "1 run that began before it was planned lasts into it" in page
    assert "1 Mar 2027, 09:30 to 1 Mar 2027, 11:00" in page
    assert "Its nodes have maintenance from 09:30" in browse(lab.alice).get(gang.get_absolute_url()).text

    page = browse(lab.on_call).post(f"/maintenance/{Maintenance.objects.get().pk}/end/", follow=True).text
    assert "None is planned" in page


def test_an_unknown_node_is_named_and_what_was_typed_is_kept(lab, browse):
    page = browse(lab.on_call).post("/repairs/h100/maintenance/", WINDOW | {"nodes": "n1, n7"}).text

    assert "no governed node named n7" in page
    assert "2027-03-01T09:30" in page


@pytest.mark.parametrize("typed", ["n[2-1]", "n[]", ","])
def test_nodes_that_come_to_none_plan_nothing(lab, browse, api, typed):
    page = browse(lab.on_call).post("/repairs/h100/maintenance/", WINDOW | {"nodes": typed}).text
    answer = api(lab.on_call).post("/api/v1/maintenance/", WINDOW | {"pool": "h100", "nodes": [typed]}).json()

    assert answer["error"]["fields"]["nodes"][0] in page
    assert not Maintenance.objects.exists()


def test_a_window_that_is_over_is_in_the_history_of_its_nodes_alone(lab, browse):
    browse(lab.on_call).post("/repairs/h100/maintenance/", WINDOW | {"nodes": "n2"})
    lab.sleep("3h")

    n1, n2 = (browse(lab.bob).get(node.get_absolute_url()).text for node in Node.objects.order_by("name"))

    assert "1 Mar 2027, 09:30 to 1 Mar 2027, 11:00: &lt;b&gt;Drivers" in n2
    assert "Drivers" not in n1


@pytest.mark.parametrize(("after", "how"), [("1m", "Maintenance called off"), ("1h", "Maintenance ended")])
def test_a_window_that_is_cut_short_stays_in_the_history_as_it_was_planned(lab, browse, after, how):
    browse(lab.on_call).post("/repairs/h100/maintenance/", WINDOW)
    lab.sleep(after)
    browse(lab.on_call).post(f"/maintenance/{Maintenance.objects.get().pk}/end/")

    page = browse(lab.bob).get(Node.objects.get(name="n2").get_absolute_url()).text

    assert page.index(how) < page.index("Maintenance planned")
    assert page.count("1 Mar 2027, 09:30 to 1 Mar 2027, 11:00: &lt;b&gt;Drivers") == 2


def test_a_window_that_was_called_off_holds_nothing_up(lab, browse, api):
    lab.fund_halves()
    window = api(lab.on_call).post("/api/v1/maintenance/", WINDOW | {"pool": "h100"}).json()
    api(lab.on_call).post(f"/api/v1/maintenance/{window['id']}/end/")
    lab.sleep("1h")

    assert state(lab.start(lab.alice, gpus=16)) == "running"
    assert api(lab.on_call).get("/api/v1/maintenance/").json()["results"] == []
    assert Node.objects.in_service().count() == 2


def test_a_drain_in_a_paused_pool_says_what_it_waits_for_and_gives_no_date(lab, gang, browse, api):
    n1 = Node.objects.get(name="n1")
    maintenance.pause_pool(actor=lab.on_call, pool=lab.pool, reason="Storage")
    answer = api(lab.on_call).post(f"/api/v1/nodes/{n1.pk}/drain/", {"reason": "Fan"}).json()
    page = browse(lab.on_call).get(n1.get_absolute_url()).text

    assert answer["empty_by"] is None
    assert f"It waits for {answer['drain_waits_for']}" in page
    assert "dispatching to be resumed" in page
    assert "Empty by" not in page

    lab.wait("3h")
    maintenance.resume_pool(actor=lab.on_call, pool=lab.pool)
    assert api(lab.bob).get(f"/api/v1/nodes/{n1.pk}/").json()["empty_by"].startswith("2027-03-01T12:0")


def test_a_drain_gives_no_date_while_outside_work_or_silence_holds_it_up(lab, cluster, api):
    lab.fund_halves()
    lab.start(lab.alice, excluded_nodes=["n2"])
    url = f"/api/v1/nodes/{Node.objects.get(name='n1').pk}/"
    assert api(lab.on_call).post(f"{url}drain/", {"reason": "Fan"}).json()["empty_by"]

    def waits_for():
        lab.dispatch()
        answer = api(lab.bob).get(url).json()
        assert answer["empty_by"] is None
        return answer["drain_waits_for"]

    cluster.change_gpus("n1", [7], outside_holder="eve (pid 1)")
    assert waits_for().startswith("outside work")
    cluster.is_down = True
    assert waits_for() == "h100 to answer"


def test_the_page_of_a_job_in_its_grace_offers_an_emergency_stop_at_once(lab, gang, browse):
    runs.drill(actor=lab.alice, job=gang)

    assert "Emergency stop" in browse(lab.on_call).get(gang.get_absolute_url()).text
    page = browse(lab.on_call).get(f"/jobs/{gang.pk}/emergency-stop/").text
    assert "It has had its notice" in page
    assert " checked" in page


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
    assert [each["job"] for each in window["crossing"]] == [gang.pk]
    assert client.post(f"/api/v1/maintenance/{window['id']}/end/").status_code == 204
    assert (
        client.post("/api/v1/pools/h100/pause/", {"reason": "Storage"}).json()["paused_because"] == "Storage"
    )
    assert client.post("/api/v1/pools/h100/resume/").json()["paused_because"] is None
    assert client.post(f"/api/v1/jobs/{gang.pk}/emergency-stop/", {"reason": "Smoke"}).status_code == 200
    assert last_run(gang).stop == "emergency"
