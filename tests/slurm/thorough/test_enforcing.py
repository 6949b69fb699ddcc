"""A Slurm that enforces associations, limits and QOS, and has reservations and shards."""

import pytest

from budgets.services import accounts
from scheduling.models import Gpu, Node, OutsideRun
from tests.lab import last_run
from tests.slurm.cluster import ALICE, BOB, STRANGER
from tests.slurm.enforcing import UNTIL_GO, enforcing_lab, enforcing_slurm, limit, until_running, why

pytestmark = pytest.mark.slurm

sandbox = pytest.fixture(enforcing_slurm, scope="module", name="sandbox")
lab = pytest.fixture(enforcing_lab, name="lab")


def test_jobs_over_a_limit_wait_with_slurms_reason_and_start_when_it_is_lifted(lab, slurm):
    limit(slurm, "account", "chat", "GrpTRES=gres/gpu=4")
    first, second = (slurm.sbatch(UNTIL_GO, "--gpus=3", "--account=chat") for _ in range(2))
    until_running(lab, lab.adopted(first))
    over = [lab.adopted(second), lab.submit(lab.alice, gpus=2, command="true")]

    lab.until_state(lab.submit(lab.bob, gpus=13, command="true"), "finished")

    for job in over:
        assert "AssocGrpGRES: the account chat is limited to 4 GPUs at a time" in why(job)
        assert not job.runs.exists()
    limit(slurm, "account", "chat", "GrpTRES=gres/gpu=-1")
    until_running(lab, over[0])
    lab.until_state(over[1], "finished")


def test_a_job_is_billed_to_its_project_and_slurms_default_names_the_project(lab, slurm):
    accounts.set_member(actor=lab.director, account=lab.vision, user=lab.alice)
    limit(slurm, "account", "chat", "MaxWall=90")
    own = lab.submit(lab.alice, project=lab.chat, command="true")

    assert lab.adopted(slurm.sbatch("true", "--gpus=1")).project == lab.vision
    lab.until_state(own, "finished")
    job_id = last_run(own).engine_run.partition("@")[0]
    assert (slurm.field(job_id, "Account"), slurm.field(job_id, "TimeLimit")) == ("chat", "1:30:00")


def test_a_job_runs_in_its_reservation_and_others_on_the_rest(lab, slurm):
    window = ["StartTime=now", "Duration=60", "Accounts=chat", "Nodes=n2"]
    slurm.run("scontrol", "create", "reservation", "ReservationName=repair", *window)
    options = ["--gpus=8", "--account=chat", "--reservation=repair", "--time=5", "--comment=spare"]
    first, second = (lab.adopted(slurm.sbatch(UNTIL_GO, *options)) for _ in range(2))
    until_running(lab, first)

    lab.until_state(lab.submit(lab.bob, gpus=8, command="true"), "finished")

    assert ([node.name for node in last_run(first).nodes()], last_run(first).stop) == (["n2"], "")
    assert "its reservation repair" in why(second)
    assert not Node.objects.get(name="n2").is_draining
    everything = lab.submit(lab.bob, gpus=16, command="true")
    lab.dispatch()
    assert "n2, which is reserved in Slurm until" in why(everything)
    (slurm.work / "go").touch()
    lab.until_state(second, "finished")


def test_a_job_that_a_limit_keeps_from_its_reservation_names_the_limit(lab, slurm):
    limit(slurm, "account", "chat", "GrpTRES=gres/gpu=4")
    window = ["StartTime=now", "Duration=60", "Accounts=chat", "Nodes=n2"]
    slurm.run("scontrol", "create", "reservation", "ReservationName=repair", *window)
    job = lab.adopted(slurm.sbatch("true", "--gpus=6", "--account=chat", "--reservation=repair", "--time=5"))

    lab.until(lambda: "AssocGrpGRES" in why(job))

    assert why(job).startswith("A limit of Slurm's keeps it from starting")


def test_a_gpu_that_is_shared_out_in_shards_is_seen_and_planned_around(lab, slurm):
    slurm.wait_for_state(slurm.sbatch(UNTIL_GO, "--gres=shard:2", user=BOB), "RUNNING")
    everything = lab.submit(lab.alice, gpus=16, command="true")

    lab.dispatch()

    assert Gpu.objects.exclude(outside_holder="").count() == OutsideRun.objects.live().get().gpus == 1
    assert not everything.runs.exists()


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        (["--gpus=1", "--comment=slice=30"], "cannot read the slice"),
        (["--gpus=1", "--comment=my run, Grace: soon"], "cannot read the grace"),
        (["--gpus-per-socket=1", "--sockets-per-node=1"], "Use --gpus-per-node"),
        (["--gpus=1", "--constraint=[old|new]"], "counts or square brackets"),
        (["--gpus=fake:3", "--nodes=2"], "cannot divide 3 GPUs evenly over 2 nodes"),
        (["--gpus=1", "--account=nobodys"], "Invalid account"),
        (
            ["--gpus=fake:4", "--nodes=2", "--comment=slice=1h30m;grace=1.5min timeslice=7"],
            "Submitted batch job",
        ),
    ],
)
def test_what_can_be_known_at_submission_fails_at_the_prompt(sandbox, options, reason):
    said = sandbox.run("sbatch", "--partition=governed", *options, "--wrap=true", user=ALICE, check=False)

    assert reason in said


@pytest.mark.parametrize("user", [BOB, STRANGER], ids=["in another project", "unknown"])
def test_someone_outside_the_project_is_turned_down_at_the_prompt(sandbox, user):
    sbatch = ["sbatch", "--partition=governed", "--gpus=1", "--account=chat", "--wrap=true"]

    assert "Invalid account" in sandbox.run(*sbatch, user=user, check=False)
