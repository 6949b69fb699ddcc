"""A job's YAML file, as people write it."""

import pytest

from gpuportal.cli.errors import Failure
from gpuportal.cli.submitting.job_file import read_job_file


@pytest.fixture
def read(tmp_path):
    def from_text(text, encoding="utf-8"):
        (path := tmp_path / "job.yaml").write_text(text, encoding)
        return read_job_file(path)

    return from_text


@pytest.mark.parametrize("null", ["null", "Null", "NULL", "~"])
def test_null_means_not_given(read, null):
    text = "gpus: 1\nimage: ?\nsweep: ?\nlabels: [fast, ?]\nenvironment: {A: ?, B: b}\n".replace("?", null)
    assert read(text) == {"gpus": "1", "labels": ["fast"], "environment": {"B": "b"}}


def test_null_is_text_in_quotes_and_as_a_word_of_a_command(read):
    assert read("name: 'null'\ncommand: [fit, --seed, null]") == {
        "name": "null",
        "command": "fit --seed null",
    }


def test_a_null_among_a_sweeps_values_is_refused(read):
    with pytest.raises(Failure, match="SEED has a null among its values"):
        read("sweep: {SEED: [null, 1]}")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_file_saved_on_windows_is_read(read, encoding):
    assert read("# café\r\nname: café\r\n", encoding) == {"name": "café"}
