"""The connection check names what is wrong."""

from dataclasses import replace

import pytest

from scheduling.backends.protocol import Severity

pytestmark = pytest.mark.slurm


def trouble(backend, *, governed=True, **changes):
    findings = replace(backend.backend, **changes).check(governed=governed)
    return " ".join(finding.text for finding in findings if finding.severity != Severity.OK)


def test_the_shipped_settings_pass_and_the_check_leaves_no_job(backend, slurm):
    assert trouble(backend) == ""
    assert not slurm.run("squeue", "--noheader")


def test_a_partition_without_the_hook_can_be_watched_but_not_governed(backend):
    assert trouble(backend, partition="gpu", governed=False) == ""
    assert "Add it to GOVERNED" in trouble(backend, partition="gpu")


def test_a_wrong_partition_or_file_is_named(backend):
    assert "partition named h200" in trouble(backend, partition="h200")
    assert "cannot read a file at /no/slurm.conf" in trouble(backend, slurm_conf="/no/slurm.conf")


def test_a_controller_that_is_down_is_named(backend, slurm):
    slurm.control("stop")

    assert "controller does not answer" in trouble(backend)


def test_a_hook_that_is_wrong_about_the_default_partition_is_named(backend, slurm):
    slurm.run("scontrol", "update", "PartitionName=governed", "Default=YES")

    assert "Set DEFAULT_PARTITION" in trouble(backend)


def test_watching_warns_of_a_hook_that_holds_jobs(backend):
    assert "nothing releases them" in trouble(backend, governed=False)


def test_commands_of_another_release_than_the_controllers_cannot_govern(backend, tmp_path):
    sinfo = tmp_path / "sinfo"
    sinfo.write_text('#!/bin/sh\n[ "$1" = --version ] || exec /usr/bin/sinfo "$@"\necho slurm 21.08.5\n')
    sinfo.chmod(0o755)

    assert "has the commands of Slurm 21.08.5" in trouble(backend, bin_dir=str(tmp_path))
