"""Pipelines and sweeps from the terminal, from Python, and from pasted YAML."""

import os

import pytest
from django.urls import reverse

from gpuportal.client import Invalid, Stuck
from scheduling.backends.submissions import Intake
from scheduling.models import Job, Pipeline, Sweep
from scheduling.services import jobs, runs
from tests.cli.conftest import gpuportal, wire  # noqa: F401
from tests.client.conftest import connect, pauses  # noqa: F401
from tests.fake_cluster import submission
from tests.lab import state

from .helpers import end, pipeline_of, running, sweep_of, variables

# ruff: noqa: F811 (fixtures that are imported)

STUDY = """\
name: study
slice: 1h
environment: {SHARED: a, OWN: a}
steps:
  evaluate:
    after_any: train
    command: evaluate
  train:
    after: [prepare]
    sweep: {LR: [0.10, 1e-3], SEED: 1..2}
    max-running: 2
    gpus: 2
    environment: {OWN: b}
    command: train --lr {LR}
  prepare:
    command: prepare
"""


@pytest.fixture
def lab(lab):
    lab.fund_halves()
    return lab


@pytest.fixture
def study(tmp_path):
    (path := tmp_path / "study.yaml").write_text(STUDY)
    return path


def test_a_file_of_steps_is_a_pipeline_and_flags_go_for_every_step(lab, gpuportal, study):
    outside = lab.submit(lab.bob)
    checked = gpuportal(lab.bob, "run", "--file", study, "--dry-run")
    assert checked.out.splitlines()[2].split() == ["train", "4", "2", "h100", "prepare", "-"]
    assert not Pipeline.objects.exists()

    made = gpuportal(lab.bob, "run", "--file", study, "--after", outside.pk, "--slice", "2h", "-e", "E=1")

    pipeline, sweep = Pipeline.objects.get(), Sweep.objects.get()
    assert f"Submitted pipeline {pipeline.pk}, of 6 jobs" in made.out
    prepare, first = Job.objects.get(name="prepare"), sweep.jobs.earliest("id")
    assert (prepare.after, first.after) == ([str(outside.pk)], [str(prepare.pk)])
    assert (pipeline.name, sweep.max_running, first.slice_s) == ("study", 2, 7200)
    assert (first.name, first.command) == ("train LR=0.10 SEED=1", "train --lr 0.10")
    assert first.working_directory == os.getcwd()  # noqa: PTH109
    assert first.environment.items() >= {"SHARED": "a", "OWN": "b", "E": "1", "LR": "0.10"}.items()
    shown = gpuportal(lab.bob, "pipeline", pipeline.pk).out.splitlines()
    assert shown[3].split() == ["train", f"sweep:{sweep.pk}", "4", "blocked", "prepare"]
    assert "study" in gpuportal(lab.bob, "pipeline").out

    assert gpuportal(lab.bob, "cancel", "--pipeline", pipeline.pk).code == 0
    listed = gpuportal(lab.bob, "jobs", "--pipeline", pipeline.pk, "--json").json
    assert [job["state"] for job in listed] == ["cancelled"] * 6


def test_the_page_takes_the_same_file(lab, browse):
    browse(lab.bob).post("/pipelines/new/", {"yaml": STUDY.replace("\n", "\r\n")})
    last = Sweep.objects.get().jobs.latest("id")
    assert [step.name for step in Pipeline.objects.get().steps.order_by("id")] == [
        "prepare",
        "train",
        "evaluate",
    ]
    assert (last.command, last.environment) == (
        "train --lr 1e-3",
        {"SHARED": "a", "OWN": "b", "LR": "1e-3", "SEED": "2"},
    )


LAUGHS = "".join(f"  l{n}: &l{n} [{', '.join([f'*l{n - 1}'] * 9)}]\n" for n in range(1, 12))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("steps: {a: {command: x, after: b}, b: {command: x, after: a}}", "a waits for b, which waits for a"),
        ("steps: {a: {command: x, aftr: b}}", "step a: there is no key named aftr. Did you mean after?"),
        ("steps: {a: {command: x, values: {N: 1}}}", "no key named values. Did you mean sweep?"),
        ("steps: {a: {gpus: 1}}", "The step a: Give its command."),
        ("steps: {a: {command: x, max_running: 2}}", "Only a sweep takes it"),
        ("steps: {a: {command: x, sweep: {N: 1..99999}}}", "The step a: That is 99,999 jobs"),
        (f"steps: {{a: {{command: '{'{N}' * 5000}', sweep: {{N: {'x' * 5000}}}}}}}", "at most 8 MiB"),
        ("steps: [a, b]", "steps takes names"),
        ("steps: {a: x}", "step a must hold lines"),
        ("steps: {a: {command: x}, a: {command: y}}", "a key is given twice"),
        (f"steps:\n  l0: &l0 {'x' * 100}\n{LAUGHS}", "with its aliases written out"),
    ],
    ids=lambda value: value[:30],
)
def test_a_faulty_file_is_refused_alike_in_the_terminal_and_on_the_page(
    lab, gpuportal, browse, study, text, cause
):
    study.write_text(text)
    assert cause in gpuportal(lab.bob, "run", "--file", study).err
    assert cause in browse(lab.bob).post("/pipelines/new/", {"yaml": text}).text
    assert not Job.objects.exists()


@pytest.mark.parametrize("code", [0, 3])
def test_wait_outlasts_a_preemption_and_gives_the_exit_code(lab, gpuportal, pauses, code):
    def preempt():
        runs.drill(actor=lab.bob, job=job)
        lab.dispatch()
        end(lab, job, code=143)

    job = lab.start(lab.bob)
    pauses.steps = [preempt, lambda: lab.wait("1m"), lambda: end(lab, job, code=code)]
    assert (gpuportal(lab.bob, "wait", job.pk).code, job.runs.count()) == (code, 2)


def test_wait_tells_a_timeout_from_a_cancelled_job(lab, gpuportal, pauses):
    job = lab.submit(lab.bob)
    assert gpuportal(lab.bob, "wait", job.pk, "--timeout", "2s").code == 124
    jobs.cancel_job(actor=lab.bob, job=job)
    assert gpuportal(lab.bob, "wait", job.pk).code == 125
    assert [gpuportal(lab.bob, "wait", *line).code for line in ([], [job.pk, "--sweep", 1])] == [2, 2]


def test_wait_returns_when_it_is_stuck_and_goes_on_straight_after_a_retry(lab, gpuportal, pauses):
    def end_what_runs():
        lab.dispatch()
        end(lab, *Job.objects.filter(state="running"))

    pipeline = pipeline_of(lab, a={}, b={"after": ["a"]}, c={"after": ["b"]})
    first, _, last = Job.objects.order_by("id")
    lab.dispatch()
    end(lab, first, code=3)
    for subject in ([last.pk], ["--pipeline", pipeline.pk]):
        stuck = gpuportal(lab.bob, "wait", *subject)
        assert (stuck.code, f"job {first.pk} (a) has failed" in stuck.err) == (125, True)

    assert [gpuportal(lab.bob, "retry", first.pk).code for _ in range(2)] == [0, 1]
    # No cycle has run since, so the last step is still marked as stuck.
    pauses.steps = [end_what_runs] * 3
    assert gpuportal(lab.bob, "wait", last.pk, first.pk).code == 0
    assert (gpuportal(lab.bob, "wait", "--pipeline", pipeline.pk).code, Job.objects.count()) == (0, 4)


def test_a_sweep_is_limited_shown_and_run_again(lab, gpuportal, client):
    gpuportal(lab.bob, "run", "--sweep", "LR=1,2", "--sweep", "SEED=1,2", "--max-running", 1, "fit")
    sweep = Sweep.objects.get()
    lab.dispatch()
    assert len(running(sweep)) == 1
    gpuportal(lab.bob, "sweep", sweep.pk, "--max-running", 0)
    lab.dispatch()
    for loss, job in enumerate(members := running(sweep)):
        client.post(variables(lab, job)["GPUPORTAL_RESULTS_URL"], {"loss": loss}, "application/json")
    end(lab, members[3], code=7)
    end(lab, *members[:3])

    rows = [line.split() for line in gpuportal(lab.bob, "sweep", sweep.pk).out.splitlines()]
    assert [(row[0], row[-1]) for row in rows[4:6]] == [("1", "0.5"), ("2", "2")]
    assert rows[-1] == [str(members[3].pk), "2", "2", "failed", "7", "3"]
    assert gpuportal(lab.bob, "wait", "--sweep", sweep.pk).code == 7

    assert gpuportal(lab.bob, "retry", "--sweep", sweep.pk).out == "Submitted 1 job again.\n"
    lab.dispatch()
    end(lab, *running(sweep))
    assert gpuportal(lab.bob, "wait", "--sweep", sweep.pk).code == 0
    assert gpuportal(lab.bob, "run", "--max-running", 2, "fit").code == 2


def test_a_parent_can_be_given_by_slurms_number_and_dropped_again(lab, gpuportal):
    lab.bob.unix_account = "bob"
    lab.bob.save()
    lab.cluster.intake = Intake([submission("700", unix_account="bob")])
    lab.dispatch()
    parent = Job.objects.get()

    child = gpuportal(lab.bob, "run", "--json", "--after", "700", "fit").json
    assert child["after"] == [str(parent.pk)]
    assert gpuportal(lab.bob, "stop-waiting", child["id"], "--parent", "700").code == 0
    lab.dispatch()
    assert state(Job.objects.get(pk=child["id"])) == "running"


def test_python_takes_jobs_and_sweeps_as_parents_and_steps_by_name(lab, connect):
    portal = connect(lab.bob)
    job = portal.submit("prepare")
    sweep = portal.sweep("train", {"N": range(2)}, after=job, max_running=1)
    last = portal.submit("evaluate", after=[job.id], after_any=sweep)
    assert [(each.job, each.sweep) for each in last.parents()] == [(job.id, None), (None, sweep.id)]

    steps = {
        "b": {"command": ["b", "{N}"], "after": ["a", last], "values": {"N": [1]}},
        "a": {"command": "a"},
    }
    pipeline = portal.pipeline(steps)
    assert [(step.name, step.status) for step in pipeline.steps] == [("a", "waiting"), ("b", "blocked")]

    job.cancel()
    lab.dispatch()
    with pytest.raises(Stuck, match=f"job {job.id} was cancelled"):
        list(sweep.as_completed())
    assert sweep.stop_waiting(job).status == "waiting"


def test_a_sweeps_jobs_keep_their_order_when_one_is_run_again(lab, connect):
    stored, members = sweep_of(lab, 2)
    lab.dispatch()
    end(lab, members[0], code=1)
    sweep = connect(lab.bob).get_sweep(stored.pk)

    expected = [*sweep.retry(), members[1].pk]
    assert [job.id for job in sweep.jobs()] == [trial.id for trial in sweep.results()] == expected


@pytest.mark.parametrize(
    ("line", "stray"),
    [
        ("--after 1 2 --dry-run -- train", "2"),
        ("--after 1 sweep:2 train", "sweep:2"),
        ("--sweep LR=1,2 SEED=1..3 -- train", "SEED=1..3"),
        ("--sweep LR=0.1, 0.2 -- train", "0.2"),
    ],
)
def test_a_flags_second_value_is_not_taken_for_the_command(lab, gpuportal, line, stray):
    lab.submit(lab.bob)

    refused = gpuportal(lab.bob, "run", *line.split())

    assert (refused.code, f"“{stray}” would be taken for the command" in refused.err) == (2, True)
    assert Job.objects.count() == 1


@pytest.mark.parametrize("line", ["sh run.sh -- x", "./run -- x", "-- launcher -- x", "launcher x"])
def test_a_command_may_have_two_dashes_of_its_own(lab, gpuportal, line):
    gpuportal(lab.bob, "run", *line.split())

    assert Job.objects.get().command == line.removeprefix("-- ")


def test_a_placeholder_in_another_letter_case_is_refused(lab, gpuportal):
    refused = gpuportal(lab.bob, "run", "--sweep", "LR=1,2", "--", "train --out runs/{lr}")

    assert "The command has {lr}, but the sweep has LR." in refused.err
    assert not Job.objects.exists()
    assert gpuportal(lab.bob, "run", "--sweep", "LR=1,2", "--", "train {LR} --template {lr}").code == 0


def test_the_forms_quote_heeds_the_parents(lab, browse):
    def quoted(**more):
        form = {"project": lab.vision.pk, "pool": lab.pool.pk, "gpus": 1, "funded": True}
        form |= {"notice_signal": "SIGTERM"}
        return browse(lab.bob).post(reverse("job-quote"), form | more).text

    parent, caveat = lab.submit(lab.bob), "only once its parents are through"

    assert ("should start" in quoted(), caveat in quoted()) == (True, False)
    assert caveat in quoted(after=parent.pk)
    assert caveat in quoted(after_any=parent.pk, gpus=0)
    assert "There is no job 999" in quoted(after=999)


def test_the_command_that_wait_suggests_brings_back_a_cancelled_sweep(lab, gpuportal, pauses):
    sweep, _ = sweep_of(lab, 2)
    child = lab.submit(lab.bob, after=[str(sweep.ref)])
    gpuportal(lab.bob, "cancel", "--sweep", sweep.pk)
    lab.dispatch()

    suggested = gpuportal(lab.bob, "wait", child.pk).err.split("`")[1]

    assert gpuportal(lab.bob, *suggested.split()[1:]).out == "Submitted 2 jobs again.\n"


def test_pythons_pipeline_takes_options_for_all_of_its_steps(lab, connect):
    portal = connect(lab.bob)
    outside = portal.submit("earlier")
    steps = {
        "prepare": {"command": "prepare", "gpus": 1, "environment": {"OWN": "b"}},
        "train": {"command": "train", "after": "prepare"},
    }

    made = portal.pipeline(steps, name="study", gpus=2, after=outside, environment={"OWN": "a", "ALL": "a"})

    prepare, train = (Job.objects.get(pk=job.id) for job in made.jobs())
    assert (made.name, prepare.name, prepare.gpus, train.gpus) == ("study", "prepare", 1, 2)
    assert (prepare.after, train.after) == ([str(outside.id)], [str(prepare.pk)])
    assert [(job.environment["OWN"], job.environment["ALL"]) for job in (prepare, train)] == [
        ("b", "a"),
        ("a", "a"),
    ]
    with pytest.raises(Invalid, match="The step train: Give its options"):
        portal.pipeline({"train": "python train.py"})


def test_a_number_beyond_its_range_is_named(lab, gpuportal):
    refused = gpuportal(lab.bob, "run", "--gpus", 0, "--cpus", 2, "--memory-gb", 99999, "--", "prepare")

    assert "Ensure memory_gb is less than or equal to" in refused.err


def test_a_retry_names_the_evaluation_that_has_gone_ahead_without_it(lab, gpuportal):
    pipeline = pipeline_of(lab, train={"variations": [{}, {}]}, evaluate={"after_any": ["train"]})
    good, bad, evaluation = Job.objects.order_by("id")
    lab.dispatch()
    end(lab, good)
    end(lab, bad, code=1)
    lab.dispatch()
    end(lab, evaluation)

    said = gpuportal(lab.bob, "retry", "--pipeline", pipeline.pk).err

    assert f"{evaluation} went ahead without what is now run again" in said
    again = jobs.resubmit_job(actor=lab.bob, job=Job.objects.get(pk=evaluation.pk))
    lab.dispatch()
    assert state(again) == "waiting"
    end(lab, Job.objects.get(first_try=bad), code=1)
    lab.dispatch()
    end(lab, again, code=1)
    gpuportal(lab.bob, "retry", again.pk)
    assert str(again) not in gpuportal(lab.bob, "retry", "--sweep", good.sweep_id).err


@pytest.mark.parametrize(
    ("in_file", "flags"),
    [("", "--gpus 2 --cpus 3 --cpus-per-gpu 4"), ("gpus: 2\ncpus: 3\ncpus_per_gpu: 4\n", "")],
)
def test_a_size_for_all_steps_leaves_the_free_ones_free(lab, gpuportal, study, in_file, flags):
    study.write_text(in_file + "steps: {free: {command: x, gpus: 0}, paid: {command: x}}")
    gpuportal(lab.bob, "run", "--file", study, *flags.split())

    sizes = Job.objects.order_by("name").values_list("gpus", "funded", "cpus", "cpus_per_gpu")
    assert list(sizes) == [(0, False, 3, 0), (2, True, 0, 4)]


@pytest.mark.parametrize(
    ("gpus", "flag", "cause"),
    [(0, "--gpus", "each of these has gpus: 0"), (1, "--cpus", "for a job with 0 GPUs")],
)
def test_a_size_that_suits_no_step_is_refused(lab, gpuportal, study, gpus, flag, cause):
    study.write_text(f"steps: {{a: {{command: x, gpus: {gpus}}}}}")
    assert cause in gpuportal(lab.bob, "run", "--file", study, flag, 2).err


def test_a_sweep_is_named_as_the_tables_print_it(lab, gpuportal, pauses):
    sweep, members = sweep_of(lab, 2)
    job, name = lab.start(lab.bob), str(sweep.ref)
    end(lab, job, members[0])
    end(lab, members[1], code=7)

    assert gpuportal(lab.bob, "wait", job.pk, name).code == 7
    assert "1 finished, 1 failed" in gpuportal(lab.bob, "sweep", name).out
    assert gpuportal(lab.bob, "retry", name).out == "Submitted 1 job again.\n"
    assert gpuportal(lab.bob, "cancel", job.pk, name).code == 2
    assert gpuportal(lab.bob, "cancel", name).out == f"Sweep {sweep.pk} is cancelled.\n"


def test_a_pipeline_is_a_parent_until_its_last_step_has_finished(lab, connect, gpuportal):
    portal = connect(lab.bob)
    pipeline = portal.pipeline({"a": {"command": "a"}, "b": {"command": "b", "values": {"N": [1]}}})
    child = portal.submit("child", after=pipeline)
    [step] = portal.pipeline({"c": {"command": "c"}}, after_any=f"pipeline:{pipeline.id}").jobs()
    lab.dispatch()

    for parent in pipeline.jobs():
        assert (child.refresh().state, step.refresh().state) == ("waiting", "waiting")
        end(lab, Job.objects.get(pk=parent.id))
    assert (child.refresh().state, step.refresh().state) == ("running", "running")
    assert gpuportal(lab.bob, "wait", pipeline.as_parent).code == 0
    with pytest.raises(Invalid, match="There is no pipeline 99"):
        portal.submit("child", after="pipeline:99")
    with pytest.raises(Invalid, match="and not a Budget"):
        portal.submit("child", after=portal.budgets())


def test_a_job_stops_waiting_for_a_whole_pipeline(lab, connect):
    portal = connect(lab.bob)
    pipeline, other = portal.pipeline({name: {"command": "x"} for name in "ab"}), portal.submit("x")
    child = portal.submit("child", after=[pipeline, other]).stop_waiting(pipeline)
    assert [each.job for each in child.parents() if not each.met] == [other.id]


def test_python_says_what_it_calls_the_files_sweep(lab, connect):
    with pytest.raises(Invalid, match="give a step `values`"):
        connect(lab.bob).pipeline({"a": {"command": "x", "sweep": {"N": [1]}}})
