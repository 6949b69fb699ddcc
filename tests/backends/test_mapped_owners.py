"""rank.sh and folders.sh on storage that shows every file as one user's."""

import pwd
import subprocess

import pytest

from scheduling.backends.folders import Action, visit_to_job_folders
from scheduling.backends.protocol import FilesReport
from tests.mapped_storage import ONE_OWNER, OPEN_TO_ALL, mapped

pytestmark = pytest.mark.usefixtures("as_root")

OWNER = pwd.getpwnam("daemon")
AS_OWNER = {"user": OWNER.pw_uid, "group": OWNER.pw_gid, "extra_groups": []}
COUNT = 'echo run >>"$GPUPORTAL_CHECKPOINT_DIR/runs"; cat "$GPUPORTAL_CHECKPOINT_DIR/runs"'


def visit(action, ranks):
    visit, script = visit_to_job_folders(action, {"run": str(ranks.job_folder)})
    done = subprocess.run(
        ["sh", "-c", script], capture_output=True, cwd="/", env={"PATH": ranks.path}, **AS_OWNER
    )
    return visit.reports(done.stdout)["run"]


def test_a_job_saves_and_resumes_and_its_folder_is_measured_and_deleted(ranks):
    with mapped(ranks.folder / "volume", *ONE_OWNER, OPEN_TO_ALL) as volume:
        ranks.job_folder = volume / "job"

        for run in (1, 2):
            rank = ranks.start(COUNT, run=run, **AS_OWNER)
            assert (rank.wait_for_end().exit_code, rank.log) == (0, "run\n" * run)

        assert ranks.job_folder.owner() == "bin"
        assert visit(Action.MEASURE, ranks).size_bytes > 0
        assert visit(Action.DELETE, ranks) == FilesReport()
        assert list(volume.glob("*/*")) == []


def test_storage_that_shuts_a_job_out_of_its_own_folder_is_named(ranks):
    with mapped(ranks.folder / "volume", *ONE_OWNER) as volume:
        ranks.job_folder = volume / "job"

        result = ranks.start("true", **AS_OWNER).wait_for_end()

    assert result.error == (
        "The job's folder cannot be made by uid 1: Permission denied. "
        "Its storage gives it to uid 2. If that maps owners, it must let every uid in."
    )


def test_on_ordinary_storage_a_folder_that_another_made_is_still_refused(ranks):
    ranks.job_folder = ranks.folder / "volume/job"
    (ranks.job_folder / "checkpoints").mkdir(parents=True)
    for folder in (ranks.job_folder.parent, ranks.job_folder, ranks.job_folder / "checkpoints"):
        folder.chmod(0o1777)

    result = ranks.start("true", **AS_OWNER).wait_for_end()

    assert result.error == "The job's folder belongs to someone else."
    assert "belongs to someone else" in visit(Action.DELETE, ranks).problem
    assert list(ranks.job_folder.rglob(".*")) == []
