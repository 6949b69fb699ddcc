"""A run that lives on, as on a node that was cut off, is ended by the run that replaces it."""

import signal
import subprocess

from scheduling.backends.folders import Action, visit_to_job_folders
from tests.backends.rank_script import send

STATE = '"$GPUPORTAL_CHECKPOINT_DIR/state"'
KEEPS_SAVING = f"trap '' TERM; echo ready; for _ in $(seq 9000); do echo old >{STATE}; sleep 0.02; done"
SAVES_ONCE = f"echo new >{STATE}; sleep 0.2; cat {STATE}"


def names_in(folder):
    return sorted(path.name for path in folder.iterdir())


def test_every_rank_of_an_earlier_run_has_ended_before_the_next_run_begins(ranks):
    earlier = [ranks.start(KEEPS_SAVING, run=9, rank=rank).wait_until_ready() for rank in (0, 1)]

    later = [ranks.start(command, run=10, rank=rank) for rank, command in enumerate(["true", SAVES_ONCE])]

    assert [rank.wait_for_end().exit_code for rank in earlier + later] == [137, 137, 0, 0]
    assert later[1].log == "new\n"
    assert earlier[0].log == "ready\nGPU Portal: A later run of the job has taken over.\n"
    assert names_in(ranks.job_folder) == ["checkpoints", "work"]


def test_a_frozen_run_does_not_hold_up_the_next_and_ends_when_it_wakes(ranks):
    earlier = ranks.start(KEEPS_SAVING).wait_until_ready()
    send(signal.SIGSTOP, frozen := earlier.processes())

    assert ranks.start("true", run=2, patience=1).wait_for_end().exit_code == 0
    send(signal.SIGCONT, frozen)

    assert earlier.wait_for_end().exit_code == 137


def test_a_run_that_begins_after_its_replacement_runs_nothing(ranks):
    later = ranks.start(KEEPS_SAVING, run=2).wait_until_ready()

    earlier = ranks.start("echo began")

    assert "A later run of the job has begun" in earlier.wait_for_end().error
    assert "began" not in earlier.log
    assert later.process.poll() is None


def test_storage_that_is_away_ends_no_run(ranks):
    rank = ranks.start('mv "$PWD/../../job" "$PWD/../../away"; sleep 1.5')

    assert rank.wait_for_end().exit_code == 0


def test_what_a_killed_run_leaves_is_deleted_with_the_jobs_folder(ranks):
    ranks.start("echo ready; sleep 300").wait_until_ready()
    ranks.kill()

    _, script = visit_to_job_folders(Action.DELETE, {"run": str(ranks.job_folder)})
    subprocess.run(["sh", "-c", script], check=True)

    assert not ranks.job_folder.exists()
