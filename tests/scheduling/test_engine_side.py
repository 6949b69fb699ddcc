"""The jobs that Slurm schedules by itself: their queue, and how they share the GPUs with the portal's."""

import pytest
from django.urls import reverse

from gpuportal.core import clock
from gpuportal.core.errors import Refused
from gpuportal.core.services import people
from scheduling.backends.engine_side import EngineSide, WaitingReport
from scheduling.backends.protocol import Finding, Severity
from scheduling.backends.submissions import Intake
from scheduling.models import Cluster, Job, OutsideJob
from scheduling.services import clusters
from scheduling.services.repairs import maintenance
from tests.fake_cluster import node, outside_work, submission
from tests.lab import HOUR
from tests.scheduling.test_engine_limits import ChatsLimit

SLURM = {"partition": "gpu", "slurm_conf": "/none"}


def waiting(key, **details):
    usual = {"name": "train", "owner": "carol", "account": "chat", "gpus": 1, "tasks": 1}
    usual |= {"submitted_at": clock.now(), "reason": "Priority", "is_for_portal": True}
    return WaitingReport(key, **usual | details)


@pytest.fixture
def engine(lab, cluster):
    """`engine(...)` sets what Slurm reports. alice's Unix account is carol."""
    people.change_person(actor=lab.director, person=lab.alice, unix_account="carol")
    cluster.put_in_line = []
    cluster.put_first = cluster.put_in_line.append

    cluster.taken_out = []
    cluster.take_out_of_line = cluster.taken_out.append

    def report(*submissions, queue=(), limits=None, **side):
        cluster.intake = Intake(
            submissions, limits=limits, engine_side=EngineSide(repr(queue), queue, **side)
        )
        lab.dispatch()
        lab.dispatch()

    return report


@pytest.fixture
def watched(lab):
    return clusters.change_cluster(actor=lab.director, cluster=Cluster.objects.get(), governed=False)


def waits():
    return list(Job.objects.order_by("id").values_list("wait_kind", flat=True))


def test_a_watched_queue_is_followed_and_lets_the_pool_rest(lab, cluster, engine, watched):
    engine(queue=[waiting("7"), waiting("8"), waiting("9")])
    untouched = OutsideJob.objects.get(key="9").pk
    engine(queue=[waiting("8", reason="Resources"), waiting("9")])
    skipped = lab.skipped_cycles.count
    lab.dispatch()

    assert list(OutsideJob.objects.values_list("key", "reason")) == [("8", "Resources"), ("9", "Priority")]
    assert OutsideJob.objects.get(key="9").pk == untouched
    assert lab.skipped_cycles.count == skipped + 1
    assert (Job.objects.count(), cluster.held) == (0, [])


def test_the_page_and_the_api_give_slurms_reasons_and_pick_as_for_other_jobs(
    lab, engine, watched, browse, api
):
    engine(
        queue=[
            waiting("7_[1-50]", tasks=50, reason="QOSMaxGRESPerUser"),
            waiting("8", owner="dan", account="x"),
        ]
    )

    def keys(**asked):
        page = browse(lab.outsider).get(reverse("queue"), asked)
        return [job.key for job in page.context["outside_waiting"]]

    page = browse(lab.outsider).get(reverse("queue")).text
    assert "<code>QOSMaxGRESPerUser</code> A limit of its QOS keeps it waiting." in page
    assert "No job is waiting" not in page
    assert keys(owner="alice") == keys(project_path="language/chat") == keys(search="alice") == ["7_[1-50]"]
    assert keys(owner="bob") == keys(sweep="1") == []
    (found,) = api(lab.outsider).get("/api/v1/outside-jobs/", {"owner": "dan"}).json()["results"]
    assert (found["job_id"], found["reason"]) == ("8", "Priority")


def test_of_a_governed_cluster_only_the_other_accounts_jobs_are_listed(engine):
    engine(queue=[waiting("7"), waiting("8", is_for_portal=False)])

    assert OutsideJob.objects.get().key == "8"


def test_while_slurms_jobs_wait_a_project_goes_first_for_its_weight_and_no_more(lab, cluster, engine):
    lab.fund_halves()
    jobs = [submission(job_id, gpus=4, time_limit_s=HOUR) for job_id in "123"]

    engine(*jobs, wants_gpus=True)
    assert waits() == ["first_in_line", "first_in_line", "other_accounts"]
    assert (cluster.put_in_line, cluster.launches) == (["1", "2"], {})

    engine(*jobs, wants_gpus=True, first_in_line=["1", "2"])
    assert (cluster.put_in_line, cluster.taken_out) == (["1", "2"], [])

    # Slurm may start these two at any moment, so the planner must not.
    engine(*jobs, first_in_line=["1", "2"])
    assert [launch.run.submission_id for launch in cluster.launches.values()] == ["3"]
    assert set(cluster.taken_out) == {"1", "2"}

    engine(*jobs)
    assert len(cluster.launches) == 3


@pytest.mark.parametrize("change", ["paused", "over its weight", "over a limit"])
def test_a_job_that_is_no_longer_due_its_place_is_held_again(lab, cluster, engine, change):
    lab.fund_halves()
    Cluster.objects.update(options={"accounts": "chat"})
    job = submission("1", gpus=4, billed_to="chat")
    engine(job, wants_gpus=True)
    assert waits() == ["first_in_line"]

    if change == "paused":
        maintenance.pause_pool(actor=lab.on_call, pool=lab.pool, reason="Repairs.")
    cluster.outside = [outside_work("9", account="chat", gpus=8)] if change == "over its weight" else []
    limits = ChatsLimit(2) if change == "over a limit" else None
    engine(job, wants_gpus=True, first_in_line=["1"], limits=limits)

    assert (set(cluster.taken_out), cluster.launches) == ({"1"}, {})
    assert waits() != ["first_in_line"]


def test_outside_work_counts_against_its_own_projects_weight_and_no_others(lab, cluster, engine):
    lab.fund(lab.language, 2)
    lab.fund(lab.chat, 2)
    lab.fund(lab.vision, 4)
    people.change_person(actor=lab.director, person=lab.bob, unix_account="dan")
    Cluster.objects.update(options={"accounts": "chat, vision"})
    cluster.outside = [outside_work("9", account="chat", gpus=8)]

    engine(submission("1", gpus=4), submission("2", gpus=4, unix_account="dan"), wants_gpus=True)

    assert waits() == ["other_accounts", "first_in_line"]


def test_a_job_over_a_limit_waits_for_that_and_leaves_the_turn_to_the_next(lab, cluster, engine):
    lab.fund_halves()
    jobs = [
        submission(job_id, gpus=gpus, billed_to="chat") for job_id, gpus in [("1", 8), ("2", 4), ("3", 4)]
    ]

    engine(*jobs, wants_gpus=True, limits=ChatsLimit(4))

    assert waits() == ["over_limit", "first_in_line", "other_accounts"]
    assert Job.objects.get(submission_id="1").wait_subject.startswith("AssocGrpGRES")
    assert (cluster.put_in_line, cluster.launches) == (["2"], {})


def test_a_job_that_would_run_into_a_reservation_leaves_the_turn_to_a_shorter_one(lab, cluster, engine):
    lab.fund_halves()
    start = clock.to_seconds(clock.now()) + 2 * HOUR
    cluster.nodes = {name: node(name, reserved=[(start, start + HOUR)]) for name in cluster.nodes}
    long, short = submission("1", gpus=8, time_limit_s=5 * HOUR), submission("2", gpus=8, time_limit_s=HOUR)

    engine(long, short, wants_gpus=True)

    assert (waits(), cluster.put_in_line, cluster.launches) == (["", "first_in_line"], ["2"], {})


def test_a_job_larger_than_the_weight_still_gets_its_turn(lab, engine):
    lab.fund_halves()
    engine(submission("1", gpus=16), submission("2"), wants_gpus=True)

    assert waits() == ["first_in_line", "other_accounts"]


def test_neither_spare_jobs_nor_those_of_a_paused_pool_go_first(lab, cluster, engine):
    lab.fund_halves()
    engine(submission("1", comment="spare"), wants_gpus=True)
    maintenance.pause_pool(actor=lab.on_call, pool=lab.pool, reason="Repairs.")
    engine(submission("1", comment="spare"), submission("2"), wants_gpus=True)

    assert (cluster.put_in_line, cluster.launches) == ([], {})


def test_narrowing_lets_waiting_jobs_go_without_withdrawing_them_and_keeps_running_ones(lab, cluster, engine):
    running, queued = submission("1", gpus=16), submission("2", gpus=16)
    engine(running, queued)

    engine(submissions=[running, queued], leaving=["2"])

    assert list(Job.objects.order_by("id").values_list("state", flat=True)) == ["running", "cancelled"]
    assert "It goes on in h100, as job 2." in Job.objects.last().note
    assert cluster.withdrawn == []


def test_the_accounts_are_typed_in_any_way_and_changed_on_the_page_and_by_the_api(lab, browse, api):
    cluster = lab.add_cluster("gpu", "slurm", **SLURM, accounts="Vision;chat  chat,")
    assert cluster.governed_accounts == ["chat", "vision"]

    page = browse(lab.director)
    page.post(
        reverse("cluster-settings", args=["gpu"]), SLURM | {"governed": True, "accounts": "speech chat"}
    )
    assert "governs only the jobs of chat, speech." in page.get(cluster.get_absolute_url()).text

    answer = api(lab.director).patch("/api/v1/clusters/gpu/", {"options": {"accounts": ""}}, format="json")
    assert answer.json()["governed_accounts"] == []
    for typed in (",", "a:b", "lab/chat"):
        with pytest.raises(Refused, match="Slurm's names"):
            clusters.change_cluster(actor=lab.director, cluster=cluster, options={"accounts": typed})


def test_saving_shows_the_checks_warnings(lab, cluster, browse):
    lab.add_cluster("gpu", "slurm", **SLURM)
    cluster.check = lambda governed: [Finding(Severity.OK, "Fine."), Finding(Severity.WARNING, "List chat.")]

    settings = SLURM | {"governed": True, "accounts": "language"}
    page = browse(lab.director).post(reverse("cluster-settings", args=["gpu"]), settings, follow=True)

    assert list(map(str, page.context["messages"])) == ["Saved the settings of gpu.", "List chat."]


def test_the_page_of_a_partition_that_is_handed_back_says_how_to_take_it_back(lab, browse):
    cluster = lab.add_cluster("gpu", "slurm", **SLURM, accounts="chat")
    Cluster.objects.update(handed_back=True)

    page = browse(lab.director).get(cluster.get_absolute_url()).text

    assert "<code>gpuportal-slurm take-back gpu</code>" in page
    assert "governs only" not in page
