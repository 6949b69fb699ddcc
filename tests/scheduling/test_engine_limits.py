"""Jobs that an engine would not start, for reasons of its own."""

from dataclasses import dataclass
from datetime import timedelta

from budgets.services import accounts
from gpuportal.core import clock
from gpuportal.core.models import Notification
from gpuportal.core.services import people
from scheduling.backends.engine_limits import GPUS, Limit
from scheduling.backends.protocol import RunReport, RunState
from scheduling.backends.submissions import Intake
from scheduling.explanations.waiting import waits_of
from scheduling.jobs.waiting_for import WaitKind, WaitsFor
from scheduling.models import Job
from tests.fake_cluster import node, submission
from tests.gpu_map.looking import look
from tests.lab import charged, last_run, state


@dataclass
class ChatsLimit:
    most: int
    used: int = 0

    def on(self, claim):
        if claim.account == "chat":
            yield Limit("AssocGrpGRES", "the account chat", GPUS, self.most, self.used), claim.gpus


def test_no_run_is_preempted_for_a_job_that_is_over_a_limit(lab, cluster):
    lab.fund_halves()
    cluster.intake = Intake([], limits=ChatsLimit(4, used=4))
    spare = lab.start(lab.bob, 16, funded=False)
    job = lab.submit(lab.alice, 2)

    lab.wait("10m", every="2m")
    assert (last_run(spare).stop, job.runs.count()) == ("", 0)

    cluster.intake = Intake([], limits=ChatsLimit(4, used=2))
    lab.wait("10m", every="1m")
    assert state(job) == "running"


def test_only_as_many_start_as_fit_a_limit_together_and_people_take_turns(lab, cluster):
    accounts.set_member(actor=lab.director, account=lab.chat, user=lab.bob)
    cluster.intake = Intake([], limits=ChatsLimit(2))
    jobs = [lab.submit(person, project=lab.chat) for person in (lab.alice, lab.alice, lab.alice, lab.bob)]

    lab.dispatch()

    assert list(map(state, jobs)) == ["running", "waiting", "waiting", "running"]


def test_a_limit_as_large_as_the_cluster_does_not_stop_preemption(lab, cluster):
    lab.fund_halves()
    cluster.intake = Intake([], limits=ChatsLimit(16, used=16))
    lab.start(lab.bob, 16, funded=False)
    job = lab.submit(lab.alice, 2)

    lab.wait("10m", every="1m")

    assert state(job) == "running"


def test_a_run_that_is_held_back_is_never_shown_as_running_and_starts_soon_after(
    lab, cluster, monkeypatch, browse, api
):
    def hold_back(launch):
        cluster.reports[launch.run.key] = RunReport(RunState.STARTING, held_back_by="AssocGrpCpuLimit")

    hours, _ = lab.fund_halves()
    with monkeypatch.context() as patch:
        patch.setattr(cluster, "start", hold_back)
        patch.setattr(cluster, "stop", lambda notice: cluster.reports.pop(notice.run.key))
        job = lab.submit(lab.alice)
        lab.dispatch()
        page = browse(lab.alice).get(job.get_absolute_url()).text
        assert ">starting<" in page
        assert ">running<" not in page
        assert api(lab.alice).get(f"/api/v1/jobs/{job.pk}/").json()["is_starting"]

        while job.runs.filter(was_kept_waiting=True).exclude(ended_at=None).count() < 8:
            lab.wait("1m")
        assert (state(job), charged(hours)) == ("waiting", 0)
        assert "with the reason AssocGrpCpuLimit" in browse(lab.alice).get(job.get_absolute_url()).text

    lab.wait("3m", every="1m")

    shown = api(lab.alice).get(f"/api/v1/jobs/{job.pk}/").json()
    assert (shown["state"], shown["is_starting"]) == ("running", False)


def test_a_job_is_left_to_its_reservation_only_once_it_is_taken_in(lab, cluster):
    people.change_person(actor=lab.director, person=lab.alice, unix_account="carol")
    reserved = {"reservation": "demo", "waits_for": WaitsFor(WaitKind.RESERVATION, "demo")}
    queue = [submission("7", **reserved), submission("8", unix_account="stranger", **reserved)]
    cluster.intake = Intake(queue, for_reservations=["7", "8"])

    lab.dispatch()

    assert (set(cluster.let_gone), cluster.launches) == ({"7"}, {})


def test_a_job_larger_than_a_limit_waits_for_it_to_be_raised_and_its_owner_is_told_once(lab, cluster):
    people.change_person(actor=lab.director, person=lab.alice, unix_account="carol")
    array = [submission(f"7_{task}", gpus=6, account="chat", billed_to="chat") for task in (1, 2)]
    cluster.intake = Intake(array, limits=ChatsLimit(4))

    lab.wait("3m", every="1m")

    job = Job.objects.get(submission_id="7_1")
    assert "cannot start until the limit is raised" in waits_of([job])[job.pk].sentence
    assert Notification.objects.filter(text__contains="limited to 4 GPUs").count() == 1

    cluster.intake = Intake(array, limits=ChatsLimit(6))
    lab.dispatch()
    assert list(Job.objects.order_by("pk").values_list("state", "wait_kind")) == [
        ("running", ""),
        ("waiting", "limit"),
    ]


def test_a_refused_job_that_the_engine_started_loses_its_refusal(lab, cluster):
    started = submission("7", unix_account="stranger", is_running=True, refusal="Nobody has that account.")
    cluster.intake = Intake([started, submission("8", unix_account="stranger", is_running=True)])

    lab.dispatch()

    assert cluster.refusals == {"7": ""}


def test_a_reserved_node_keeps_its_runs_takes_no_more_and_alarms_nobody(lab, cluster, browse):
    lab.fund_halves()
    there = lab.start(lab.bob, 12, funded=False, gpus_per_node=6)
    now, until = clock.now(), clock.now() + timedelta(hours=1)
    cluster.nodes["n2"] = node("n2", reserved=[(clock.to_seconds(now), clock.to_seconds(until))])
    job = lab.submit(lab.alice, 16)

    lab.wait("10m", every="2m")

    assert (last_run(there).stop, job.runs.count()) == ("", 0)
    assert f"n2, which is reserved in Slurm until {clock.format_moment(until)}" in (
        waits_of([job])[job.pk].sentence
    )
    page = look(browse(lab.alice))
    assert [(each.row.condition.word, each.row.needs_a_look) for each in page.context["nodes"]] == [
        ("", False),
        ("reserved", False),
    ]
    assert "reserved until" in page.text

    lab.wait("60m", every="5m")
    assert state(job) == "running"
