"""Naming several pools, or none, by each way in."""

from unittest.mock import Mock

import pytest

from budgets.models import Pool
from budgets.services.default_pool import set_default_pool
from gpuportal import limits
from gpuportal.client import Portal
from gpuportal.core.errors import Refused
from gpuportal.core.services.tokens import create_token
from scheduling import tasks
from scheduling.models import Cluster, Job
from scheduling.services import jobs, pools
from scheduling.services.repairs.maintenance import pause_pool
from scheduling.services.sweeps import retry_sweep
from tests.cli.conftest import URL
from tests.lab import HOUR
from tests.pipelines.helpers import sweep_of

KUBERNETES = {"kubeconfig": "/etc/kube", "namespace": "jobs", "jobs_dir": "/data/jobs"}
TEMPLATE = """
spec:
  tolerations: [{{key: {pool}}}]
  volumes: [{{name: data, persistentVolumeClaim: {{claimName: {claim}}}}}]
  containers: [{{volumeMounts: [{{name: data, mountPath: /data}}]}}]
"""


@pytest.fixture
def post(two, api):
    client = api(two.lab.bob)
    return lambda route="jobs/", **body: client.post(
        f"/api/v1/{route}", {"command": "x"} | body, format="json"
    )


def test_the_list_may_be_written_in_any_reasonable_way(post):
    for written in ("a100,h100", " A100 , h100,a100, ", ["a100", "H100"], ["a100,h100"]):
        job = post(pool=written).json()
        assert (job["pool"], job["pools"]) == ("a100", ["a100", "h100"])
    assert post(pool="h100,h100").json()["pools"] == ["h100"]
    assert Job.objects.last().pool_list is None


def test_a_bad_list_is_refused_with_its_cause(two, post):
    names = [f"p{n}" for n in range(limits.POOLS_OF_A_JOB + 1)]
    for name in names:
        pools.create_pool(actor=two.lab.director, name=name, gpus=0)
    for body, cause in [
        ({"pool": "h100,v100"}, "There is no pool named v100."),
        ({"pool": " , "}, "Name a pool"),
        ({"pool": {"h100": 1}}, "Not a valid string"),
        ({"pool": names}, "Name at most 8 pools."),
        ({"pool": "h100,p0"}, "The portal only watches p0"),
        ({"pool": "h100,a100", "gpus": 16}, "fits in a100 has 8 GPUs"),
        ({"pool": "h100,a100", "cluster": "h100"}, "Name the cluster or several pools"),
        ({"pool": "h100,a100", "excluded_nodes": ["x9"]}, "no node named x9"),
    ]:
        answer = post(**body)
        assert (answer.status_code, cause in answer.text) == (400, True), answer.text
    assert post(pool="h100,a100", excluded_nodes=["n1"]).status_code == 201


def test_pools_that_no_job_could_share_are_refused(two):
    two.make("kubernetes", a100=KUBERNETES)
    with pytest.raises(Refused, match="a100 runs only containers and h100 runs none"):
        two.submit()
    two.make("slurm", a100={"partition": "slow", "slurm_conf": "/etc/slurm.conf", "accounts": "vision"})
    with pytest.raises(Refused, match="governs only some accounts in a100"):
        two.submit()


def test_two_kubernetes_pools_share_saves_only_on_the_same_volume():
    def cluster(pool, claim):
        template = TEMPLATE.format(pool=pool, claim=claim)
        return Cluster(backend="kubernetes", options=KUBERNETES | {"pod_template": template})

    assert cluster("h100", "lab").shares_saves_with(cluster("a100", "lab"))
    assert not cluster("h100", "lab").shares_saves_with(cluster("a100", "other"))


def test_a_change_must_suit_each_pool(two):
    pools.change_pool(actor=two.lab.director, pool=two.a100, min_slice_s=HOUR)
    with pytest.raises(Refused, match="A slice in a100 is 1h"):
        jobs.change_job(actor=two.lab.bob, job=Job.objects.get(pk=two.submit().pk), slice_s=600)


def test_the_next_try_has_the_same_pools_even_if_one_is_renamed_or_retired(two):
    sweep, members = sweep_of(two.lab, 3, pool=two.both, gpus=8)
    two.cycle()
    two.end(members[2], code=1)
    two.cycle()
    (again,) = retry_sweep(actor=two.lab.bob, sweep=sweep)
    assert (again.pool, again.pools) == (two.h100, two.both)

    jobs.cancel_job(actor=two.lab.bob, job=again)
    Pool.objects.filter(name="a100").update(name="ampere")
    Cluster.objects.filter(name="h100").update(governed_since=None)
    last = jobs.resubmit_job(actor=two.lab.bob, job=Job.objects.get(pk=again.pk))
    two.cycle()
    assert two.where(last) == "ampere"


def test_a_job_that_names_no_pool_gets_its_projects_default(two, post, api):
    assert "vision has no default pool. Name one or more of: a100, h100." in post().text
    set_default_pool(actor=two.lab.director, project=two.lab.vision, pool=two.a100)
    assert post().json()["pools"] == ["a100"]

    two.lab.fund(two.lab.language, 4)
    two.lab.fund(two.lab.chat, 4)
    assert api(two.lab.alice).post("/api/v1/jobs/", {"command": "x"}, format="json").json()["pool"] == "h100"


def test_the_quote_covers_each_pool_and_warns_of_one_without_hours(two, api):
    two.lab.fund(two.lab.language, 4)
    two.lab.fund(two.lab.chat, 4)
    quote = api(two.lab.alice).post("/api/v1/jobs/quote/", {"pool": "a100,h100"}, format="json").json()

    assert [(each["pool"], each["covered"]) for each in quote["by_pool"]] == [("a100", False), ("h100", True)]
    assert quote["pool"] == "h100"
    assert quote["warning"] == "language/chat has too few free hours in a100, so it waits for h100."


def test_the_pages_show_it_in_each_pool(two, browse):
    for pool in two.both:
        two.fill(pool)
    client = browse(two.lab.bob)
    form = {"project": two.lab.vision.pk, "pool": two.a100.pk, "pool_2": two.h100.pk, "gpus": 1}
    form |= {"name": "either", "command": "x", "funded": "True", "notice_signal": "SIGTERM"}
    assert "In h100" in client.post("/jobs/new/quote/", form).text
    url = client.post("/jobs/new/", form).url
    two.cycle()
    tasks.forecast_all()

    page = client.get(url).text
    assert "of a100 or h100" in page
    assert (page.count("Place in line"), page.count("working it out")) == (2, 0)
    assert all("either" in client.get(f"/jobs/?pool={name}").text for name in ("h100", "a100"))


def test_a_manager_chooses_the_default_pool_on_the_projects_page(two, browse):
    project = two.lab.chat
    client = browse(two.lab.manager)
    assert "No default pool" in client.get(project.get_absolute_url()).text
    page = client.post(f"/accounts/{project.pk}/default-pool/", {"pool": two.a100.pk}, follow=True)

    assert "Default pool <strong>a100</strong>" in page.text
    assert browse(two.lab.alice).get("/jobs/new/").context["form"].initial["pool"] == two.a100


def test_the_terminal_takes_a_list_and_tells_of_each_pool(two, gpuportal, tmp_path):
    bob = two.lab.bob
    for pool in two.both:
        two.fill(pool)
    assert "In a100, with" in gpuportal(bob, "run", "--pool", "h100,a100", "--dry-run", "--", "x").out
    job = gpuportal(bob, "run", "--pool", "h100,a100", "--json", "--", "x").json
    two.cycle()

    why = gpuportal(bob, "why", job["id"]).out
    assert ("In h100: " in why, "In a100: " in why) == (True, True)
    assert "h100,a100" in gpuportal(bob, "jobs", "--pool", "a100").out

    assert gpuportal(two.lab.director, "default-pool", "a100", "-p", "vision").code == 0
    assert gpuportal(bob, "default-pool").out == "The default pool of vision is a100.\n"
    (tmp_path / "study.yaml").write_text("steps:\n a: {command: x, pool: [h100, a100]}\n b: {command: x}\n")
    assert gpuportal(bob, "run", "--file", "study.yaml").code == 0
    assert [each.pools for each in Job.objects.filter(name__in="ab").order_by("name")] == [
        two.both,
        [two.a100],
    ]


def test_the_client_takes_a_list_and_each_run_names_its_pool(two, wire):
    two.fill(two.h100)
    portal = Portal(URL, create_token(actor=two.lab.bob, name="test")[1])
    job = portal.submit("x", pool=["h100", "a100"])
    two.cycle()

    assert (job.refresh().pool, job.pools) == ("a100", ["h100", "a100"])
    assert [run.pool for run in job.runs()] == ["a100"]


@pytest.mark.parametrize("gpus", [0, 1])
def test_a_session_on_an_engine_starts_in_a_later_pool(two, gpus):
    two.make("slurm", h100={"partition": "h100"}, a100={"partition": "a100"})
    pause_pool(actor=two.lab.on_call, pool=two.h100, reason="Cooling.")
    job = two.submit(session="shell", command="", gpus=gpus)
    two.cycle()
    assert two.where(job) == "a100"
    assert [launch.is_session for launch in two.fakes["a100"].launches.values()] == [True]


def test_a_shell_cannot_mix_this_machine_with_an_engine(two, gpuportal, monkeypatch):
    two.make("slurm", a100={"partition": "a100"})
    monkeypatch.setattr("gpuportal.cli.shell.sys", Mock())  # a terminal
    assert "Name one pool, or give --jupyter" in gpuportal(two.lab.bob, "shell", "--pool", "a100,h100").err
    assert not Job.objects.exists()
