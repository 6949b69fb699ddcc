"""Jobs' folders on storage that maps owners, and runs that share one with the run that replaced them."""

import signal
from pathlib import Path

import pytest

from scheduling.backends.protocol import FilesReport, RunState
from tests.backends.rank_script import send
from tests.backends.saved_url import saved_url
from tests.mapped_storage import ONE_OWNER, OPEN_TO_ALL, mapped
from tests.slurm.cluster import ALICE
from tests.slurm.thorough.test_reboots import Node
from tests.waiting import is_running, wait_for

pytestmark = pytest.mark.slurm

STATE = '"$GPUPORTAL_CHECKPOINT_DIR/state"'
COUNT = f"echo $GPUPORTAL_RUN >>{STATE}; cat {STATE}"


@pytest.fixture
def volume(slurm):
    with mapped(slurm.work / ALICE, *ONE_OWNER, OPEN_TO_ALL) as folder:
        yield folder


def test_the_portals_own_job_resumes_and_is_tidied_away(backend, volume):
    backend.output_of(COUNT)

    assert backend.output_of(COUNT, "run-2", run_number=2) == "1\n2\n"
    assert backend.report("run-2").saved
    assert backend.tidy("delete_folders") == [FilesReport()]
    assert backend.tidy("remove_logs", "run-1", "run-2") == [FilesReport()] * 2
    assert list(volume.glob("*/*")) == []


def test_an_sbatch_job_keeps_its_folder_and_reports_its_save(batch, slurm, volume):
    with saved_url() as portal:
        job_id = batch.submit(f"{COUNT}; sleep 300", url=portal.url)

        wait_for(lambda: portal.saves)

    assert (volume / f"slurm-{job_id}/checkpoints/state").read_text() == slurm.output(job_id) == "1\n"


def test_a_run_whose_disk_fills_before_it_begins_has_failed_to_start(backend, slurm):
    (disk := slurm.work / ALICE).mkdir()
    slurm.run("mount", "-t", "tmpfs", "-o", "size=1m", "tmpfs", disk)
    try:
        slurm.run("scontrol", "update", "PartitionName=governed", "State=DOWN")
        backend.start("sleep 300", ranks=backend.ranks(nodes=2))
        for script in disk.glob("*/runs/*/rank-*.sh"):  # removing it must make no room
            script.with_name(f"kept-{script.name}").hardlink_to(script)
        slurm.run("dd", "if=/dev/zero", f"of={disk}/filler", "bs=1k", check=False)
        slurm.run("scontrol", "update", "PartitionName=governed", "State=UP")

        report = backend.wait_for_end()
    finally:
        slurm.run("umount", "--lazy", disk)

    assert (report.state, report.error) == (RunState.FAILED_TO_START, "The disk of the job's folder is full.")


def test_an_sbatch_job_on_a_node_that_was_cut_off_ends_and_leaves_its_next_run_alone(batch, slurm):
    keeps_saving = f"echo ready; for _ in $(seq 3000); do echo $GPUPORTAL_RUN >{STATE}; sleep 0.1; done"
    job_id = batch.submit(keeps_saving)
    batch.wait_until_ready(job_id)
    node = Node(slurm, slurm.field(job_id, "NodeList"))
    slurmd, steps, processes = node.processes()
    state = Path(batch.backend.folder_of(batch.ref(job_id)), "checkpoints/state")

    send(signal.SIGSTOP, [slurmd, *steps])
    try:
        slurm.run("scontrol", "update", f"NodeName={node.name}", "State=DOWN", "Reason=cut off")
        slurm.wait_for_state(job_id, "PENDING")
        batch.release(job_id)
        wait_for(lambda: slurm.output(job_id).count("ready") == 2)

        wait_for(lambda: not any(is_running(process.pid) for process in processes))
    finally:
        send(signal.SIGCONT, [slurmd, *steps])

    wait_for(lambda: not any(is_running(step.pid) for step in steps))
    assert wait_for(state.read_text) == "2\n"
    assert (slurm.field(job_id, "State"), slurm.field(job_id, "RestartCnt")) == ("RUNNING", "1")
