"""The queue is read again only if it may have changed, and what is remembered is never wrong."""

import subprocess
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from unittest.mock import patch

import pytest

from scheduling.backends.protocol import BackendError, Intervention, RunState
from scheduling.backends.slurm import SlurmBackend
from scheduling.backends.slurm.reading import queue
from scheduling.jobs.waiting_for import WaitKind
from tests.backends.harness import STAY
from tests.lab import state
from tests.slurm.thorough.test_faults import stopped, with_stand_in
from tests.waiting import wait_for

pytestmark = pytest.mark.slurm


class Looks:
    def __init__(self, slurm, monkeypatch):
        self.backend, self.programs, run = SlurmBackend(**slurm.options), [], subprocess.run

        def noting(command, **options):
            self.programs.append(command[0])
            return run(command, **options)

        monkeypatch.setattr(subprocess, "run", noting)

    def submissions(self):
        """Through a new backend, as the dispatcher looks."""
        return {each.id: each for each in replace(self.backend).observe([]).intake.submissions}

    def reads_the_queue(self):
        self.programs.clear()
        self.submissions()
        return "squeue" in self.programs

    def settle(self):
        wait_for(lambda: not self.reads_the_queue())


@pytest.fixture
def looks(slurm, monkeypatch):
    # So that no test passes by waiting for the queue to be forgotten.
    monkeypatch.setattr(queue, "LONGEST_KEPT", timedelta(hours=1))
    return Looks(slurm, monkeypatch)


def test_a_queue_that_others_only_read_is_not_read_again(looks, slurm):
    running = slurm.sbatch(STAY, "--gpus=1", partition="gpu")
    slurm.wait_for_state(running, "RUNNING")
    slurm.dependent(f"afterok:{running}", "--gpus=1")
    looks.settle()
    # The same for both looks, or an earlier test's job could grow too old to report in between.
    since = datetime.now(UTC)
    remembered = looks.backend.observe([], since=since)

    for command in ("squeue", "squeue --me", "sinfo", "sshare", f"scontrol show job {running}"):
        slurm.run(*command.split())

    assert not looks.reads_the_queue()
    queue._kept.clear()
    assert looks.backend.observe([], since=since) == remembered


def test_cycles_stop_reading_the_queue_while_jobs_only_run_and_wait(looks, lab, slurm):
    running = [lab.submit(lab.alice, command=STAY), lab.adopted(slurm.sbatch(STAY, "--gpus=1"))]
    lab.adopted(slurm.sbatch("true", "--gpus=1", "--hold"))
    slurm.sbatch("true", "--gpus=1", "--account=unknown")
    lab.until(lambda: all(job.runs.filter(launched=True) for job in running))

    def a_cycle_reads_nothing():
        looks.programs.clear()
        lab.dispatch()
        return "sdiag" in looks.programs and "squeue" not in looks.programs

    wait_for(a_cycle_reads_nothing)
    assert [state(job) for job in running] == ["running", "running"]


def test_a_run_that_another_process_saw_start_is_never_missed(looks, batch, slurm):
    looks.settle()
    in_this_process = dict(queue._kept)
    job_id = batch.submit(STAY)
    slurm.wait_for_state(job_id, "RUNNING")
    run = replace(batch.ref(job_id), engine_run=batch.report(job_id).engine_run)

    queue._kept.update(in_this_process)
    with patch.object(queue.Queue, "was_read_under", return_value=True):
        assert looks.backend.observe([run]).runs[run.key].state == RunState.RUNNING


def test_what_is_done_by_hand_shows_at_the_next_look(looks, slurm):
    def after(*command):
        looks.settle()
        slurm.run(*command)
        return looks.submissions().get(job_id)

    looks.settle()
    job_id = slurm.sbatch("true", "--gpus=1", "--time=10")

    assert looks.submissions()[job_id].time_limit_s == 600
    assert after("scontrol", "update", f"JobId={job_id}", "TimeLimit=20").time_limit_s == 1200
    assert after("scontrol", "hold", job_id).waits_for.kind == WaitKind.ADMINISTRATOR
    assert after("scontrol", "uhold", job_id).waits_for is None
    assert after("scancel", job_id) is None


def test_a_release_and_a_requeue_by_hand_show_at_the_next_look(looks, slurm):
    job_id = slurm.sbatch(STAY, "--gpus=1")
    looks.settle()

    slurm.run("scontrol", "release", job_id)
    slurm.wait_for_state(job_id, "RUNNING")
    assert looks.submissions()[job_id].is_running

    looks.settle()
    slurm.run("scontrol", "requeuehold", job_id)
    assert looks.submissions()[job_id].has_run


def test_a_job_that_slurm_starts_at_its_begin_time_is_seen(looks, slurm):
    job_id = slurm.sbatch(STAY, "--gpus=1", "--begin=now+3", partition="gpu")
    looks.settle()

    slurm.wait_for_state(job_id, "RUNNING")

    assert f"job {job_id}" in [work.name for work in looks.backend.observe([]).outside]


def test_a_run_that_slurm_ends_is_seen_by_its_node_alone(looks, batch, slurm):
    counters = slurm.work / "counters"
    counters.write_text(slurm.run("sdiag"))
    job_id = batch.submit(STAY)
    slurm.wait_for_state(job_id, "RUNNING")
    batch.backend = looks.backend = with_stand_in(batch, slurm, "sdiag", f"cat {counters}")
    looks.settle()
    assert batch.report(job_id).state == RunState.RUNNING

    slurm.run("scancel", job_id)

    assert batch.wait_for_end(job_id).intervention == Intervention.CANCELLED


def test_a_begin_time_passes_without_a_change_in_slurm(looks, slurm, time_machine):
    job_id = slurm.sbatch("true", "--gpus=1", "--begin=now+600")
    looks.settle()

    time_machine.move_to(looks.submissions()[job_id].waits_for.until)

    assert looks.submissions()[job_id].waits_for is None


def test_the_queue_is_read_while_slurm_may_drop_a_job_for_its_deadline(looks, slurm, time_machine):
    job_id = slurm.sbatch("true", "--gpus=1", "--time=10", "--deadline=now+20minutes")
    looks.settle()

    time_machine.move_to(looks.submissions()[job_id].submitted_at + timedelta(minutes=11))

    assert looks.reads_the_queue()
    assert looks.reads_the_queue()


def test_the_queue_is_read_every_so_often_and_none_is_kept_for_longer(looks, time_machine):
    replace(looks.backend, partition="gpu").observe([])
    looks.settle()

    time_machine.move_to(datetime.now(UTC) + queue.LONGEST_KEPT)

    assert looks.reads_the_queue()
    assert [partition for _, partition in queue._kept] == ["governed"]


def test_a_silent_controller_is_not_answered_for_and_a_restarted_one_is_read(looks, slurm):
    job_id = slurm.sbatch("true", "--gpus=1")
    looks.settle()

    with stopped(slurm), pytest.raises(BackendError):
        looks.submissions()

    assert looks.reads_the_queue()
    assert job_id in looks.submissions()


def test_an_edit_shows_even_if_a_reset_leaves_the_same_counts(looks, slurm):
    job_id = slurm.sbatch("true", "--gpus=1")
    for minutes in (10, 20):
        slurm.run("sdiag", "--reset")
        slurm.run("scontrol", "update", f"JobId={job_id}", f"TimeLimit={minutes}")

        assert looks.submissions()[job_id].time_limit_s == minutes * 60
        looks.settle()


@pytest.mark.parametrize("script", ["exit 1", "echo something else"])
def test_without_the_counters_the_queue_is_always_read(looks, backend, slurm, script):
    looks.backend = with_stand_in(backend, slurm, "sdiag", script)

    assert looks.reads_the_queue()
    assert looks.reads_the_queue()
