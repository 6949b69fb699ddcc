"""Runs that wait in Slurm's own queue: first in its line, or to ask whether it would start them."""

from datetime import timedelta

import pytest

from gpuportal.core import clock
from gpuportal.core.services import people
from scheduling.backends.engine_side import EngineSide
from scheduling.backends.protocol import Intervention, RunReport, RunState
from scheduling.backends.submissions import Intake
from scheduling.explanations.waiting import waits_of
from scheduling.models import Cluster, Job, Node, Offer, Run
from scheduling.services import clusters, jobs, secrets
from scheduling.services.repairs import maintenance, nodes
from tests.fake_cluster import submission
from tests.lab import charged, last_run, state


class Slurm:
    """Makes the fake cluster keep waiting what it is given, unless the planner has chosen free GPUs."""

    def __init__(self, lab, cluster):
        self.lab, self.cluster, self.rule = lab, cluster, ""
        self._start, self._stop = cluster.start, cluster.stop
        cluster.start, cluster.stop, cluster.intake = self.start, self.stop, Intake([])

    def start(self, launch):
        self._start(launch)
        if self.rule and launch.account == "chat":
            self.cluster.reports[launch.run.key] = RunReport(RunState.STARTING, held_back_by=self.rule)
        elif Offer.objects.filter(key=launch.run.key).exists():
            self.cluster.reports[launch.run.key] = RunReport(RunState.STARTING, lacks_only_gpus=True)

    def stop(self, notice):
        self.cluster.take_back(notice.run)
        self._stop(notice)

    def has_queue(self, is_long=True, **side):
        self.cluster.intake = Intake([], engine_side=EngineSide("", [], wants_gpus=is_long, **side))
        self.cycles()

    def cycles(self):
        for _ in range(4):
            self.lab.dispatch()

    @property
    def line(self):
        waiting = [key for key, report in self.cluster.reports.items() if report.state == RunState.STARTING]
        return [self.cluster.launches[key] for key in waiting]

    def begin(self, launch, state=RunState.RUNNING, **details):
        usual = {"started_at": clock.now(), "engine_run": "7@1", "nodes": ["n2"]}
        self.cluster.reports[launch.run.key] = RunReport(state, **usual | details)


@pytest.fixture
def slurm(lab, cluster):
    lab.hours, _ = lab.fund_halves()
    return Slurm(lab, cluster)


def why(job):
    job.refresh_from_db()
    return waits_of([job])[job.pk].sentence


def test_a_job_of_the_portals_goes_first_for_its_weight_and_runs_from_when_slurm_starts_it(
    lab, cluster, slurm
):
    within, beyond = lab.submit(lab.alice, gpus=8), lab.submit(lab.alice, gpus=8)
    slurm.has_queue()
    lab.wait("30m", every="10m")

    (launch,) = slurm.line
    assert launch.leeway
    assert "in Slurm's line, ahead of" in why(within)
    assert (state(beyond), beyond.wait_kind) == ("waiting", "other_accounts")
    assert (state(within), Run.objects.count(), charged(lab.hours)) == ("waiting", 0, 0)

    slurm.begin(launch, gpus={"n2": range(8)})
    lab.wait("1m")

    run = last_run(within)
    assert (state(within), within.wait_kind, run.key, run.funded) == ("running", "", launch.run.key, True)
    assert ([each.name for each in run.nodes()], run.holdings.count()) == (["n2"], 8)
    assert run.save_token in launch.environment["GPUPORTAL_SAVED_URL"]
    cluster.exit(within)
    lab.dispatch()
    assert (state(within), charged(lab.hours)) == ("finished", 8 * 60)
    assert [each.run.job_key for each in cluster.launches.values()] == [within.key, beyond.key]


def test_one_that_began_and_ended_between_two_looks_is_charged_and_not_run_again(lab, cluster, slurm):
    job = lab.submit(lab.alice, gpus=2)
    slurm.has_queue()

    slurm.begin(*slurm.line, RunState.EXITED, ended_at=clock.now() + timedelta(seconds=30), exit_code=0)
    lab.wait("5m")

    assert (state(job), charged(lab.hours), len(cluster.launches)) == ("finished", 2 * 30, 1)


LOSSES = {
    "cancelled": lambda lab, job: jobs.cancel_job(actor=lab.alice, job=job),
    "held": lambda lab, job: jobs.hold_job(actor=lab.alice, job=job),
    "paused": lambda lab, job: maintenance.pause_pool(actor=lab.on_call, pool=lab.pool, reason="Repairs."),
    "watched": lambda lab, job: clusters.change_cluster(
        actor=lab.director, cluster=Cluster.objects.get(), governed=False
    ),
}


@pytest.mark.parametrize("loss", LOSSES)
def test_one_that_must_not_start_leaves_the_line_without_a_run(lab, slurm, loss):
    job = lab.submit(lab.alice)
    slurm.has_queue()
    assert slurm.line

    LOSSES[loss](lab, job)
    slurm.cycles()

    assert (slurm.line, Offer.objects.count(), Run.objects.count()) == ([], 0, 0)


def test_one_that_starts_as_it_is_cancelled_is_stopped(lab, cluster, slurm):
    job = lab.submit(lab.alice)
    slurm.has_queue()

    jobs.cancel_job(actor=lab.alice, job=job)
    slurm.begin(*slurm.line)
    lab.wait("10m", every="1m")

    assert (state(job), last_run(job).outcome) == ("cancelled", "cancelled")


@pytest.mark.parametrize("starts_meanwhile", [False, True])
def test_it_starts_once_when_slurms_queue_empties(lab, cluster, slurm, starts_meanwhile):
    job = lab.submit(lab.alice)
    slurm.has_queue()
    (offered,) = slurm.line
    if starts_meanwhile:
        cluster.take_back = lambda run: slurm.begin(offered)

    slurm.has_queue(False)

    assert (state(job), job.runs.get().key == offered.run.key) == ("running", starts_meanwhile)
    assert [report.state for report in cluster.reports.values()] == [RunState.RUNNING]


def test_scancel_cancels_it(lab, cluster, slurm):
    job = lab.submit(lab.alice)
    slurm.has_queue()

    cancelled = RunReport(RunState.FAILED_TO_START, intervention=Intervention.CANCELLED)
    cluster.reports[slurm.line[0].run.key] = cancelled
    slurm.cycles()

    assert (state(job), job.note, job.runs.count()) == ("cancelled", "It was cancelled in h100.", 0)


def test_an_administrators_hold_in_slurm_holds_it(lab, cluster, slurm):
    job = lab.submit(lab.alice)
    slurm.has_queue()

    held = RunReport(RunState.STARTING, held_back_by="JobHeldAdmin", is_on_hold=True)
    cluster.reports[slurm.line[0].run.key] = held
    slurm.cycles()

    assert (state(job), job.note, slurm.line) == ("held", "An administrator held it in h100.", [])


def test_a_project_whose_account_is_not_governed_does_not_go_first(lab, slurm, monkeypatch):
    monkeypatch.setattr(Cluster, "governed_accounts", ["vision"])
    lab.submit(lab.alice)
    lab.submit(lab.bob)
    slurm.has_queue()

    assert [launch.account for launch in slurm.line] == ["vision"]


def test_what_waits_in_line_follows_changes_to_the_job_its_secrets_and_the_nodes(lab, slurm):
    secrets.store_secret(actor=lab.alice, name="TOKEN", value="the first value")
    job = lab.submit(lab.alice, secrets=["TOKEN"])
    slurm.has_queue()

    Job.objects.filter(pk=job.pk).update(gpus=4)
    secrets.store_secret(actor=lab.alice, name="TOKEN", value="the second value")
    lab.wait("1m")
    slurm.cycles()
    (launch,) = slurm.line
    assert (len(launch.ranks[0].gpu_uuids), launch.environment["TOKEN"]) == (4, "the second value")

    nodes.drain_node(actor=lab.on_call, node=Node.objects.get(name="n1"), reason="A fan.")
    slurm.cycles()
    assert [each.leeway.excluded_nodes for each in slurm.line] == [["n1"]]


def test_jobs_without_gpus_give_back_what_they_borrowed_once_slurms_own_jobs_wait(lab, slurm):
    job = lab.start(lab.sam, 0, cpus=32)

    slurm.has_queue()
    lab.wait("10s")

    assert (state(job), last_run(job).outcome, slurm.line) == ("waiting", "preempted", [])


def test_it_asks_for_a_nodes_proportion_though_slurms_jobs_fill_the_nodes(lab, cluster, slurm):
    for name in cluster.nodes:
        cluster.change_gpus(name, range(8), outside_holder="job 9")
        cluster.change_node(name, cpus=4, outside_cpus=60)
    lab.submit(lab.alice, gpus=12)

    slurm.has_queue()

    assert [(len(rank.gpu_uuids), rank.cpus) for rank in slurm.line[0].ranks] == [(8, 64), (4, 32)]


def test_a_refusal_is_shown_and_fails_the_job_in_the_end(lab, cluster, slurm):
    job = lab.submit(lab.alice)
    cluster.refusal = "Slurm does not let carol use the account."
    slurm.has_queue()

    lab.wait("20m", every="1m")

    assert (state(job), charged(lab.hours)) == ("failed", 0)
    assert cluster.refusal in job.full_note


def test_a_job_that_could_run_in_either_of_two_clusters_waits_in_one_line(lab, cluster, slurm):
    lab.alice = people.change_person(actor=lab.director, person=lab.alice, unix_account="carol")
    lab.add_cluster("other", "slurm", partition="gpu", slurm_conf="/none")
    lab.submit(lab.alice)

    slurm.has_queue()

    assert (len(slurm.line), Run.objects.count()) == (1, 0)


def test_a_run_in_line_that_the_database_has_lost_is_cancelled(cluster, slurm):
    slurm.has_queue(strays=["7"])

    assert set(cluster.withdrawn) == {"7"}


def kept_waiting(lab, slurm, *submitted):
    """Slurm turns each job down once. Then bob's spare jobs take all of the GPUs."""
    slurm.rule = "AssocGrpCpuLimit"
    slurm.cycles()
    assert all(last_run(job).was_kept_waiting for job in submitted)
    return [lab.start(lab.bob, 8, funded=False) for _ in range(2)]


@pytest.mark.parametrize("kind", ["portal", "sbatch"])
def test_no_run_is_preempted_for_a_job_that_slurm_kept_waiting_until_it_lacks_only_gpus(
    lab, cluster, slurm, kind
):
    if kind == "sbatch":
        people.change_person(actor=lab.director, person=lab.alice, unix_account="carol")
        slurm.rule, cluster.intake = "AssocGrpCpuLimit", Intake([submission("7", gpus=8)])
        lab.dispatch()
    job = Job.objects.get() if kind == "sbatch" else lab.submit(lab.alice, 8)
    spare = kept_waiting(lab, slurm, job)

    lab.wait("16m", every="1m")
    assert (Run.objects.filter(stop=Run.Stop.PREEMPTION).count(), charged(lab.hours)) == (0, 0)
    assert job.runs.count() > 2
    assert "AssocGrpCpuLimit" in last_run(job).error

    slurm.rule = ""
    lab.wait("15m", every="1m")
    assert (state(job), sorted(map(state, spare))) == ("running", ["running", "waiting"])


def test_jobs_of_one_project_are_cleared_one_at_a_time_since_a_limit_may_have_room_for_one(
    lab, cluster, slurm
):
    both = [lab.submit(lab.alice, 4) for _ in range(2)]
    kept_waiting(lab, slurm, *both)
    slurm.rule = ""

    while not Run.objects.exclude(cleared_at=None):
        lab.wait("1m")
    assert Run.objects.exclude(cleared_at=None).count() == 1

    lab.wait("20m", every="1m")
    assert list(map(state, both)) == ["running", "running"]


def test_a_probe_that_gets_no_answer_is_sent_again_and_preempts_nobody(lab, cluster, slurm):
    job = lab.submit(lab.alice, 8)
    kept_waiting(lab, slurm, job)
    cluster.start = lambda launch: cluster.reports.update({launch.run.key: RunReport(RunState.STARTING)})
    keys = set()

    for _ in range(15):
        lab.wait("1m")
        keys.update(Offer.objects.values_list("key", flat=True))

    assert len(keys) > 1
    assert not Run.objects.filter(stop=Run.Stop.PREEMPTION)
