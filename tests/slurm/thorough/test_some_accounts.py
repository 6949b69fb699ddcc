"""A lab that enforces its associations: watched, then governed for one account, then for more or fewer."""

import secrets

import pytest

from gpuportal.core.errors import Refused
from metrics.readiness import assessing
from scheduling.models import Cluster, Job, OutsideJob, OutsideRun
from scheduling.services import clusters
from tests.lab import state
from tests.slurm.cluster import ALICE, BOB, DEPLOY, STRANGER, running_slurm
from tests.slurm.conftest import SlurmLab
from tests.waiting import wait_for

pytestmark = pytest.mark.slurm

STAY = "sleep 300"


@pytest.fixture(scope="module")
def sandbox():
    with running_slurm(enforcing=True) as slurm:
        slurm.run("sacctmgr", "-i", "add", "account", "chat,vision,guests")
        for user, default, accounts in [
            (ALICE, "chat", "chat"),
            (BOB, "vision", "vision,chat"),
            (STRANGER, "guests", "guests"),
        ]:
            slurm.run(
                "sacctmgr", "-i", "add", "user", user, f"Account={accounts}", f"DefaultAccount={default}"
            )
        yield slurm


@pytest.fixture
def lab(db, slurm, settings):
    settings.INSTALL_ID = secrets.token_hex(4)
    return SlurmLab(slurm)


def govern(lab, slurm, accounts):
    clusters.change_cluster(actor=lab.director, cluster=Cluster.objects.get(), options={"accounts": accounts})
    lab.dispatch()
    assert ("gpuportal-only" in slurm.run("scontrol", "show", "reservation")) == bool(accounts)


def is_held(slurm, job_id):
    return slurm.field(job_id, "Reason").startswith("JobHeld")


def edit(slurm, job_id, *changes, user=BOB):
    return slurm.run("scontrol", "update", f"JobId={job_id}", *changes, user=user, check=False)


def test_the_hook_holds_the_governed_account_however_it_is_named_and_no_job_changes_sides(lab, slurm):
    with pytest.raises(Refused, match="no account named caht"):
        govern(lab, slurm, "caht")
    govern(lab, slurm, "Chat")
    later = ["--gpus=1", "--begin=now+1hour"]

    for user, options in [(ALICE, []), (BOB, ["--account=CHAT"])]:
        ours = slurm.sbatch("true", *later, *options, user=user)
        assert is_held(slurm, ours)
    assert "denied" in edit(slurm, ours, "Account=vision")

    theirs = slurm.sbatch("true", *later, user=BOB)
    assert not is_held(slurm, theirs)
    assert edit(slurm, theirs, "Nice=5") == ""
    for account in ("chat", "CHAT"):
        assert "denied" in edit(slurm, theirs, f"Account={account}")
    without_gpus = slurm.sbatch("true", "--begin=now+1hour", "--account=chat", user=BOB)
    assert "denied" in edit(slurm, without_gpus, "TresPerNode=gres:gpu:1", "Account=vision")

    lab.dispatch()
    assert [job.key for job in OutsideJob.objects.all()] == [theirs]
    assert not is_held(slurm, theirs)


def test_waiting_jobs_change_sides_with_their_account_and_keep_their_holds(lab, slurm):
    govern(lab, slurm, "chat")
    running = slurm.sbatch(STAY, "--gpus=16", user=BOB)
    slurm.wait_for_state(running, "RUNNING")
    plain, held = (slurm.sbatch(STAY, "--gpus=1", user=BOB) for _ in range(2))
    slurm.run("scontrol", "hold", held, user=BOB)
    array = slurm.sbatch(STAY, "--gpus=1", "--array=0-4:2", user=BOB)
    strangers = slurm.sbatch(STAY, "--gpus=1", "--comment=mine", user=STRANGER)

    govern(lab, slurm, "")
    lab.until(lambda: "REFUSED" in slurm.field(strangers, "Comment") and is_held(slurm, array))
    assert dict(Job.objects.values_list("submission_id", "state")) == {
        **dict.fromkeys([plain, f"{array}_0", f"{array}_2", f"{array}_4"], "waiting"),
        held: "held",
    }
    assert "denied" in slurm.run("scontrol", "release", plain, user=BOB, check=False)
    assert OutsideRun.objects.live().count() == 1
    assert not OutsideJob.objects.exists()

    govern(lab, slurm, "chat")
    assert all("no longer governed" in job.note for job in Job.objects.all())
    slurm.run("scancel", running)
    for job_id in (plain, strangers, f"{array}_4"):
        slurm.wait_for_state(job_id, "RUNNING")
    assert slurm.field(strangers, "Comment") == "mine"
    assert is_held(slurm, held)
    slurm.run("scontrol", "release", held, user=BOB)
    lab.until(lambda: OutsideRun.objects.live().count() == 6)
    assert not Job.objects.filter(state__in=Job.OPEN).exists()


def test_with_a_deep_queue_on_both_sides_each_gets_its_part(lab, slurm):
    govern(lab, slurm, "chat")
    theirs = [slurm.sbatch(STAY, "--gpus=8", user=BOB) for _ in range(5)]
    slurm.wait_for_state(theirs[1], "RUNNING")
    first, second = (lab.adopted(slurm.sbatch(STAY, "--gpus=8", "--time=10")) for _ in range(2))
    lab.until(lambda: not is_held(slurm, first.submission_id))

    slurm.run("scancel", theirs[0])
    lab.until_state(first, "running")
    assert first.runs.get().funded

    slurm.run("scancel", theirs[1])
    lab.until(lambda: slurm.field(theirs[2], "State") == "RUNNING")
    assert (state(second), second.wait_kind) == ("waiting", "other_accounts")

    slurm.run("scancel", *theirs[2:])
    lab.until_state(second, "running")


def test_a_job_that_was_first_in_line_is_held_again_once_all_accounts_are_governed(lab, slurm):
    govern(lab, slurm, "chat")
    theirs = [slurm.sbatch(STAY, "--gpus=16", user=BOB) for _ in range(2)]
    slurm.wait_for_state(theirs[0], "RUNNING")
    job = lab.adopted(slurm.sbatch(STAY, "--gpus=8", "--time=10"))
    lab.until(lambda: not is_held(slurm, job.submission_id))

    govern(lab, slurm, "")

    lab.until(lambda: is_held(slurm, job.submission_id) and not Job.objects.get(pk=job.pk).wait_kind)


def test_the_check_warns_of_a_partition_that_is_handed_back(lab, slurm):
    slurm.run(DEPLOY / "gpuportal-slurm", "hand-back", "governed")

    assert "gpuportal-slurm take-back governed" in " ".join(clusters.warnings_of(Cluster.objects.get()))


def test_a_watched_partition_shows_its_queue_and_its_readiness_and_is_left_alone(lab, slurm):
    slurm.run(DEPLOY / "gpuportal-slurm", "hand-back", "governed")
    lab.dispatch()
    cluster = clusters.change_cluster(actor=lab.director, cluster=Cluster.objects.get(), governed=False)
    slurm.wait_for_state(slurm.sbatch("sleep 1", "--gpus=2", user=STRANGER), "COMPLETED")
    slurm.wait_for_state(slurm.sbatch(STAY, "--gpus=16"), "RUNNING")
    array = slurm.sbatch("true", "--gpus=2", "--array=1-900", "--job-name=sweep", "--account=chat", user=BOB)
    wait_for(lambda: slurm.field(array, "Reason") == "Resources")
    before = slurm.run("squeue", "--Format=JobID,State,Reason,Comment,admin_comment:100")

    lab.dispatch()
    assert list(OutsideJob.objects.values_list("key", "name", "gpus", "tasks", "reason")) == [
        (f"{array}_[1-900]", "sweep", 2, 900, "Resources")
    ]

    def assessed():
        assessing.assess(assessing.ask_for_readiness(actor=lab.director, cluster=cluster).pk)
        cluster.readiness.refresh_from_db()
        return len(cluster.readiness.causes) == 2 and cluster.readiness

    readiness = wait_for(assessed)
    by_cause = {cause["kind"]: cause["cases"][0] for cause in readiness.causes}
    assert (by_cause["project"]["owner"], by_cause["project"]["waiting"]) == (BOB, 900)
    assert by_cause["person"]["owner"] == STRANGER
    assert by_cause["person"]["past"] >= 1
    assert {finding["severity"] for finding in readiness.findings} <= {"ok", "warning"}
    assert readiness.replay["jobs"] >= 1, readiness.error
    assert slurm.run("squeue", "--Format=JobID,State,Reason,Comment,admin_comment:100") == before
