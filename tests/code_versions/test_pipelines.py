"""The code of a pipeline's steps, and of the jobs that are run again."""

import re
import shutil
from pathlib import Path

import pytest
from django.urls import reverse

from gpuportal.client import Invalid
from scheduling.models import CodeVersion, Job
from tests.lab import news

from .project import Project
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

    gpuportal(lab.alice, "run", "--file", "study.yaml")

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

    assert wire.calls.count(UPLOAD) == 1
    prepare, train, _ = portal.get_pipeline(made.json["id"]).jobs()
    assert node.run(prepare)[1].endswith("\nold\n")
    end(lab, prepare)
    assert node.run(train)[1].endswith("\nNAME = 'first'\n")


def test_a_step_in_another_directory_has_that_ones_code(project, portal):
    project.write({"other/run.sh": ""})
    steps = {"a": {"command": "x"}, "b": {"command": "x", "working_directory": "other"}}

    portal.pipeline(steps)

    assert {job.name: job.code_version.subfolder for job in Job.objects.all()} == {"a": "", "b": "other"}


def run_after(node, job, *parents):
    """Return the log without the portal's line. The lab's cluster has no real folders to tell a job of."""
    folders = (str(node.folder_of(parent) / "checkpoints") for parent in parents)
    node.variables["GPUPORTAL_PARENTS"] = "\n".join(folders)
    exit_code, log = node.run(job)
    end(node.lab, job, exit_code)
    return log.partition("\n")[2]


def test_the_manuals_frozen_pipeline_passes_its_results_on(lab, project, portal, node, gpuportal):
    manual = (Path(__file__).parents[2] / "docs/guides/pipelines.md").read_text()
    study = re.search(r"```yaml\n(snapshot: true.*?)```", manual, re.DOTALL)[1].replace("python ", "sh ")
    scripts = {"prepare.py": "mkdir $2; echo rows >$2/set", "train.py": "mkdir -p $4; cp $2/set $4/$SEED"}
    project.write(scripts | {"evaluate.py": "grep . $1/* tokens/set", "study.yaml": study})
    made = gpuportal(lab.alice, "run", "--file", "study.yaml", "--json")
    prepare, *train, evaluate = portal.get_pipeline(made.json["id"]).jobs()

    run_after(node, prepare)
    for job in train:
        run_after(node, job, prepare)

    assert run_after(node, evaluate, *train) == "models/1:rows\nmodels/2:rows\ntokens/set:rows\n"
    assert not (node.folder_of(train[0]) / "work/code/models/2").exists()


def test_a_folder_that_a_parent_made_anew_wins_over_the_originals(project, portal, node):
    parent = portal.submit("rm -rf data; mkdir data; echo fresh >data/new.csv", snapshot=True)
    run_after(node, parent)

    child = portal.submit("cat data/*", snapshot=True, after=parent)

    assert run_after(node, child, parent) == "fresh\n"
    assert [path.name for path in (project.folder / "data").iterdir()] == ["set.csv"]


def test_of_two_parents_files_of_one_name_the_newer_stays(project, portal, node):
    newer = portal.submit("mkdir -p 'my out/a'; echo newer >'my out/a/best'", snapshot=True)
    run_after(node, newer)
    older = portal.submit("mkdir -p 'my out/a'; touch -t 200001010000 'my out/a/best'", snapshot=True)
    run_after(node, older)

    for parents in ((newer, older), (older, newer)):
        child = portal.submit("cat 'my out/a/best'", snapshot=True, after=parents)
        assert run_after(node, child, *parents) == "newer\n"


def test_a_child_gets_neither_a_parents_code_nor_another_projects_files(project, portal, node, tmp_path):
    project.write({"gone/old.py": "", "lib/kept.py": ""})
    parent = portal.submit("mkdir __pycache__; touch lib/made; echo spoilt >model.py", snapshot=True)
    run_after(node, parent)
    other = Project(tmp_path / "other")
    stranger = portal.submit("touch strange", snapshot=True, working_directory=other.folder)
    run_after(node, stranger)
    shutil.rmtree(project.folder / "gone")

    child = portal.submit("cat model.py; echo * lib/*", snapshot=True, after=[parent, stranger])

    assert run_after(node, child, parent, stranger).splitlines() == [
        "NAME = 'first'",
        "README.md data lib model.py train.py lib/kept.py lib/made",
    ]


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


def test_a_frozen_pipeline_goes_on_with_a_fix_and_keeps_what_it_has_made(
    lab, project, portal, node, gpuportal
):
    steps = {
        "prepare": {"command": "echo made >tokens"},
        "train": {"command": "cat tokens model.py; grep -q mended model.py", "after": "prepare"},
        "evaluate": {"command": "cat model.py", "after": "train"},
    }
    pipeline = portal.pipeline(steps, snapshot=True)
    prepare, train, _ = pipeline.jobs()
    run_after(node, prepare)
    run_after(node, train, prepare)
    project.edit("mended")

    retried = gpuportal(lab.alice, "retry", "--pipeline", pipeline.id, "--snapshot")

    project.edit("spoilt")
    _, again, evaluate = pipeline.jobs()
    assert (retried.out, retried.err) == ("Submitted 1 job again.\n", "")
    assert run_after(node, again, prepare) == "made\nNAME = 'mended'\n"
    assert run_after(node, evaluate, again) == "NAME = 'mended'\n"
    assert prepare.code().id == train.code().id != again.code().id


def test_a_sweep_marks_the_job_that_ran_a_new_snapshot(lab, project, portal, node):
    sweep = portal.sweep("exit $N", {"N": range(2)}, snapshot=True)
    for job in sweep.jobs():
        run_after(node, job)
    project.edit("mended")

    sweep.retry(snapshot=True)

    node.run(again := sweep.jobs()[1])
    assert again.runs()[0].code.sentence == "The code had changed since its sweep was submitted: model.py."
    assert [trial.code_changed for trial in sweep.results()] == [False, True]


def test_a_new_snapshot_is_ones_own_and_of_the_same_directory(lab, project, portal, connect, gpuportal):
    frozen, plain = (portal.submit(TRAIN, snapshot=snapshot).cancel() for snapshot in (True, False))
    project.write({"other/run.sh": ""})
    elsewhere = portal.submit(TRAIN, snapshot=True, working_directory="other")
    colleagues = connect(lab.amir).submit(TRAIN, snapshot=True)

    for job, why in ((elsewhere, "None of these jobs has"), (colleagues, "not a stored snapshot of yours")):
        with pytest.raises(Invalid, match=why):
            portal.post(f"jobs/{frozen.id}/resubmit/", {"snapshots": [job.code().id]})
    assert "runs the code as it is now" in gpuportal(lab.alice, "retry", plain.id, "--snapshot").err
    assert Job.objects.count() == 4

    project.edit("mended")
    gpuportal(lab.alice, "retry", frozen.id, "--snapshot")
    assert "model.py" in frozen.latest_try().code().edited_files


@pytest.mark.parametrize("route", ["resubmit-job", "retry-all-of-sweep", "retry-all-of-pipeline"])
def test_the_pages_offer_a_newer_snapshot_of_the_same_directory(lab, project, portal, browse, route):
    pipeline = portal.pipeline({"a": {"command": TRAIN, "values": {"N": [1]}}}, snapshot=True).cancel()
    [old] = pipeline.jobs()
    address = reverse(
        route, args=[{"job": old.id, "sweep": old.sweep}.get(route.split("-")[-1], pipeline.id)]
    )
    project.write({"other/run.sh": ""})
    portal.submit(TRAIN, snapshot=True, working_directory="other")
    project.edit("mended")
    mended = portal.submit(TRAIN, snapshot=True).code().id

    [(name, field)] = browse(lab.alice).post(address).context["form"].fields.items()
    assert ([each.pk for each in field.queryset], old.latest_try()) == ([mended], old)
    assert browse(lab.amir).post(address).status_code == 403

    assert SAME_SNAPSHOT in browse(lab.alice).post(address, {name: ""}, follow=True).text
    again = old.latest_try().cancel()
    assert again.code().id == old.code().id
    assert SAME_SNAPSHOT not in browse(lab.alice).post(address, {name: mended}, follow=True).text
    assert again.latest_try().code().id == mended
