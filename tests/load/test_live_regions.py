import os
import re
import socket
import uuid

import pytest
from django.core.cache import cache
from django.test import Client

from gpuportal.core.cache import RedisCache
from scheduling.forecasts import estimates
from scheduling.models import Estimate, Node, Plan, Run
from scheduling.services import jobs
from scheduling.services.repairs import nodes


class Tab:
    """A page that is left open, and refreshes as static/live.js does."""

    def __init__(self, person, path):
        self.client = Client()
        self.client.force_login(person)
        page = self.client.get(path).text
        self.stamp, self.path = re.search(r'data-live="(.+?)" hx-get="(.+?)"', page).groups()

    def refresh(self):
        response = self.client.get(self.path, headers={"HX-Request": "true", "Live-Stamp": self.stamp})
        self.stamp = response.get("Live-Stamp", self.stamp)
        return response

    def is_drawn_again(self):
        return {200: True, 204: False}[self.refresh().status_code]


@pytest.mark.parametrize("path", ["/", "/jobs/", "/gpus/", "/allocations/", "/repairs/"])
def test_a_crowd_of_unchanged_regions_costs_one_query(lab, path, django_assert_num_queries):
    lab.start(lab.bob)
    tabs = [Tab(person, path) for person in (lab.alice, lab.bob, lab.director)]
    lab.sleep("2s")
    with django_assert_num_queries(1):
        assert [tab.is_drawn_again() for tab in tabs] == [False] * 3


def test_a_change_is_shown_by_the_next_refresh(lab):
    tab = Tab(lab.alice, "/jobs/")
    assert not tab.is_drawn_again()
    lab.submit(lab.bob, name="newcomer")
    lab.sleep("1s")
    assert "newcomer" in tab.refresh().text
    assert not tab.is_drawn_again()


def test_a_change_that_belongs_to_no_pool_is_shown_too(lab):
    tab = Tab(lab.director, "/")
    lab.ask(lab.bob, lab.vision, hours=77)
    lab.sleep("1s")
    assert tab.is_drawn_again()


def test_a_new_plan_and_a_new_forecast_are_shown_and_the_same_plan_is_not(lab):
    lab.fund_halves()
    lab.start(lab.bob, 16)
    lab.submit(lab.alice, gpus=16)
    lab.dispatch()
    tab, digest = Tab(lab.alice, "/jobs/"), Plan.objects.get().digest
    lab.sleep("1s")
    lab.full_cycle()
    assert not tab.is_drawn_again()
    estimates.forecast_queue(lab.pool)
    lab.sleep("1s")
    assert "working it out" not in tab.refresh().text != ""

    lab.submit(lab.sam, gpus=16)
    lab.dispatch()
    assert Plan.objects.get().digest != digest


def test_a_region_is_drawn_again_as_its_figures_drift(lab):
    tab = Tab(lab.alice, "/")
    lab.sleep("29s")
    assert not tab.is_drawn_again()
    lab.sleep("1s")
    assert tab.is_drawn_again()


def test_a_region_is_drawn_again_when_a_countdown_ends(lab):
    lab.fund(lab.vision, 8)
    job = lab.start(lab.bob, 1, "5m")
    lab.sleep(f"{int((job.runs.get().slice_ends_at - job.runs.get().started_at).total_seconds()) - 5}s")
    tabs = [Tab(lab.alice, "/jobs/"), Tab(lab.bob, job.get_absolute_url())]
    lab.sleep("5s")
    assert ["past its slice" in tab.refresh().text.lower() for tab in tabs] == [True, True]


def test_a_region_is_drawn_again_after_the_clock_is_set_back(lab, time_machine):
    tab = Tab(lab.alice, "/jobs/")
    time_machine.shift(-3600)
    assert tab.is_drawn_again()


def test_a_shared_region_is_drawn_once_for_each_change(lab):
    tabs = [Tab(person, "/jobs/") for person in (lab.alice, lab.bob, lab.sam)]
    for name in ("first", "second"):
        lab.submit(lab.bob, name=name)
        lab.sleep("1s")
        answers = [tab.refresh() for tab in tabs]
        assert [bool(answer.templates) for answer in answers] == [True, False, False]
        assert all(name in answer.text for answer in answers)


def test_the_home_pages_hardware_is_drawn_once_and_only_on_call_gets_it(lab, browse):
    node = Node.objects.first()
    nodes.drain_node(actor=lab.on_call, node=node, reason="A fan has failed.")
    homes = [browse(person).get("/") for person in (lab.director, lab.on_call, lab.alice)]
    was_drawn = ["home/_hardware.html" in [each.name for each in home.templates] for home in homes]
    assert was_drawn == [True, False, False]
    button = f'form="own-form" formaction="/nodes/{node.pk}/resume/"'
    assert [button in home.text and 'id="own-form"' in home.text for home in homes] == [True, True, False]

    browse(lab.on_call).post(f"/nodes/{node.pk}/resume/")
    assert "A fan has failed." not in browse(lab.on_call).get("/").text


def test_each_manager_gets_the_grants_of_their_own_groups(lab, browse):
    lab.fund_halves()
    of_director, of_manager = (browse(person).get("/").text for person in (lab.director, lab.manager))
    assert (f">{lab.vision}</a>" in of_director, f">{lab.vision}</a>" in of_manager) == (True, False)


def test_an_emptied_cache_is_filled_again(lab):
    tabs = [Tab(person, "/jobs/") for person in (lab.alice, lab.bob)]
    lab.submit(lab.bob)
    first = tabs[0].refresh().text
    cache.clear()
    assert tabs[1].refresh().text == first != ""


def test_a_running_jobs_page_follows_that_job_and_no_other(lab):
    job = lab.start(lab.bob)
    tab = Tab(lab.bob, job.get_absolute_url())
    lab.start(lab.alice)
    lab.sleep("1s")
    assert not tab.is_drawn_again()
    Run.objects.filter(job=job).update(saved_at=job.submitted_at)
    assert tab.is_drawn_again()
    jobs.cancel_job(actor=lab.bob, job=job)
    assert "of grace left" in tab.refresh().text


def test_a_running_jobs_page_warns_of_a_drain_at_once(lab):
    job = lab.start(lab.bob)
    tab = Tab(lab.bob, job.get_absolute_url())
    nodes.drain_node(actor=lab.on_call, node=job.runs.get().nodes().get(), reason="A fan has failed.")
    assert "is being drained" in tab.refresh().text


def test_a_waiting_jobs_page_shows_its_estimate_when_that_comes(lab):
    lab.fund_halves()
    lab.start(lab.bob, 16)
    job = lab.submit(lab.alice, gpus=16)
    lab.dispatch()
    tab = Tab(lab.alice, job.get_absolute_url())
    assert not tab.is_drawn_again()
    estimates.answer(Estimate.objects.get().pk)
    assert "working it out" not in tab.refresh().text != ""


def test_a_stamp_is_good_only_in_its_own_session(lab):
    alices, bobs = Tab(lab.alice, "/jobs/"), Tab(lab.bob, "/jobs/")
    bobs.stamp = Tab(lab.alice, "/jobs/").stamp
    assert bobs.refresh()["HX-Refresh"] == "true"
    alices.client.logout()
    assert alices.refresh()["HX-Refresh"] == "true"


@pytest.mark.parametrize("stamp", ["", ".", "soon.abc", "9" * 5000, "1.é"])
def test_a_stamp_that_makes_no_sense_gets_a_new_drawing(lab, stamp):
    tab = Tab(lab.alice, "/jobs/")
    tab.stamp = stamp
    assert tab.is_drawn_again()


def test_a_redis_that_is_away_is_an_empty_cache(monkeypatch):
    monkeypatch.setattr(RedisCache, "_rests_until", 0)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        away = RedisCache(f"redis://127.0.0.1:{deaf.getsockname()[1]}/0", {})
        away.set("queue", {"text": "drawn"}, 5)
        assert away.get("queue") is None


@pytest.mark.skipif("REDIS_URL" not in os.environ, reason="It needs Redis.")
def test_redis_keeps_a_drawing_as_json(monkeypatch):
    monkeypatch.setattr(RedisCache, "_rests_until", 0)
    kept, key = RedisCache(os.environ["REDIS_URL"], {}), uuid.uuid4().hex
    kept.set(key, {"text": "é"}, 60)
    assert kept.get(key) == {"text": "é"}
    assert kept._cache.get_client().get(kept.make_key(key)) == b'{"text": "\\u00e9"}'
