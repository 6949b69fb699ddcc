"""Researchers keep typing plain sbatch, and the portal decides when and where it runs."""

import pytest

from budgets.services import accounts
from gpuportal.job_spec import Signal
from scheduling.jobs.waiting_for import WaitKind, WaitsFor
from scheduling.models import Job, Node
from scheduling.services import jobs
from tests.lab import charged, last_run, news, state
from tests.slurm.cluster import ALICE, BOB, STRANGER
from tests.waiting import wait_for

pytestmark = pytest.mark.slurm

STAY = "sleep 300"


def nodes_of(job):
    return sorted(Node.objects.filter(pk__in=dict(last_run(job).placement)).values_list("name", flat=True))


def test_a_job_arrives_held_appears_in_the_portal_and_runs_when_released(lab, slurm):
    job_id = slurm.sbatch("echo $USER $CUDA_VISIBLE_DEVICES; sleep 2; exit 3", "--gres=gpu:2", "-J", "train")
    assert slurm.field(job_id, "Reason").startswith("JobHeld")

    job = lab.adopted(job_id)
    assert (job.name, job.owner, job.project, job.gpus) == ("train", lab.alice, lab.chat, 2)
    lab.until_state(job, "failed")

    run = last_run(job)
    assert job.exit_code == 3
    assert slurm.output(job_id) == f"{ALICE} 0,1\n"
    assert run.log_path == f"{slurm.work}/slurm-{job_id}.out"
    assert charged(lab.chat_hours) == wait_for(lambda: slurm.gpu_seconds_by_run().get(run.engine_run))


def test_its_owner_can_neither_release_nor_change_it(slurm):
    job_id = slurm.sbatch(STAY, "--gpus=1")
    elsewhere = slurm.sbatch(STAY, "--gpus=1", "--hold", partition="gpu")

    for command in (
        ["release", job_id],
        ["update", f"JobId={job_id}", "Partition=gpu"],
        ["update", f"JobId={elsewhere}", "Partition=governed"],
    ):
        assert "denied" in slurm.run("scontrol", *command, user=ALICE, check=False)
    both = slurm.run("sbatch", "-p", "gpu,governed", "--gpus=1", "--wrap=true", user=ALICE, check=False)
    assert "governed and not gpu, so a job cannot list both" in both
    assert slurm.field(job_id, "State") == "PENDING"


def test_a_job_without_gpus_is_left_to_slurm(lab, slurm):
    job_id = slurm.sbatch("echo ran")

    lab.until(lambda: slurm.output(job_id))
    assert not Job.objects.exists()


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("--gpus=3", {"gpus": 3, "gpus_per_node": 0, "slice_s": None, "funded": True, "resumable": True}),
        ("--gpus=12", {"gpus": 12, "gpus_per_node": 0}),
        ("--nodes=2 --gpus-per-node=fake:4", {"gpus": 8, "gpus_per_node": 4, "labels": ["gpu:fake"]}),
        ("--ntasks=3 --gpus-per-task=2 --cpus-per-task=4", {"gpus": 6, "cpus_per_gpu": 2}),
        ("--nodes=1 --ntasks=3 --cpus-per-task=4 --gres=gpu:3", {"gpus": 3, "gpus_per_node": 3}),
        ("--ntasks=4 --ntasks-per-gpu=2", {"gpus": 2}),
        ("--exclusive", {"gpus": 8, "gpus_per_node": 8}),
        ("--gpus=2 --mem=4G", {"memory_gb_per_gpu": 2}),
        ("--gpus=2 --mem-per-gpu=3G --cpus-per-gpu=5", {"memory_gb_per_gpu": 3, "cpus_per_gpu": 5}),
        (
            "--gpus=1 --time=2-0",
            {"slice_s": None, "engine_limit_s": 48 * 3600, "notice_signal": Signal.NONE},
        ),
        (
            "--gpus=1 --time=2-0 --signal=USR1",
            {"slice_s": 8 * 3600, "terms_note": "The slice of 2d from its --time was capped at 8h."},
        ),
        ("--gpus=1 --time=2-0 --comment=slice=20m,grace=45s", {"slice_s": 1200, "grace_s": 45}),
        ("--gpus=1 --comment=spare", {"funded": False}),
        ("--gpus=1 --signal=B:USR1@90", {"notice_signal": "B:SIGUSR1", "grace_s": 90}),
        ("--gpus=1 --no-requeue", {"resumable": False}),
    ],
)
def test_what_a_script_asks_for_is_read_and_it_then_starts_as_planned(lab, slurm, options, expected):
    job = lab.adopted(slurm.sbatch(STAY, *options.split()))

    assert {name: getattr(job, name) for name in expected} == expected
    lab.until(lambda: job.runs.filter(launched=True).exists())
    assert last_run(job).holdings.count() == job.gpus


@pytest.mark.parametrize(
    "where", ["--constraint=new", "--constraint=fast&new", "--constraint=new|(new&old)", "-xn1", "-wn2"]
)
def test_it_runs_only_where_it_may(lab, slurm, where):
    job_id = slurm.sbatch("echo $SLURMD_NODENAME", "--gpus=1", where)

    job = lab.adopted(job_id)
    lab.until_state(job, "finished")
    assert (nodes_of(job), slurm.output(job_id)) == (["n2"], "n2\n")


def test_memory_is_planned_so_that_slurm_never_keeps_a_released_job_waiting(lab, slurm):
    three = [lab.adopted(slurm.sbatch(STAY, "--gpus=1", "--mem=10G")) for _ in range(3)]

    lab.until(lambda: all(job.runs.filter(launched=True) for job in three[:2]))
    assert [*nodes_of(three[0]), *nodes_of(three[1])] == ["n1", "n2"]
    assert state(three[2]) == "waiting"


def test_the_project_is_the_account_or_else_the_default(lab, slurm):
    accounts.set_member(actor=lab.director, account=lab.speech, user=lab.alice)
    named, unnamed = slurm.sbatch(STAY, "--gpus=1", "--account=Speech"), slurm.sbatch(STAY, "--gpus=1")

    assert lab.adopted(named).project == lab.speech
    assert "choose a default project" in slurm.field(unnamed, "Comment")

    accounts.choose_default_project(actor=lab.alice, project=lab.chat)
    assert lab.adopted(unnamed).project == lab.chat
    assert "REFUSED" not in slurm.field(unnamed, "Comment")


@pytest.mark.parametrize(
    ("user", "option", "reason"),
    [
        (ALICE, "--account=vision", "alice is not in a project named vision. Theirs are language/chat."),
        (ALICE, "--comment=slice=2moons", "in --comment cannot be read"),
        (STRANGER, "--time=5", f"Nobody in the portal has the Unix account {STRANGER}."),
    ],
)
def test_a_refused_job_stays_held_and_squeue_shows_why(lab, slurm, user, option, reason):
    job_id = slurm.sbatch("true", "--gpus=1", option, user=user)

    lab.dispatch()
    lab.dispatch()

    shown = slurm.run("squeue", "--format=%T %k", f"--jobs={job_id}", "--noheader", user=user)
    assert shown.startswith("PENDING REFUSED by GPU Portal: ")
    assert reason in shown
    assert not Job.objects.exists()
    assert [reason in text for text in news(lab.alice)] == ([True] if user == ALICE else [])


def test_each_task_of_an_array_is_a_job_and_its_limit_is_kept(lab, slurm):
    array = slurm.sbatch("echo task $SLURM_ARRAY_TASK_ID; sleep 1", "--gpus=1", "--array=0-2,7%2")

    lab.dispatch()
    assert sorted(Job.objects.values_list("submission_id", "state")) == [
        (f"{array}_0", "running"),
        (f"{array}_1", "running"),
        (f"{array}_2", "waiting"),
        (f"{array}_7", "waiting"),
    ]
    lab.until(lambda: Job.objects.filter(state="finished").count() == 4)
    assert Job.objects.count() == 4
    assert [slurm.output(f"{array}_{task}") for task in (0, 7)] == ["task 0\n", "task 7\n"]


def test_a_job_holds_no_gpus_until_its_dependency_is_met(lab, slurm):
    first = slurm.sbatch("until [ -e go ]; do sleep 0.1; done", "--gpus=1")
    second = lab.adopted(slurm.sbatch("true", "--gpus=1", f"--dependency=afterok:{first}"))
    assert second.waits_for == WaitsFor(WaitKind.DEPENDENCY, f"afterok:{first}(unfulfilled)")
    assert not second.runs.exists()

    (slurm.work / "go").touch()
    lab.until_state(second, "finished")


def test_a_job_submitted_on_hold_waits_until_it_is_released_in_the_portal(lab, slurm):
    job = lab.adopted(slurm.sbatch("true", "--gpus=1", "--hold"))
    assert job.state == "held"

    jobs.release_job(actor=lab.alice, job=job)
    lab.until_state(job, "finished")


@pytest.mark.parametrize("command", [["srun"], ["salloc", "--no-bell"]])
def test_an_interactive_job_waits_at_the_terminal_and_starts_on_release(lab, slurm, command):
    terminal = slurm.start(*command, "-p", "governed", "--gpus=2", "sh", "-c", "echo inside", user=BOB)

    job = lab.until(Job.objects.first)
    lab.until_state(job, "finished")

    assert (job.project, job.gpus, job.resumable) == (lab.vision, 2, False)
    assert "inside" in terminal.communicate(timeout=30)[0]


def test_a_refused_interactive_job_is_told_why_and_does_not_wait_for_ever(lab, slurm):
    terminal = slurm.start("srun", "-p", "governed", "--gpus=1", "--account=chat", "true", user=BOB)

    lab.until(lambda: terminal.poll() is not None)
    assert "bob is not in a project named chat" in news(lab.bob)[0]
    assert terminal.communicate()[0]


def test_cancelling_on_either_side_cancels_on_the_other(lab, slurm):
    ids = [slurm.sbatch(STAY, "--gpus=8", "--time=60") for _ in range(4)]
    running_1, running_2, waiting_1, waiting_2 = all_four = [lab.adopted(job_id) for job_id in ids]
    lab.until(lambda: all(job.runs.filter(launched=True) for job in (running_1, running_2)))

    for job in (waiting_1, running_1):
        jobs.cancel_job(actor=lab.alice, job=job)
    slurm.run("scancel", waiting_2.submission_id, running_2.submission_id, user=ALICE)

    lab.until(lambda: not slurm.run("squeue", "--noheader"))
    lab.until(lambda: [state(job) for job in all_four] == ["cancelled"] * 4)
    assert Job.objects.count() == 4
