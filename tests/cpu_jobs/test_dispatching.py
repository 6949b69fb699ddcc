"""Jobs without GPUs, from submission to their end. A node has 8 GPUs, 64 CPUs and 512 GiB."""

from datetime import timedelta

import pytest

from budgets.models import FundedInterval
from gpuportal.core import clock
from gpuportal.core.errors import Refused
from scheduling.backends.submissions import Intake
from scheduling.cpu_jobs.planning import HURRIED_GRACE_S
from scheduling.explanations.waiting import waits_of
from scheduling.jobs.running_out import budget_warning
from scheduling.models import Demand, Node
from scheduling.selectors.snapshots import take_snapshot
from scheduling.services import jobs
from scheduling.services.repairs import maintenance, nodes
from tests.fake_cluster import submission
from tests.lab import HOUR, last_run, news, state

GIB = 1024
ON_N1 = {"excluded_nodes": ["n2"]}


def why(job):
    job.refresh_from_db()
    return waits_of([job])[job.pk].sentence


def given(lab, job):
    [rank] = lab.cluster.launches[last_run(job).key].ranks
    return len(rank.gpu_uuids), rank.cpus, rank.memory_mb


def make_it_an_engine(lab):
    lab.pool.clusters.update(backend="slurm")
    for person in (lab.alice, lab.sam):
        person.unix_account = person.username
        person.save()


def test_it_runs_with_no_hours_costs_nothing_and_is_never_shown_to_the_planner(lab):
    job = lab.submit(lab.alice, 0, cpus=2, memory_gb=6)
    assert take_snapshot(lab.pool, clock.now()).waiting == []
    lab.dispatch()
    lab.wait("1h")

    assert given(lab, job) == (0, 2, 6 * GIB)
    assert take_snapshot(lab.pool, clock.now()).runs == []
    lab.cluster.exit(job)
    lab.dispatch()
    assert state(job) == "finished"
    assert (FundedInterval.objects.count(), Demand.objects.count(), news(lab.alice)) == (0, 0, [])


def test_by_default_it_runs_beside_busy_gpus_and_through_their_turnover(lab):
    lab.fund_halves()
    first, _ = lab.start(lab.alice, 8, **ON_N1), lab.start(lab.bob, 8)
    job = lab.start(lab.sam, 0, **ON_N1)
    lab.cluster.exit(first)
    second = lab.start(lab.alice, 8)

    assert (given(lab, job), last_run(job).stop) == ((0, 1, 4 * GIB), "")
    assert given(lab, first) == given(lab, second) == (8, 56, 8 * 62_259)


@pytest.mark.parametrize(("threads", "cpus_each", "taken"), [(1, 7, 1), (2, 6, 2)])
def test_on_a_full_engine_the_next_gpu_job_leaves_it_cpus(lab, threads, cpus_each, taken):
    make_it_an_engine(lab)
    lab.cluster.change_node("n1", threads_per_core=threads)
    lab.fund_halves()
    short, _ = lab.start(lab.alice, 1, **ON_N1), lab.start(lab.alice, 7, **ON_N1)
    later, job = lab.submit(lab.alice, 1, **ON_N1), lab.submit(lab.sam, 0, **ON_N1)
    lab.dispatch()
    assert "work on GPUs holds the CPUs or memory" in why(job)

    lab.cluster.exit(short)
    lab.dispatch()

    assert [given(lab, each)[1] for each in (short, later, job)] == [8, cpus_each, taken]


@pytest.mark.parametrize("asked", [{}, {"cpus_per_gpu": 8}, {"memory_gb_per_gpu": 64}])
def test_a_gpu_job_starts_at_once_and_only_what_is_in_its_way_yields(lab, asked):
    lab.fund_halves()
    large = lab.start(lab.sam, 0, cpus=32, memory_gb=100, **ON_N1)
    small = lab.start(lab.bob, 0, **ON_N1)
    training = lab.submit(lab.alice, 8, **asked, **ON_N1)
    lab.dispatch()

    assert state(training) == "running"
    assert last_run(large).kill_at == clock.now() + timedelta(seconds=HURRIED_GRACE_S)
    assert bool(last_run(small).stop) == bool(asked)
    lab.wait("10s")
    assert (state(large), large.ran_s) == ("waiting", 0)
    assert "A job with GPUs needed its CPUs or memory. It starts again." in news(lab.sam)[0]


def test_a_gpu_job_cuts_short_the_grace_of_one_that_is_leaving(lab):
    job = lab.start(lab.sam, 0, cpus=60, **ON_N1)
    jobs.cancel_job(actor=lab.sam, job=job)
    lab.start(lab.alice, 8, **ON_N1)
    lab.wait("10s")
    lab.dispatch()

    assert state(job) == "cancelled"


def test_an_exclusive_sbatch_job_gets_its_node_whole(lab):
    make_it_an_engine(lab)
    job = lab.start(lab.sam, 0, **ON_N1)
    lab.cluster.intake = Intake(
        [submission("7", unix_account="alice", gpus=8, gpus_per_node=8, excluded_nodes=frozenset({"n2"}))], []
    )
    lab.dispatch()

    assert last_run(job).stop == "preemption"


def test_a_flood_yields_one_run_to_someone_who_has_none(lab):
    flood = [lab.submit(lab.alice, 0, cpus=32, priority=1000, **ON_N1) for _ in range(4)]
    lab.dispatch()
    job = lab.submit(lab.bob, 0, **ON_N1)
    lab.dispatch()
    lab.wait("30s")
    assert "other jobs without GPUs" in why(job)
    lab.wait("30s")

    assert [state(each) for each in (job, *flood)] == ["running", "running", "waiting", "waiting", "waiting"]


def test_people_take_turns_at_room_for_one(lab):
    first, second, other = (lab.submit(user, 0, cpus=64, **ON_N1) for user in (lab.alice, lab.alice, lab.bob))
    lab.dispatch()
    lab.wait("8h")
    lab.wait("1m")

    assert [state(each) for each in (first, second, other)] == ["failed", "waiting", "running"]
    assert first.note == "It reached its time limit of 8h."


def test_a_drained_node_is_not_empty_until_it_has_left(lab):
    job = lab.start(lab.alice, 0)
    node = last_run(job).nodes().get()
    nodes.drain_node(actor=lab.on_call, node=node, reason="A fan.")
    lab.dispatch()
    assert news(lab.on_call) == []
    lab.wait("1m")

    assert "is empty" in news(lab.on_call)[0]
    assert (state(job), job.run_count, node.pk in last_run(job).node_ids) == ("running", 2, False)


def test_it_leaves_before_maintenance_and_starts_only_if_it_ends_before(lab):
    running, starts_at = lab.start(lab.alice, 0), clock.now() + timedelta(seconds=HOUR + 30)
    window = {"starts_at": starts_at, "ends_at": starts_at + timedelta(hours=1), "reason": "Power."}
    maintenance.plan_maintenance(actor=lab.on_call, pool=lab.pool, **window)
    long, _ = lab.submit(lab.bob, 0), lab.start(lab.bob, 0, time_limit_s=600)
    assert "its time limit runs into maintenance" in why(long)
    lab.wait("59m")
    lab.wait("30s", every="10s")
    assert last_run(running).kill_at == starts_at

    lab.wait("1m")
    assert "no node that suits it is in service" in why(long)
    lab.wait("1h")
    assert (state(running), state(long)) == ("running", "running")


def test_nothing_starts_in_a_pause_and_a_lost_run_starts_again(lab):
    lost = lab.start(lab.alice, 0)
    maintenance.pause_pool(actor=lab.on_call, pool=lab.pool, reason="Storage.")
    lab.cluster.lose(lost)
    lab.dispatch()
    lab.wait("1m")
    assert why(lost) == "It waits because the pool is paused."

    maintenance.resume_pool(actor=lab.on_call, pool=lab.pool)
    lab.dispatch()
    assert [run.outcome for run in lost.runs.order_by("number")] == ["lost", ""]


def test_it_keeps_off_a_node_that_failed_to_start_it(lab):
    lab.cluster.broken_nodes.add("n1")
    job = lab.submit(lab.alice, 0)
    lab.wait("30s", every="10s")

    assert (job.runs.count(), last_run(job).node_ids) == (2, [Node.objects.get(name="n2").pk])


@pytest.mark.parametrize(
    ("asked", "refusal"),
    [
        ({"gpus": 0, "cpus": 65}, "the largest for it in h100 has 64 CPUs and 512 GiB"),
        ({"gpus": 0, "memory_gb": 513}, "the largest for it in h100 has 64 CPUs and 512 GiB"),
        ({"gpus": 0, "excluded_nodes": ["n1", "n2"]}, "No node in h100 is left"),
        ({"gpus": 0, "time_limit_s": 73 * HOUR}, "runs for at most 3d"),
        ({"gpus": 0, "cpus_per_gpu": 2}, "names its cpus and memory_gb"),
        ({"gpus": 1, "cpus": 2}, "With GPUs, give cpus_per_gpu"),
    ],
)
def test_what_could_never_run_is_refused(lab, asked, refusal):
    with pytest.raises(Refused, match=refusal):
        lab.submit(lab.alice, **asked)


def test_a_change_cannot_fund_it_or_lift_its_time_limit(lab):
    job = lab.submit(lab.alice, 0, time_limit_s=600)

    assert jobs.change_job(actor=lab.alice, job=job, time_limit_s=None).time_limit_s == 8 * HOUR
    with pytest.raises(Refused, match="free of charge"):
        jobs.change_job(actor=lab.alice, job=job, funded=True)


def test_only_one_that_has_to_borrow_is_warned(lab):
    assert budget_warning(lab.submit(lab.alice, 0, cpus=8, memory_gb=25)) == ""
    assert "at most 8 CPUs and 25.6 GiB left" in budget_warning(lab.submit(lab.alice, 0, cpus=9))
