"""Adding, checking and watching clusters, on the pages and through the API."""

import pytest

from budgets.services import accounts
from gpuportal.core.services import people
from scheduling.backends.submissions import Intake
from scheduling.models import Cluster, Job
from tests.fake_cluster import outside_work, submission
from tests.lab import last_run

SLURM = {"partition": "gpu", "slurm_conf": "/etc/slurm/slurm.conf"}
NEW = {"name": "hpc", "pool": "a100", "governed": "False"} | SLURM


@pytest.fixture
def used(lab, cluster):
    cluster.outside = [outside_work("7", owner="=carol", gpus=4)]
    cluster.change_gpus("n1", range(4), outside_holder="=carol (job 7)")
    lab.wait("2h")


def test_a_connection_is_checked_before_it_has_a_name_and_nothing_is_saved(lab, cluster, browse):
    cluster.is_down = True

    page = browse(lab.director).post("/new-cluster/slurm/", SLURM | {"check": "", "governed": "True"}).text

    assert "No answer." in page
    assert "is required" not in page
    assert Cluster.objects.count() == 1


def test_a_cluster_is_added_watched_and_governed_later(lab, browse):
    page = browse(lab.director).post("/new-cluster/slurm/", NEW, follow=True)
    assert "only watches" in page.text
    assert Cluster.objects.get(name="hpc").pool.gpus == 16

    page = browse(lab.director).post("/clusters/hpc/settings/", NEW | {"governed": "True"}, follow=True)

    assert "sbatch --partition=gpu" in page.text
    assert "hpc" in browse(lab.bob).get("/clusters/").text


def test_a_cluster_joins_a_pool_that_exists(lab, browse):
    browse(lab.director).post("/new-cluster/slurm/", NEW | {"pool": "h100"})

    assert lab.pool.clusters.count() == 2


@pytest.mark.parametrize(
    ("changes", "error"),
    [({"partition": "--all"}, "not the name of one partition"), ({"name": "h100"}, "already exists")],
)
def test_bad_input_is_named_and_what_was_typed_is_kept(lab, browse, changes, error):
    page = browse(lab.director).post("/new-cluster/slurm/", NEW | changes).text

    assert error in page
    assert 'value="a100"' in page
    assert Cluster.objects.count() == 1


def test_the_same_gpus_are_not_added_twice(lab, browse):
    lab.add_cluster("first", "slurm", **SLURM)

    assert "already in the pool h100" in browse(lab.director).post("/new-cluster/slurm/", NEW).text


def test_outside_work_fills_the_pages(lab, used, browse):
    client = browse(lab.bob)

    assert "job 7" in client.get("/clusters/h100/", headers={"HX-Request": "true"}).text
    assert "=carol (job 7)" in client.get("/gpus/").text
    assert "Outside work" in client.get("/pools/h100/plot/").text
    assert client.get("/clusters/h100/use.csv").getvalue().decode().splitlines()[1] == "'=carol,,,,1,8.0"
    assert client.get("/clusters/h100/?days=100000000").status_code == 404


def test_outside_work_in_the_api(lab, used, api):
    client = api(lab.bob)

    assert client.get("/api/v1/outside-runs/?live=true").json()["results"][0]["name"] == "job 7"
    assert client.get("/api/v1/clusters/h100/outside-use/?days=7").json() == [
        {"owner": "=carol", "account": "", "person": None, "project": None, "runs": 1, "gpu_seconds": 28800}
    ]


def test_a_cluster_through_the_api(lab, api):
    client, connection = api(lab.director), {"backend": "slurm", "options": SLURM}

    checked = client.post("/api/v1/clusters/check-connection/", connection, format="json")
    added = client.post("/api/v1/clusters/", connection | {"name": "hpc", "pool": "a100"}, format="json")
    moved = client.patch("/api/v1/clusters/hpc/", {"options": {"partition": "other"}}, format="json")

    assert checked.json()[0] == {"severity": "ok", "text": "It answers."}
    assert (added.json()["governed"], added.json()["options"]) == (False, SLURM)
    assert moved.json()["options"]["partition"] == "other"
    assert api(lab.bob).get("/api/v1/clusters/hpc/").json()["options"] is None


def test_a_submitted_jobs_page_says_how_it_was_read_and_its_owner_can_attach(lab, cluster, browse):
    people.change_person(actor=lab.director, person=lab.alice, unix_account="carol")
    cluster.intake = Intake([submission("7", time_limit_s=86400, signal="SIGUSR1")])
    lab.wait("2s", every="1s")
    job = Job.objects.get()

    page = browse(lab.alice).get(job.get_absolute_url()).text

    assert "was capped at 8h" in page
    assert f"attach {last_run(job).key}" in page
    assert "attach" not in browse(lab.bob).get(job.get_absolute_url()).text


def test_the_submit_form_asks_for_an_image_only_where_there_is_kubernetes(lab, browse):
    assert 'name="image"' not in browse(lab.alice).get("/jobs/new/").text
    pods = lab.add_cluster("pods", "kubernetes", kubeconfig="/kubeconfig", namespace="jobs")
    people.change_person(actor=lab.director, person=lab.alice, unix_account="carol")
    job = {"project": lab.chat.pk, "pool": lab.pool.pk, "gpus": 1, "slice_s": "1h", "funded": "True"}
    job |= {"command": "train", "notice_signal": "SIGTERM", "image": "trainer:1"}

    browse(lab.alice).post("/jobs/new/", job)
    lab.dispatch()

    assert last_run(Job.objects.get()).cluster == pods


def test_someone_with_two_projects_chooses_a_default(lab, browse):
    assert "my default" not in browse(lab.alice).get(lab.chat.get_absolute_url()).text
    accounts.set_member(actor=lab.director, account=lab.vision, user=lab.alice)
    assert "Make it my default" in browse(lab.alice).get(lab.chat.get_absolute_url()).text

    page = browse(lab.alice).post(f"/accounts/{lab.chat.pk}/make-default/", follow=True)

    assert "your default" in page.text
