"""The story of tests/code_versions/story.py, on Slurm."""

import pytest

from tests.code_versions.story import edit_between_runs
from tests.live_lab import LiveLab
from tests.portal_process import PortalProcess

pytestmark = pytest.mark.slurm


def test_an_edit_is_reported_and_does_not_reach_a_snapshot(slurm):
    with PortalProcess() as portal:
        edit_between_runs(LiveLab(portal, "slurm", slurm.options), slurm.work / "project")
