"""A Slurm that keeps no history, whose users have login shells, and whose nodes' root is squashed."""

from shlex import quote

import pytest

from scheduling.models import Run
from scheduling.services import runs
from tests.lab import charged, last_run
from tests.slurm.cluster import ALICE, running_slurm
from tests.slurm.test_check import trouble
from tests.slurm.test_requeueing import outcomes

pytestmark = pytest.mark.slurm

ACCOUNTING = [f"AccountingStorage{name}" for name in ("Type", "Host", "Port", "Pass", "TRES")]
SAVES_AND_RESUMES = """
    state=$GPUPORTAL_CHECKPOINT_DIR/state
    [ ! -e "$state" ] || exit 0
    trap 'touch "$state"; exit 0' TERM
    touch {began}; for _ in $(seq 300); do sleep 1; done
"""


@pytest.fixture(scope="module")
def sandbox():
    with running_slurm(settings=ACCOUNTING, login=ALICE) as slurm:
        yield slurm


@pytest.fixture
def lists_jobs(sandbox):
    if sandbox.release == (23, 2):
        pytest.skip("The check refuses this release without slurmdbd.")


def start_one_of_each(lab, slurm):
    began = [slurm.work / f"began-{kind}" for kind in ("portal", "wrapped", "tasks")]
    own, submitted, task = (SAVES_AND_RESUMES.format(began=path) for path in began)
    jobs = [
        lab.submit(lab.alice, command=own),
        lab.adopted(slurm.sbatch(submitted, "--gpus=1", "--comment=slice=1h,grace=60s")),
        lab.adopted(slurm.sbatch(f"srun sh -c {quote(task)}", "--gpus=1", "--comment=slice=1h,grace=60s")),
    ]
    lab.until(lambda: all(path.exists() for path in began) and all(last_run(job).launched for job in jobs))
    return jobs


def test_the_check_only_warns_unless_the_release_needs_it(backend, slurm):
    if slurm.release == (23, 2):
        assert trouble(backend, governed=False).startswith("Slurm 23.02 cannot list its jobs without")
        return
    assert trouble(backend).startswith("Slurm runs without slurmdbd, so work that ends while")
    assert [each.severity for each in backend.backend.check(governed=True)].count("problem") == 0


def test_jobs_of_each_kind_are_preempted_resumed_and_charged(lists_jobs, lab, slurm):
    jobs = start_one_of_each(lab, slurm)

    for job in jobs:
        runs.drill(actor=lab.alice, job=job)

    for job in jobs:
        lab.until_state(job, "finished")
        assert outcomes(job) == ["preempted", "finished"]
    assert charged(lab.chat_hours) == sum(run.length_s for run in Run.objects.all()) > 0


@pytest.mark.parametrize("export", ["NONE", "KEPT"])
def test_a_job_that_exports_little_gets_its_login_environment_and_the_portals(
    lists_jobs, batch, slurm, export
):
    (slurm.folder / "home/.profile").write_text("export FROM_PROFILE=yes\n")
    show = 'echo "$FROM_PROFILE,$KEPT,$DROPPED,$GPUPORTAL_RUN"'
    script = (
        f"{show}; srun /bin/sh -c 'echo $GPUPORTAL_RUN'; trap 'exit 0' USR1; echo ready; sleep 300 & wait"
    )
    job_id = batch.submit(script, f"--export={export}", KEPT="kept", DROPPED="dropped")
    batch.wait_until_ready(job_id)

    batch.stop(job_id, signal="B:SIGUSR1")

    assert batch.ending(job_id) == (0, True, True, False, False)
    assert slurm.field(job_id, "State") == "PENDING"
    assert slurm.output(job_id).startswith(f"yes,{'kept' * (export == 'KEPT')},,1\n1\nready\n")


def test_root_on_a_node_cannot_enter_the_folders_that_these_jobs_use(lists_jobs, batch, slurm):
    job_id = batch.submit('grep CapBnd /proc/self/status; stat -c %a "$GPUPORTAL_CHECKPOINT_DIR/.."')

    assert batch.wait_for_end(job_id).exit_code == 0
    _, capabilities, mode = slurm.output(job_id).split()
    assert (int(capabilities, 16) & 0b110, mode) == (0, "700")  # CAP_DAC_OVERRIDE and CAP_DAC_READ_SEARCH
