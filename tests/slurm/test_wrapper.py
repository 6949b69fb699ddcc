"""What the hook's wrapper gives an sbatch job, and what it leaves as it was. Jobs run side by side."""

import time
from pathlib import Path

import pytest

from scheduling.backends.protocol import Intervention
from tests.backends.harness import AWAIT_NOTICE
from tests.backends.saved_url import saved_url
from tests.slurm.cluster import ALICE, DEPLOY
from tests.waiting import wait_for

pytestmark = pytest.mark.slurm

WORK = "echo ready; for _ in $(seq 3000); do sleep 0.1; done"
SHOW = "env | grep ^GPUPORTAL_ | sort"
SAVE = 'touch "$GPUPORTAL_CHECKPOINT_DIR/state"'


def variables_in(text):
    return dict(line.split("=", 1) for line in text.splitlines())


def test_a_script_runs_as_it_would_without_the_wrapper(batch, slurm):
    script = """#SBATCH --job-name=mine
        echo "$SLURM_JOB_NAME|$1|$#|$(basename "$0")|$(umask)|$PWD|$PATH|$signal|$(head -c 5)"
        greet; grep SigIgn /proc/self/status; tail -n 1 "$0"
        exit 3 # 'é' $(a) \\"""
    (slurm.work / "script").write_text(f"#!/bin/bash -e\n{script}\n")
    (slurm.work / "input").write_text("typed")
    variables = {"BASH_FUNC_greet%%": "() { echo hello; }", "signal": "mine", "PATH": "/bin:/usr/bin"}
    plain, wrapped = (
        slurm.run("sbatch", "--parsable", "-iinput", *where, "script", "a b", user=ALICE, **variables)
        for where in ([], ["--partition=governed", "--gpus=1"])
    )
    in_python = batch.submit("import sys; print(sys.version_info.major)", interpreter="/usr/bin/env python3")
    slurm.run("scontrol", "write", "batch_script", wrapped, "again", user=ALICE)
    again = slurm.run(
        "sbatch", "--parsable", "-iinput", "-pgoverned", "-G1", "again", "a b", user=ALICE, **variables
    )

    for job_id in (wrapped, again):
        assert batch.ending(batch.release(job_id)) == (3, False, False, False, False)
    slurm.wait_for_state(plain, "FAILED")
    assert slurm.output(plain).startswith("mine|a b|1|slurm_script|")
    assert slurm.output(wrapped) == slurm.output(again) == slurm.output(plain)
    assert (batch.wait_for_end(in_python).exit_code, slurm.output(in_python)) == (0, "3\n")


def test_slurms_own_signals_reach_the_script_once(batch, slurm):
    job_id = batch.submit(f'for name in INT USR1 TERM; do trap "echo got $name" $name; done; {WORK}')
    batch.wait_until_ready(job_id)

    def got():
        return [line[4:] for line in slurm.output(job_id).splitlines() if line.startswith("got")]

    for count, options in enumerate(["--batch -sINT", "--full -sUSR1", "--batch -sUSR1", ""], 1):
        slurm.run("scancel", *options.split(), job_id, user=ALICE)
        wait_for(lambda count=count: len(got()) >= count)
        time.sleep(0.5)  # for a second one to arrive

    assert batch.wait_for_end(job_id).intervention == Intervention.CANCELLED
    assert got() == ["INT", "USR1", "USR1", "TERM"]


def test_the_script_and_its_tasks_get_the_variables_and_squeue_shows_no_secret(batch, slurm):
    script = f"{SHOW} >batch-$SLURM_ARRAY_TASK_ID; srun /bin/sh -c '{SHOW}' >task-$SLURM_ARRAY_TASK_ID"
    inherited = {"GPUPORTAL_RUN": "9", "GPUPORTAL_SAVED_URL": "parent's", "SLURM_RESTART_COUNT": "4"}
    array = slurm.sbatch(script, "--gpus=1", "--array=1,2", **inherited)
    # For a list of names Slurm logs in as the owner, who has no shell here. Only Slurm 22 goes on without.
    export = "--export=PATH" if slurm.release == (22, 5) else "--export=NIL"
    exporting_none = slurm.sbatch(script, "--gpus=1", export)
    with saved_url() as portal:
        ids = [batch.release(f"{array}_1"), batch.release(f"{array}_2", url=portal.url)]
        ids.append(batch.release(exporting_none))
        assert [batch.wait_for_end(job_id).exit_code for job_id in ids] == [0, 0, 0]

    for job_id in ids:
        folder, task = batch.backend.folder_of(batch.ref(job_id)), job_id.partition("_")[2]
        alive = variables_in((slurm.work / f"batch-{task}").read_text())["GPUPORTAL_ALIVE_FILE"]
        assert alive.startswith(f"{folder}/alive-1-")
        expected = {
            "GPUPORTAL_ALIVE_FILE": alive,
            "GPUPORTAL_CHECKPOINT_DIR": f"{folder}/checkpoints",
            "GPUPORTAL_DONE_FILE": f"{folder}/runs/1/done",
            "GPUPORTAL_JOB": f"slurm-{job_id}",
            "GPUPORTAL_NODES": "1",
            "GPUPORTAL_NODE_RANK": "0",
            "GPUPORTAL_NOTICE_FILE": f"{folder}/runs/1/notice",
            "GPUPORTAL_RUN": "1",
        } | ({"GPUPORTAL_SAVED_URL": portal.url} if task == "2" else {})
        for where in ("batch", "task"):
            assert variables_in((slurm.work / f"{where}-{task}").read_text()) == expected
        assert Path(folder).stat().st_mode & 0o077 == 0
    assert "secret" not in slurm.run("squeue", "--states=all", "--json")


def test_a_save_is_reported_for_a_script_that_does_not_do_so(batch, slurm):
    with saved_url() as portal:
        job_id = batch.submit(f"{SAVE}; {WORK}", url=portal.url)

        wait_for(lambda: portal.saves)

    assert slurm.field(job_id, "State") == "RUNNING"


def test_the_report_says_whether_the_signal_was_felt(batch, slurm):
    go_on = f"echo ready; {AWAIT_NOTICE}; sleep 2"
    cases = [
        # The script, the signal, and whether it was felt.
        (f'{go_on}; cat "$GPUPORTAL_NOTICE_FILE"', "", False),
        (go_on, "SIGUSR1", False),  # it has no tasks
        (f"trap '' USR1; {go_on}", "B:SIGUSR1", False),
        (f"trap '' TERM; {go_on}", "SIGTERM", False),
        (f"srun sh -c 'trap \"\" USR1; {go_on}'", "SIGUSR1", False),
        (f"trap 'exit 0' USR1; {WORK}", "B:SIGUSR1", True),
        (f"trap 'exit 0' TERM; {WORK}", "SIGTERM", True),
        (f"srun sh -c 'trap \"exit 0\" USR1; {WORK}'", "SIGUSR1", True),
    ]
    ids = [batch.submit(script) for script, _, _ in cases]
    batch.wait_until_ready(*ids)

    kill_at, *_ = [batch.stop(job_id, signal=case[1]) for job_id, case in zip(ids, cases, strict=True)]

    assert [batch.ending(job_id) for job_id in ids] == [(0, True, felt, False, False) for *_, felt in cases]
    states = [slurm.field(job_id, "State") for job_id in ids]
    assert states == ["PENDING" if felt else "COMPLETED" for *_, felt in cases]
    assert slurm.output(ids[0]) == f"ready\n{int(kill_at.timestamp())}\n"


def test_when_the_grace_ends_only_a_job_that_said_it_was_done_has_finished(batch, slurm):
    done = batch.submit(f'touch "$GPUPORTAL_DONE_FILE"; {WORK}')
    dies = batch.submit(WORK)
    leaves = batch.submit(f"trap 'touch $GPUPORTAL_DONE_FILE; exit 0' TERM; {WORK}")
    stays = batch.submit(f"{SAVE}; trap '' TERM; {WORK}")
    batch.wait_until_ready(done, dies, leaves, stays)
    for job_id in (done, dies, leaves, stays):
        batch.stop(job_id, signal="")
        wait_for(Path(batch.backend.folder_of(batch.ref(job_id)), "runs/1/notice").exists)

    batch.stop(done, signal="", grace_s=3)
    slurm.wait_for_state(done, "COMPLETED")
    for job_id in (done, dies, leaves, stays):
        batch.stop(job_id, signal="", grace_s=-1)

    assert batch.ending(done) == (137, True, False, True, False)
    assert batch.ending(dies) == (143, True, False, False, False)
    assert batch.ending(leaves) == (0, True, False, False, False)
    assert batch.ending(stays) == (137, True, False, False, True)
    assert slurm.field(done, "State") == "COMPLETED"


def test_a_folder_that_cannot_be_used_stops_no_job_and_an_old_save_is_put_aside(batch, slurm):
    script = f'ls "$GPUPORTAL_CHECKPOINT_DIR"; {SAVE}; echo ready; {AWAIT_NOTICE}'
    taken, reused = (slurm.sbatch(script, "--gpus=1") for _ in range(2))
    old = slurm.work / ALICE / f"slurm-{reused}"
    slurm.run("mkdir", "-p", old / "checkpoints/of-an-old-job", user=ALICE)
    (slurm.work / ALICE / f"slurm-{taken}").mkdir()
    (slurm.work / ALICE / f"slurm-{taken}").chmod(0o777)

    batch.wait_until_ready(batch.release(taken), batch.release(reused))
    batch.stop(taken, signal="")

    assert batch.wait_for_end(taken).intervention == Intervention.REQUEUED
    assert (slurm.work / "checkpoints" / taken / "state").exists()
    assert slurm.output(reused) == "ready\n"
    assert len(list(old.glob("checkpoints-until-*/of-an-old-job"))) == 1


def test_without_the_wrapper_a_job_gets_only_its_signal_and_the_check_says_so(batch, slurm):
    wrapper = slurm.folder / "batch_wrapper.sh"
    wrapper.unlink()
    try:
        [finding] = [each.text for each in batch.backend.check(governed=True) if each.severity != "ok"]
        signalled, requeued = (batch.submit(f"{SHOW}; trap 'exit 0' USR1; {WORK}") for _ in range(2))
    finally:
        wrapper.write_text((DEPLOY / wrapper.name).read_text())
    batch.wait_until_ready(signalled, requeued)

    batch.stop(signalled, signal="B:SIGUSR1")
    batch.stop(requeued, signal="")

    assert "batch_wrapper.sh" in finding
    assert (batch.ending(signalled), slurm.output(signalled)) == ((0, None, None, False, None), "ready\n")
    assert batch.wait_for_end(requeued).intervention == Intervention.REQUEUED
