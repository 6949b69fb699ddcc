"""The map as it is now: holders, colours, sizes, and what is stale."""

import re
from datetime import timedelta

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from gpuportal.core import clock
from gpuportal.core.services import people
from gpuportal.views.gpu_map.use import Use
from scheduling.models import Cluster, Gpu, Node
from scheduling.selectors.occupancy import occupancy
from scheduling.services.repairs import maintenance, nodes
from tests.fake_cluster import node, outside_work

from .looking import REFRESH, blocks, grow, legend, look, morning, sample


def test_it_shows_holders_outside_work_faults_and_drains(lab, browse):
    lab.fund_halves()
    lab.cluster.change_gpus("n1", [0], outside_holder="eve (pid 42)")
    lab.cluster.change_gpus("n1", [1], healthy=False)
    lab.start(lab.alice, gpus=8)
    nodes.drain_node(actor=lab.on_call, node=Node.objects.get(name="n2"), reason="Loud fan")
    page = look(browse(lab.on_call))

    # The faulty GPU has drained its node.
    on_n1 = [("n1", "0", "eve (pid 42)"), ("n1", "1", "faulty"), ("n1", "2–7", "closed")]
    assert blocks(page) == [*on_n1, ("n2", "0–7", "alice")]
    assert all(text in page.text for text in ("eve (pid 42)", "alice", "Loud fan", "10:01:00"))
    assert "Loud fan" in browse(lab.on_call).get("/").text


def test_a_gpu_shows_holder_contact_terms_and_sparkline(lab, browse):
    lab.fund_halves()
    people.change_person(actor=lab.director, person=lab.alice, email="alice@example.org")
    job = lab.start(lab.alice, gpus=8, name="<b>train</b>")
    gpu = Gpu.objects.filter(holdings__run__job=job).earliest("index")
    sample(gpu.node.name, 87)

    for path in (gpu.get_absolute_url(), f"/gpus/{gpu.pk}/card/", gpu.node.get_absolute_url()):
        text = browse(lab.bob).get(path).text
        expected = ["&lt;b&gt;train", "mailto:alice@example.org", "Funded", "10:00:00", "87%", "2 of 80 GB"]
        assert [each for each in expected if each not in text] == [], path
        assert 'd="M97,13 98,13 100,13"' in text
        assert "<b>train" not in text


def test_a_sparkline_breaks_where_samples_are_missing():
    assert Use(series=[100, None, 0, 50]).sparkline[0] == "M0,0 12,0 25,0M50,100 62,100 88,50 100,50"
    assert Use(series=[None] * 4).sparkline == ("", "")


def test_accounts_with_one_initial_get_different_marks(lab, browse):
    lab.add_account("vowels", lab.root, members=[lab.outsider])
    for person in (lab.alice, lab.sam, lab.bob, lab.outsider):
        lab.start(person, gpus=2, funded=False)
    page = look(browse(lab.bob))
    marks = {shade.label: (shade.mark, gpus) for shade, gpus in page.context["legend"]}
    assert marks == {"language": ("L", 4), "vision": ("V", 2), "vowels": ("Vo", 2), "Free": ("", 8)}


def test_colouring_by_use_never_takes_unknown_for_idle(lab, browse):
    lab.start(lab.bob, gpus=16, funded=False)
    sample("n2", *[100] * 8)
    lab.wait("5m")
    sample("n1", 0, 4, 5, 50, 75, None)
    page = look(browse(lab.bob), colour="use")
    assert legend(page) == {
        "Idle: under 5%": 2,
        "Under 40%": 1,
        "Under 75%": 1,
        "75% or more": 1,
        "Last sample is old": 8,
        "Use unknown": 3,
    }
    assert len({shade.mark for shade, _ in page.context["legend"]}) == 6
    assert "last sample 5m ago" in browse(lab.bob).get(Node.objects.get(name="n2").get_absolute_url()).text


def test_colouring_by_use_shows_a_busy_gpu_that_nobody_holds(lab, browse):
    sample("n1", 90, 0)
    assert legend(look(browse(lab.bob), colour="use")) == {"75% or more": 1, "Free": 15}


def test_colouring_by_time_left(lab, browse):
    lab.fund_halves()
    for gpus, length in enumerate(["10m", "30m", "8h"], start=1):
        lab.start(lab.alice, gpus=gpus, slice=length)
    lab.start(lab.bob, gpus=4, funded=False)
    lab.wait("15m")
    page = look(browse(lab.bob), colour="time")
    assert legend(page) == {
        "Past its slice": 1,
        "Up to 15m": 2,
        "Over 4h": 3,
        "Spare: no slice": 4,
        "Free": 6,
    }
    assert [owner for *_, owner in blocks(look(browse(lab.bob), colour="time", only="spare"))] == ["bob"]


def test_outside_work_is_shown_under_its_person_and_account(lab, browse):
    people.change_person(actor=lab.director, person=lab.bob, unix_account="rob", email="bob@example.org")
    lab.cluster.outside = [outside_work("7", owner="rob"), outside_work("8", account="physics")]
    lab.cluster.change_gpus("n1", [0], outside_holder="rob (job 7)")
    lab.cluster.change_gpus("n1", [1], outside_holder="carol (job 8)")
    lab.dispatch()
    assert legend(look(browse(lab.sam))) == {"vision": 1, "physics (outside)": 1, "Free": 14}
    for text in ("vision", "bob"):
        page = look(browse(lab.sam), q=text)
        assert (page.context["search"].hits[0].gpus, blocks(page)) == ({"h100": 1}, [("n1", "0", "rob")])
    assert (
        "mailto:bob@example.org" in browse(lab.sam).get(Node.objects.get(name="n1").get_absolute_url()).text
    )


def conditions(client):
    page = client.get("/gpus/", headers=REFRESH)
    rows = [drawn.row for drawn in page.context["nodes"]]
    assert page.text.count('<li class="stale">') == sum(row.condition.is_stale for row in rows)
    return [row.condition.word for row in rows], page.text


def test_a_silent_node_or_cluster_and_a_stopped_dispatcher_look_stale(lab, browse):
    client = browse(lab.bob)
    lab.dispatch()
    lab.sleep("45s")
    assert conditions(client)[0] == ["", ""]

    lab.sleep("1s")
    words, text = conditions(client)
    assert words == ["stale", "stale"]
    assert "The dispatcher has not looked at" in text

    lab.cluster.change_node("n2", reachable=False)
    lab.dispatch()
    assert conditions(client)[0] == ["", "silent"]

    lab.cluster.is_down = True
    lab.dispatch()
    words, text = conditions(client)
    assert words == ["stale", "silent"]
    assert "cannot be reached" in text


def test_a_node_in_maintenance_is_not_free(lab, browse):
    times = {"starts_at": clock.now() + timedelta(minutes=1), "ends_at": clock.now() + timedelta(hours=1)}
    maintenance.plan_maintenance(actor=lab.on_call, pool=lab.pool, nodes=["n1"], reason="Drivers", **times)
    assert look(browse(lab.bob)).context["occupancy"].free == 16
    assert "Drivers" in browse(lab.bob).get(Node.objects.get(name="n1").get_absolute_url()).text
    lab.wait("1m")
    page = look(browse(lab.bob), only="trouble")
    assert blocks(page) == [("n1", "0–7", "closed")]
    assert page.context["occupancy"].free == occupancy(lab.pool).free == 8


def test_a_nodes_page_drains_resumes_and_keeps_the_history(lab, browse):
    url = Node.objects.get(name="n1").get_absolute_url()
    assert f"{url}drain/" not in browse(lab.bob).get(url).text
    client = browse(lab.on_call)
    assert f"{url}drain/" in client.get(url).text

    page = client.post(f"{url}drain/", {"reason": "Loud fan"}, follow=True)
    assert page.redirect_chain == [(url, 302)]
    assert "It is empty" in page.text
    page = client.post(f"{url}resume/", follow=True)
    assert [what for _, what in page.context["events"]] == ["Resumed", "Drained"]
    assert "Loud fan" in page.text


def test_a_large_pool_is_tiles_with_every_gpu_on_one_page(lab, browse):
    lab.cluster.nodes["<n>"] = node("<n>")
    grow(lab, 30)
    lab.start(lab.bob, gpus=12, funded=False)
    text = look(browse(lab.bob)).text
    drawn = " ".join(re.findall(r'data-gpus="([\d ]+)"', text)).split()
    assert sorted(map(int, drawn)) == sorted(Gpu.objects.values_list("id", flat=True))
    assert text.count('<a class="tile"') == 31
    assert "V <small>bob</small>" in text
    assert "<n>" not in text
    assert [owner for *_, owner in blocks(look(browse(lab.bob), q="bob"))] == ["bob", "bob"]


@pytest.fixture
def pages_of_two_nodes(lab, monkeypatch):
    monkeypatch.setattr("gpuportal.views.gpu_map.pool.NODES_PER_PAGE", 2)
    grow(lab, 7)


def names_on(page):
    return [drawn.row.node.name for drawn in page.context["nodes"]]


def test_a_very_large_pool_has_pages_but_a_question_covers_all_of_it(lab, browse, pages_of_two_nodes):
    lab.start(lab.bob, gpus=56, funded=False)
    client, every_node = browse(lab.bob), [f"n{number}" for number in range(1, 8)]

    pages = [look(client, page=number) for number in (1, 2, 3, 4)]
    assert [name for page in pages for name in names_on(page)] == every_node
    assert blocks(pages[1]) == [("n3", "0–7", "bob"), ("n4", "0–7", "bob")]
    assert "2 of 7 nodes" in pages[0].text
    for question in ({"whole": "on"}, {"q": "bob", "page": 2}, {"at": morning()}):
        assert names_on(look(client, **question)) == every_node


def test_the_home_page_shows_five_nodes_in_trouble_and_links_to_all_of_them(lab, browse):
    grow(lab, 7)
    for each in Node.objects.exclude(name="n1"):
        nodes.drain_node(actor=lab.on_call, node=each, reason="Loud fan")
    client = browse(lab.on_call)
    home = client.get("/")
    assert len(home.context["nodes"]) == 5
    assert '?pool=h100&amp;only=trouble">See 6 nodes in h100' in home.text
    assert len(names_on(look(client, only="trouble"))) == 6


def test_drained_nodes_do_not_push_broken_ones_off_the_home_page(lab, browse):
    grow(lab, 7)
    for each in Node.objects.exclude(name__in=["n6", "n7"]):
        nodes.drain_node(actor=lab.on_call, node=each, reason="New firmware")
    lab.cluster.change_gpus("n6", [1], healthy=False)
    del lab.cluster.nodes["n7"]
    lab.dispatch()

    shown = browse(lab.on_call).get("/").context["nodes"]
    assert [each.row.node.name for each in shown] == ["n7", "n6", "n1", "n2", "n3"]


def test_the_home_page_and_the_map_name_the_same_nodes_in_trouble(lab, browse):
    grow(lab, 5)
    lab.cluster.change_node("n2", closed_because="Slurm has it as DRAIN: fan")
    lab.cluster.change_gpus("n3", [1], healthy=False)
    lab.cluster.change_gpus("n4", [0], outside_holder="eve (pid 42)")
    maintenance.plan_maintenance(
        actor=lab.on_call,
        pool=lab.pool,
        nodes=["n5"],
        starts_at=clock.now(),
        ends_at=clock.now() + timedelta(hours=1),
        reason="New firmware",
    )
    lab.dispatch()

    client = browse(lab.on_call)
    on_home_page = [each.row.node.name for each in client.get("/").context["nodes"]]
    assert sorted(on_home_page) == names_on(look(client, only="trouble")) == ["n2", "n3", "n4", "n5"]


def test_a_page_of_nodes_has_the_whole_pools_totals(lab, browse, pages_of_two_nodes):
    def totals(**choices):
        context = look(browse(lab.on_call), **choices).context
        return context["occupancy"], context["nodes_in_trouble"]

    lab.fund_halves()
    lab.start(lab.alice, gpus=3)
    lab.cluster.change_gpus("n3", [1], healthy=False)
    lab.cluster.change_gpus("n4", [0], outside_holder="eve (pid 42)")
    nodes.drain_node(actor=lab.on_call, node=Node.objects.get(name="n5"), reason="Loud fan")
    now = clock.now()
    maintenance.plan_maintenance(
        actor=lab.on_call,
        pool=lab.pool,
        nodes=["n6"],
        starts_at=now,
        ends_at=now + timedelta(hours=1),
        reason="Firmware",
    )
    del lab.cluster.nodes["n7"]
    lab.dispatch()
    assert totals() == totals(whole="on")
    assert totals()[1] == 5

    lab.cluster.is_down = True
    lab.dispatch()
    assert totals() == totals(whole="on")
    assert totals()[1] == 7


def test_its_queries_do_not_grow_with_the_pool(lab, browse):
    client = browse(lab.on_call)

    def count_queries(nodes):
        grow(lab, nodes)
        for person in (lab.alice, lab.bob, lab.sam):
            lab.start(person, gpus=3, funded=False)
        sample(f"n{nodes}", 50)
        counts = []
        for choices in ({}, {"colour": "use"}, {"at": morning()}, {"q": "n"}):
            with CaptureQueriesContext(connection) as queries:
                look(client, **choices)
            counts.append(len(queries))
        return counts

    count_queries(26)
    assert count_queries(30) == count_queries(60) == [24, 26, 24, 38]


def test_a_drained_node_that_slurm_also_schedules_says_how_to_drain_it_there(lab, browse):
    node = Node.objects.get(name="n1")
    nodes.drain_node(actor=lab.on_call, node=node, reason="Loud fan")
    assert "scontrol" not in browse(lab.on_call).get(node.get_absolute_url()).text
    Cluster.objects.update(backend="slurm", options={"partition": "gpu", "accounts": "chat"})
    assert "NodeName=n1 State=DRAIN" in browse(lab.on_call).get(node.get_absolute_url()).text
