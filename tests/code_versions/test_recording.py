"""What a submission records, and who may read it."""

import io
import tarfile

import pytest

from gpuportal import limits
from gpuportal.client import Conflict, Forbidden, Invalid
from gpuportal.core.lib.code_files import is_code
from scheduling.models import CodeContents, CodeVersion, Job
from scheduling.services.code_versions import read_checksums, read_snapshot
from tests.code_versions.project import Project


def packed(job):
    snapshot = read_snapshot(token=Job.objects.get(pk=job.id).code_version.token)
    with tarfile.open(fileobj=io.BytesIO(snapshot)) as archive:
        return set(archive.getnames())


def test_the_commit_and_the_diff_give_the_code_back(lab, project, gpuportal):
    project.git("config", "diff.noprefix", "true")
    project.git("config", "color.diff", "always")
    edits = {"model.py": "NAME = 'é'\n", "new file.py": "a\r\nb", "pkg/__init__.py": ""}
    project.write(edits)
    (project.folder / "train.py").unlink()

    job = gpuportal(lab.alice, "run", "--json", "fit").json["id"]
    project.git("reset", "--hard")
    project.git("clean", "-fd")
    diff = gpuportal(lab.alice, "diff", job)
    project.git("apply", input=diff.out)

    assert {path: (project.folder / path).read_bytes().decode() for path in edits} == edits
    assert not (project.folder / "train.py").exists()
    assert diff.err == (
        f"Submitted with commit {project.head[:10]} on main, with uncommitted changes to "
        "model.py, new file.py, pkg/__init__.py and 1 more.\n"
    )


def test_edits_in_a_submodule_are_in_the_diff(project, portal):
    library = Project(project.folder / "library")
    project.commit()
    library.edit("patched")

    job = portal.submit("fit")
    library.git("reset", "--hard")
    project.git("apply", input=job.diff())

    assert job.code().edited_files == ["library/model.py"]
    assert "patched" in (library.folder / "model.py").read_text()


def test_a_colleague_sees_the_commit_but_not_the_diff_and_others_see_neither(lab, project, portal, connect):
    project.edit("hunter2")
    job = portal.submit("fit")

    assert connect(lab.amir).get_job(job.id).code().commit == project.head
    for refused in (connect(lab.amir).get_job(job.id).diff, connect(lab.bob).get_job(job.id).code):
        with pytest.raises(Forbidden):
            refused()
    with pytest.raises(Invalid, match="is not yours"):
        connect(lab.amir).submit("fit", code_version=job.code().id)
    assert "hunter2" in job.diff()
    assert "hunter2" not in str([*CodeContents.objects.values(), *CodeVersion.objects.values()])


def test_credentials_outputs_and_large_files_stay_at_home(project, portal, caplog):
    project.write({".env": "old", "conf/secrets.yaml": "old", "table.csv": "1", "big.json": "1"})
    project.commit()
    project.write(dict.fromkeys([".env", "conf/secrets.yaml", "api_key.yaml", "outputs/a.yaml"], "hunter2"))
    project.write({"big.json": "1" * (limits.SNAPSHOT_BYTES + 1)})

    job = portal.submit("fit api_key.yaml", snapshot=True)

    assert (job.diff(), job.code().edited_count) == ("", 0)
    assert packed(job) == {
        *("code/train.py", "code/model.py", "rest/README.md", "rest/.gitignore", "rest/table.csv")
    }
    assert "no room for big.json" in caplog.text


def test_a_script_that_the_command_names_is_code_though_git_ignores_it(project, portal):
    project.write({"scratch/try.py": "1", "scratch/go": "#!/bin/sh", "scratch/out.json": "{}"})

    job = portal.submit(f"python scratch/try.py --out=scratch/out.json {'x' * 300}; scratch/go")

    assert job.code().edited_files == ["scratch/go", "scratch/try.py"]


@pytest.mark.parametrize(
    ("path", "if_tracked", "if_not"),
    [
        ("src/secrets.py", True, True),
        ("metrics/weights.yaml", True, True),
        ("prompts/judge.md", True, False),
        ("conf/results/a.yaml", True, False),
        ("runs/launch.py", True, False),
        ("explore.ipynb", False, False),
        ("tuned/checkpoint-500/config.json", False, False),
    ],
)
def test_what_counts_as_code(path, if_tracked, if_not):
    assert (is_code(path, is_tracked=True), is_code(path, is_tracked=False)) == (if_tracked, if_not)


def test_a_long_diff_is_cut_and_says_so(lab, project, gpuportal, monkeypatch):
    monkeypatch.setattr(limits, "DIFF_BYTES", 200)
    project.edit("é" * 200)

    diff = gpuportal(lab.alice, "diff", gpuportal(lab.alice, "run", "--json", "fit").json["id"])

    assert 199 <= len(diff.out.encode()) <= 200
    assert "only the start" in diff.err


def test_the_same_code_is_stored_once(project, portal):
    first = portal.submit("fit", snapshot=True, idempotency_key="once")
    (project.folder / "model.py").touch()

    assert portal.submit("fit", snapshot=True, idempotency_key="once").id == first.id
    portal.sweep("fit", {"N": range(3)}, snapshot=True)
    assert CodeVersion.objects.get().jobs.count() == 4


def test_outside_git_there_are_checksums_and_no_diff(portal, tmp_path):
    for path in ("fit.py", "env/lib/six.py", "env/pyvenv.cfg"):
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).touch()

    job = portal.submit("fit")

    assert (job.code().sentence, job.diff()) == ("Submitted with 1 file of code, in no git commit.", "")
    assert read_checksums(token=CodeVersion.objects.get().token).endswith("b855  fit.py\n")


def test_too_much_code_stops_only_a_snapshot(project, portal, monkeypatch):
    monkeypatch.setattr(limits, "CODE_FILES", 1)

    assert portal.submit("fit").code().commit == project.head
    with pytest.raises(Invalid, match="over the limit of 1 files"):
        portal.submit("fit", snapshot=True)


def test_a_snapshot_is_refused_if_the_command_would_leave_it(lab, project, gpuportal):
    for mode in (["--dry-run"], []):
        refused = gpuportal(lab.alice, "run", *mode, "--snapshot", "python", project.folder / "train.py")
        assert (refused.code, refused.err.endswith("Write it as train.py\n")) == (1, True)
    assert gpuportal(lab.alice, "run", "--snapshot", "fit", project.folder / "data").code == 0


def test_recording_can_be_turned_off_for_the_nodes_too(lab, project, gpuportal, portal, node):
    project.write({"job.yaml": "command: echo ran\nrecord_code: no"})

    job = portal.get_job(gpuportal(lab.alice, "run", "--json", "--file", "job.yaml").json["id"])

    assert node.run(job) == (0, "ran\n")
    assert (job.code(), job.runs()[0].code) == (None, None)
    with pytest.raises(Conflict, match="No code was recorded"):
        job.diff()
    assert gpuportal(lab.alice, "run", "--file", "job.yaml", "--snapshot").code == 1


@pytest.mark.parametrize(
    ("body", "field"),
    [
        ({}, "commit"),
        ({"commit": "main"}, "commit"),
        ({"commit": "a" * 40, "subfolder": "../up"}, "subfolder"),
        ({"commit": "a" * 40, "diff": "x" * (limits.DIFF_BYTES + 1)}, "diff"),
        ({"files": {"/etc/passwd": "0" * 64}}, "files"),
        ({"files": {"a.py": "0" * 64}, "snapshot": "not a snapshot"}, "snapshot"),
    ],
    ids=range(6),
)
def test_a_wrong_description_is_refused_by_its_field(portal, body, field):
    with pytest.raises(Invalid) as refusal:
        portal.post("code-versions/", body)
    assert list(refusal.value.fields) == [field]
