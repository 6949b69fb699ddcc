"""The code of a pipeline's steps, and of the jobs that are run again."""

import re
from pathlib import Path

from django.urls import reverse

from gpuportal.client.pipelines import OWN_COPIES
from scheduling.models import CodeVersion, Job
from tests.lab import news

from .test_runs import TRAIN

STEPS = """\
steps:
  prepare: {command: sh scratch/prepare.sh}
  train: {after: prepare, sweep: {N: 1..2}, command: cat model.py}
"""
SAME_SNAPSHOT = "will run the same snapshot as before"
UPLOAD = "POST code-versions/"


def end(lab, job, code=0):
    lab.cluster.exit(Job.objects.get(pk=job.id), code)
    lab.dispatch()


def test_the_steps_share_one_record_of_their_code(lab, project, gpuportal, wire):
    project.write({"study.yaml": STEPS + "  bare: {command: x, record_code: no}", "scratch/prepare.sh": ""})

    assert OWN_COPIES not in gpuportal(lab.alice, "run", "--file", "study.yaml").err

    version = CodeVersion.objects.get()
    assert (version.commit, version.is_snapshot, wire.calls.count(UPLOAD)) == (project.head, False, 1)
    assert [job.name for job in Job.objects.exclude(code_version=version)] == ["bare"]
    assert version.jobs.count() == 3
    assert (
        "The step bare: A snapshot" in gpuportal(lab.alice, "run", "--file", "study.yaml", "--snapshot").err
    )


def test_one_snapshot_has_what_any_step_names(lab, project, portal, node, gpuportal, wire):
    project.write({"study.yaml": STEPS, "scratch/prepare.sh": "echo old"})
    assert gpuportal(lab.alice, "run", "--file", "study.yaml", "--snapshot", "--dry-run").code == 0
    assert UPLOAD not in wire.calls

    made = gpuportal(lab.alice, "run", "--file", "study.yaml", "--snapshot", "--json")
    project.write({"scratch/prepare.sh": "echo new", "model.py": "edited"})

    assert (wire.calls.count(UPLOAD), OWN_COPIES in made.err) == (1, True)
    prepare, train, _ = portal.get_pipeline(made.json["id"]).jobs()
    assert node.run(prepare)[1].endswith("\nold\n")
    end(lab, prepare)
    assert node.run(train)[1].endswith("\nNAME = 'first'\n")


def test_a_step_in_another_directory_has_that_ones_code(project, portal):
    project.write({"other/run.sh": ""})
    steps = {"a": {"command": "x"}, "b": {"command": "x", "working_directory": "other"}}

    portal.pipeline(steps)

    assert {job.name: job.code_version.subfolder for job in Job.objects.all()} == {"a": "", "b": "other"}


def test_the_manuals_frozen_pipeline_passes_its_results_on(lab, project, portal, node, gpuportal):
    manual = (Path(__file__).parents[2] / "docs/guides/pipelines.md").read_text()
    study = re.search(r"```yaml\n(snapshot: true.*?)```", manual, re.DOTALL)[1].replace("python ", "sh ")
    scripts = {"prepare.py": 'echo rows >"$2/set"', "train.py": 'cp "$2/set" "$4/model"'}
    project.write(scripts | {"evaluate.py": 'cat "$1/model"', "study.yaml": study})
    (project.folder / "models").mkdir()
    made = gpuportal(lab.alice, "run", "--file", "study.yaml", "--json")
    first, *_ = steps = portal.get_pipeline(made.json["id"]).jobs()
    (checkpoints := node.folder_of(first) / "checkpoints").mkdir(parents=True)
    node.variables["GPUPORTAL_PARENTS_OF_PREPARE"] = str(checkpoints)  # the lab's cluster has no real folders

    for job in steps:
        exit_code, log = node.run(job)
        end(lab, job, exit_code)

    assert log.endswith("\nrows\n")


def test_the_page_says_that_it_cannot_take_a_snapshot(lab, browse):
    def submit(text):
        return browse(lab.alice).post("/pipelines/new/", {"yaml": text + STEPS})

    assert "A browser cannot see your files" in submit("snapshot: true\n").text
    assert not Job.objects.exists()
    submit("snapshot: false\n")
    assert Job.objects.count() == 3


def test_a_sweep_marks_the_half_that_ran_other_code(lab, project, portal, node, gpuportal, browse):
    sweep = portal.sweep(TRAIN, {"N": range(2)})
    before, after = sweep.jobs()
    node.run(before)
    assert "changed code" not in browse(lab.alice).get(f"/sweeps/{sweep.id}/").text
    project.edit("second")
    node.run(after)

    page = browse(lab.alice).get(f"/sweeps/{sweep.id}/").text
    assert "1 of its 2 jobs ran changed code" in page
    assert ["changed code" in row for row in page.split('<th scope="row">')[1:]] == [False, True]
    assert [trial.code_changed for trial in sweep.results()] == [False, True]
    rows = gpuportal(lab.alice, "sweep", sweep.id).out.splitlines()[-2:]
    assert ["with changed code" in row for row in rows] == [False, True]


def test_a_sweeps_next_try_runs_the_fix_and_is_marked(lab, project, portal, node, gpuportal, browse):
    sweep = portal.sweep(TRAIN, {"N": range(2)})
    for exit_code, job in enumerate(sweep.jobs()):
        node.run(job)
        end(lab, job, exit_code)
    project.edit("mended")

    assert gpuportal(lab.alice, "retry", "--sweep", sweep.id).err == ""

    again, changed = sweep.jobs()[1], "The code had changed since its sweep was submitted: model.py."
    assert node.run(again) == (0, f"GPU Portal: {changed}\nmended rows\n")
    assert [trial.code_changed for trial in sweep.results()] == [False, True]
    assert again.code().sentence.startswith("Its sweep was submitted with commit")
    page = browse(lab.alice).get(f"/jobs/{again.id}/").text
    assert (changed in page, "Its sweep's code" in page) == (True, True)
    assert not any("other code" in text for text in news(lab.alice))


def test_a_steps_next_try_runs_the_fix_and_names_its_commit(lab, project, portal, node, gpuportal):
    pipeline = portal.pipeline({"a": {"command": TRAIN}, "b": {"command": TRAIN, "snapshot": True}})
    pipeline.cancel()
    project.edit("mended")
    project.commit()

    said = gpuportal(lab.alice, "retry", "--pipeline", pipeline.id, "--cancelled").err

    plain, frozen = pipeline.jobs()
    assert f"1 of them {SAME_SNAPSHOT}" in said
    assert node.run(plain) == (0, "mended rows\n")
    assert (plain.code(), plain.runs()[0].code.commit) == (None, project.head)
    assert node.run(frozen)[1].endswith("\nfirst rows\n")


def test_each_way_to_run_a_snapshot_again_says_so(lab, project, portal, gpuportal, browse):
    def click(route):
        return browse(lab.alice).post(route, follow=True).text

    job = portal.submit(TRAIN, snapshot=True).cancel()
    assert f"It {SAME_SNAPSHOT}" in gpuportal(lab.alice, "retry", job.id).err
    assert f"It {SAME_SNAPSHOT}" in click(reverse("resubmit-job", args=[job.latest_try().cancel().id]))
    sweep = portal.sweep(TRAIN, {"N": range(2)}, snapshot=True).cancel()
    assert f"They {SAME_SNAPSHOT}" in click(reverse("retry-all-of-sweep", args=[sweep.id]))
    assert {job.code().is_snapshot for job in sweep.jobs()} == {True}
