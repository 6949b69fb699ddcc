"""Nodes, outside work, the portal's own runs as Slurm sees them, and watching."""

import subprocess

import pytest

from scheduling.backends.protocol import BackendError, Intervention, LaunchRefused, RunState
from scheduling.explanations.run_history import summarise_runs
from scheduling.models import Cluster, Job, OutsideRun
from tests.backends.harness import STAY
from tests.lab import last_run, state
from tests.slurm.cluster import ALICE, BOB
from tests.waiting import wait_for

pytestmark = pytest.mark.slurm


@pytest.fixture
def calls(monkeypatch):
    """The commands that the backend runs."""
    seen, run = [], subprocess.run

    def noting(command, **options):
        seen.append(command)
        return run(command, **options)

    monkeypatch.setattr(subprocess, "run", noting)
    return seen


def test_nodes_come_with_their_gpus_features_switch_and_health(backend, slurm):
    slurm.run("scontrol", "update", "NodeName=n1", "State=DRAIN", "Reason=fan")
    slurm.run("scontrol", "update", "NodeName=n2", "State=DOWN", "Reason=power")

    first, second = backend.backend.observe([]).nodes

    assert (first.name, len(first.gpus), first.cpus, first.memory_mb) == ("n1", 8, 16, 16000)
    assert (first.labels, first.switch) == ({"fast", "old", "gpu:fake"}, "left")
    assert (first.reachable, first.closed_because) == (True, "Slurm has it as DRAIN: fan")
    assert not second.reachable


def test_a_run_is_its_owners_on_the_chosen_node_with_its_part_of_the_node(backend, slurm):
    show = "echo $(id -un) $SLURMD_NODENAME $CUDA_VISIBLE_DEVICES $SLURM_CPUS_ON_NODE $SLURM_MEM_PER_GPU"
    backend.start_until_ready(f"{show}; env; echo ready; {STAY}", ranks=backend.ranks(nodes=2, gpus=3)[1:])

    report = backend.report()
    job_id = report.engine_run.partition("@")[0]
    assert backend.log().split()[:4] == [ALICE, "n2", "0,1,2", "6"]
    assert "mem=6000M" in slurm.field(job_id, "tres-alloc")
    assert "PYTEST" not in backend.log()  # nothing of the portal's own environment
    assert report.gpus == {"n2": [0, 1, 2]}


def test_the_attach_command_gives_a_shell_inside_the_run(lab, slurm):
    job = lab.submit(lab.alice, gpus=2, command=STAY)
    lab.until(lambda: job.runs.filter(launched=True))

    command = summarise_runs([last_run(job)])[0].attach_command.replace(" --pty", "")
    assert slurm.run("sh", "-c", f"{command} -c 'echo $CUDA_VISIBLE_DEVICES'", user=ALICE) == "0,1"


def test_a_gang_of_unequal_ranks_gets_all_of_its_gpus(backend):
    ranks = [backend.ranks(nodes=2, gpus=8)[0], backend.ranks(nodes=2, gpus=3)[1]]
    backend.start_until_ready(f"echo ready; {STAY}", ranks=ranks)

    assert sum(map(len, backend.report().gpus.values())) == 11


@pytest.mark.parametrize("unix_account", ["", "root", "no-such-user", "--uid=0"])
def test_nothing_runs_as_root_or_as_nobody_in_particular(backend, unix_account):
    with pytest.raises(LaunchRefused, match="Unix account"):
        backend.start("true", unix_account=unix_account)


def test_a_log_that_is_a_link_shows_only_what_its_owner_could_read(backend):
    backend.run('ln -sf /etc/shadow "$(dirname "$GPUPORTAL_NOTICE_FILE")/../log-0"')

    with pytest.raises(BackendError, match="Permission denied"):
        backend.log()


def test_a_run_that_is_cancelled_in_slurm_says_so(backend, slurm):
    backend.start_until_ready(f"echo ready; {STAY}")

    slurm.run("scancel", f"--user={ALICE}")

    assert backend.wait_for_end().intervention == Intervention.CANCELLED


def test_a_run_on_a_node_that_fails_is_lost(backend, slurm):
    backend.start_until_ready("echo ready; sleep 5")

    slurm.run("scontrol", "update", "NodeName=n1", "State=DOWN", "Reason=power")
    slurm.run("scontrol", "update", "NodeName=n1", "State=RESUME", check=False)  # it may be back by itself

    assert backend.wait_for_end().state == RunState.LOST


def test_outside_work_is_shown_and_planned_around(lab, slurm):
    theirs = slurm.sbatch(STAY, "--gpus=6", "-wn1", "--account=physics", user=BOB, partition="gpu")
    slurm.wait_for_state(theirs, "RUNNING")

    fits, too_large = lab.submit(lab.alice, 8, command=STAY), lab.submit(lab.alice, 4, command="true")
    lab.until(lambda: fits.runs.filter(launched=True))

    outside = OutsideRun.objects.get(ended_at=None)
    assert (outside.owner, outside.account, outside.gpus, outside.nodes) == (BOB, "physics", 6, ["n1"])
    assert state(too_large) == "waiting"
    slurm.run("scancel", theirs)
    lab.until_state(too_large, "finished")
    assert not OutsideRun.objects.filter(ended_at=None).exists()


def test_one_look_takes_as_many_calls_for_many_jobs_as_for_one(backend, slurm, calls):
    def calls_of_a_look():
        wait_for(lambda: all(backend.report(key).state == RunState.RUNNING for key in backend.refs))
        slurm.run("scontrol", "update", "PartitionName=governed", "State=UP")  # so that it reads the queue
        calls.clear()
        observation = backend.backend.observe(backend.refs.values())
        return len(calls), len(observation.runs), len(observation.intake.submissions)

    backend.start(STAY)
    few = calls_of_a_look()
    for number in range(2, 7):
        backend.start(STAY, f"run-{number}")
    slurm.sbatch(STAY, "--gpus=1", "--array=1-200")

    assert few[1:] == (1, 0)
    assert calls_of_a_look() == (few[0], 6, 200)


def test_a_watched_cluster_is_recorded_and_only_ever_read(lab, slurm, calls):
    Cluster.objects.update(governed_since=None)
    theirs = slurm.sbatch("sleep 2", "--gpus=3", partition="gpu")
    held = slurm.sbatch("true", "--gpus=1", "--account=unknown")
    calls.clear()

    ended = lab.until(OutsideRun.objects.filter(name=f"job {theirs}").exclude(ended_at=None).first)

    assert ended.gpus * ended.length_s == wait_for(lambda: slurm.gpu_seconds_by_run().get(ended.key))
    assert all(call[0] in ("squeue", "sinfo", "sacct", "sdiag") or "show" in call for call in calls)
    assert not Job.objects.exists()
    assert "REFUSED" not in slurm.field(held, "Comment")
