"""Which pool and project a page opens on, in a lab whose work is all in its second pool."""

import re

import pytest

from budgets.services import accounts
from scheduling.intake.attribution import Directory
from scheduling.models import Job
from scheduling.services import clusters

PAGES = ["/jobs/", "/jobs/ended/", "/gpus/", "/reports/", "/allocations/", "/shares/", "/rules/", "/repairs/"]
FORM = {"gpus": 1, "command": "train", "funded": True, "notice_signal": "SIGTERM", "resumable": "on"}


@pytest.fixture
def first(lab):
    """A pool that comes before the lab's own by name."""
    lab.fund_halves()
    cluster = clusters.add_cluster(
        actor=lab.director,
        pool="a100",
        name="a100",
        backend="local",
        options={"virtual_nodes": 2, "virtual_gpus": 8},
        governed=True,
    )
    return cluster.pool


def pool_of(page):
    return re.search(r'(?:aria-current="page"|selected)>([ah]100)<', page.text)[1]


def test_pages_open_on_the_pool_that_has_ones_hours(lab, first, browse):
    for path in [*PAGES, "/jobs/new/", "/requests/new/"]:
        assert pool_of(browse(lab.alice).get(path)) == "h100", path
    assert pool_of(browse(lab.manager).get("/reports/")) == "h100"
    assert pool_of(browse(lab.outsider).get("/jobs/")) == "a100"


def test_without_hours_they_open_where_ones_work_is(lab, first, browse):
    lab.submit(lab.sam)
    assert pool_of(browse(lab.sam).get("/jobs/")) == "h100"


def test_a_choice_is_remembered_but_does_not_move_an_open_page_or_the_next_job(lab, first, browse):
    client = browse(lab.alice)
    refresh = re.search(r'data-live=\S+ hx-get="(.*?)"', client.get("/jobs/").text)[1]
    client.get("/gpus/?pool=a100")
    client.get(refresh, headers={"HX-Request": "true"})

    assert refresh == "/jobs/?pool=h100"
    assert [pool_of(client.get(path)) for path in ("/jobs/", "/reports/")] == ["a100", "a100"]
    assert pool_of(client.get("/jobs/new/")) == "h100"


def test_a_page_from_before_the_second_pool_stays_with_the_first(lab, first, browse):
    client = browse(lab.alice)
    client.get("/gpus/?pool=a100")
    refresh = client.get("/jobs/", headers={"HX-Request": "true", "Live-Stamp": "none"})
    assert "/jobs/new/?pool=h100" in refresh.text


@pytest.mark.parametrize("link", ["/reports/hours/plot/?pool=h100", "/jobs/ended/?state=failed&pool=h100"])
def test_a_link_that_stays_in_ones_usual_pool_is_no_choice(lab, first, browse, api, link):
    client = browse(lab.alice)
    assert client.get(link).status_code == 200
    api(lab.alice).post("/api/v1/jobs/", {"pool": "a100", "gpus": 1, "command": "train"})

    assert pool_of(client.get("/jobs/")) == "a100"


def test_an_empty_list_names_the_pool_that_has_such_jobs(lab, cluster, first, browse):
    cluster.exit(lab.start(lab.alice), 1)
    lab.dispatch()
    lab.submit(lab.alice)
    page = browse(lab.alice).get("/jobs/ended/?pool=a100&state=failed").text

    assert "No job has failed in a100." in page
    assert '<a href="/jobs/ended/?state=failed&amp;pool=h100">1 job that failed in h100</a>' in page
    assert "1 job in the queue of h100" in browse(lab.alice).get("/jobs/?pool=a100").text


def test_a_job_runs_as_spare_beside_its_hours_only_once_that_is_confirmed(lab, first, browse, api):
    form = FORM | {"project": lab.chat.pk, "pool": first.pk}
    assert "5,760 GPU-hours in h100" in browse(lab.alice).post("/jobs/new/", form).text
    assert not Job.objects.exists()

    for change in ({"confirmed_pool": "a100"}, {"funded": False}, {"pool": lab.pool.pk}):
        assert browse(lab.alice).post("/jobs/new/", form | change).status_code == 302
    sliced = {"pool": "a100", "gpus": 1, "slice": "1h", "command": "train"}
    assert "GPU-hours in h100" in api(lab.alice).post("/api/v1/jobs/", sliced).json()["warnings"][0]


def test_the_default_project_is_the_same_by_every_way_in(lab, browse, api):
    lab.alice.unix_account = "alice"
    lab.alice.save()
    lab.submit(lab.alice)
    accounts.set_member(actor=lab.director, account=lab.vision, user=lab.alice)
    job, program = {"pool": "h100", "gpus": 1, "command": "train"}, api(lab.alice)
    assert "language/chat, vision" in program.post("/api/v1/jobs/", job).json()["error"]["message"]

    browse(lab.alice).post(f"{lab.vision.get_absolute_url()}make-default/")

    for path in ("/jobs/new/", "/requests/new/"):
        assert "selected>vision<" in browse(lab.alice).get(path).text
    (default,) = program.get("/api/v1/accounts/?my_default=true").json()["results"]
    assert default["path"] == "vision"
    assert program.post("/api/v1/jobs/", job).json()["project"] == lab.vision.pk
    assert Directory(["alice"]).project(lab.alice, "") == lab.vision
