"""A node goes down under a job of each kind. Its processes are signalled, and its slurmd comes back anew."""

import signal
import time
from contextlib import suppress
from datetime import UTC, datetime

import psutil
import pytest

from scheduling.backends.slurm.sbatch_jobs.wrapper import NO_WRAPPER
from scheduling.models import Run
from tests.backends.rank_script import send
from tests.lab import charged, last_run, state
from tests.slurm.cluster import ALICE, running_slurm
from tests.slurm.test_requeueing import outcomes
from tests.waiting import is_running, wait_for

pytestmark = pytest.mark.slurm

SILENCE_S = 30
SAVES, DIES = "trap 'exit 0' TERM", ":"


@pytest.fixture(scope="module")
def sandbox():
    with running_slurm(settings=[f"SlurmdTimeout={SILENCE_S}", "ReturnToService=1"]) as slurm:
        yield slurm


class Node:
    def __init__(self, slurm, name):
        self.slurm, self.name = slurm, name

    def processes(self):
        """Its slurmd, each slurmstepd, and their jobs' processes. Each names this sandbox's folder."""
        steps = set()
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                variables = process.environ()
                is_here = variables.get("SLURM_CONF") == self.slurm.environment["SLURM_CONF"]
                if is_here and variables.get("SLURMD_NODENAME") == self.name:
                    parent = process.parent()
                    steps |= {parent} if parent.name() == "slurmstepd" else set()
        slurmd = psutil.Process(int((self.slurm.folder / f"run/slurmd-{self.name}.pid").read_text()))
        return slurmd, list(steps), [child for step in steps for child in step.children(recursive=True)]

    def signal_jobs(self):
        send(signal.SIGTERM, self.processes()[2])

    def shut_down(self):
        """As systemd does. slurmd has nothing to save, so it is gone first."""
        slurmd, steps, jobs = self.processes()
        self.slurm.control("stop", f"slurmd-{self.name}")
        send(signal.SIGTERM, steps + jobs)
        psutil.wait_procs(steps, timeout=8)
        self._cut_power([slurmd, *steps, *jobs])

    def reset(self):
        slurmd, steps, jobs = self.processes()
        self._cut_power([slurmd, *steps, *jobs])

    def boot(self):
        self.slurm.control("boot", self.name)

    def _cut_power(self, processes):
        send(signal.SIGSTOP, processes)
        send(signal.SIGKILL, processes)
        wait_for(lambda: not any(is_running(process.pid) for process in processes))


@pytest.fixture
def node(slurm):
    yield (node := Node(slurm, "n1"))
    node.boot()


def start_one_of_each(lab, slurm, traps=(SAVES, DIES)):
    """On n1. Each finishes at once when it is run again."""
    slurm.run("scontrol", "update", "NodeName=n2", "State=DRAIN", "Reason=for later")
    jobs = {}
    for number, trap in enumerate(traps):
        for kind in ("portal", "wrapped", "plain"):
            began = slurm.work / f"began-{kind}-{number}"
            script = (
                f"[ ! -e {began} ] || exit 0; {trap}; touch {began}; for _ in $(seq 900); do sleep 1; done"
            )
            if kind == "portal":
                jobs[began] = lab.submit(lab.alice, command=script)
            else:
                second_line = NO_WRAPPER if kind == "plain" else ""
                jobs[began] = lab.adopted(slurm.sbatch(f"{second_line}\n{script}", "--gpus=1", "-t60"))
    lab.until(lambda: all(began.exists() and last_run(job).launched for began, job in jobs.items()))
    time.sleep(2)
    slurm.run("scontrol", "update", "NodeName=n2", "State=RESUME")
    return {began.name.removeprefix("began-"): job for began, job in jobs.items()}


def histories(lab, jobs):
    lab.until(lambda: all(state(job) in ("finished", "failed", "cancelled") for job in jobs.values()))
    return {name: outcomes(job) for name, job in jobs.items()}


def assert_only_the_second_runs_are_charged(lab):
    assert charged(lab.chat_hours) == sum(run.length_s for run in Run.objects.filter(number=2))


def test_jobs_that_are_signalled_while_slurm_lives_on(lab, slurm, node):
    jobs = start_one_of_each(lab, slurm)
    dependent = slurm.dependent(f"afterok:{jobs['wrapped-0'].submission_id}")

    node.signal_jobs()

    lost = {name: ["lost", "finished"] for name in jobs}
    # With no wrapper, and a node that never went down, nothing tells this from the job's own exit.
    assert histories(lab, jobs) == lost | {"plain-0": ["finished"], "plain-1": ["failed"]}
    slurm.wait_for_state(dependent, "COMPLETED")
    assert int(slurm.run("squeue", "-h", "-tall", f"-j{dependent}", "-o%S", SLURM_TIME_FORMAT="%s")) >= (
        last_run(jobs["wrapped-0"]).ended_at.timestamp()
    )


@pytest.mark.parametrize("goes_down", [Node.shut_down, Node.reset])
def test_a_node_that_is_soon_back(lab, slurm, node, goes_down):
    jobs = start_one_of_each(lab, slurm)

    goes_down(node)
    lab.dispatch()
    node.boot()
    wait_for(lambda: "reboot" in slurm.run("sinfo", "-h", "-nn1", "-o%E"))
    back_at = datetime.now(UTC)

    assert histories(lab, jobs) == {name: ["lost", "finished"] for name in jobs}
    assert all(run.ended_at <= back_at and run.failed_node == "n1" for run in Run.objects.filter(number=1))
    assert_only_the_second_runs_are_charged(lab)


@pytest.mark.parametrize("goes_down", [Node.shut_down, Node.reset])
def test_a_node_that_stays_away_is_not_paid_for_while_slurm_waits(lab, slurm, node, goes_down):
    jobs = start_one_of_each(lab, slurm, [SAVES])

    goes_down(node)

    assert histories(lab, jobs) == {name: ["lost", "finished"] for name in jobs}
    given_up_at = int(slurm.run("sinfo", "-h", "-nn1", "-pgpu", "-o%H", SLURM_TIME_FORMAT="%s"))
    assert all(run.ended_at.timestamp() <= given_up_at - SILENCE_S for run in Run.objects.filter(number=1))
    assert_only_the_second_runs_are_charged(lab)


@pytest.mark.parametrize("name", ["n1", "n2"])
def test_a_gang_is_lost_when_either_node_signals_its_processes(backend, slurm, name):
    backend.start_until_ready(f"{SAVES}; echo ready; sleep 300", ranks=backend.ranks(nodes=2))

    Node(slurm, name).signal_jobs()

    report = backend.wait_for_end()
    assert (report.shut_down, report.failed_node, report.intervention) == (True, name, None)
    assert slurm.field(report.engine_id, "State") == "FAILED"


def test_slurms_own_sigterm_and_a_scripts_are_no_shutdown(batch, slurm):
    stays = f"{SAVES}; echo ready; sleep 300"
    cancelled, requeued, signalled = (batch.submit(stays) for _ in range(3))
    batch.wait_until_ready(cancelled, requeued, signalled)
    tidy = batch.submit("sleep 1; trap '' TERM; kill 0; kill $PPID")

    slurm.run("scancel", cancelled, user=ALICE)
    slurm.run("scontrol", "requeue", requeued, user=ALICE)
    slurm.run("scancel", "--full", "--signal=TERM", signalled, user=ALICE)

    reports = [batch.wait_for_end(job_id) for job_id in (cancelled, requeued, signalled, tidy)]
    assert [report.intervention for report in reports] == ["cancelled", "requeued", None, None]
    assert [report.shut_down for report in reports] == [False] * 4


def test_nothing_starts_on_a_node_until_a_restarted_controller_knows_its_gpus(batch, slurm):
    """Slurm 23.11 takes a job's end for a sign of life, and would start the next without GPUs."""
    first = batch.submit("echo ready; sleep 300", nodes=2)
    batch.wait_until_ready(first)
    second = slurm.sbatch('echo "on $CUDA_VISIBLE_DEVICES"', "--gpus-per-node=1")
    slurm.control("stop")
    slurm.control("start")
    slurm.run("scancel", first)
    slurm.wait_for_state(first, "CANCELLED")

    wait_for(lambda: batch.release(second) and slurm.field(second, "Reason") != "JobHeldUser")

    assert wait_for(lambda: slurm.output(second)) == "on 0\n"
