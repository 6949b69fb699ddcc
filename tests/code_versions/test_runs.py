"""What a run says of its code, and what a run of a snapshot runs. These run the real prologue."""

import shutil
import sys
from shlex import quote

import pytest

from scheduling.backends.one_program import is_one_program
from scheduling.code_versions import prologue
from scheduling.models import Job
from tests.lab import news

PYTHON = f"{quote(sys.executable)} -B"
TRAIN = f"{PYTHON} train.py"
CHANGED = "The code had changed since the submission: model.py."


def test_the_jobs_of_a_sweep_that_ran_after_an_edit_say_so(lab, project, portal, node, gpuportal, browse):
    before, after, later = portal.sweep(TRAIN, {"N": range(3)}).jobs()
    project.write({"README.md": "Better.", "results.json": "{}"})
    assert node.run(before) == (0, "first rows\n")
    project.edit("second")

    assert node.run(after) == node.run(later) == (0, f"GPU Portal: {CHANGED}\nsecond rows\n")

    assert [job.refresh().code_changed for job in (before, after)] == [False, True]
    assert before.runs()[0].code.sentence == "The code was as submitted."
    assert after.runs()[0].code.files == ["model.py"]
    assert gpuportal(lab.alice, "jobs").out.count("with changed code") == 2
    for reader, may_read in ((lab.amir, True), (lab.bob, False)):
        assert (CHANGED in gpuportal(reader, "why", after.id).out) == may_read
        assert (CHANGED in browse(reader).get(f"/jobs/{after.id}/").text) == may_read
    assert sum(CHANGED in text for text in news(lab.alice)) == 1


def test_committing_what_was_submitted_is_no_change(project, portal, node):
    project.edit("second")
    job = portal.submit(TRAIN)
    project.commit()

    assert node.run(job) == (0, "second rows\n")
    assert job.runs()[0].code.changed is False


def test_a_job_from_the_page_is_compared_with_its_first_run(lab, project, portal, node):
    stored = lab.submit(lab.alice, command="true", working_directory=str(project.folder))
    node.run(job := portal.get_job(stored.pk))
    job._act("drill")
    lab.dispatch()
    lab.cluster.exit(stored, 143)
    lab.wait("2m", every="1m")
    project.edit("second")
    node.run(job)

    assert [run.code.sentence for run in job.runs()] == [
        f"It ran commit {project.head[:10]}.",
        f"The code had changed since the first run. It ran commit {project.head[:10]}, "
        "with uncommitted changes to model.py.",
    ]


def test_submitting_again_takes_the_code_as_it_is_now_unless_it_was_frozen(project, portal, node):
    plain, frozen = (portal.submit(TRAIN, snapshot=snapshot).cancel() for snapshot in (False, True))
    project.edit("mended")

    assert node.run(plain.resubmit()) == (0, "mended rows\n")
    assert node.run(frozen.resubmit())[1].endswith("\nfirst rows\n")


def test_a_job_runs_though_its_node_cannot_reach_the_portal(lab, project, portal, node, tmp_path):
    (curl := tmp_path / "curl").write_text("#!/bin/sh\necho no >&2; exit 7")
    curl.chmod(0o755)
    node.variables["PATH"] = str(tmp_path)
    job = portal.submit('echo "ran$GPUPORTAL_PROLOGUE"; exit 3')

    assert node.run(job) == (3, "ran\n")
    lab.dispatch()
    assert job.runs()[0].code.changed is None


def test_a_notice_during_the_prologue_keeps_the_command_from_starting(lab, project, portal, node):
    job = portal.submit("python train.py")
    node.folder_of(job).mkdir(parents=True)
    (node.folder_of(job) / "notice").touch()

    assert node.run(job) == (143, "")
    assert all(is_one_program(launch.command) for launch in lab.cluster.launches.values())


def test_a_snapshot_runs_the_old_code_on_the_originals_data(project, portal, node):
    project.write({"outputs/old.txt": "", "model.py": "NAME = 'uncommitted'"})
    job = portal.submit(f"{TRAIN}; echo 1 >outputs/new.txt; echo 2 >loose.txt", snapshot=True)
    project.write({"train.py": "broken(", "model.py": "", "data/set.csv": "more rows"})

    assert node.run(job)[1].endswith("\nuncommitted more rows\n")
    assert job.runs()[0].code.sentence == "It ran from the snapshot."
    assert (project.folder / "outputs/new.txt").exists()
    assert (node.folder_of(job) / "work/code/loose.txt").exists()


def test_imports_that_lead_to_the_original_come_from_the_snapshot(project, portal, node, monkeypatch):
    added = f"import sys; sys.path.append({str(project.folder / 'lib')!r})"
    main = f"{added}\nimport model, pkg.part\nprint(model.NAME, pkg.part.NAME)"
    project.write({"jobs/main.py": main, "lib/pkg/part.py": "NAME = 'old'"})
    monkeypatch.chdir("jobs")
    job = portal.submit(f"{PYTHON} main.py", snapshot=True, environment={"PYTHONPATH": project.folder})
    project.write({"model.py": "NAME = 'second'", "lib/pkg/part.py": "NAME = 'new'"})

    assert node.run(job)[1].endswith("\nfirst old\n")


@pytest.mark.parametrize("tools", ["curl", "python3", "busybox"])
def test_a_snapshot_runs_on_a_node_that_lacks_the_project(
    project, portal, node, tmp_path, tools, monkeypatch
):
    if not (program := sys.executable if tools == "python3" else shutil.which(tools)):
        pytest.skip(f"This machine has no {tools}.")
    (folder := tmp_path / "bin").mkdir()
    needed = ["cat", "cp", "date", "gzip", "head", "mkdir", "mktemp"]
    needed += ["mv", "rm", "sed", "sha256sum", "tar", "timeout", "wc"]
    for name in [*needed, "wget" if tools == "busybox" else tools]:
        (folder / name).symlink_to(shutil.which(name) if name in needed and tools != "busybox" else program)
    # The script would find the usual tools in the usual places.
    monkeypatch.setattr(prologue, "SCRIPT", prologue.SCRIPT.replace("PATH=$PATH:/usr/bin:/bin", ""))
    node.variables["PATH"] = str(folder)
    job = portal.submit("cat model.py README.md", snapshot=True)
    project.folder.rename(tmp_path / "elsewhere")

    assert node.run(job)[1].endswith("\nNAME = 'first'\nTrains.\n")
    assert job.runs()[0].code.changed is False


def test_a_snapshot_that_cannot_be_unpacked_runs_nothing(project, portal, node):
    damaged = portal.post("code-versions/", {"files": {"a.py": "0" * 64}, "snapshot": "H4sI"})

    exit_code, log = node.run(portal.submit("echo ran", code_version=damaged["id"]))

    assert (exit_code, log.endswith("so the command was not run.\n")) == (126, True)


def test_the_form_offers_ones_own_snapshots(lab, project, portal, node, browse):
    version = portal.submit(TRAIN, snapshot=True).cancel().code().id
    project.edit("second")
    form = {"project": lab.chat.pk, "pool": lab.pool.pk, "gpus": 1, "funded": True, "command": TRAIN}
    form |= {"notice_signal": "SIGTERM", "record_code": "on", "code_version": version}

    assert "my project, " not in browse(lab.amir).get("/jobs/new/").text
    assert "my project, " in browse(lab.alice).get("/jobs/new/").text
    browse(lab.alice).post("/jobs/new/", form)
    assert node.run(portal.get_job(Job.objects.latest("id").pk))[1].endswith("\nfirst rows\n")
