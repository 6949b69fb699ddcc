"""What ended jobs leave in their owners' folders. The contract has the rest."""

from dataclasses import replace
from pathlib import Path

import pytest

from scheduling.backends.protocol import BackendError, FilesReport
from tests.slurm.cluster import BOB

pytestmark = pytest.mark.slurm


def test_an_sbatch_jobs_output_and_directory_outlast_its_logs_and_its_files(slurm, batch):
    job_id = batch.submit('echo result | tee mine.txt; echo 1 >"$GPUPORTAL_CHECKPOINT_DIR/step"')
    batch.refs[job_id] = replace(batch.ref(job_id), log_path=batch.wait_for_end(job_id).log_path)
    folder = Path(batch.backend.folder_of(batch.ref(job_id)))
    (folder / "checkpoints-until-1").mkdir()  # of an earlier job with this id

    assert batch.tidy("remove_logs", job_id) == [FilesReport()]
    assert batch.tidy("measure_folders", job_id)[0].size_bytes > 0
    assert batch.tidy("delete_folders", job_id) == [FilesReport()]

    assert batch.log(job_id) == (slurm.work / "mine.txt").read_text() == "result\n"
    assert [path.name for path in folder.iterdir()] == ["checkpoints-until-1"]


def test_nothing_is_left_of_a_job_whose_logs_and_files_are_gone(backend):
    backend.output_of("echo 1 >result")

    backend.tidy("delete_folders")
    backend.tidy("remove_logs")

    assert not Path(backend.backend.folder_of(backend.ref())).exists()


def test_only_the_owner_reaches_a_folder_and_an_unknown_account_is_named(backend):
    backend.output_of("echo 1 >result")
    result = Path(backend.backend.folder_of(backend.ref()), "work", "result")

    backend.backend.delete_folders([replace(backend.ref(), unix_account=BOB)])
    with pytest.raises(BackendError, match="no Unix account named 'gone'"):
        backend.backend.delete_folders([replace(backend.ref(), unix_account="gone")])

    assert result.exists()
